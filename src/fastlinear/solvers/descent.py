"""The loop that runs solvers on a job until its gap is proved small, or it cannot go on."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import inf

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.problem.certificate import Certificate
from fastlinear.problem.losses import Logistic
from fastlinear.solvers import choice
from fastlinear.solvers.bounds import MOST_PINNED, prove
from fastlinear.solvers.job import Job
from fastlinear.solvers.sdca import Sdca
from fastlinear.solvers.separation import separates_a_class
from fastlinear.solvers.settings import SDCA
from fastlinear.solvers.solver import Estimate, Solver
lazy from fastlinear.solvers.paper import run_variant

POLISHED = 1e-11  # the relative gap at which a small model's printed digits are settled
POLISH_WORK = 3e5  # a pass that costs less is not worth saving
MILESTONE = 1e-7
NARROW = 500  # columns whose whole Hessian costs few passes
STALLED_ROUNDS = 8
FRUITLESS_ROUNDS = 100  # with no new low in objective or gap, whatever Newton believes that it gains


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
TOO_MANY_FREE = f"there are over {MOST_PINNED:,} unpenalised columns. Give l2 a small positive value"


def limit_reached(job: Job) -> str:
    limit = "max_time" if time.perf_counter() >= job.data.meter.deadline else "max_passes"
    return f"it reached {limit}={getattr(job.problem.settings, limit):g}. Raise it"


def _aim(job: Job, tol: float) -> float:
    """`tol` is an upper limit. Newton goes further where a cheap step or two give many digits."""
    if job.smoothing:
        return tol
    if job.data.pass_cost < POLISH_WORK:
        return min(tol, POLISHED)
    wants_digits = tol <= MILESTONE and job.penalty.smooth and job.data.n_columns <= NARROW
    return min(tol, max(1e-3 * tol, 1e-14)) if wants_digits else tol


class Descent:
    """It keeps its solver from one call of `run` to the next, so that a path of penalties goes on warm."""

    def __init__(self, start: Floats | None, observe: Observer, began: float) -> None:
        self.start, self.observe, self.began = start, observe, began
        self.solver: Solver | None = None

    def standing(self) -> Floats | None:
        """The weights to go on from if the workspace is lost."""
        return self.start if self.solver is None else self.solver.publish()

    def run(self, job: Job, tol: float) -> Outcome:
        settings, meter = job.problem.settings, job.data.meter
        meter.passes, meter.most_passes = 0.0, settings.max_passes or inf
        meter.deadline = self.began + (inf if settings.max_time is None else settings.max_time)
        if isinstance(settings.solver, SDCA) and settings.solver != SDCA():
            return run_variant(job, settings.solver, tol, self.observe, self.began)
        self.job, self.outcome = job, Outcome(job.null_weights() if self.start is None else self.start)
        if self.solver is None or not choice.can_go_on(self.solver, job):
            self.solver = choice.first_solver(job, tol, self.start)
        else:
            self.solver.retarget(job)
        self.retreated = False  # from Newton to SDCA, which happens once at most
        while not self._drive(self.solver, tol):
            if isinstance(self.solver, Sdca):
                self.solver = choice.handed_over(self.solver)
            else:
                self.solver, self.retreated = Sdca(job, tol, choice.sdca_plan(job, tol)[1]), True
        unpenalised = job.penalty.smooth and len(job.penalty.free) == job.data.n_columns
        if unpenalised and isinstance(job.form, Logistic) and separates_a_class(job, self.outcome.weights):
            self.outcome.ending = SEPARABLE
        self.outcome.work, self.start = meter.work, self.outcome.weights
        return self.outcome

    def _drive(self, solver: Solver, tol: float) -> bool:
        """Run a solver until the fit ends, or return False if another would end it sooner."""
        job, outcome = self.job, self.outcome
        aim = _aim(job, tol) if solver.name == "newton" else tol
        gaps: list[float] = []
        reseated, least_primal, fruitless = False, inf, 0
        least_gap, idle, patience = inf, 0, STALLED_ROUNDS * (3 if job.smoothing else 1)
        while True:
            estimate = solver.advance(aim)
            gaps.append(estimate.gap)
            idle = 0 if estimate.gained or estimate.gap < 0.8 * least_gap else idle + 1
            new_low = estimate.primal < least_primal or estimate.gap < least_gap
            fruitless = 0 if new_low or isinstance(solver, Sdca) else fruitless + 1
            least_primal = min(least_primal, estimate.primal)
            idle = max(idle, patience) if fruitless >= FRUITLESS_ROUNDS else idle
            # A proof on the way means that asking for more than rounding allows costs no certificate.
            milestone = (
                estimate.gap < MILESTONE * estimate.primal < least_gap and aim == tol < MILESTONE / 100
            )
            least_gap = min(least_gap, estimate.gap)
            goal = max(aim * (estimate.primal - estimate.gap), 1e-3 * job.negligible_gap, 1e-300)
            outcome.ending = self._ending(estimate, stalled=idle >= patience)
            if estimate.gap <= goal or outcome.ending or milestone or idle == 2:
                gap = self._prove(solver, job.penalty.free)
                if idle >= (2 if job.data.n_columns <= NARROW else patience) and gap > tol * outcome.dual:
                    gap = self._prove_pinned(solver)
                if (idle >= 2 or estimate.gap <= goal) and not job.data.meter.exhausted():
                    outcome.negligible_gap = job.negligible_gap
                if outcome.ending or outcome.certificate(tol).converged:
                    return True
                if len(job.penalty.free) > MOST_PINNED and estimate.gap <= goal:
                    outcome.ending = TOO_MANY_FREE
                    return True
                if isinstance(solver, Sdca) and choice.lanes_disagree(job, estimate.gap, gap):
                    if reseated or job.smoothing:
                        return False
                    solver = self.solver = choice.reseated(solver, tol)
                    reseated, gaps, least_gap = True, [], inf
                    continue
                if estimate.gap <= goal:  # the solver's reckoning was too kind
                    aim = min(aim, tol * max(estimate.gap / gap, 0.03)) * 0.9
                    solver.reconsider()
            else:
                self._record(solver, estimate.primal, estimate.primal - estimate.gap, certified=False)
            if isinstance(solver, Sdca):
                if choice.sdca_is_slower(solver, gaps, goal, tol, patient=self.retreated):
                    return False
            elif not self.retreated and choice.newton_flounders(job, len(gaps), estimate):
                self._prove(solver, job.penalty.free)
                return False

    def _ending(self, estimate: Estimate, stalled: bool) -> str:
        job, meter = self.job, self.job.data.meter
        if (
            isinstance(job.form, Logistic)
            and job.penalty.free.size
            and estimate.primal < 1e-9 * job.null_objective
        ):
            return SEPARABLE
        if meter.exhausted():
            return limit_reached(job)
        return (TOO_MANY_FREE if len(job.penalty.free) > MOST_PINNED else STALLED) if stalled else ""

    def _prove_pinned(self, solver: Solver) -> float:
        """Rounding in the gradient can outweigh a weak penalty. Pinning the columns in use takes it away."""
        free = self.job.penalty.free
        in_use = np.union1d(free, np.flatnonzero(solver.publish()[:-1].any(axis=1)))
        if len(free) < len(in_use) <= MOST_PINNED:
            return self._prove(solver, in_use)
        return self.outcome.primal - self.outcome.dual

    def _prove(self, solver: Solver, pinned: Array) -> float:
        """Improve the bounds, and return the gap between them."""
        outcome, weights = self.outcome, solver.publish()
        primal, dual = prove(self.job, weights, pinned)
        if primal <= outcome.primal * (1 + 1e-14):  # within rounding, the later weights are the better
            outcome.weights, outcome.primal = weights, primal
        if dual > outcome.dual:
            outcome.dual = dual
        self._record(solver, outcome.primal, min(outcome.dual, outcome.primal), certified=True)
        return outcome.primal - outcome.dual

    def _record(self, solver: Solver, primal: float, dual: float, certified: bool) -> None:
        primal, dual, seconds = float(primal), max(float(dual), 0.0), time.perf_counter() - self.began
        now = Round(solver.name, self.job.data.meter.passes, seconds, primal, dual, primal - dual, certified)
        self.outcome.history.append(now)
        self.observe(now, solver.publish)
