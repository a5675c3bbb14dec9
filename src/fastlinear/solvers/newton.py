"""Newton's method on the primal, for any loss and penalty.

Step   minimise a quadratic model of the loss plus the penalty, then search along the line to that point
Kinks  the augmented Lagrangian: smooth the loss by q around multipliers, solve, move them, and lower q
Dual   a = -slope at the current scores, whose gap is about |gradient|^2 / (2 l2)
"""

from dataclasses import replace
from math import inf, isnan, nan

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.problem.piecewise import Piecewise
from fastlinear.solvers import passes
from fastlinear.solvers.conjugate import conjugate_step
from fastlinear.solvers.directions import quasi_newton
from fastlinear.solvers.forecast import penalty_gap, trimming_margin
from fastlinear.solvers.hessian import Hessian
from fastlinear.solvers.job import Job
from fastlinear.solvers.line_search import best_length
from fastlinear.solvers.modelling import Modeller
from fastlinear.solvers.passes import Request, Sums
from fastlinear.solvers.proximal import proximal_step
from fastlinear.solvers.solver import Estimate

LEAST_SMOOTHING = 1e-6  # as a share of the first q; below it, rounding in the scores swamps the multipliers
MOST_TRIMS = 5


class Newton:
    name = "newton"
    sums: Sums  # at `weights`, whose scores are stored in `slot`

    def __init__(self, job: Job, weights: Floats, q: float | None = None, stride: int = 1) -> None:
        """If q is given, the workspace holds multipliers for it. `stride` works on a sample of the rows."""
        self.job, self.data, self.weights, self.stride = job, job.data, weights, stride
        self.q, self.slot = job.smoothing if q is None else q, 0
        self.modeller = Modeller(job)
        self.last_gain = self.unsolved = inf  # what the last step gained, and about what is left at this q
        self.last_length, self.steps_at_q, self.trims = 1.0, 0, 0
        self.short_steps, self.strictness = 0, 1.0
        if self.q and q is None:
            self.data.run_rows(passes.recentre, 0.0)

    def begin(self) -> Newton:
        self.sums = self._evaluate(self.weights, self.slot)
        return self

    def rescore(self) -> None:
        """Work out the sums from the stored scores, after a solver on fewer columns has moved them."""
        self.sums = self._evaluate(self.weights, self.slot, step=1.0)

    def retarget(self, job: Job) -> None:
        self.job, self.last_gain, self.unsolved, self.steps_at_q = job, inf, inf, 0
        self.modeller.retarget(job)
        if (
            self.q and self.q < job.smoothing / 30
        ):  # so narrow a band would hold none of the new optimum's rows
            self.data.run_rows(passes.recentre, 1.0)
            self._resmooth(job.smoothing / 30)

    def publish(self) -> Floats:
        return self.weights

    def reconsider(self) -> None:
        pass

    @property
    def objective(self) -> float:
        """With the loss as it is smoothed."""
        return self.sums.loss + self.job.penalty.value(self.weights)

    def advance(self, tol: float) -> Estimate:
        before, q = self.objective, self.q
        if self._adjusted_smoothing(tol * before):
            before = self.objective
        damping, noise = self.modeller.damping, self._rounding(before)
        if (pull := self._pull()).any():
            self._step(pull, before, tol * before, noise)
        else:
            self.last_gain, self.last_length = 0.0, 1.0
        estimate = self.estimate()
        self.unsolved = inf if self.job.penalty.free.size else estimate.gap - self.sums.shortfall
        if self.last_length > 0.7:  # a damped step's small gain says little
            self.unsolved = min(self.unsolved, max(self.last_gain, 0) * max(3, 1e5 * damping))
        self.steps_at_q += 1
        return estimate._replace(
            gained=self.last_gain > 3 * noise or self.q != q or 0 < self.trims < MOST_TRIMS - 1
        )

    def _adjusted_smoothing(self, goal: float) -> bool:
        """A smaller q moves the multipliers further, but makes the next problem harder."""
        q, shortfall, form = self.q, self.sums.shortfall, self.job.form
        if q and shortfall > 0.4 * goal and self.strictness * self.unsolved <= shortfall:
            self.data.run_rows(passes.recentre, 1.0)
            factor = 2.5 if self.steps_at_q <= 3 else 1.5 if self.steps_at_q <= 8 else 1.0
            least = max(LEAST_SMOOTHING * (self.job.smoothing or form.ridge), 1e-9 * self._score_size())
            self._resmooth(min(q, max(q / factor, least)))
        elif self.short_steps >= 4 and isinstance(form, Piecewise) and self.job.penalty.l2:
            # Rows keep entering and leaving the curved band, as when the classes are nearly separable
            # and the penalty is weak. A wider band is an easier problem on the way to the same optimum.
            if not q:
                self.data.run_rows(passes.recentre, 0.0)
            self.strictness *= 2
            self._resmooth(30 * (q or form.ridge))
        else:
            return False
        return True

    def estimate(self) -> Estimate:
        penalty, hessian = self.job.penalty, self.modeller.hessian
        value = penalty.value(self.weights)
        gap = self.sums.shortfall + penalty_gap(self.job, self.weights, value, self.sums, hessian, self.q > 0)
        if penalty.free.size:  # their share is what a Newton step would gain
            if penalty.smooth and hessian is not None:
                gap += abs(float(np.vdot(pull := self._pull(), hessian.solve(pull))))
            else:
                gap += abs(self.last_gain)
        self.data.charge(10 * self.data.size)
        return Estimate(self.sums.unsmoothed + value, gap)

    def _pull(self) -> Floats:
        """Minus the objective's least subgradient."""
        pull = self.sums.v - self.job.penalty.nearest_slope(self.weights, self.sums.v)
        if not self.job.fit_intercept:
            pull[-1] = 0
        return pull

    def _evaluate(self, weights: Floats, slot: int, step: float = nan, onto: Sums | None = None) -> Sums:
        """Read the rows at these weights. `onto` holds the sums for the dual variables that are stored."""
        incremental = onto is not None and self.q > 0
        request = Request(slot, self.q, self.stride, step, incremental)
        products = (isnan(step) + (0.3 if incremental else 1.0)) / self.stride
        sums = self.data.run_pass(passes.evaluate, self.job.form, weights, request, products=products)
        return sums._replace(v=sums.v + onto.v) if incremental and onto else sums

    def _resmooth(self, q: float) -> None:
        self.q, self.steps_at_q, self.short_steps = q, 0, 0
        self.sums = self._evaluate(self.weights, self.slot, 1.0, self.sums)
        self.modeller.forget()

    def _score_size(self) -> float:
        """Of the largest terms that are added to make a score."""
        size = abs(self.weights[-1]).max()
        if self.modeller.columns.shifted:
            size += abs(self.modeller.columns.shift @ self.weights[:-1]).max()
        return float(size)

    def _rounding(self, objective: float) -> float:
        """How far rounding in the scores can move the objective."""
        slope = (
            self.job.form.high - self.job.form.low
            if self.job.smoothing
            else abs(self.sums.loss * self.sums.curvature) ** 0.5
        )
        return 1e-14 * abs(objective) + 1e-15 * self._score_size() * slope

    def _step(self, pull: Floats, before: float, goal: float, noise: float) -> None:
        penalty, modeller = self.job.penalty, self.modeller
        hessian = modeller.current(self.sums, not self.weights[:-1].any(), self.q, self.stride)
        if not penalty.smooth:
            step = self._proximal_step(hessian, goal)
        elif hessian.complete:
            self.data.charge(8 * len(modeller.pairs) * self.data.size)
            step = quasi_newton(pull, hessian.solve, modeller.pairs)
        else:
            closeness = max(self.last_gain / before, 0) ** 0.4  # how well the quadratic model should hold
            forcing = 1e-6 if self.job.quadratic else min(max(closeness, 0.01), 0.3)
            step = conjugate_step(
                self.job, hessian, self.sums, pull, before, goal, forcing, 60 * modeller.effort
            )
        weights, sums, length, gain = self._search(step, before, noise)
        step, change = weights - self.weights, self.sums.v - sums.v
        change += penalty.ridge * step
        change[-1] *= self.job.fit_intercept
        # Newton's gains fall fast. Where they do not, the model deserves more work.
        slow = not self.q and self.steps_at_q > 2 and gain > 0.5 * self.last_gain
        modeller.learn(step, change, length, inf if self.q else gain / max(before, 1e-300), slow)
        self.weights, self.sums, self.slot = weights, sums, 1 - self.slot
        self.last_gain, self.last_length = gain, length
        self.short_steps += length < 0.2
        self.data.charge(15 * self.data.size)

    def _proximal_step(self, hessian: Hessian, goal: float) -> Floats:
        penalty, start, pairs = self.job.penalty, self.weights, tuple(self.modeller.pairs)
        pull = self.sums.v - penalty.ridge * start
        may_trim = self.trims < MOST_TRIMS and not hessian.exact and not self.q
        margin = trimming_margin(penalty, start, self.sums.v, goal) if may_trim else 0.0
        self.trims = self.trims + 1 if margin else 0
        if margin:  # from zero, only the columns in excess move
            penalty, start, pairs = replace(penalty, l1=penalty.l1 * (1 - margin)), 0 * start, ()
        accuracy = 1e-4 if self.job.quadratic and hessian.exact else 1e-2 if hessian.complete else 0.05
        accuracy = 0.0 if hessian.complete and self.modeller.effort > 4 else accuracy
        step, work = proximal_step(hessian, pairs, penalty, start, pull, accuracy, self.data.pass_cost)
        self.data.charge(work)
        return step

    def _search(self, step: Floats, before: float, noise: float) -> tuple[Floats, Sums, float, float]:
        """Take the whole step if it does about what the model promised, or else the best share of it."""
        penalty, slot, weights = self.job.penalty, 1 - self.slot, self.weights + step
        promised = float(np.vdot(self.sums.v - penalty.ridge * self.weights, step))
        if penalty.l1:
            promised -= float(np.vdot(penalty.lasso, (np.abs(weights) - np.abs(self.weights)).sum(axis=1)))
        sums = self._evaluate(weights, slot, onto=self.sums)
        gain = before - sums.loss - penalty.value(weights)
        too_long = not gain >= (0.3 if self.q else 0.1) * promised - noise
        too_short = penalty.smooth and gain > 0.8 * promised + noise
        if not (too_long or too_short) or (self.trims and gain > -0.01 * before):
            return weights, sums, 1.0, gain

        def along(length: float) -> tuple[float, float, float]:
            there, request = self.weights + length * step, Request(slot, self.q, self.stride, length)
            loss, slope, curvature = self.data.run_rows(
                passes.along_line, self.job.form, self.data.outputs, request
            )
            self.data.charge(10 * self.data.size)
            slope += np.vdot(penalty.ridge * there + penalty.lasso * np.sign(there), step)
            return (
                before - loss - penalty.value(there),
                slope,
                curvature + np.vdot(penalty.ridge * step, step),
            )

        length = best_length(along, promised, gain, noise, inf if penalty.smooth else 1.0)
        weights = self.weights + length * step if length else self.weights
        sums = self._evaluate(weights, slot, length if length else nan, sums if length else None)
        return weights, sums, length, before - sums.loss - penalty.value(weights)
