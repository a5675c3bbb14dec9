"""fastlinear evaluate"""

from typing import Any

import click

from fastlinear.cli import options
from fastlinear.cli.terminal import announcing_compilation, show_fields, show_json
lazy from fastlinear.model.destinations import check_destination
lazy from fastlinear.model.file import load


@click.command(cls=options.Sectioned, short_help="Measure a model on labelled rows.")
@options.model_argument
@options.data_argument
@click.option("--plot", metavar="FILE", type=click.Path(), help="Draw ROC or residuals, and calibration.")
@options.threads_option
@options.cluster_option
@options.json_option
@options.reading_options
def evaluate(model_path: str, data: tuple[str, ...], plot: str | None, as_json: bool, **chosen: Any) -> None:
    """Print the usual metrics of MODEL on DATA: log loss, accuracy and AUC, or RMSE, MAE and deviance."""
    if plot is not None:
        check_destination(plot, model_path)
    with announcing_compilation():
        metrics = load(model_path).evaluate(data, plot=plot, **options.given(chosen))
    if as_json:
        show_json(metrics)
    else:
        show_fields({name: value for name, value in metrics.items() if value is not None})
