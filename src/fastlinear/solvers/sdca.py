"""Stochastic dual coordinate ascent, for a penalty with an L2 part on every column.

Dual       max_a D(a) = -sum_i p_i c_i(a_i) - g*(v),  v = X'(p a),  w = soft(v, l1) / l2
Step       maximise D in one a_i, with curvature q = p_i |x_i|^2 / l2
Intercept  the multiplier of sum p a = 0, by an augmented Lagrangian whose weight is rho
Lanes      CoCoA+: each steps on its own rows and copy of v, and all changes are added after the pass
Source     Shalev-Shwartz and Zhang, JMLR 14 (2013); Ma et al., ICML 2015
"""

from math import inf

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.threads import stop_if_cancelled
from fastlinear.blocks.seam import Lane, Part, mingled
from fastlinear.kernels.sampling import shuffled
from fastlinear.problem.losses import Form
from fastlinear.problem.penalty import Penalty
from fastlinear.problem.piecewise import Piecewise
from fastlinear.problem.repair import conjugate_sum
from fastlinear.problem.softmax import softmax_conjugate
from fastlinear.solvers.data import ROW_WORK
from fastlinear.solvers.job import Job, offsets_of
from fastlinear.solvers.sdca_pass import (
    DUAL,
    NORM,
    RECORD,
    TARGET,
    WEIGHT,
    Elastic,
    Pace,
    Plain,
    Progress,
    sweep,
    sweep_classes,
)
from fastlinear.solvers.solver import Estimate

RUN_ENTRIES = 256
CACHED_ENTRIES = 2**21
STEP_WORK = 80  # a visit to a row out of order, and a dual step in closed form


def boldness(lanes: int) -> float:
    """How many times longer than CoCoA+'s a lane's steps are. Below 2, the dual still never falls."""
    return 1.0 if lanes == 1 else 1.6 if lanes == 2 else 1.9


def _sweep_work(job: Job, lanes: int, visited: float) -> float:
    data = job.data
    per_entry = (0.6 if data.home.dense else 1.0) if data.outputs == 1 else 1 + 0.25 * data.outputs
    per_row = STEP_WORK * (1 if isinstance(job.form, Piecewise) else 2 + (data.outputs - 1) / 3)
    return visited * (2 * per_entry * data.n_entries + per_row * data.home.n_rows) + data.size * lanes


def pass_cost(job: Job, lanes: int, visited: float = 1.0) -> float:
    """Of a pass over this share of the rows, with the sums that follow it."""
    data = job.data
    sweep_cost = data.cost(_sweep_work(job, lanes, visited), data.size / 2, lanes)
    return sweep_cost + data.cost(data.home.n_rows * ROW_WORK * data.outputs) + data.size


class Sdca:
    name = "sdca"

    def __init__(
        self, job: Job, tol: float, lanes: int, weights: Floats | None = None, v: Floats | None = None
    ) -> None:
        """Start from a = 0 or, given `weights` and v, from the dual variables in the workspace."""
        self.job, self.data, self.lanes = job, job.data, lanes
        self.data.run_rows(_lay_out, self.data.outputs, v is not None)
        # Single precision halves the memory that a pass waits on, and is enough for the usual tolerances.
        single = tol >= 1e-6 and not self.data.home.dense
        self.u = np.zeros((self.data.n_columns, self.data.outputs), np.float32 if single else np.float64)
        self.intercept = (job.null_intercept if weights is None else weights[-1]).copy()
        self.imbalance = np.zeros(self.data.outputs)  # sum p a
        if v is not None:
            self.u[:], self.imbalance = v[:-1] / job.penalty.ridge[:-1], v[-1].copy()
        self.passes, self.visited = 0, 1.0
        self.retarget(job)

    def retarget(self, job: Job) -> None:
        if job.penalty.l2 != self.job.penalty.l2:
            self.u *= self.job.penalty.l2 / job.penalty.l2
        self.job, self.link = job, _link(job.penalty)
        self.rest_margin = self.found_gap = inf
        # The intercept acts as a constant column that holds a small share of a typical row's norm.
        typical = max(
            0.1 * job.problem.mean_sq_norm / job.penalty.l2,
            10 * job.problem.target_scale ** bool(job.smoothing),
        )
        self.rho = self.first_rho = typical * job.fit_intercept
        self.reconsider()

    def reconsider(self) -> None:
        if self.visited < 1 - 1e-9:
            self.data.run_rows(_wake)
            self.visited = 1.0

    def release(self) -> None:
        self.data.run(_release, work=0.0)

    def advance(self, tol: float) -> Estimate:
        data, job = self.data, self.job
        closed_form = isinstance(job.form, Piecewise)
        rest_margin = self.rest_margin if closed_form and not job.quadratic else inf
        gap_stride = 1 if closed_form else min(16, 1 + data.home.n_rows // 8192)
        pace = Pace(1 / job.penalty.l2, self.rho, 1.0, rest_margin, gap_stride)
        # The multiplier moves on by rho times the imbalance that the last pass left.
        intercept = self.intercept + self.rho * self.imbalance * bool(self.passes)
        arguments = job.form, self.link, pace, job.seed(self.passes), _run_bits(job), self.u, intercept
        work = _sweep_work(job, self.lanes, self.visited)
        change, found = data.run(_pass, *arguments, work=work, result_size=data.size / 2, lanes=self.lanes)
        imbalance_before = float(np.linalg.norm(self.imbalance))
        self.u += change
        self.imbalance += found.imbalance
        self.intercept, self.visited = intercept + self.rho * found.imbalance, found.visited
        self.passes += 1
        data.meter.passes += 1
        if self.passes > 1:
            self.rest_margin = 2.5 * (found.sq_moves / max(found.visited, 1e-300)) ** 0.5
        rows = data.run_rows(_publish, job.form, data.outputs)
        dual = -rows - self._penalty_conjugate() - float(self.intercept @ self.imbalance)

        # Rows were judged as the pass reached them, so on average half a pass ago.
        rate = min(found.gap / self.found_gap, 1.0) if 0 < self.found_gap < inf else 1.0
        self.found_gap = max(found.gap, 0.0)
        unbalanced = 3 * self.rho * float(self.imbalance @ self.imbalance)
        if (
            self.passes > 2
            and np.linalg.norm(self.imbalance) > 0.6 * imbalance_before
            and unbalanced > 0.1 * found.gap
        ):
            self.rho = min(2 * self.rho, 10 * self.first_rho)
        gap = self.found_gap * max(rate, 0.0) ** 0.6 + unbalanced
        return Estimate(dual + gap, gap)

    def _coefficients(self) -> Array:
        if isinstance(self.link, Plain):
            return self.u
        return self.u - np.clip(self.u, self.link.lowest_cut[:, None], self.link.threshold)

    def _penalty_conjugate(self) -> float:
        w, penalty = self._coefficients(), self.job.penalty
        self.data.charge(self.data.size)
        return (
            0.5 * penalty.l2 * float(np.vdot(w, w if penalty.factor is None else w * penalty.factor[:, None]))
        )

    def publish(self) -> Floats:
        weights = np.empty((self.data.n_columns + 1, self.data.outputs))
        weights[:-1], weights[-1] = self._coefficients(), self.intercept
        return weights


def _link(penalty: Penalty) -> Plain | Elastic:
    if penalty.plain:
        return Plain()
    threshold = penalty.l1 / penalty.l2
    if penalty.factor is None and penalty.positive is None:
        return Elastic(threshold, np.ones(1), np.full(1, -threshold), 0)
    inverse_factor = np.ones(penalty.n_columns) if penalty.factor is None else 1 / penalty.factor
    return Elastic(threshold, inverse_factor, np.where(penalty.bounded[:-1, 0], -inf, -threshold), 1)


def _lay_out(lane: Lane, classes: int, warm: bool) -> None:
    for part in lane:
        records, y = part.array("records", RECORD)[part.rows], part.array("target")[part.rows]
        records[:, TARGET], records[:, WEIGHT], records[:, NORM] = y, part.array("p")[part.rows], -1.0
        part.array("asleep", dtype=np.uint8)[part.rows] = part.array("p")[part.rows] == 0
        if classes == 1:
            records[:, DUAL] = part.array("dual")[part.rows] if warm else 0.0
        elif not warm:
            part.array("dual", classes)[part.rows] = y[:, None] == np.arange(classes)


def _release(lane: Lane) -> None:
    for part in lane:
        part.state.pop("records", None)


def _wake(lane: Lane) -> None:
    for part in lane:
        part.array("asleep", dtype=np.uint8)[part.rows] = part.array("p")[part.rows] == 0


def _run_bits(job: Job) -> int:
    """Finding a short row in a large matrix costs more than reading it, so neighbours are taken together.

    They may be alike, so a run is only as long as leaves the steps of equal rows independent.
    """
    data = job.data
    if data.n_entries < CACHED_ENTRIES:
        return 0
    longest = min(RUN_ENTRIES * data.home.n_rows / data.n_entries, 1 / max(job.own_weight, 1e-9), 8)
    return int(max(longest, 1)).bit_length() - 1


def _order(part: Part, seed: int, run_bits: int) -> Array:
    asleep = part.array("asleep", dtype=np.uint8)
    return shuffled(len(asleep), part.start, part.stop, seed + (part.block.first_row << 20), asleep, run_bits)


def _pass(
    lane: Lane,
    form: Form,
    link: Plain | Elastic,
    pace: Pace,
    seed: int,
    run_bits: int,
    u: Array,
    intercept: Floats,
) -> tuple[Array, Progress]:
    lanes, classes = lane.count, u.shape[1]
    pace = pace._replace(
        gain=lanes * pace.gain, intercept_gain=lanes * pace.intercept_gain, caution=1 / boldness(lanes)
    )
    mine, intercept, imbalance, totals = u, intercept.copy(), np.zeros(classes), np.zeros(4)
    for part in mingled(lane):
        if mine is u:  # fresh memory for each pass's copy would cost more than the copying
            mine = part.scratch.setdefault(("weights", lane.index, u.dtype), np.empty_like(u))
            mine[:] = u
        X, records, order = part.block.X, part.array("records", RECORD), _order(part, seed, run_bits)
        rows = records, offsets_of(part, classes).reshape(-1)
        if classes == 1:
            asleep = part.array("asleep", dtype=np.uint8)
            totals += sweep(X, form, link, pace, order, *rows, asleep, mine.reshape(-1), intercept)
            continue
        state = part.array("dual", classes), mine, intercept, imbalance, np.empty((4, classes))
        for share in np.array_split(order, 1 + classes // 32):  # so that Ctrl-C is heard
            stop_if_cancelled()
            totals[1] += sweep_classes(X, link, pace, share, *rows, *state)
        totals[3] += part.array("p")[part.rows].sum()
    mine = np.subtract(mine, u, out=None if mine is u else mine)
    if lanes > 1:
        mine *= 1 / lanes
    return mine, Progress(imbalance + totals[0], *totals[1:])


def _publish(lane: Lane, form: Form, classes: int) -> float:
    """Copy the dual variables to where the certificate reads them, and return the rows' part of -D."""
    total = 0.0
    for part in lane:
        y, p = part.array("target")[part.rows], part.array("p")[part.rows]
        offset = offsets_of(part, classes)[part.rows]
        if classes > 1:
            probabilities = part.array("dual", classes)[part.rows]
            total += softmax_conjugate(p, probabilities)
            if offset.size:
                total += p @ (offset[np.arange(len(y)), y.astype(np.intp)] - np.vecdot(offset, probabilities))
            continue
        a = part.array("dual")[part.rows]
        a[:] = part.array("records", RECORD)[part.rows, DUAL]
        total += conjugate_sum(form, y, p, a, 1.0, np.zeros(len(y))) + (
            np.vdot(p * a, offset) if offset.size else 0.0
        )
    return float(total)
