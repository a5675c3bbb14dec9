"""Newton's method on the primal, for any loss and penalty.

Step     minimise a quadratic model of the loss plus the penalty, then search along the line to that point
Kinks    the augmented Lagrangian: smooth the loss by q around multipliers, solve, move them, and lower q
Dual     a = -slope at the current scores, whose gap is about |gradient|^2 / (2 l2)
Source   Lin, Weng and Keerthi, JMLR 9 (2008); Li, Sun and Toh, SIAM J. Optim. 28 (2018)
"""

from collections import deque
from dataclasses import replace
from functools import cached_property
from math import inf, nan

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.solvers import passes
from fastlinear.solvers.directions import conjugate_gradients, coordinate_descent, quasi_newton
from fastlinear.solvers.hessian import Hessian, Plan
from fastlinear.solvers.job import Job
from fastlinear.solvers.moments import Columns, Moments
from fastlinear.solvers.passes import Request, Sums
from fastlinear.solvers.solver import Estimate, Limits
import os
T = lambda name, default: float(os.environ.get(name, default))

SUFFICIENT_DECREASE = 1e-4
LEAST_ALLOWANCE = 150_000  # a Hessian that costs less is cheaper than the Python around a step


class Newton:
    name = "newton"

    def __init__(self, job: Job, weights: Floats, limits: Limits, q: float | None = None, stride: int = 1) -> None:
        """Start from `weights`. If q is given, the workspace holds multipliers for it."""
        self.job, self.data, self.limits, self.weights, self.stride = job, job.data, limits, weights, stride
        self.q, self.slot = job.smoothing if q is None else q, 0
        self.hessian: Hessian | None = None
        self.pairs: deque[tuple[Floats, Floats]] = deque(maxlen=12)
        self.effort, self.damping = 1.0, 0.0
        self.measured_at, self.moved_since, self.factored_for = 0.0, 0.0, None
        self.last_gain, self.steps, self.steps_at_q, self.struggling = inf, 0, 0, False
        if self.q and q is None:
            self.data.run_rows(passes.recentre, 0.0)
        self.sums: Sums

    def begin(self) -> Newton:
        self.sums = self._evaluate(self.weights, self.slot)
        return self

    def retarget(self, job: Job) -> None:
        """Go on with another penalty."""
        self.job, self.last_gain, self.effort = job, inf, min(self.effort, 4.0)
        self.pairs.clear()

    @cached_property
    def columns(self) -> Columns:
        return Columns.of(self.data)

    @property
    def objective(self) -> float:
        return self.sums.loss + self.job.penalty.value(self.weights)

    def publish(self) -> Floats:
        return self.weights

    def advance(self) -> Estimate:
        goal = self.limits.tol * self.objective
        if self.q and self.sums.shortfall > T("SF", 0.4) * goal and self.last_gain <= T("KAP", 1) * self.sums.shortfall:
            self._tighten()
        before, pull = self.objective, self._pull(self.weights, self.sums.v)
        if pull.any():
            self._refresh()
            self._move(pull, goal)
        gain = before - self.objective
        # Newton's gains fall fast. Where they do not, the model deserves more work.
        if self.struggling or (self.steps_at_q > 2 and gain > 0.5 * self.last_gain and not self.q):
            self.effort = min(self.effort * 1.6, 1e6)
        self.last_gain = gain
        self.steps, self.steps_at_q = self.steps + 1, self.steps_at_q + 1
        return self.estimate()

    def estimate(self) -> Estimate:
        """What the certificate would say, but for the repair of the dual variables."""
        penalty, v = self.job.penalty, self.sums.v
        value = penalty.value(self.weights)
        gap = self.sums.shortfall + self._penalty_gap(v, value)
        if self.hessian is not None and penalty.free.size:
            pull = self._pull(self.weights, v)
            gap += abs(float(np.vdot(pull, self._solve(pull)))) if penalty.smooth else self.last_gain
        self.data.charge(10 * self.data.size)
        return Estimate(self.sums.unsmoothed + value, gap)

    def _penalty_gap(self, v: Floats, value: float) -> float:
        penalty, gap = self.job.penalty, 0.0
        if self.job.fit_intercept and self.hessian is not None:
            gap = float((v[-1] ** 2 / self.hessian.damped_mass).sum())
            v = v.copy()
            v[:-1] -= self.hessian.mean * v[-1]
        elif self.job.fit_intercept:
            gap = float(np.vdot(v[-1], v[-1])) / max(self.sums.curvature, 1e-300)
        if penalty.free.size:
            v = v.copy()
            v[penalty.free] = 0
        if penalty.plain:
            excess = v[:-1] - penalty.l2 * self.weights[:-1]
            return gap + 0.5 * float(np.vdot(excess, excess)) / penalty.l2
        inner = float(np.vdot(v[:-1], self.weights[:-1]))
        unscaled = value + penalty.conjugate(v) - inner if penalty.l2 or not penalty.l1 else inf
        if penalty.l1 and (factor := penalty.shrinkage(v)) <= 1:
            rows = (1 - factor) ** (1 if self.q else 2) * self.sums.loss
            unscaled = min(unscaled, value + penalty.conjugate(factor * v) - factor * inner + rows)
        return gap + max(unscaled, 0.0)

    def _pull(self, weights: Floats, v: Floats) -> Floats:
        pull = v - self.job.penalty.nearest_slope(weights, v)
        pull[-1] *= self.job.fit_intercept
        return pull

    def _evaluate(self, weights: Floats, slot: int, step: float = nan, onto: Sums | None = None) -> Sums:
        """Read the rows at these weights. `onto` holds the sums for the dual variables that are stored."""
        incremental = onto is not None and self.q > 0
        request = Request(slot, self.q, self.stride, step, incremental)
        products = ((step != step) + (0.3 if incremental else 1.0)) / self.stride
        sums = self.data.run_pass(passes.evaluate, self.job.form, weights, request, products=products)
        return sums._replace(v=sums.v + onto.v) if incremental and onto else sums

    def rescore(self) -> None:
        """Work out the sums again from the stored scores, after a solver on fewer columns has moved them."""
        self.sums = self._evaluate(self.weights, self.slot, step=1.0)

    def _tighten(self) -> None:
        self.data.run_rows(passes.recentre, 1.0)
        # A smaller q moves the multipliers further, and makes the next problem harder.
        self.q /= T("QF", 3.0) if self.steps_at_q <= T("QS", 5) else 1.5 if self.steps_at_q <= 12 else 1.0
        self.q = max(self.q, 1e-9 * self.job.smoothing)
        self.sums = self._evaluate(self.weights, self.slot, 1.0, self.sums)
        self.steps_at_q, self.moved_since = 0, inf
        self.pairs.clear()

    def _refresh(self) -> None:
        """Measure the Hessian again if it has changed, and the work since would have paid for it."""
        data, old, sums = self.data, self.hessian, self.sums
        since, pass_cost = data.meter.work - self.measured_at, data.pass_cost / self.stride
        allowance = max(self.effort * T("AL", 0.7) * pass_cost, LEAST_ALLOWANCE * self.effort)
        if old is not None and not old.complete:
            allowance = max(allowance, T("SK", 0.15) * since)
        if self.job.quadratic:  # its Hessian never changes
            allowance *= 3
        at_null = not self.weights[:-1].any()
        precise = self.effort > 5 or data.pass_cost < LEAST_ALLOWANCE
        plan = Plan.within(data, allowance, sums.curved_rows, precise, shared=at_null)
        if old is not None:
            better = plan.cost > 2 * old.plan.cost or plan.gram.precise > old.plan.gram.precise
            changed = not self.job.quadratic and self.moved_since > T("CH", 1e-3) * self.objective
            due = self.q or self.struggling or plan.cost <= max(T("DUE", 1.0) * since, 2 * LEAST_ALLOWANCE) or self.moved_since > T("BIG", 0.1) * self.objective
            if not (better or ((changed or (self.q or self.struggling or self.last_gain == inf) and not self.job.quadratic) and due)):
                return
        known = None
        if (self.job.quadratic or at_null) and not self.job.softmax and plan.gram.width < data.n_columns:
            columns = self.columns
            known = Moments(np.array([sums.curvature]), columns.mean[:, None], sums.curvature * columns.variance[:, None])
        self.hessian = old = None  # frees its blocks first
        source = "dual" if self.job.softmax else "curvature"
        seed = self.job.problem.settings.random_state * 1000003 + self.steps
        ridge = self.job.penalty.ridge
        self.hessian = Hessian(data, self.columns, source, plan, sums.curvature, sums.curved_rows, ridge, seed % 2**62, known)
        self.measured_at, self.moved_since, self.factored_for = data.meter.work, 0.0, None
        while len(self.pairs) > (0 if self.hessian.exact else T("KEEP", 0)):
            self.pairs.popleft()

    @property
    def _usual_curvature(self) -> float:
        return max(self.sums.curvature, 1e-3 / (self.q + getattr(self.job.form, "ridge", 0.0) or inf), 1e-200)

    def _ridge(self) -> Floats:
        """The L2 penalty's curvature, and damping that keeps steps where the model holds."""
        ridge = self.job.penalty.ridge
        if self.damping:
            ridge = ridge.copy()
            ridge[:-1, 0] += self.damping * self._usual_curvature * self.columns.sq_size
        return ridge

    def _solve(self, pull: Floats) -> Floats:
        assert self.hessian is not None
        if not self.job.softmax:
            return self.hessian.solve(pull)
        # Adding one number to all classes' scores changes no loss. The model does not know that.
        rows = slice(None) if self.job.penalty.smooth else slice(-1, None)
        pull = pull.copy()
        pull[rows] -= pull[rows].mean(axis=1, keepdims=True)
        step = self.hessian.solve(pull)
        step[rows] -= step[rows].mean(axis=1, keepdims=True)
        return step

    def _move(self, pull: Floats, goal: float) -> None:
        hessian, penalty, ridge = self.hessian, self.job.penalty, self._ridge()
        assert hessian is not None
        least_mass = 1e-6 * self._usual_curvature
        if not penalty.smooth and hessian.complete and not self.job.softmax:
            hessian.damped_mass = np.maximum(hessian.mass, least_mass)
            self._search(self._coordinate_step(ridge), pull)
            return
        moving = None if penalty.smooth else (self.weights != 0) | (pull != 0) | (penalty.lasso == 0) & ~penalty.bounded
        if moving is not None or self.factored_for != (key := (penalty.l2, self.damping)):
            hessian.factorise(ridge, least_mass, self.job.fit_intercept, moving)
            self.factored_for = None if moving is not None else key
        if moving is None and (hessian.complete or T("LB", 0)) and not (self.job.softmax and T("CG", 0)):
            self.data.charge(8 * len(self.pairs) * self.data.size)
            self._search(quasi_newton(pull, self._solve, self.pairs), pull)
            return
        step = self._conjugate_step(pull, ridge, moving, goal)
        if moving is None:
            self._search(step, pull)
        else:
            self._search_projected(step, pull)

    def _conjugate_step(self, pull: Floats, ridge: Floats, moving: Floats | None, goal: float) -> Floats:
        penalty, source = self.job.penalty, "dual" if self.job.softmax else "curvature"
        products = 2 * max(self.sums.curved_rows / self.data.home.n_rows, 0.1)
        count = 0

        def multiply(direction: Floats) -> Floats:
            product = self.data.run_pass(passes.hessian_product, source, direction, products=products)
            product += ridge * direction
            product[-1] *= self.job.fit_intercept
            self.data.charge(8 * self.data.size)
            return product if moving is None else product * moving

        # Ask of the step no more than the quadratic model can give.
        forcing = T("ETA", 0.3) if self.steps < 1 else min(T("ETA", 0.3), max(T("ETAMIN", 0.03), (self.last_gain / self.objective) ** 0.25 if self.last_gain > 0 else 0))
        if self.job.quadratic and moving is None:
            forcing = 1e-4

        def enough(residual: Floats, share: float) -> bool:
            nonlocal count
            count += 1
            if share <= forcing or count >= 30 * self.effort or self.limits.reached():
                return True
            if not penalty.plain:
                return False
            assert self.hessian is not None
            centred = residual[:-1] - self.hessian.mean * residual[-1]
            return float(np.vdot(centred, centred)) / (2 * penalty.l2) < 0.3 * goal

        return conjugate_gradients(pull, multiply, self._solve, enough)

    def _coordinate_step(self, ridge: Floats) -> Floats:
        hessian, penalty, w = self.hessian, self.job.penalty, self.weights[:-1, 0]
        assert hessian is not None
        scale, mean, mass, v = hessian.scale, hessian.mean[:, 0], hessian.damped_mass[0], self.sums.v[:, 0]
        pull = v[:-1] - penalty.ridge[:-1, 0] * w
        if self.job.fit_intercept:
            matrix, pull = hessian.grams[0].copy(), pull - mean * v[-1]
        else:
            matrix = hessian.grams[0] + mass * np.multiply.outer(mean * scale, mean * scale)
        jitter = 1e-13 if hessian.plan.gram.precise else 1e-6
        np.fill_diagonal(matrix, np.abs(matrix.diagonal()) * (1 + jitter) + ridge[:-1, 0] * scale**2 + 1e-12 * mass)
        accuracy = 1e-4 if self.job.quadratic and hessian.exact else 1e-2
        start = w / scale
        found, work = coordinate_descent(
            matrix, pull * scale, start, penalty.lasso[:-1, 0] * scale, penalty.bounded[:-1, 0], accuracy
        )
        self.data.charge(work)
        step = np.zeros_like(self.weights)
        step[:-1, 0] = np.where(found == 0, -w, (found - start) * scale)
        if self.job.fit_intercept:
            step[-1] = v[-1] / mass - mean @ step[:-1, 0]
        return step

    def _rounding(self) -> float:
        """How far rounding in the scores can move the objective."""
        size = np.abs(self.weights[-1]).max() + np.abs(self.columns.shift @ self.weights[:-1]).max()
        slope = (self.sums.loss * self.sums.curvature) ** 0.5 if not self.q else self.job.form.high - self.job.form.low
        return 1e-14 * self.objective + 1e-15 * float(size) * slope

    def _search(self, step: Floats, pull: Floats) -> None:
        """Take the whole step if it does about what the model promised, or else the best share of it."""
        penalty, trial_slot, before = self.job.penalty, 1 - self.slot, self.objective
        weights = self.weights + step
        lasso_change = 0.0 if penalty.smooth else float((penalty.lasso * (np.abs(weights) - np.abs(self.weights))).sum())
        promised = float(np.vdot(self.sums.v - penalty.ridge * self.weights, step)) - lasso_change
        sums = self._evaluate(weights, trial_slot, onto=self.sums)
        gain, length = before - sums.loss - penalty.value(weights), 1.0
        noise = self._rounding()
        too_long = not gain >= T("TL", 0.3 if self.q else 0.1) * promised - noise
        too_short = gain > T("TS", 0.8) * promised + noise and penalty.smooth and not self.job.softmax
        if too_long or too_short:
            length = self._best_length(step, promised, gain, trial_slot, noise)
            weights = self.weights + length * step
            sums = self._evaluate(weights, trial_slot, length, sums)
        self._accept(weights, sums, pull, length)

    def _best_length(self, step: Floats, promised: float, gain: float, slot: int, noise: float) -> float:
        penalty, before = self.job.penalty, self.objective
        length = min(max(0.5 * promised / (promised - gain), 0.1), 4.0) if promised > gain > -inf else 0.1 if not gain > 0 else 4.0
        low, high, best, best_gain = 0.0, inf if gain > 0.5 * promised else 1.0, 1.0 if gain > 0 else 0.0, gain if gain > 0 else 0.0
        high = high if penalty.smooth else 1.0
        bend = float(np.vdot(penalty.ridge * step, step))
        for _ in range(60):
            weights = self.weights + length * step
            request = Request(slot, self.q, self.stride, length)
            task = passes.classes_along_line if self.job.softmax else passes.along_line
            loss, slope, curvature = self.data.run_rows(task, self.job.form if not self.job.softmax else self.data.outputs, request)
            self.data.charge(10 * self.data.size)
            slope += float(np.vdot(penalty.ridge * weights + penalty.lasso * np.sign(weights), step))
            gain = before - loss - penalty.value(weights)
            if gain >= best_gain - noise:
                best, best_gain = length, gain
                if abs(slope) <= 0.1 * abs(promised) or high - low < 0.1 * length:
                    break
            low, high = (length, high) if slope < 0 and gain > -noise else (low, length)
            guess = length - slope / (curvature + bend) if 0 < curvature + bend < inf else nan
            if high == inf:
                length = min(guess, 4 * length) if guess > length else 4 * length
            elif low + 0.02 * (high - low) < guess < high - 0.1 * (high - low) and gain > -inf:
                length = guess
            else:
                length = (low * high) ** 0.5 if low else high / 8
        return best

    def _search_projected(self, step: Floats, pull: Floats) -> None:
        """Shorten the step until it gains, with the weights that it would take past zero left at zero."""
        penalty, before, noise = self.job.penalty, self.objective, self._rounding()
        side = np.sign(np.where(self.weights == 0, pull, self.weights)) * ((penalty.lasso > 0) | penalty.bounded)
        length, sums = 1.0, self.sums
        assert self.hessian is not None
        for _ in range(30):
            weights = self.weights + length * step
            overshoot = np.where(weights * side < 0, weights, 0.0)
            weights -= overshoot
            if self.job.fit_intercept:
                weights[-1] += np.vecdot(self.hessian.mean, overshoot[:-1], axis=0)
            sums = self._evaluate(weights, 1 - self.slot, onto=sums)
            if before - sums.loss - penalty.value(weights) >= -noise:
                self._accept(weights, sums, pull, length)
                return
            length /= 3
        self._accept(self.weights, self._evaluate(self.weights, 1 - self.slot, onto=sums), pull, 0.0)

    def _accept(self, weights: Floats, sums: Sums, pull: Floats, length: float) -> None:
        before, step = self.objective, weights - self.weights
        self.weights, self.sums, self.slot = weights, sums, 1 - self.slot
        self.moved_since += before - self.objective
        if self.job.penalty.smooth and self.hessian is not None and (self.hessian.complete or T("LB", 0)):
            change = pull - self._pull(weights, sums.v)
            if np.vdot(step, change) > 0:
                self.pairs.append((step, change))
        self.struggling = length < 0.4
        if length < T("DL", 0.2):
            self.damping = min(max(self.damping * 10, T("D0", 1e-4)), 1e6)
        elif length > 0.7:
            self.damping = self.damping / 10 if self.damping > 1e-9 else 0.0
        self.data.charge(15 * self.data.size)
        if T("V", 0):
            h = self.hessian
            print(f"   len {length:.3g} q {self.q:.3g} short {sums.shortfall:.3g} curved {sums.curved_rows} damp {self.damping:.1g} eff {self.effort:.3g} block {h.plan.gram.width} rows {h.plan.gram.rows:.0f} cost {h.plan.cost/self.data.pass_cost:.2g} nz {np.count_nonzero(weights)}/{len(weights)} obj {self.objective:.10g} passes {self.data.meter.passes:.1f}")


def started_on_a_sample(job: Job, limits: Limits) -> Newton:
    """Far from the optimum, a sample of the rows points the same way as all of them, at a share of the cost."""
    data, start = job.data, job.null_weights()
    stride = int(min(T("ST", 16), data.home.n_rows // (T("SR", 10) * data.size + 2000), data.pass_cost // (2 * LEAST_ALLOWANCE)))
    whole = Plan.within(data, data.pass_cost / max(stride, 1), data.home.n_rows // max(stride, 1), False, True).gram.width == data.n_columns
    if stride < 4 or job.quadratic or not whole or not data.home.deals_rows or limits.max_passes < 3:
        return Newton(job, start, limits).begin()
    penalty = replace(job.penalty, l2=job.penalty.l2 / stride ** T("SP", 1), l1=job.penalty.l1 / stride)
    sampling_error = data.size * stride / data.home.n_rows
    rough = Newton(replace(job, penalty=penalty), start, replace(limits, tol=sampling_error), stride=stride).begin()
    for _ in range(20):
        rough.advance()
        if rough.last_gain + rough.sums.shortfall * T("SS", 1) < T("SE", 1) * sampling_error * rough.objective or limits.reached():
            break
    solver = Newton(job, rough.weights, limits)
    solver.columns, solver.q = rough.columns, rough.q
    if not solver.begin().objective < job.null_objective * 1.05:
        solver.weights, solver.q = start, job.smoothing
        solver.begin()
    return solver
