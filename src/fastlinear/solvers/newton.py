"""Newton's method on the primal, for any loss and penalty.

Step     minimise a quadratic model of the loss plus the penalty, then search along the line to that point
Kinks    the augmented Lagrangian: smooth the loss by q around multipliers, solve, move them, and lower q
Dual     a = -slope at the current scores, whose gap is about |gradient|^2 / (2 l2)
Source   Lin, Weng and Keerthi, JMLR 9 (2008); Li, Sun and Toh, SIAM J. Optim. 28 (2018)
"""

from collections import deque
from dataclasses import replace
from functools import cached_property, partial
from math import inf, nan

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.solvers import passes
from fastlinear.solvers.directions import conjugate_gradients, quasi_newton
from fastlinear.solvers.hessian import Curvature, Hessian, Plan
from fastlinear.solvers.job import Job
from fastlinear.solvers.moments import Columns, store_leverage
from fastlinear.solvers.passes import Request, Sums
from fastlinear.solvers.solver import Estimate, Limits
from fastlinear.solvers.solver import T
from fastlinear.solvers.proximal import proximal_step
from fastlinear.solvers.line_search import best_length
from fastlinear.problem.losses import Logistic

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
        self.levered, self.trims, self.born_at = False, 0, self.data.meter.work
        self.unsolved, self.length = inf, 1.0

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
        if self.q and self.sums.shortfall > T("SF", 0.4) * goal and self.unsolved <= T("KAP", 1) * self.sums.shortfall:
            self._tighten()
        before, pull = self.objective, self._pull(self.weights, self.sums.v)
        damping = self.damping
        if pull.any():
            self._refresh()
            self._move(pull, goal)
        gain = before - self.objective
        # Newton's gains fall fast. Where they do not, the model deserves more work.
        if self.struggling or (self.steps_at_q > 2 and gain > 0.5 * self.last_gain and not self.q and self.hessian.complete):
            self.effort = min(self.effort * 1.6, 1e6)
        self.last_gain = gain
        self.steps, self.steps_at_q = self.steps + 1, self.steps_at_q + 1
        estimate = self.estimate()
        self.unsolved = inf if self.job.penalty.free.size else estimate.gap - self.sums.shortfall
        if self.length > 0.7:
            self.unsolved = min(self.unsolved, max(gain, 0) * max(T("KG", 3), T("KD", 1e5) * damping))
        return estimate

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
        self.q = max(self.q, 1e-6 * self.job.smoothing)
        self.sums = self._evaluate(self.weights, self.slot, 1.0, self.sums)
        self.steps_at_q, self.moved_since = 0, inf
        self.pairs.clear()

    def _refresh(self) -> None:
        """Measure the Hessian again if it has changed, and the work since would have paid for it."""
        data, job, old, sums = self.data, self.job, self.hessian, self.sums
        since = data.meter.work - self.measured_at
        allowance = self.effort * max(T("AL", 0.7) * data.pass_cost / self.stride, LEAST_ALLOWANCE)
        if old is not None and not old.complete:
            allowance = max(allowance, T("SK", 0.05) * (data.meter.work - self.born_at))
        if job.quadratic:  # its Hessian never changes
            allowance *= T("QA", 3)
        at_null = not self.weights[:-1].any()
        precise = self.effort > 5 or data.pass_cost < LEAST_ALLOWANCE
        plan = Plan.within(data, allowance, sums.curved_rows, precise, shared=at_null)
        if old is not None:
            better = plan.cost > 3 * old.plan.cost or plan.gram.precise > old.plan.gram.precise
            change = inf if self.q or self.struggling else self.moved_since / self.objective
            paid_for = plan.cost <= max(T("DUE", 1.0) * since, 2 * LEAST_ALLOWANCE)
            least_change = 0 if paid_for and not old.sampled and old.complete else T("CH", 1e-3) if paid_for else T("BIG", 0.1)
            if not better and (job.quadratic or change < least_change):
                return
        self.hessian = old = None  # frees its blocks first
        uniform = job.quadratic or (at_null and isinstance(job.form, Logistic) and not job.softmax)
        curvature = Curvature("dual" if job.softmax else "curvature", sums.curvature, sums.curved_rows, uniform)
        seed = (job.problem.settings.random_state * 1000003 + self.steps) % 2**62
        if plan.gram.width == data.n_columns and plan.gram.rows < sums.curved_rows and not self.levered:
            store_leverage(data, self.columns)
            self.levered = True
        self.hessian = Hessian(data, self.columns, curvature, plan, job.penalty.ridge, seed)
        self.measured_at, self.moved_since, self.factored_for = data.meter.work, 0.0, None
        while len(self.pairs) > (0 if self.hessian.exact else T("KEEP", 0) if self.hessian.complete else T("KEEP2", 12)):
            self.pairs.popleft()

    @property
    def _usual_curvature(self) -> float:
        return max(self.sums.curvature, 1e-3 / (self.q + getattr(self.job.form, "ridge", 0.0) or inf), 1e-100)

    def _ridge(self) -> Floats:
        """The L2 penalty's curvature, and damping that keeps steps where the model holds."""
        ridge = self.job.penalty.ridge
        if self.damping:
            ridge = ridge.copy()
            usual = self._usual_curvature * self.columns.sq_size
            starved = min(T("SV", 0.1), T("SV2", 1000) * self.damping) * usual - self.hessian.spread.mean(axis=1)
            ridge[:-1, 0] += np.maximum(self.damping * usual, starved)
        return ridge

    def _solve(self, pull: Floats) -> Floats:
        assert self.hessian is not None
        if not self.job.softmax:
            return self.hessian.solve(pull)
        # Adding one number to all classes' scores changes no loss. The model does not know that.
        mean = np.full((pull.shape[1], 1), 1 / pull.shape[1])
        step = self.hessian.solve(pull - pull @ mean)
        return step - step @ mean

    def _move(self, pull: Floats, goal: float) -> None:
        hessian, penalty, ridge = self.hessian, self.job.penalty, self._ridge()
        assert hessian is not None
        if self.factored_for != (key := (penalty.l2, self.damping)) or not penalty.smooth:
            hessian.penalise(ridge, 1e-6 * self._usual_curvature, self.job.fit_intercept)
            if penalty.smooth:
                hessian.factorise()
                self.factored_for = key
        if not penalty.smooth:
            accuracy = 1e-4 if self.job.quadratic and hessian.exact else 1e-2 if hessian.complete else T("ACC", 0.05)
            pull = self.sums.v - penalty.ridge * self.weights
            start, pairs = self.weights, self.pairs
            if self.trims < 5 and not hessian.exact and (margin := self._trim_margin(goal)):
                start, penalty, self.trims = 0 * start, replace(penalty, l1=penalty.l1 * (1 - margin)), self.trims + 1
                pairs = pairs if T("TP", 0) else ()
                if T("V",0): print("trim")
            else:
                self.trims = 0
            step, work = proximal_step(hessian, pairs, penalty, start, pull, accuracy, self.data.pass_cost)
            if self.trims:
                self.data.charge(work)
                self._accept(weights := self.weights + step, self._evaluate(weights, 1 - self.slot, onto=self.sums), 1.0)
                return
            self.data.charge(work)
        elif hessian.complete and not (self.job.softmax and T("CG", 0)):
            self.data.charge(8 * len(self.pairs) * self.data.size)
            step = quasi_newton(pull, self._solve, self.pairs)
        else:
            step = self._conjugate_step(pull, ridge, goal)
        self._search(step)

    def _trim_margin(self, goal: float) -> float:
        penalty = self.job.penalty
        if penalty.l2 or penalty.positive is not None or self.q or not self.weights[:-1].any():
            return 0.0
        size = np.abs(self.weights)
        over = np.maximum(np.abs(self.sums.v) - penalty.lasso, 0)[:-1]
        if T("V",0): print("   over", np.vdot(over, size[:-1]) / goal)
        if not np.vdot(over, size[:-1]) < T("TT", 0.5) * goal:
            return 0.0
        return min(T("TM", 0.3) * goal / max(penalty.value(self.weights), goal), 0.5)

    def _conjugate_step(self, pull: Floats, ridge: Floats, goal: float) -> Floats:
        penalty, source = self.job.penalty, "dual" if self.job.softmax else "curvature"
        products = 2 * max(self.sums.curved_rows / self.data.home.n_rows, 0.1)

        def multiply(direction: Floats) -> Floats:
            product = self.data.run_pass(passes.hessian_product, source, direction, products=products)
            product += ridge * direction
            product[-1] *= self.job.fit_intercept
            self.data.charge(12 * self.data.size)
            return product

        # Ask of the step no more than the quadratic model can give.
        forcing = min(T("ETA", 0.3), max(T("ETAMIN", 0.01), T("EC", 1) * max(self.last_gain / self.objective, 0) ** T("EP", 0.25)))
        forcing = 1e-5 if self.job.quadratic else forcing
        # The gap follows the residual's length, which conjugate gradients leave ragged. Their residuals
        # are orthogonal, so the blend of iterates that weighs each by 1 / size^2 has a shorter one.
        blend, blended_residual, weight_sum = np.zeros_like(pull), pull.copy(), 1.0
        for count, (step, residual, share) in enumerate(conjugate_gradients(pull, multiply, self._solve), 1):
            if penalty.plain and share > 0:
                weight_sum += share**-2
                blend += (step - blend) * (share**-2 / weight_sum)
                blended_residual += (residual - blended_residual) * (share**-2 / weight_sum)
                centred = blended_residual[:-1] - self.hessian.mean * blended_residual[-1]
                if np.vdot(centred, centred) < 2 * penalty.l2 * (0.95 if self.job.quadratic else T("TG", 0.7)) * goal:
                    return blend
            if share <= forcing or count >= 50 * self.effort or self.limits.reached():
                break
        return step

    def _rounding(self) -> float:
        """How far rounding in the scores can move the objective."""
        size = np.abs(self.weights[-1]).max() + np.abs(self.columns.shift @ self.weights[:-1]).max()
        slope = (self.sums.loss * self.sums.curvature) ** 0.5 if not self.q else self.job.form.high - self.job.form.low
        return 1e-14 * self.objective + 1e-15 * float(size) * slope

    def _search(self, step: Floats) -> None:
        """Take the whole step if it does about what the model promised, or else the best share of it."""
        penalty, slot, before, noise = self.job.penalty, 1 - self.slot, self.objective, self._rounding()
        weights = self.weights + step
        promised = float(np.vdot(self.sums.v - penalty.ridge * self.weights, step))
        if penalty.l1:
            promised -= float((penalty.lasso * (np.abs(weights) - np.abs(self.weights))).sum())
        sums = self._evaluate(weights, slot, onto=self.sums)
        gain, length = before - sums.loss - penalty.value(weights), 1.0

        def along(length: float) -> tuple[float, float, float]:
            there, request = self.weights + length * step, Request(slot, self.q, self.stride, length)
            loss, slope, curvature = self.data.run_rows(passes.along_line, self.job.form, self.data.outputs, request)
            self.data.charge(10 * self.data.size)
            slope += np.vdot(penalty.ridge * there + penalty.lasso * np.sign(there), step)
            return before - loss - penalty.value(there), slope, curvature + np.vdot(penalty.ridge * step, step)

        too_long = not gain >= T("TL", 0.3 if self.q else 0.1) * promised - noise
        too_short = penalty.smooth and gain > T("TS", 0.8) * promised + noise
        if too_long or too_short:
            length = best_length(along, promised, gain, noise, inf if penalty.smooth else 1.0)
            weights = self.weights + length * step
            sums = self._evaluate(weights, slot, length, sums)
        self._accept(weights, sums, length)

    def _accept(self, weights: Floats, sums: Sums, length: float) -> None:
        assert self.hessian is not None
        before, step, change = self.objective, weights - self.weights, self.sums.v - sums.v
        self.weights, self.sums, self.slot = weights, sums, 1 - self.slot
        self.moved_since += before - self.objective
        change += self.job.penalty.ridge * step
        change[-1] *= self.job.fit_intercept
        if not (self.hessian.complete or not self.job.penalty.smooth):
            self.pairs.clear()
        elif np.vdot(step, change) > 0:
            self.pairs.append((step, change))
        learning = not (self.hessian.complete or self.job.penalty.smooth) and len(self.pairs) < 8
        self.struggling, self.length = length < 0.4 and not learning, length
        if length < T("DL", 0.2) and not learning:
            self.damping = min(max(self.damping * 10, T("D0", 1e-4)), 1e6)
        elif length > 0.7:
            self.damping = self.damping / T("DD", 10) if self.damping > 2e-6 else 0.0
        self.data.charge(15 * self.data.size)
        if T("V", 0):
            h = self.hessian
            print(f"   len {length:.3g} q {self.q:.3g} short {sums.shortfall:.3g} curved {sums.curved_rows} damp {self.damping:.1g} eff {self.effort:.3g} block {h.plan.gram.width} rows {h.plan.gram.rows:.0f} cost {h.plan.cost/self.data.pass_cost:.2g} {'new' if len(self.pairs)<2 else '   '} nz {np.count_nonzero(weights)}/{len(weights)} obj {self.objective:.10g} gap {self.estimate().gap/self.objective:.2g} passes {self.data.meter.passes:.1f} work {self.data.meter.work/2e6:.1f}")


def started_on_a_sample(job: Job, limits: Limits) -> Newton:
    """Far from the optimum, a sample of the rows points the same way as all of them, at a share of the cost."""
    data, start = job.data, job.null_weights()
    informative = job.problem.n_weighted_rows * min(1.0, 4 * (1 - job.problem.class_shares.max()) or 1.0)
    stride = int(min(T("ST", 16), informative // (T("SR", 10) * data.size + 2000), data.pass_cost // (2 * LEAST_ALLOWANCE)))
    whole = Plan.within(data, data.pass_cost / max(stride, 1), data.home.n_rows // max(stride, 1), False, True).gram.width == data.n_columns
    if stride < 4 or job.quadratic or not whole or not data.home.deals_rows or limits.max_passes < 3:
        return Newton(job, start, limits).begin()
    penalty = replace(job.penalty, l2=job.penalty.l2 / stride ** T("SP", 1), l1=job.penalty.l1 / stride)
    sampling_error = data.size * stride / data.home.n_rows
    rough = Newton(replace(job, penalty=penalty), start, replace(limits, tol=sampling_error), stride=stride).begin()
    for _ in range(20):
        rough.advance()
        if (rough.last_gain + rough.sums.shortfall * T("SS", 1) < T("SE", 1) * sampling_error * rough.objective and not rough.struggling) or limits.reached():
            break
    solver = Newton(job, rough.weights, limits)
    solver.columns, solver.q, solver.levered = rough.columns, rough.q, rough.levered
    if not solver.begin().objective < job.null_objective * 1.05:
        solver.weights, solver.q = start, job.smoothing
        solver.begin()
    return solver
