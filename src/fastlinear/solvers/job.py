"""One problem on one workspace, with every automatic setting resolved: all that a solver is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError, SettingsError
from fastlinear.blocks.seam import Home, Lane, Part
from fastlinear.kernels.matrix import frozen
from fastlinear.problem.losses import Form, Logistic, Loss, named_loss
from fastlinear.problem.penalty import Penalty
from fastlinear.problem.piecewise import Piecewise
from fastlinear.problem.repair import value_sum
from fastlinear.solvers.data import Data, Meter
from fastlinear.solvers.settings import Settings
from fastlinear.solvers.survey import NOTHING, labels_of, survey, target_quantiles, weights_of

MOST_WEIGHTS = 2**31
EXACT_FIT = 1e-12  # a gap under this share of the intercept-only objective is rounding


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

    @contextmanager
    def job(self, positive_class: int = 1) -> Iterator[Job]:
        """Open a workspace for the problem or, one against the rest, for one class's."""
        with self.home.workspace() as workspace:
            data = Data.of(self.home, workspace, 1 if self.one_against_rest else self.outputs)
            data.charge(self.setup_work)
            yield Job.prepared(self, data, positive_class)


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
        loss = named_loss(loss.name, **automatic | given)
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
    elif chosen.size:
        raise SettingsError(
            f"positive must be True, False, one of those for each of the {n_columns:,} columns, "
            f"or a list of column numbers from 0 to {n_columns - 1:,}."
        )
    return mask if mask.any() else None


@dataclass(frozen=True)
class Job:
    """Its workspace holds each row's "target" (+-1 for two classes) and "p", the weights that sum to 1."""

    problem: Problem
    data: Data
    penalty: Penalty
    null_intercept: Floats
    null_objective: float
    negligible_gap: float

    @classmethod
    def prepared(cls, problem: Problem, data: Data, positive_class: int) -> Job:
        intercept = _null_intercept(problem, positive_class) * problem.settings.fit_intercept
        signed = positive_class if problem.loss.classifies and data.outputs == 1 else None
        form = problem.loss.form if data.outputs == 1 else None
        null, nudged = data.run_rows(_prepare, form, problem.row_scale, signed, intercept)
        if data.outputs > 1:
            null = nudged = float(np.logaddexp.reduce(intercept) - problem.class_shares @ intercept)
        negligible = EXACT_FIT * null + abs(nudged - null) if null < inf else 0.0
        return cls(problem, data, problem.penalty, intercept, null, negligible)

    @property
    def form(self) -> Form:
        return self.problem.loss.form

    @property
    def softmax(self) -> bool:
        return self.data.outputs > 1

    @property
    def fit_intercept(self) -> bool:
        return bool(self.problem.settings.fit_intercept)

    @property
    def quadratic(self) -> bool:
        return isinstance(self.form, Piecewise) and self.form.low == -inf

    @cached_property
    def smoothing(self) -> float:
        """The q at which the augmented Lagrangian starts; 0 if the loss is smooth enough as it is."""
        if not isinstance(self.form, Piecewise):
            return 0.0
        typical_residual = 2.0 * max(self.form.margin, 0.5) * self.problem.target_scale
        q = typical_residual / (self.form.high - self.form.low)
        return q if q > 4 * self.form.ridge else 0.0

    def seed(self, count: int) -> int:
        return (int(self.problem.settings.random_state) * 1_000_003 + count) % 2**61

    def null_weights(self) -> Floats:
        weights = np.zeros((self.data.n_columns + 1, self.data.outputs))
        weights[-1] = self.null_intercept
        return weights

    def narrowed(self, columns: Array, data: Data) -> Job:
        """The same problem on `data`, which has only these columns."""
        return replace(self, data=data, penalty=self.penalty.on(columns))


def _null_intercept(problem: Problem, positive_class: int) -> Floats:
    """The best intercept for no weights, or a good guess at it."""
    form, shares = problem.loss.form, np.maximum(problem.class_shares, 1e-20)
    if problem.loss.log_link:
        score = np.log(problem.typical_target)
    elif not problem.loss.classifies:
        score = problem.typical_target
    elif isinstance(form, Piecewise):
        score = (2 * shares[positive_class] - 1) * form.margin
    elif len(shares) == 2:
        score = np.log(shares[1] / shares[0])
    else:
        return np.log(shares) - np.log(shares).mean()
    return np.array([score - problem.typical_offset])


def offsets_of(part: Part, outputs: int = 1) -> Floats:
    """The whole block's offsets, or an empty array."""
    if (offset := part.block.offset) is None:
        return NOTHING
    return frozen(offset, np.float64).reshape((-1, outputs) if outputs > 1 else -1)


def _prepare(
    lane: Lane, form: Form | None, row_scale: Floats, positive_class: int | None, intercept: Floats
) -> tuple[float, float]:
    """Fill in targets and weights, and return the loss at the intercept and a rounding error away."""
    null = nudged = 0.0
    for part in lane:
        y, weight = labels_of(part), weights_of(part)
        target, p = part.array("target")[part.rows], part.array("p")[part.rows]
        if positive_class is None:
            target[:] = y
        else:
            np.subtract(y == positive_class, 0.5, out=target)
            target *= 2.0
        p[:] = row_scale[0] if (row_scale == row_scale[0]).all() else row_scale[y.astype(np.intp)]
        if weight.size:
            p *= weight
        if form is not None:
            z = np.full(len(y), intercept[0])
            if part.block.offset is not None:
                z += offsets_of(part)[part.rows]
            null += (here := value_sum(form, target, p, z))
            nudged += (
                here if positive_class is not None else value_sum(form, target, p, z * (1 + 1e-14) + 1e-15)
            )
    return null, nudged
