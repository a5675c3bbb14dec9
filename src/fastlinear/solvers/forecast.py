"""The gap that a certificate would find, foretold from a gradient without reading the rows."""

from math import inf

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.problem.penalty import Penalty
from fastlinear.solvers.hessian import Hessian
from fastlinear.solvers.job import Job
from fastlinear.solvers.passes import Sums


def penalty_gap(
    job: Job, weights: Floats, value: float, sums: Sums, hessian: Hessian | None, kinked: bool
) -> float:
    """The share of the intercept and the penalised columns. `value` is the penalty's at `weights`."""
    penalty, v, gap = job.penalty, sums.v[:-1], 0.0
    if job.fit_intercept:
        # Repairing the dual variables for the intercept is a Newton step on it, which centres v.
        mass = max(sums.curvature, 1e-300) if hessian is None else hessian.damped_mass
        gap = float((sums.v[-1] ** 2 / mass).sum())
        v = v if hessian is None else v - hessian.mean * sums.v[-1]
    if penalty.plain:
        excess = v - penalty.l2 * weights[:-1]
        return gap + 0.5 * float(np.vdot(excess, excess)) / penalty.l2
    v = np.vstack([v, np.zeros(v.shape[1])])
    v[penalty.free] = 0
    inner = float(np.vdot(v, weights))
    least = value + penalty.conjugate(v) - inner if penalty.l2 or not penalty.l1 else inf
    if penalty.l1:
        factor = penalty.shrinkage(v)
        rows = (1 - factor) ** (1 if kinked else 2) * sums.loss
        least = min(
            least, value + rows - factor * inner + (penalty.conjugate(factor * v) if penalty.l2 else 0)
        )
    return gap + max(least, 0.0)


def trimming_margin(penalty: Penalty, weights: Floats, v: Floats, goal: float) -> float:
    """How far inside its bounds to push v, or 0 if the time has not come.

    A lasso's dual point is scaled down by the *worst* column's excess, which a pair of nearly equal columns
    keeps up for hundreds of steps. Stepping only on the columns in excess costs the *mean* excess instead.
    """
    size = np.abs(weights[:-1])
    if penalty.l2 or not penalty.l1 or penalty.positive is not None or not size.any():
        return 0.0
    excess = np.maximum(np.abs(v) - penalty.lasso, 0)[:-1]
    if not np.vdot(excess, size) < 0.4 * goal:
        return 0.0
    return 0.25 * goal / max(penalty.value(weights), goal)
