"""One problem on one workspace: all that a solver is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.blocks.seam import Lane, Part
from fastlinear.kernels.matrix import frozen
from fastlinear.problem.losses import Form
from fastlinear.problem.penalty import Penalty
from fastlinear.problem.piecewise import Piecewise
from fastlinear.problem.repair import value_sum
from fastlinear.solvers.data import Data
from fastlinear.solvers.posing import Problem
from fastlinear.solvers.survey import NOTHING, labels_of, weights_of

EXACT_FIT = 1e-12  # a gap under this share of the intercept-only objective is rounding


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
        spread = null
        if not (problem.settings.fit_intercept or problem.loss.classifies):
            # Without an intercept `null` grows with the mean of y, which would excuse any gap.
            level = _null_intercept(problem, positive_class)
            spread, nudged = data.run_rows(_prepare, form, problem.row_scale, signed, level)
        negligible = EXACT_FIT * spread + abs(nudged - spread) if spread < inf else 0.0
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

    @property
    def own_weight(self) -> float:
        """q times the loss's curvature: how much of a dual step goes into the row's own score."""
        problem, form = self.problem, self.form
        if isinstance(form, Piecewise):  # a kink acts like a high curvature on the rows that end at it
            curvature = (
                6 / self.smoothing if self.smoothing else (1.0 if self.quadratic else 0.5) / form.ridge
            )
        elif problem.loss.log_link:
            curvature = problem.typical_target ** getattr(form, "rise", 1.0)
        else:
            curvature = 0.4 * float(problem.class_shares @ (1 - problem.class_shares))
        least_factor = 1.0 if self.penalty.factor is None else float(self.penalty.factor.min())
        return curvature * problem.mean_sq_norm / (self.penalty.l2 * least_factor * problem.n_weighted_rows)

    def seed(self, count: int) -> int:
        return (int(self.problem.settings.random_state) * 1_000_003 + count) % 2**61

    def null_weights(self) -> Floats:
        weights = np.zeros((self.data.n_columns + 1, self.data.outputs))
        weights[-1] = self.null_intercept
        return weights

    def narrowed(self, columns: Array, data: Data) -> Job:
        """The same problem on `data`, which has only these columns."""
        return replace(self, data=data, penalty=self.penalty.on(columns))


@contextmanager
def open_job(problem: Problem, positive_class: int = 1) -> Iterator[Job]:
    """Open a workspace for the problem or, one against the rest, for one class's."""
    with problem.home.workspace() as workspace:
        data = Data.of(problem.home, workspace, 1 if problem.one_against_rest else problem.outputs)
        data.charge(problem.setup_work)
        yield Job.prepared(problem, data, positive_class)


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
