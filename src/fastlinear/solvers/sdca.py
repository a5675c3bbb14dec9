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
from fastlinear.blocks.seam import Lane, Part
from fastlinear.kernels.sampling import shuffled
from fastlinear.problem.losses import Form
from fastlinear.problem.piecewise import Piecewise
from fastlinear.problem.repair import conjugate_sum
from fastlinear.problem.softmax import softmax_conjugate
from fastlinear.solvers.data import ROW_WORK
from fastlinear.solvers.job import Job, offsets_of
from fastlinear.solvers.sdca_pass import DUAL, NORM, RECORD, TARGET, WEIGHT, Elastic, Pace, Plain, sweep, sweep_classes
from fastlinear.solvers.solver import Estimate, T

STEP_WORK = 80  # a visit to a row out of order, and its dual step


def sweep_work(job: Job) -> float:
    data = job.data
    per_row = STEP_WORK * (1 if isinstance(job.form, Piecewise) else 2 + (data.outputs - 1) / 3)
    per_entry = (0.6 if data.home.dense else 1.0) if data.outputs == 1 else 1 + 0.25 * data.outputs
    return 2 * per_entry * data.n_entries + per_row * data.home.n_rows


class Sdca:
    name = "sdca"

    def __init__(self, job: Job, tol: float, lanes: int, weights: Floats | None = None, v: Floats | None = None) -> None:
        """Start from a = 0 or, given `weights` and v, from the dual variables in the workspace."""
        self.job, self.data, self.lanes = job, job.data, lanes
        self.data.run_rows(_lay_out, self.data.outputs, v is not None)
        # Single precision halves the memory that a pass waits on, and is enough for the usual tolerances.
        single = tol >= 1e-6 and not self.data.home.dense
        self.u = np.zeros((self.data.n_columns, self.data.outputs), np.float32 if single else np.float64)
        self.intercept = (job.null_intercept if weights is None else weights[-1]).copy()
        self.current_intercept = self.intercept.copy()
        self.imbalance = np.zeros(self.data.outputs)
        if v is not None:
            factor = 1.0 if job.penalty.factor is None else job.penalty.factor[:, None]
            self.u[:], self.imbalance = v[:-1] / (job.penalty.l2 * factor), v[-1].copy()
        self.passes, self.visited, self.rest_margin, self.found_gap = 0, 1.0, inf, inf
        self._aim()

    def retarget(self, job: Job) -> None:
        self.u *= self.job.penalty.l2 / job.penalty.l2
        self.job, self.rest_margin, self.found_gap = job, inf, inf
        self._aim()
        self.reconsider()

    def _aim(self) -> None:
        penalty = self.job.penalty
        self.link: Plain | Elastic = Plain()
        if not penalty.plain:
            uniform = penalty.factor is None and penalty.positive is None
            threshold, count = penalty.l1 / penalty.l2, 1 if uniform else penalty.n_columns
            inverse_factor = np.ones(count) if penalty.factor is None else 1 / penalty.factor
            lowest_cut = np.full(count, -threshold) if uniform else np.where(penalty.bounded[:-1, 0], -inf, -threshold)
            self.link = Elastic(threshold, inverse_factor, lowest_cut, int(not uniform))
        # The intercept acts as a constant column that holds a small share of a typical row's norm.
        problem = self.job.problem
        self.rho = max(T("RHO", 0.1) * problem.mean_sq_norm / penalty.l2, T("RHO2", 10) * problem.target_scale) * self.job.fit_intercept
        self.first_rho = self.rho

    def reconsider(self) -> None:
        if self.visited < 1 - 1e-9:
            self.data.run_rows(_wake)
            self.visited = 1.0

    @property
    def pass_work(self) -> float:
        return self.visited * sweep_work(self.job)

    @property
    def pass_cost(self) -> float:
        data = self.data
        lane_work = data.cost(self.pass_work + 2 * data.size * self.lanes, data.size / 2, self.lanes)
        return lane_work + data.cost(data.home.n_rows * ROW_WORK * data.outputs) + 2 * data.size

    def release(self) -> None:
        self.data.run(_release, work=0.0)

    def advance(self, tol: float) -> Estimate:
        data, job = self.data, self.job
        rests = isinstance(job.form, Piecewise) and not job.quadratic
        gap_stride = 1 if isinstance(job.form, Piecewise) else min(16, 1 + data.home.n_rows // 4096)
        pace = Pace(1 / job.penalty.l2, self.rho, 1.0, self.rest_margin if rests else inf, gap_stride)
        seed = job.seed(self.passes)
        work = self.pass_work + 2 * data.size * self.lanes
        arguments = job.form, self.link, pace, seed, self.u, self.intercept
        change, imbalance, gap, sq_moves, self.visited = data.run(_pass, *arguments, work=work, result_size=data.size / 2, lanes=self.lanes)
        self.u += change
        was = float(np.linalg.norm(self.imbalance))
        self.imbalance += imbalance
        self.intercept += self.rho * imbalance
        self.current_intercept = self.intercept.copy()
        self.intercept += T("BM", 1) * self.rho * self.imbalance
        unbalanced = T("IB", 3) * self.rho * float(self.imbalance @ self.imbalance)
        if self.passes > 1 and np.linalg.norm(self.imbalance) > 0.6 * was and unbalanced > T("IR", 0.1) * gap:
            self.rho = min(2 * self.rho, 10 * self.first_rho)
        self.passes += 1
        data.meter.passes += 1
        self.rest_margin = T("RM", 3) * (sq_moves / max(self.visited, 1e-300)) ** 0.5 if self.passes > T("RP", 1) else inf
        # Rows were judged as the pass reached them, so on average half a pass ago.
        rate = min(gap / self.found_gap, 1.0) if 0 < self.found_gap < inf else 1.0
        self.found_gap = gap
        gap = max(gap, 0.0) * rate ** T("GR", 0.6) + unbalanced
        dual = -data.run_rows(_publish, job.form, data.outputs) - self._penalty_conjugate() - float(self.current_intercept @ self.imbalance)
        if T("V", 0): print(f"   found {self.found_gap:.3g} est {gap:.3g} dual {dual:.8g} visited {self.visited:.3g} margin {self.rest_margin:.3g} imb {abs(self.imbalance).max():.3g} b {self.current_intercept[0]:.5g}")
        return Estimate(dual + gap, gap)

    def _coefficients(self) -> Array:
        if isinstance(self.link, Plain):
            return self.u
        return self.u - np.clip(self.u, self.link.lowest_cut[:, None], self.link.threshold)

    def _penalty_conjugate(self) -> float:
        w, penalty = self._coefficients(), self.job.penalty
        self.data.charge(self.data.size)
        return 0.5 * penalty.l2 * float(np.vdot(w, w if penalty.factor is None else w * penalty.factor[:, None]))

    def publish(self) -> Floats:
        weights = np.empty((self.data.n_columns + 1, self.data.outputs))
        weights[:-1], weights[-1] = self._coefficients(), self.current_intercept
        return weights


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


def _order(part: Part, seed: int) -> Array:
    asleep = part.array("asleep", dtype=np.uint8)
    return shuffled(len(asleep), part.start, part.stop, seed + (part.block.first_row << 20), asleep)


def _pass(
    lane: Lane, form: Form, link: Plain | Elastic, pace: Pace, seed: int, u: Array, intercept: Floats
) -> tuple[Array, Floats, float, float, float]:
    lanes, classes = lane.count, u.shape[1]
    caution = 1 / T("OM", 1.6) if lanes > 1 else 1 / T("OM1", 1)
    pace = pace._replace(gain=lanes * pace.gain, intercept_gain=lanes * pace.intercept_gain, caution=caution)
    mine, intercept, imbalance, totals = u.copy(), intercept.copy(), np.zeros(classes), np.zeros(4)
    for part in lane:
        X, records, order = part.block.X, part.array("records", RECORD), _order(part, seed)
        offset = offsets_of(part, classes).reshape(-1)
        if classes == 1:
            asleep = part.array("asleep", dtype=np.uint8)
            totals += sweep(X, form, link, pace, order, records, offset, asleep, mine.reshape(-1), intercept)
        else:
            probabilities, scratch = part.array("dual", classes), np.empty((4, classes))
            totals[1] += sweep_classes(X, link, pace, order, records, offset, probabilities, mine, intercept, imbalance, scratch)
            totals[3] += part.array("p")[part.rows].sum()
    mine -= u
    if lanes > 1:
        mine *= 1 / lanes
    return mine, imbalance + totals[0], totals[1], totals[2], totals[3]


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
        total += conjugate_sum(form, y, p, a, 1.0, np.zeros(len(y))) + (np.vdot(p * a, offset) if offset.size else 0.0)
    return float(total)
