"""fastlinear train"""

import sys
import time
from typing import Any

import click

from fastlinear.base.memory import byte_count, peak_bytes
from fastlinear.cli import options
from fastlinear.cli.options import column, number
from fastlinear.cli.process import NOT_CERTIFIED
from fastlinear.cli.report import show_summary
from fastlinear.cli.terminal import announcing_compilation, show_json, tell
lazy from fastlinear import training
lazy from fastlinear.model import plots
lazy from fastlinear.model.destinations import check_destination, check_distinct

MOST_COLUMNS_SHOWN = 40


def _penalty(ctx: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None or text == "auto":
        return text
    values = [click.FLOAT(item, option, ctx) for item in text.split(",")]
    return values if len(values) > 1 else values[0]


def _by_name(kind: Any, usual: int | None = None) -> Any:
    def parse(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
        if usual is None and (bare := [text for text in texts if "=" not in text]):
            raise click.BadParameter(f"{bare[0]!r} is not of the form {option.metavar}.")
        pairs = (text.rsplit("=", 1) if "=" in text else (text, usual) for text in texts)
        return {str(name): kind(value, option, ctx) for name, value in pairs}

    return parse


def _class_weight(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
    return "balanced" if texts == ("balanced",) else _by_name(click.FLOAT)(ctx, option, texts)


@click.command(cls=options.Sectioned, short_help="Train a model and certify it.")
@options.data_argument
@click.option(
    "-o", "--output", required=True, metavar="MODEL", type=click.Path(), help="The model file to write."
)
@column("--target", help="The column to predict.")
@click.option(
    "--plot", metavar="FILE", type=click.Path(), help="Draw the coefficients, the gap and the CV curve."
)
@options.threads_option
@options.json_option
@options.section(
    "Columns",
    column("--drop", multiple=True, help="Leave it out. This and the next six may be repeated."),
    column("--categorical", multiple=True, help="Read it as labels."),
    column("--numeric", multiple=True, help="Read it as numbers."),
    column("--text", multiple=True, help="Read it as words."),
    column("--date", "dates", multiple=True, help="Read it as dates."),
    click.option(
        "--bins",
        multiple=True,
        metavar="COL[=N]",
        callback=_by_name(click.INT, 10),
        help="Cut it into N quantile bins.  [default: 10]",
    ),
    click.option(
        "--cross",
        "crosses",
        multiple=True,
        metavar="A,B",
        callback=options.crosses,
        help="Add a feature for each combination of values.",
    ),
    click.option("--char-ngrams", type=int, metavar="N", help="Give text runs of N characters too."),
    click.option("--case-sensitive", is_flag=True, default=None, help="Never take PARIS for Paris."),
    column("--weight", help="How much each row counts."),
    column("--offset", help="Added to each row's score, here and when scoring."),
    column("--exposure", help="Multiplies each row's predicted rate, here and when scoring."),
    click.option(
        "--bits", type=int, metavar="N", help="Hash Vowpal Wabbit text to 2^N columns.  [default: 20]"
    ),
)
@options.section(
    "Loss and penalty",
    click.option(
        "--loss",
        metavar="NAME",
        help="For classes: logistic (default), hinge, smoothed_hinge, squared_hinge. For numbers: squared "
        "(default), huber, absolute, quantile, epsilon_insensitive, poisson, tweedie.",
    ),
    click.option(
        "--l2", metavar="X", callback=_penalty, help="Ridge penalty.  [default: auto, which is C=1]"
    ),
    click.option("--l1", metavar="X", callback=_penalty, help="Lasso penalty.  [default: 0]"),
    click.option(
        "--class-weight",
        multiple=True,
        metavar="balanced|CLASS=X",
        callback=_class_weight,
        help="How much each class counts.",
    ),
    click.option(
        "--penalty-factor",
        multiple=True,
        metavar="COL=X",
        callback=_by_name(click.FLOAT),
        help="Scale a column's penalty; 0 removes it.",
    ),
    column(
        "--non-negative", "positive", multiple=True, help="Keep its coefficients at 0 or above; '*' for all."
    ),
    click.option("--no-intercept", "fit_intercept", flag_value=False, default=None, help="Fit no intercept."),
    click.option("--probability", is_flag=True, help="Give a hinge loss probabilities, by Platt scaling."),
    number("--quantile", help="Of the quantile loss.  [default: 0.5]"),
    number("--power", help="Of the Tweedie loss, from 1 to 2.  [default: 1.5]"),
    number("--delta", help="Of the Huber loss.  [default: from the target's spread]"),
    number("--epsilon", help="Of epsilon_insensitive.  [default: from the target's spread]"),
    number("--smoothing", help="Of smoothed_hinge.  [default: 1]"),
)
@options.section(
    "Validation",
    click.option(
        "--cv",
        type=int,
        metavar="K",
        help="Choose the penalty by K folds. --l2 and --l1 may then be auto or X,Y,Z.",
    ),
    number("--holdout", help="Keep this fraction of the rows out, and print their metrics."),
    column("--group", help="Rows with one value stay on one side of each split."),
    column("--time", help="Each split tests on later rows than it trains on."),
)
@options.section(
    "Solver",
    number("--tol", help="The relative duality gap to reach.  [default: 1e-4]"),
    click.option("--max-time", type=float, metavar="S", help="Stop fitting after S seconds."),
    click.option("--max-passes", type=int, metavar="N", help="Stop after N passes over the data."),
    click.option("--solver", type=click.Choice(["auto", "sdca", "newton"]), help="[default: auto]"),
    click.option(
        "--seed", "random_state", type=int, metavar="N", help="For row order and splits.  [default: 0]"
    ),
    click.option("-v", "--verbose", is_flag=True, help="Print every round."),
)
@options.section(
    "Large data",
    click.option("--memory", metavar="SIZE", help="Stay under this, such as 500MB, by keeping rows on disk."),
    click.option("--cache", metavar="DIR", type=click.Path(), help="Keep those rows here for the next run."),
    click.option(
        "--checkpoint", metavar="DIR", type=click.Path(), help="Save progress here, and go on from it."
    ),
    options.cluster_option,
)
@options.reading_options
def train(
    data: tuple[str, ...], output: str, plot: str | None, as_json: bool, verbose: bool, **chosen: Any
) -> None:
    """Train a model on DATA, save it, and print its certificate.

    With --target, DATA is CSV, TSV, Parquet or JSON Lines, and each column's kind is inferred. Without it,
    DATA is LIBSVM or Vowpal Wabbit text. Files may be compressed, and may be named by globs or folders.
    """
    started = time.perf_counter()
    check_destination(output, data)
    if plot:
        check_distinct(plot, output)
        plots.check_picture(plot, data)
    with announcing_compilation():
        model = training.train(
            data, verbose=2 if verbose else int(sys.stderr.isatty()), **options.given(chosen)
        )
    model.save(output)
    seconds = time.perf_counter() - started
    if chosen["memory"] and (peak := peak_bytes()) > byte_count(chosen["memory"]):
        tell(
            f"The run took {peak / 1e6:,.0f} MB, over --memory {chosen['memory']}. Rows can wait on disk, "
            "but Python's libraries and the model's weights cannot.",
            label="Warning",
        )
    if as_json:
        show_json(model.summary | {"seconds": seconds})
    else:
        show_summary(model.summary, MOST_COLUMNS_SHOWN, Saved=f"{output}, in {seconds:.2f} s")
    if plot:
        plots.save_figure(model.plot(), plot)
    if model.certificate and not model.certificate.converged:
        sys.exit(NOT_CERTIFIED)
