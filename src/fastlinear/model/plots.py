"""Pictures of a fit and of its predictions. They are figures of their own, so pyplot's state is untouched."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
lazy from matplotlib.figure import Figure

from fastlinear.base.archive import FilePath, atomic_write
from fastlinear.base.errors import SettingsError
from fastlinear.base.extras import require_extra
from fastlinear.base.wording import printable
from fastlinear.model.destinations import check_destination
from fastlinear.model.evaluation import Scored
from fastlinear.selection import metrics

if TYPE_CHECKING:
    from fastlinear.model.model import Model

FORMATS = "png", "svg", "pdf", "jpg", "jpeg", "webp"
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#777777"  # told apart by the colour-blind too
MOST_CURVES, MOST_BARS, MOST_POINTS = 8, 20, 5000


def _picture_format(path: FilePath) -> str:
    require_extra("plot")
    if (suffix := Path(path).suffix[1:].lower() or "png") not in FORMATS:
        raise SettingsError(f"Cannot draw a .{suffix} file. End the name in .png, .svg or .pdf.")
    return suffix


def check_picture(path: FilePath, *inputs: Any) -> None:
    """Raise, before the work starts, what writing a picture there would raise."""
    _picture_format(path)
    check_destination(path, *inputs)


def save_figure(figure: Figure, path: FilePath) -> None:
    kind = _picture_format(path)
    with atomic_write(path) as file:
        figure.savefig(file, format=kind, dpi=130)


def fit_figure(model: Model) -> Figure:
    """Draw the largest coefficients, the gap against time and, after cross-validation, its curve."""
    panels = [_coefficients, *([_gap] if model.history else []), *([_cv_curve] if model.cv else [])]
    return _figure([partial(panel, model) for panel in panels])


def quality_figure(model: Model, scored: Scored) -> Figure:
    """Draw ROC for classes or residuals for numbers, and calibration where it has a meaning."""
    if model.classes is None:
        return _figure([partial(panel, model, scored) for panel in (_residuals, _mean_calibration)])
    panels = [_roc, *([_calibration] if model.gives_probabilities else [])]
    return _figure([partial(panel, model, scored) for panel in panels])


def _figure(panels: Sequence[Callable[[Any], None]]) -> Figure:
    require_extra("plot")
    figure = Figure((5.8 * len(panels), 4.8), layout="constrained")
    for axes, draw in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.set_axisbelow(True)
        draw(axes)
    return figure


def _label(text: object) -> str:
    return printable(text, 40).replace("$", r"\$")  # or matplotlib would read it as mathematics


def _coefficients(model: Model, axes: Any) -> None:
    rows = model.largest(MOST_BARS)[::-1]
    sizes = [row["scaled"] for row in rows]
    axes.barh(range(len(rows)), sizes, color=[BLUE if size > 0 else ORANGE for size in sizes])
    names = [": ".join(_label(row[part]) for part in ("class", "feature") if part in row) for row in rows]
    axes.set_yticks(range(len(rows)), names, fontsize=8)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.grid(False, axis="y")
    unit = "coefficient (numbers: per standard deviation)" if model.inputs.kind == "table" else "coefficient"
    two = model.classes is not None and len(model.classes) == 2
    towards = f", towards {_label(model.classes[1])}" if model.classes is not None and two else ""
    axes.set(title=f"Largest coefficients{towards}", xlabel=unit)


def _gap(model: Model, axes: Any) -> None:
    seconds, primal, gap = (
        np.array([step[name] for step in model.history]) for name in ("seconds", "primal", "gap")
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.maximum(gap / primal, np.finfo(float).eps)
    solvers = np.array([step["solver"] for step in model.history])
    axes.plot(seconds, share, color=GREY, linewidth=0.8)
    for solver in dict.fromkeys(solvers):
        axes.plot(seconds[solvers == solver], share[solvers == solver], "o", markersize=4, label=solver)
    if tol := model.settings.get("tol"):
        axes.axhline(tol, color=GREY, linestyle="--", label="tolerance")
    axes.set(title="Duality gap", xlabel="seconds", ylabel="gap / objective", yscale="log")
    axes.legend()


def _cv_curve(model: Model, axes: Any) -> None:
    assert model.cv
    varied = "l1" if np.ptp(model.cv["l1"]) else "l2"
    penalty, loss, error = (np.asarray(model.cv[name]) for name in (varied, "loss", "error"))
    axes.plot(penalty, loss, "o-", color=BLUE, markersize=4, label="mean over folds")
    axes.fill_between(penalty, loss - error, loss + error, color=BLUE, alpha=0.15, label="standard error")
    axes.axvline(model.settings[varied], color=GREY, linestyle="--", label="chosen")
    axes.set(title="Cross-validation", xlabel=varied, ylabel="held-out loss", xscale="log")
    axes.legend(frameon=False)


def _shown_classes(model: Model, scored: Scored) -> list[tuple[int, str]]:
    """Return the positive class of two, or else the commonest few, each with its name."""
    assert model.classes is not None
    counts = np.bincount(scored.y.astype(np.intp), minlength=len(model.classes))
    common = np.sort(np.argsort(-counts, kind="stable")[: min(MOST_CURVES, np.count_nonzero(counts))])
    return [(k, _label(model.classes[k])) for k in ([1] if counts.size == 2 else common)]


def _roc(model: Model, scored: Scored, axes: Any) -> None:
    ranking = scored.ranking(model)
    for k, name in _shown_classes(model, scored):
        scores = ranking if ranking.ndim == 1 else ranking[:, k]
        false, true = metrics.roc_curve(scored.y == k, scores, scored.weight)
        axes.plot(false, true, label=f" {name}: AUC {np.trapezoid(true, false):.3f}")
    axes.axline((0, 0), (1, 1), color=GREY, linestyle="--", linewidth=0.8)
    axes.set(title="ROC", xlabel="false positive rate", ylabel="true positive rate")
    axes.legend(frameon=False, loc="lower right")


def _calibration(model: Model, scored: Scored, axes: Any) -> None:
    probabilities = model.probabilities_from(scored.scores)
    for k, name in _shown_classes(model, scored):
        curve = metrics.calibration(scored.y == k, probabilities[:, k], scored.weight)
        axes.plot(*curve, "o-", markersize=4, label=f" {name}")  # a leading underscore would hide a label
    axes.axline((0, 0), slope=1, color=GREY, linestyle="--", linewidth=0.8)
    axes.set(
        title="Calibration, by tenths of the rows", xlabel="predicted probability", ylabel="observed share"
    )
    axes.legend(frameon=False, loc="upper left")


def _residuals(model: Model, scored: Scored, axes: Any) -> None:
    rows = np.random.default_rng(0).permutation(scored.y.size)[:MOST_POINTS]
    predicted = model.predictions_from(scored.scores[rows])
    axes.scatter(predicted, scored.y[rows] - predicted, 8, BLUE, alpha=0.4, linewidths=0)
    axes.axhline(0, color=GREY, linestyle="--", linewidth=0.8)
    sample = f", {rows.size:,} rows at random" if rows.size < scored.y.size else ""
    axes.set(title=f"Residuals{sample}", xlabel="predicted", ylabel="observed - predicted")


def _mean_calibration(model: Model, scored: Scored, axes: Any) -> None:
    expected, observed = metrics.calibration(scored.y, model.predictions_from(scored.scores), scored.weight)
    axes.plot(expected, observed, "o-", color=BLUE, markersize=4)
    axes.axline((expected[0], expected[0]), slope=1, color=GREY, linestyle="--", linewidth=0.8)
    axes.set(title="Calibration, by tenths of the rows", xlabel="mean predicted", ylabel="mean observed")
