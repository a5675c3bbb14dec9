"""fastlinear export"""

import click

from fastlinear.cli import options
from fastlinear.cli.terminal import tell
lazy from fastlinear.model.destinations import check_destination
lazy from fastlinear.model.file import load


@click.command(short_help="Write a model as ONNX.")
@options.model_argument
@click.argument("output", metavar="OUT.onnx", type=click.Path())
def export(model_path: str, output: str) -> None:
    """Write MODEL as an ONNX graph that takes the table's own columns, or a matrix if it was trained on one.

    Numbers, bins, categories and crosses are part of the graph. Any other feature is refused by name.
    """
    check_destination(output, model_path)
    load(model_path).export(output)
    tell(f"Wrote {output}.")
