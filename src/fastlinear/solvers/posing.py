"""From settings and data to a problem: checks, and the settings that depend on the data."""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError, SettingsError
from fastlinear.blocks.seam import Home
from fastlinear.kernels.matrix import MOST_WEIGHTS
from fastlinear.problem.losses import Logistic, Loss, named_loss
from fastlinear.problem.penalty import Penalty
from fastlinear.problem.piecewise import Piecewise
from fastlinear.solvers.data import Meter
from fastlinear.solvers.settings import Settings
from fastlinear.solvers.survey import survey, target_quantiles


@dataclass(frozen=True)
class Problem:
    """What is to be solved, for any of a fit's workspaces."""

    home: Home
    settings: Settings
    loss: Loss
    penalty: Penalty
    automatic_l2: float
    row_scale: Floats  # by class: turns a sample weight into p
    class_shares: Floats  # sums of p
    mean_sq_norm: float
    n_weighted_rows: int
    typical_target: float
    typical_offset: float
    target_scale: float
    setup_work: float

    @property
    def one_against_rest(self) -> bool:
        return len(self.class_shares) > 2 and not isinstance(self.loss.form, Logistic)

    @property
    def outputs(self) -> int:
        return len(self.class_shares) if len(self.class_shares) > 2 else 1


def pose(home: Home, settings: Settings, n_classes: int) -> Problem:
    """Check the data, and resolve the settings that depend on it."""
    loss = named_loss(settings.loss, **vars(settings))
    if loss.classifies != bool(n_classes):
        task = "classes" if loss.classifies else "numbers"
        raise SettingsError(f"The {loss.name} loss is for a target that holds {task}. Choose another loss.")
    if n_classes * home.n_columns > MOST_WEIGHTS:
        raise DataError(
            f"{n_classes:,} classes of {home.n_columns:,} columns are more than {MOST_WEIGHTS:,} weights. "
            "If the target is a number, choose a regression loss."
        )
    found = survey(home, loss, n_classes)
    class_weights = _class_weights(settings.class_weight, found.class_totals, n_classes)
    totals = class_weights * found.class_totals
    total, meter = float(totals.sum()), Meter(found.work)

    typical, scale, form = found.mean_target, 1.0, loss.form
    if isinstance(form, Piecewise) and not loss.classifies and form.high < inf:
        # The last level is where the slopes of the two tails balance: the best constant prediction.
        levels = np.array([0.25, 0.75, form.high / (form.high - form.low)])
        (lower, upper, typical), distance = target_quantiles(found.home, levels, meter)
        typical, scale = typical + found.mean_offset, float((upper - lower) / 1.349 or distance or 1.0)
        automatic = {"delta": 1.345 * scale, "epsilon": 0.1 * scale}
        given = {
            name: value
            for name, value in vars(settings).items()
            if isinstance(value, int | float | np.number)
        }
        loss = named_loss(loss.name, **automatic | {name: float(value) for name, value in given.items()})
    # A loss with kinks grows like y and not like its square, as the penalty on matching weights does.
    automatic_l2 = 1 / (total * scale) if isinstance(form, Piecewise) and not form.ridge else 1 / total
    penalty = Penalty(
        home.n_columns,
        automatic_l2 if isinstance(settings.l2, str) else float(settings.l2),
        float(settings.l1),
        _penalty_factor(settings.penalty_factor, home.n_columns),
        _positive(settings.positive, home.n_columns),
    )
    return Problem(
        found.home,
        settings,
        loss,
        penalty,
        automatic_l2,
        class_weights / total,
        totals / total,
        float(class_weights @ found.class_sq_norms) / total,
        found.n_weighted_rows,
        float(typical),
        found.mean_offset,
        scale,
        meter.work,
    )


def _numbers(name: str, given: Any, count: int, of: str) -> Floats:
    try:
        numbers = np.array(given, np.float64)
    except TypeError, ValueError:
        numbers = np.empty((0, 0))
    if numbers.shape != (count,):
        raise SettingsError(f"{name} must hold one number for each of the {count:,} {of}.")
    if not (sound := np.isfinite(numbers) & (numbers >= 0)).all():
        place = int(np.argmin(sound))
        raise SettingsError(f"{name}[{place}] is {numbers[place]}, but must be finite and not negative.")
    return numbers


def _class_weights(given: Any, totals: Floats, n_classes: int) -> Floats:
    if given is None:
        return np.ones(len(totals))
    if not n_classes:
        raise SettingsError("class_weight is for classes, but the loss is one for regression. Leave it out.")
    if isinstance(given, str):
        return np.divide(
            totals.sum() / np.count_nonzero(totals), totals, np.zeros(n_classes), where=totals > 0
        )
    weights = _numbers("class_weight", given, n_classes, "classes")
    if np.count_nonzero(weights * totals) < 2:
        raise SettingsError("class_weight leaves only one class with any weight. A classifier needs two.")
    return weights


def _penalty_factor(given: Any, n_columns: int) -> Floats | None:
    return None if given is None else _numbers("penalty_factor", given, n_columns, "columns")


def _positive(given: Any, n_columns: int) -> Array | None:
    if given is None or given is False:
        return None
    chosen, mask = np.asarray(given), np.zeros(n_columns, bool)
    if chosen.dtype == bool and chosen.shape in ((), (n_columns,)):
        mask[:] = chosen
    elif chosen.ndim == 1 and chosen.dtype.kind in "iu" and ((chosen >= 0) & (chosen < n_columns)).all():
        mask[chosen] = True
        if mask.sum() < chosen.size:  # as in [0, 1, 1], which would hold the wrong columns
            raise SettingsError("positive names a column twice. To flag each column, use True and False.")
    elif chosen.size:
        raise SettingsError(
            f"positive must be True, False, one of those for each of the {n_columns:,} columns, "
            f"or a list of column numbers from 0 to {n_columns - 1:,}."
        )
    return mask if mask.any() else None
