"""When Newton measures the Hessian, how much it spends on that, and how far it trusts the result."""

from collections import deque
from functools import cached_property
from math import inf

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.problem.losses import Logistic
from fastlinear.problem.piecewise import Piecewise
from fastlinear.solvers.hessian import Curvature, Hessian, Plan, whole_block_worth
from fastlinear.solvers.job import Job
from fastlinear.solvers.moments import Columns, store_leverage
from fastlinear.solvers.passes import Sums

LEAST_ALLOWANCE = 150_000  # a Hessian that costs less is cheaper than the Python around a step
PAIRS = 12
LARGE_CHANGE = 0.1


class Modeller:
    """Keeps the model: a measured Hessian, damping, and the pairs by which past steps correct it."""

    def __init__(self, job: Job) -> None:
        self.job, self.data = job, job.data
        self.hessian: Hessian | None = None
        self.pairs: deque[tuple[Floats, Floats]] = deque(maxlen=PAIRS)
        # Without an L2 penalty, nothing else bounds a step along which no row is in its curved band.
        flat = isinstance(job.form, Piecewise) and not job.quadratic and not job.penalty.strongly_convex
        self.least_damping = 1e-8 * flat
        self.effort, self.damping = 1.0, 1e-5 * flat
        self.change = inf  # in the objective since the last measurement, as a share of it
        self.born_at = self.measured_at = job.data.meter.work
        self.measurements, self.levered = 0, False
        self.prepared_for: tuple[float, float] | None = None

    @cached_property
    def columns(self) -> Columns:
        return Columns.of(self.data)

    def retarget(self, job: Job) -> None:
        self.job, self.effort, self.born_at = job, min(self.effort, 4.0), self.data.meter.work
        self.pairs.clear()

    def forget(self) -> None:
        """The loss itself has changed."""
        self.change = inf
        self.pairs.clear()

    def current(self, sums: Sums, at_null: bool, q: float, stride: int) -> Hessian:
        """Return the model, ready to solve with. It is measured again if that is worth its work."""
        old = self.hessian
        # Nothing can improve on all rows and all columns in double precision, so that plan stands.
        settled = old is not None and old.exact and old.plan.gram.precise and old.plan.cost <= LEAST_ALLOWANCE
        plan = (
            old.plan
            if old and settled and sums.curved_rows <= old.plan.gram.rows
            else self._plan(sums, at_null, stride)
        )
        if self.hessian is None or self._outdated(self.hessian, plan):
            self.hessian = old = None  # frees its blocks first
            self.hessian = self._measured(plan, sums, at_null)
        hessian, penalty = self.hessian, self.job.penalty
        if self.prepared_for != (penalty.l2, self.damping):
            self.prepared_for = penalty.l2, self.damping
            # With kinks, every row may lie outside the curved band for a while.
            usual = max(sums.curvature, 1e-3 / (q + getattr(self.job.form, "ridge", 0.0) or inf), 1e-100)
            hessian.penalise(self._damped_ridge(hessian, usual), 1e-6 * usual, self.job.fit_intercept)
            if penalty.smooth:
                hessian.factorise()
        return hessian

    def _plan(self, sums: Sums, at_null: bool, stride: int) -> Plan:
        data = self.data
        allowance = self.effort * max(0.35 * data.pass_cost / stride, LEAST_ALLOWANCE)
        if self.job.quadratic:  # its Hessian never changes
            allowance *= 8
        spent = data.meter.work - self.born_at
        for_whole = max(
            self.effort * whole_block_worth(data) / stride,
            16 * allowance * (not self.job.penalty.smooth),
            40 * LEAST_ALLOWANCE,
            spent,
        )
        if self.hessian is not None and not self.hessian.complete:
            allowance = max(allowance, 0.05 * spent)
        precise = self.effort > 5 or data.pass_cost < LEAST_ALLOWANCE
        return Plan.within(data, allowance, for_whole, sums.curved_rows, precise, shared=at_null)

    def _outdated(self, old: Hessian, plan: Plan) -> bool:
        if plan.cost > 3 * old.plan.cost or (plan.gram.precise > old.plan.gram.precise):
            return True
        if self.job.quadratic:
            return False
        work_since = self.data.meter.work - self.measured_at
        if plan.cost <= max(work_since, 2 * LEAST_ALLOWANCE):
            return self.change >= (1e-3 if old.complete else 0.1) or (old.exact and self.change >= 1e-5)
        return self.change == inf or (self.change >= LARGE_CHANGE and plan.cost <= 5 * work_since)

    def _measured(self, plan: Plan, sums: Sums, at_null: bool) -> Hessian:
        data, job = self.data, self.job
        if plan.gram.width == data.n_columns and plan.gram.rows < sums.curved_rows and not self.levered:
            store_leverage(data, self.columns)
            self.levered = True
        uniform = job.quadratic or (at_null and isinstance(job.form, Logistic) and not job.softmax)
        curvature = Curvature(
            "dual" if job.softmax else "curvature", sums.curvature, sums.curved_rows, uniform
        )
        self.measurements += 1
        hessian = Hessian(data, self.columns, curvature, plan, job.penalty.ridge, job.seed(self.measurements))
        self.measured_at, self.change, self.prepared_for = data.meter.work, 0.0, None
        if hessian.complete:  # it knows more than the steps taken where the curvature was different
            self.pairs.clear()
        return hessian

    def _damped_ridge(self, hessian: Hessian, usual_curvature: float) -> Floats:
        """Damping keeps steps where the model holds, and most of all along columns with few curved rows."""
        ridge = self.job.penalty.ridge
        if self.damping:
            usual = usual_curvature * self.columns.sq_size
            starved = min(0.1, 1000 * self.damping) * usual - hessian.spread.mean(axis=1)
            ridge = ridge.copy()
            ridge[:-1, 0] += np.maximum(self.damping * usual, starved)
        return ridge

    def learn(self, step: Floats, gradient_change: Floats, length: float, change: float, slow: bool) -> None:
        """Take in how a step went. `length` is the share of it that was worth taking."""
        assert self.hessian is not None
        complete, smooth = self.hessian.complete, self.job.penalty.smooth
        if (complete or not smooth) and np.vdot(step, gradient_change) > 0:
            self.pairs.append((step, gradient_change))
        self.change += change
        if not complete and not smooth and len(self.pairs) < 8:
            return  # such a model is expected to miss until it has some pairs
        if length < 0.4:
            self.change += LARGE_CHANGE
        if length < 0.4 or (slow and complete):
            self.effort = min(1.6 * self.effort, 1e6)
        if length < 0.2:
            self.damping = min(max(10 * self.damping, 1e-4), 1e6)
        elif length > 0.7:
            self.damping = self.damping / 10 if self.damping > 2e-6 else self.least_damping
