"""fastlinear inspect"""

import click

from fastlinear.cli import options
from fastlinear.cli.report import show_coefficients, show_summary
from fastlinear.cli.terminal import show_json
lazy from fastlinear.base.archive import reporting_damage
lazy from fastlinear.model import plots, predictions
lazy from fastlinear.model.destinations import check_destination, check_distinct
lazy from fastlinear.model.file import KIND, load, read_summary
lazy from fastlinear.model.output import write_rows


@click.command(short_help="Show a model's columns, certificate and coefficients.")
@options.model_argument
@click.option(
    "--top", type=click.IntRange(0), metavar="N", help="List the N largest coefficients.  [default: 20]"
)
@click.option(
    "--coefficients", "table", metavar="FILE", type=click.Path(), help="Write them all, as .csv or .parquet."
)
@click.option(
    "--plot", metavar="FILE", type=click.Path(), help="Draw the coefficients, the gap and the CV curve."
)
@options.json_option
def inspect(model_path: str, top: int | None, table: str | None, plot: str | None, as_json: bool) -> None:
    """Show what MODEL was trained on, its certificate, and its most influential coefficients.

    A coefficient is in the data's own units. Its scaled form, by which they are ranked, is for one standard
    deviation of a number.
    """
    summary = read_summary(model_path)
    if top is not None or table or plot:
        for path in filter(None, (table, plot)):
            check_destination(path, model_path)
        if table and plot:
            check_distinct(table, plot)
        model = load(model_path)
        if top is not None:
            summary["largest"] = model.largest(top)
        if plot:
            plots.save_figure(model.plot(), plot)
        if table:
            write_rows([predictions.coefficient_table(model)], table)
    if as_json:
        show_json(summary)
    else:
        with reporting_damage(model_path, KIND, but=OSError):
            show_summary(summary)
            show_coefficients(summary, summary["largest"])
