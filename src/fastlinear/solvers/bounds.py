"""The one place where a fit's bounds are proved. It trusts nothing that a solver has added up.

    P(w, b) = sum_i p_i loss(y_i, z_i) + g(w)                      z = X w + b + offset
    D(a)    = -sum_i p_i (c_i(a_i) + a_i offset_i) - g*(v)         v = X'(p a)

D(a) <= min P <= P(w, b) if every a_i is in its domain, and v is 0 for the intercept and for each unpenalised
column. So the solver's dual variables are first repaired, and then both objectives are worked out from the
data in float64. A constraint counts as met if it holds to within the rounding of its own sum.
"""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.blocks.seam import Lane, Part, add
from fastlinear.kernels.products import matmul, rmatmul, tiles
from fastlinear.problem.losses import Form
from fastlinear.problem.repair import (
    ClassImbalance,
    ClassRepair,
    Imbalance,
    Repair,
    confine_rows,
    conjugate_sum,
    imbalance,
    repair_rows,
    value_sum,
)
from fastlinear.problem.softmax import softmax_bend, softmax_conjugate, softmax_duals, softmax_rows
from fastlinear.solvers import passes
from fastlinear.solvers.data import Data
from fastlinear.solvers.directions import conjugate_gradients
from fastlinear.solvers.hessian import Curvature, Hessian, Plan
from fastlinear.solvers.job import Job, offsets_of
from fastlinear.solvers.moments import Columns, GramPlan

MOST_PINNED = 2500  # columns whose constraints one repair can meet, at a cost of rows x columns^2


class Bounds(NamedTuple):
    primal: float
    dual: float


class _Sums(NamedTuple):
    v: Floats
    loss: float
    conjugates: float
    sq_duals: float


def prove(job: Job, weights: Floats, pinned: Array) -> Bounds:
    """Return P(weights), and D at a feasible point near the state "dual".

    On the `pinned` columns, v is moved to the penalty's slope at `weights`. Unpenalised ones need that.
    """
    data, penalty, classes = job.data, job.penalty, job.data.outputs
    sizes = np.ones(1)
    if 0 < len(pinned) <= MOST_PINNED:
        sizes, repair = np.append(_pin(job, weights, pinned), 1.0), None
    else:
        pinned, repair = pinned[:0], ClassRepair() if job.softmax else Repair()
        if job.fit_intercept:
            repair = data.run_rows(_imbalance, job.form, classes).repair()
    sums = data.run(_sum_up, job.form, weights, repair, work=2.2 * data.product_work, result_size=data.size)
    data.charge(4 * data.size)
    primal = sums.loss + penalty.value(weights)

    v, rows = sums.v, np.append(pinned, -1)
    target = np.zeros((1, classes)) if not len(pinned) else penalty.nearest_slope(weights, v)[rows]
    excess = v[rows] - target
    met = np.abs(excess) <= sizes[:, None] * _rounding(job, sums.sq_duals)
    if job.fit_intercept and not met[-1].all():
        return Bounds(primal, 0.0)
    v[rows] = np.where(met, target, v[rows])
    slack = float(np.vdot(excess * met, weights[rows]))
    dual = -sums.conjugates - penalty.conjugate(v) - slack
    # Scaling a towards 0 keeps it feasible. That meets an L1 penalty's bounds, and rescues a rough a.
    factor = penalty.shrinkage(v) if penalty.l1 else 1.0
    if penalty.plain and dual < 0 < -sums.conjugates:
        factor = -sums.conjugates / (2 * penalty.conjugate(v))
    if factor < 1:
        conjugates = data.run_rows(_scaled_conjugates, job.form, classes, factor)
        dual = max(dual, -conjugates - penalty.conjugate(factor * v) - factor * slack)
    return Bounds(primal, dual)


def _rounding(job: Job, sq_duals: float) -> float:
    """Of the sum of p a x over the rows, for a column of size 1."""
    # Softmax stores probabilities, whose rounding does not shrink with the dual variables.
    size = max(sq_duals**0.5, 0.1 if job.softmax else 0.0)
    return 2.2e-16 * (16 + job.data.home.n_rows**0.5 / 2) * size


def _state(part: Part, name: str, classes: int) -> Floats:
    return (part.array(name, classes) if classes > 1 else part.array(name))[part.rows]


def _targets(part: Part) -> tuple[Floats, Floats]:
    return part.array("target")[part.rows], part.array("p")[part.rows]


def _imbalance(lane: Lane, form: Form, classes: int) -> Imbalance | ClassImbalance:
    total: Any = None
    for part in lane:
        rows = *_targets(part), _state(part, "dual", classes)
        total = add(total, ClassImbalance.of(*rows) if classes > 1 else Imbalance(*imbalance(form, *rows)))
    return total


def _weighted_duals(part: Part, classes: int) -> Floats:
    """p a, as rows x outputs, for the repaired dual variables."""
    (y, p), repaired = _targets(part), _state(part, "repaired", classes)
    if classes == 1:
        return (p * repaired)[:, None]
    softmax_duals(y, p, repaired, pulls := np.empty_like(repaired))
    return pulls


def _sq_duals(part: Part, pulls: Floats) -> float:
    if pulls.shape[1] == 1:
        return float(np.vdot(pulls, _state(part, "repaired", 1)))
    p = part.array("p")[part.rows]
    return float(np.vdot(pulls / np.maximum(p, 1e-300)[:, None], pulls))


def _conjugates(part: Part, form: Form, classes: int, factor: float, guess: Floats) -> float:
    (y, p), repaired = _targets(part), _state(part, "repaired", classes)
    if classes == 1:
        total = conjugate_sum(form, y, p, repaired, factor, guess)
    elif factor == 1:
        total = softmax_conjugate(p, repaired)
    else:
        total = softmax_conjugate(p, factor * repaired + (1 - factor) * (y[:, None] == np.arange(classes)))
    if part.block.offset is not None:
        total += factor * np.vdot(_weighted_duals(part, classes), offsets_of(part, classes)[part.rows])
    return float(total)


def _scaled_conjugates(lane: Lane, form: Form, classes: int, factor: float) -> float:
    return sum(_conjugates(part, form, classes, factor, np.zeros(part.stop - part.start)) for part in lane)


def _sum_up(lane: Lane, form: Form, weights: Floats, repair: Repair | ClassRepair | None) -> _Sums:
    v, classes = np.zeros_like(weights), weights.shape[1]
    loss = conjugates = sq_duals = 0.0
    for part in lane:
        y, p = _targets(part)
        dual, repaired = _state(part, "dual", classes), _state(part, "repaired", classes)
        if isinstance(repair, Repair):
            repair_rows(form, y, dual, repair, repaired)
        elif repair is not None:
            np.maximum(repair.applied(dual), 0, out=repaired)
        pulls, z = _weighted_duals(part, classes), np.empty((len(y), classes))
        for start, stop in tiles(part.block.X, part.start, part.stop, classes):
            rows = slice(start - part.start, stop - part.start)
            passes.class_scores(part, start, stop, weights, z[rows])
            rmatmul(part.block.X, start, stop, pulls[rows], v)
        if classes == 1:
            loss += value_sum(form, y, p, z.reshape(-1))
        else:
            softmax_rows(y, z, np.empty_like(z), losses := np.empty(len(y)))
            loss += float(p @ losses)
        conjugates += _conjugates(part, form, classes, 1.0, z.reshape(-1))
        sq_duals += _sq_duals(part, pulls)
    return _Sums(v, loss, conjugates, sq_duals)


def _pin(job: Job, weights: Floats, pinned: Array) -> Floats:
    """Write repaired dual variables by Newton steps on the pinned columns, and return those columns' sizes.

    Each dual variable moves in proportion to its room, so near the optimum none leaves its domain.
    """
    data, classes, weights = job.data, job.data.outputs, weights[np.append(pinned, -1)]
    if len(pinned) < data.n_columns:
        data = data.narrowed(pinned, data.n_entries * len(pinned) // data.n_columns)
    penalty, columns = job.penalty.on(pinned), Columns.of(data)
    sizes = np.sqrt(columns.variance + columns.mean**2)
    source = "dual" if job.softmax else "room"
    # Conjugate gradients, which softmax needs, diverge on collinear columns unless they are damped.
    ridge = np.append(columns.sq_size, 0)[:, None] * (1e-10 if job.softmax else 0.0)
    step, hessian, worst = None, None, np.inf
    for _ in range(8):
        v, sq_duals, room = data.run_pass(_repair_step, job.form, classes, len(pinned), step)
        # A weight held at zero needs v only on one side of its bound, so it is pinned while it is beyond.
        excess = v - penalty.nearest_slope(weights, v)
        excess[-1] *= job.fit_intercept
        last, worst = worst, (np.abs(excess) / np.append(sizes + 1e-300, 1)[:, None]).max()
        if worst <= 0.3 * _rounding(job, sq_duals) or not worst < 0.5 * last:
            break
        wanted = (
            None
            if penalty.smooth
            else (weights != 0) | (excess != 0) | ~penalty.bounded & (penalty.lasso == 0)
        )
        if hessian is None:
            plan = Plan(GramPlan.of(data, len(pinned), data.home.n_rows, precise=True), False, 0.0)
            hessian = Hessian(data, columns, Curvature(source, room, data.home.n_rows), plan, ridge, 0)
            hessian.penalise(ridge, 1e-100, job.fit_intercept)
            hessian.factorise(wanted)
        elif wanted is not None:
            hessian.factorise(wanted | hessian.moving)
        step = _class_repair_step(job, data, hessian, excess) if job.softmax else hessian.solve(excess)
    return sizes


def _class_repair_step(job: Job, data: Data, hessian: Hessian, excess: Floats) -> Floats:
    def multiply(direction: Floats) -> Floats:
        product = data.run_pass(passes.hessian_product, "dual", direction) + hessian.ridge * direction
        product[-1] *= job.fit_intercept
        return product if hessian.moving is None else product * hessian.moving

    for step, _, share in islice(conjugate_gradients(excess, multiply, hessian.solve), 100):
        if share < 1e-4:
            return step
    return step


def _repair_step(
    lane: Lane, form: Form, classes: int, width: int, step: Floats | None
) -> tuple[Floats, float, float]:
    v, sq_duals, total_room = np.zeros((width + 1, classes)), 0.0, 0.0
    for part in lane:
        X, (y, p) = part.block.X, _targets(part)
        dual, repaired = _state(part, "dual", classes), _state(part, "repaired", classes)
        moves = np.zeros((len(y), classes))
        if step is None:
            repaired[:] = dual
        else:
            matmul(X, part.start, part.stop, step, moves)
        if classes > 1:
            softmax_bend(np.ones(len(y)), dual, moves)
            np.maximum(repaired + moves, 0, out=repaired)
            repaired /= repaired.sum(axis=1, keepdims=True)
        else:
            confine_rows(form, y, dual, room := np.empty(len(y)))
            repaired -= room * moves[:, 0]
            np.multiply(room, p, out=_state(part, "room", 1))
            total_room += float(room @ p)
            confine_rows(form, y, repaired, room)
        rmatmul(X, part.start, part.stop, pulls := _weighted_duals(part, classes), v)
        sq_duals += _sq_duals(part, pulls)
    return v, sq_duals, total_room
