"""fastlinear online"""

import time
from typing import Any

import click

from fastlinear.base.wording import counted
from fastlinear.cli import options
from fastlinear.cli.process import undisturbed
from fastlinear.cli.terminal import announcing_compilation, show_fields, show_json, tell
lazy from fastlinear.model.destinations import check_destination, check_distinct
lazy from fastlinear.online.settings import BALL_RULES
lazy from fastlinear.training.online import OnlineRun
lazy from fastlinear.training.online_cluster import ClusterRun

RULE_CONSTANTS = "L", "sigma", "D", "radius"
SOON, SELDOM = 0.25, 10.0  # seconds between reports: once the rows have doubled, and at most


def _batch_size(ctx: click.Context, option: click.Parameter, text: str | None) -> Any:
    return text if text in (None, "auto") else click.INT(text, option, ctx)


def _labels(ctx: click.Context, option: click.Parameter, text: str | None) -> list[str]:
    return [label.strip() for label in text.split(",")] if text else []


@click.command(cls=options.Sectioned, short_help="Predict each row of a stream, then learn from it.")
@options.data_argument
@click.option(
    "-o", "--output", required=True, metavar="MODEL", type=click.Path(), help="The model file to write."
)
@options.column("--target", help="The column to predict, in a table.")
@click.option("--classes", metavar="A,B,C", callback=_labels, help="All labels.  [default: 1, and 0 or -1]")
@click.option(
    "-p",
    "--predictions",
    metavar="FILE",
    type=click.Path(),
    help="Write a line for each row as it comes; - for standard output.",
)
@click.option("--skip-bad-lines", is_flag=True, help="Count them, instead of stopping at the first.")
@click.option("--quiet", is_flag=True, help="Do not show the running loss.")
@options.threads_option
@options.cluster_option
@options.json_option
@options.section(
    "Stopping and going on",
    click.option(
        "--resume",
        metavar="MODEL",
        type=click.Path(exists=True, dir_okay=False),
        help="Go on from an online or a batch model.",
    ),
    click.option(
        "--skip-rows", type=click.IntRange(0), metavar="N", help="Pass over the input's first N rows."
    ),
    click.option(
        "--checkpoint-every",
        "checkpoint_seconds",
        type=click.FloatRange(0),
        default=60.0,
        metavar="S",
        help="Save the model every S seconds.  [default: 60]",
    ),
)
@options.section(
    "Loss and penalty",
    click.option("--loss", metavar="NAME", help="Any that train has.  [default: logistic]"),
    options.number("--l2", help="Ridge penalty.  [default: 0]"),
    options.number("--l1", help="Lasso penalty.  [default: 0]"),
    click.option("--no-intercept", "fit_intercept", flag_value=False, default=None, help="Fit no intercept."),
    options.number("--quantile", help="Of the quantile loss.  [default: 0.5]"),
    options.number("--power", help="Of the Tweedie loss, from 1 to 2.  [default: 1.5]"),
    options.number("--delta", help="Of the Huber loss.  [default: 1]"),
    options.number("--epsilon", help="Of epsilon_insensitive.  [default: 0]"),
    options.number("--smoothing", help="Of smoothed_hinge.  [default: 1]"),
)
@options.section(
    "Learning",
    click.option(
        "--batch-size",
        metavar="B",
        callback=_batch_size,
        help="Rows in a step.  [default: auto, which grows]",
    ),
    click.option("--workers", "n_workers", type=int, metavar="K", help="Share each batch.  [default: 1]"),
    click.option(
        "--sync", type=click.Choice(["minibatch", "none"]), help="With none, workers never communicate."
    ),
    click.option(
        "--latency", type=int, metavar="N", help="Predict N rows after each batch without learning them."
    ),
    click.option(
        "--average", is_flag=True, default=None, help="Save the mean of the weights over the stream."
    ),
    click.option(
        "--rule",
        type=click.Choice(["adaptive", "dual-averaging", "projected-gradient"]),
        help="The last two take the step 1 / (L + sigma / D sqrt(j)).  [default: adaptive]",
    ),
    options.number("--L", "L", help="[default: 1]"),
    options.number("--sigma", help="[default: 1]"),
    options.number("--D", "D", help="[default: 1]"),
    options.number("--radius", help="The greatest length of the coefficients."),
)
@options.section(
    "Features",
    click.option(
        "--cross",
        "crosses",
        multiple=True,
        metavar="ab|A,B",
        callback=options.crosses,
        help="Cross the namespaces that start with a and b (: for any), or the columns A and B.",
    ),
    click.option(
        "--bits",
        type=int,
        metavar="N",
        help="Hash to 2^N columns.  [default: 20; 18 for each column of a table]",
    ),
    options.column("--drop", multiple=True, help="Leave it out. This and the next three may be repeated."),
    options.column("--categorical", multiple=True, help="Read it as labels."),
    options.column("--numeric", multiple=True, help="Read it as numbers."),
    options.column("--text", multiple=True, help="Read it as words."),
    options.column("--weight", help="How much each row counts."),
    options.column("--offset", help="Added to each row's score."),
    options.column("--exposure", help="Multiplies each row's predicted rate."),
)
@options.reading_options
def online(data: tuple[str, ...], output: str, as_json: bool, quiet: bool, **chosen: Any) -> None:
    """Predict each row of DATA and then learn from it, in one pass and in flat memory.

    DATA is Vowpal Wabbit or LIBSVM text or, with --target, a table; - is standard input. The model is saved
    at the end, now and then, and on a bad line, SIGINT or SIGTERM. --resume goes on from it exactly.
    """
    started, predictions = time.perf_counter(), chosen["predictions"]
    check_destination(output, data)
    if predictions:
        check_destination(predictions, data, chosen["resume"], stream=True)
        check_distinct(predictions, output)
    if predictions == "-" and as_json:
        raise click.UsageError("--json and --predictions - cannot both use standard output.")
    own = "resume", "predictions", "classes", "skip_bad_lines", "skip_rows", "checkpoint_seconds", "n_jobs"
    arguments = {name: chosen.pop(name) for name in own}
    if client := chosen.pop("client"):
        arguments["client"] = client
    progress = (lambda learner: None) if quiet else _RunningLoss()
    given = _with_rule(options.given(chosen))
    run = (ClusterRun if client else OnlineRun)(
        data, output, given, **arguments, tell=tell, on_progress=progress, undisturbed=undisturbed
    )
    try:
        with announcing_compilation():
            run.run()
    except BaseException as error:
        if run.n_saved:
            tell(f"Saved what was learnt from {counted(run.n_saved, 'row')}. Go on with --resume {output}.")
            if as_json and isinstance(error, KeyboardInterrupt):
                show_json(run.summary())
        raise
    count, example = run.stream.skipped()
    if count:
        tell(f"Skipped {counted(count, 'bad line')}, such as {example}", label="Warning")
    summary, seconds = run.summary(), time.perf_counter() - started
    if as_json:
        show_json(summary | {"seconds": seconds})
    elif predictions != "-":
        loss = f"{summary['progressive_loss']:.6g} ({summary['loss']})"
        show_fields(
            {"Rows": summary["rows"], "Progressive loss": loss, "Saved": f"{output}, in {seconds:.2f} s"}
        )


def _with_rule(given: dict[str, Any]) -> dict[str, Any]:
    constants = {name: given.pop(name) for name in RULE_CONSTANTS if name in given}
    if given.get("rule") in BALL_RULES:
        return given | {"rule": BALL_RULES[given["rule"]](**constants)}
    if constants:
        raise click.UsageError(
            f"--{next(iter(constants))} needs --rule dual-averaging or projected-gradient."
        )
    return given


class _RunningLoss:
    def __init__(self) -> None:
        self.rows, self.mass, self.loss, self.shown = 0, 0.0, 0.0, time.monotonic()

    def __call__(self, learner: Any) -> None:
        waited = time.monotonic() - self.shown
        if waited < (SOON if learner.n_rows >= 2 * self.rows else SELDOM) or learner.mass <= self.mass:
            return
        lately = (learner.total_loss - self.loss) / (learner.mass - self.mass)
        rows = counted(learner.n_rows, "row")
        tell(f"{rows:>18}   loss {learner.progressive_loss:<10.5g} lately {lately:.5g}")
        self.rows, self.mass, self.loss = learner.n_rows, learner.mass, learner.total_loss
        self.shown = time.monotonic()
