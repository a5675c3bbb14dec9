"""fastlinear predict"""

from typing import Any

import click

from fastlinear.base.wording import counted
from fastlinear.cli import options
from fastlinear.cli.terminal import announcing_compilation, tell
lazy from fastlinear.model.destinations import check_destination
lazy from fastlinear.model.file import load


@click.command(cls=options.Sectioned, short_help="Write a prediction for each row.")
@options.model_argument
@options.data_argument
@click.option(
    "-o",
    "--output",
    default="-",
    metavar="OUT",
    type=click.Path(allow_dash=True),
    help="A .csv, .tsv or .parquet file.  [default: standard output]",
)
@click.option(
    "--keep", multiple=True, metavar="COL", help="Copy this input column; '*' for all. May be repeated."
)
@click.option(
    "--explain",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Add each row's N largest contributions.",
)
@options.threads_option
@options.cluster_option
@options.reading_options
def predict(model_path: str, data: tuple[str, ...], output: str, **chosen: Any) -> None:
    """Write a row for each row of DATA, in order: the prediction and, for classes, each one's probability."""
    check_destination(output, model_path, stream=True)
    with announcing_compilation():
        rows = load(model_path).write_predictions(data, output, **options.given(chosen))
    if output != "-":
        tell(f"Wrote {counted(rows, 'prediction')} to {output}.")
