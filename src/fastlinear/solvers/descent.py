"""The loop that runs solvers on a job until its gap is proved small, or it cannot go on."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import inf

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.problem.certificate import Certificate
from fastlinear.problem.losses import Logistic
from fastlinear.solvers import choice, passes
from fastlinear.solvers.bounds import MOST_PINNED, prove
from fastlinear.solvers.job import Job
from fastlinear.solvers.sdca import Sdca
from fastlinear.solvers.solver import Estimate, Limits, Solver

POLISHED = 1e-11  # the relative gap at which a small model's printed digits are settled
POLISH_WORK = 3e5  # a pass that costs less is not worth saving
STALLED_ROUNDS = 8


@dataclass(frozen=True)
class Round:
    """Where a fit stood after one round. Unless `certified`, the bounds are the solver's estimates."""

    solver: str
    passes: float
    seconds: float
    primal: float
    dual: float
    gap: float
    certified: bool


type Observer = Callable[[Round, Callable[[], Floats]], None]


@dataclass
class Outcome:
    weights: Floats
    primal: float = inf
    dual: float = 0.0
    negligible_gap: float = 0.0
    ending: str = ""  # why it stopped short, if it did
    work: float = 0.0
    history: list[Round] = field(default_factory=list)

    def certificate(self, tol: float) -> Certificate:
        certificate = Certificate.between(self.primal, self.dual, tol, self.negligible_gap)
        return replace(certificate, converged=False) if self.ending == SEPARABLE else certificate


SEPARABLE = (
    "the classes are separable, so without a penalty there is no optimum and the coefficients grow without "
    "end. Give l2 a positive value"
)
STALLED = "it stalled at the limit of floating-point precision. Raise tol, or strengthen the penalty"
TOO_MANY_FREE = (
    f"a certificate is possible with up to {MOST_PINNED:,} unpenalised columns. Give l2 a small positive value"
)


class Descent:
    """It keeps its solver from one call of `run` to the next, so that a path of penalties goes on warm."""

    def __init__(self, start: Floats | None, observe: Observer, began: float) -> None:
        self.start, self.observe, self.began = start, observe, began
        self.solver: Solver | None = None

    def run(self, job: Job, tol: float) -> Outcome:
        settings, meter = job.problem.settings, job.data.meter
        self.job, self.tol, self.passes_before = job, tol, meter.passes
        self.outcome = outcome = Outcome(job.null_weights() if self.start is None else self.start)
        deadline = self.began + (inf if settings.max_time is None else settings.max_time)
        self.limits = limits = Limits(meter, tol, meter.passes + (settings.max_passes or inf), deadline)
        solver = self._take_up()
        gaps: list[float] = []
        optimism, least, idle = 1.0, Estimate(inf, inf), 0
        while True:
            estimate = solver.advance()
            gaps.append(estimate.gap)
            improved = estimate.primal < least.primal * (1 - 1e-13) or estimate.gap < 0.8 * least.gap
            idle = 0 if improved or isinstance(solver, Sdca) else idle + 1
            least = Estimate(min(least.primal, estimate.primal), estimate.gap if estimate.gap < 0.8 * least.gap else least.gap)
            goal = max(solver.limits.tol * (estimate.primal - estimate.gap), 1e-3 * job.negligible_gap)
            separable = self._separable(estimate)
            out_of_budget, stalled = limits.reached(), idle >= STALLED_ROUNDS * (4 if job.smoothing else 1)
            if not (estimate.gap * optimism <= goal or idle == 2 or stalled or out_of_budget or separable):
                self._record(solver, estimate.primal, estimate.primal - estimate.gap, certified=False)
            else:
                gap = self._prove(solver, pin_all=idle >= 2)
                if separable:
                    outcome.ending = SEPARABLE
                    break
                if gap <= tol * outcome.dual or gap <= 1e-3 * job.negligible_gap:
                    break
                exact_fit = gap <= job.negligible_gap and (idle >= 2 or estimate.gap <= goal)
                if out_of_budget or stalled or exact_fit or len(job.penalty.free) > MOST_PINNED:
                    outcome.negligible_gap = 0.0 if out_of_budget else job.negligible_gap
                    outcome.ending = self._ending(out_of_budget)
                    break
                optimism = min(max(gap / max(estimate.gap, 1e-300), 1.5 * optimism), 30 * optimism)
                solver.limits = replace(solver.limits, tol=min(solver.limits.tol, tol / optimism)) if not isinstance(solver, Sdca) else solver.limits
                optimism = optimism if isinstance(solver, Sdca) else 1.0
                if isinstance(solver, Sdca):
                    solver.wake()
            if isinstance(solver, Sdca) and choice.sdca_is_slower(solver, gaps, max(goal / optimism, 1e-16 * estimate.primal, 1e-300)):
                solver = self.solver = self._hand_over(solver)
                optimism, least = 1.0, Estimate(inf, inf)
        outcome.negligible_gap = max(outcome.negligible_gap, 1e-3 * job.negligible_gap)
        outcome.work, self.start = meter.work, outcome.weights
        return outcome

    def standing(self) -> Floats | None:
        """The weights to go on from if the workspace is lost."""
        return self.start if self.solver is None else self.solver.publish()

    def _take_up(self) -> Solver:
        job, limits, solver = self.job, self.limits, self.solver
        wants_sdca = choice.wants_sdca(job, limits)
        if not wants_sdca and job.data.pass_cost < POLISH_WORK and not job.smoothing:
            limits = replace(limits, tol=min(limits.tol, POLISHED))
        if solver is None or wants_sdca != isinstance(solver, Sdca):
            solver = choice.first_solver(job, limits, self.start) if wants_sdca else choice.newton(job, limits, self.start)
        else:
            solver.limits = limits
            solver.retarget(job)
        self.solver = solver
        return solver

    def _hand_over(self, sdca: Sdca) -> Solver:
        job, weights = self.job, sdca.publish()
        if job.smoothing:
            job.data.run_rows(passes.recentre, 1.0)
        solver = choice.newton(job, self.limits, weights, job.smoothing / 4)
        return solver

    def _separable(self, estimate: Estimate) -> bool:
        job = self.job
        return isinstance(job.form, Logistic) and bool(job.penalty.free.size) and estimate.primal < 1e-9 * job.null_objective

    def _ending(self, out_of_budget: bool) -> str:
        if out_of_budget:
            limit = "max_time" if time.perf_counter() >= self.limits.deadline else "max_passes"
            return f"it reached {limit}={getattr(self.job.problem.settings, limit):g}. Raise it"
        return TOO_MANY_FREE if len(self.job.penalty.free) > MOST_PINNED else STALLED

    def _prove(self, solver: Solver, pin_all: bool) -> float:
        """Improve the bounds, and return the gap between them."""
        outcome, weights, pinned = self.outcome, solver.publish(), self.job.penalty.free
        if pin_all:
            # Rounding in the gradient can outweigh a weak penalty. Pinning a column takes that away.
            in_use = np.union1d(pinned, np.flatnonzero(weights[:-1].any(axis=1)))
            pinned = in_use if len(in_use) <= MOST_PINNED else pinned
        primal, dual = prove(self.job, weights, pinned)
        if primal <= outcome.primal:
            outcome.weights, outcome.primal = weights, primal
        if dual > outcome.dual:
            outcome.dual = dual
        self._record(solver, outcome.primal, min(outcome.dual, outcome.primal), certified=True)
        return outcome.primal - outcome.dual

    def _record(self, solver: Solver, primal: float, dual: float, certified: bool) -> None:
        passes = self.job.data.meter.passes - self.passes_before
        primal, dual = float(primal), max(float(dual), 0.0)
        now = Round(solver.name, passes, time.perf_counter() - self.began, primal, dual, primal - dual, certified)
        self.outcome.history.append(now)
        self.observe(now, solver.publish)
