"""The solvers' door: fit one penalty or a path of them, or certify given coefficients."""

import time
import warnings
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.base.errors import NotCertifiedWarning
from fastlinear.base.threads import single_threaded_blas
from fastlinear.blocks.seam import Home, StateLostError
from fastlinear.problem.certificate import Certificate
from fastlinear.problem.losses import Loss
from fastlinear.solvers.descent import Round
from fastlinear.solvers.job import Job
from fastlinear.solvers.newton import Newton
from fastlinear.solvers.posing import pose
from fastlinear.solvers.settings import Settings
from fastlinear.solvers.solving import Coefficients, RoundObserver, Solving, as_coefficients, job_openers

PACKAGE = str(Path(__file__).parent.parent)


@dataclass(frozen=True)
class Solution:
    coef: Floats  # outputs x columns; regression and two classes have one output
    intercept: Floats
    certificate: Certificate
    history: list[Round]
    loss: Loss
    l2: float
    l1: float
    work: float  # counted on the longest lane, since the start of the path


def fit(
    home: Home,
    settings: Settings,
    n_classes: int = 0,
    *,
    start: Coefficients | None = None,
    on_round: RoundObserver | None = None,
) -> Solution:
    """Solve the problem, and warn if the answer is not certified. `n_classes` is 0 for regression.

    `on_round` is given each round, and a function that returns the coefficients as they then stand.
    """
    with closing(path(home, settings, n_classes, start=start, on_round=on_round)) as solutions:
        return next(solutions)


def path(
    home: Home,
    settings: Settings,
    n_classes: int = 0,
    penalties: Iterable[tuple[float, ...]] | None = None,
    *,
    start: Coefficients | None = None,
    on_round: RoundObserver | None = None,
) -> Generator[Solution]:
    """Yield a solution for each (l2, l1) or (l2, l1, tol), each from the last. Go from strong to weak."""
    began = time.perf_counter()
    with ExitStack() as stack:
        stack.enter_context(single_threaded_blas())
        problem = pose(home, settings, n_classes)
        solving = stack.enter_context(closing(Solving(problem, start, on_round, began)))
        if penalties is None:
            penalties = [(problem.penalty.l2, problem.penalty.l1)]
        for l2, l1, *own_tol in penalties:
            settings = replace(settings, tol=own_tol[0]) if own_tol else settings
            outcome = solving.run(float(l2), float(l1), settings.tol)
            certificate = outcome.certificate(settings.tol)
            if not certificate.converged:
                message = (
                    f"The fit is not certified: its duality gap is {certificate.gap:.3g} on an objective of "
                    f"{certificate.primal:.6g}, against tol={settings.tol:g}, because {outcome.ending}."
                )
                warnings.warn(message, NotCertifiedWarning, skip_file_prefixes=(PACKAGE,))
            coef, intercept = as_coefficients(outcome.weights)
            yield Solution(coef, intercept, certificate, outcome.history, problem.loss, l2, l1, outcome.work)


def certify(home: Home, settings: Settings, n_classes: int, coef: Floats, intercept: Floats) -> Certificate:
    """Bound how far these coefficients are from the optimum.

    Their own dual point can be far worse than they are, so the lower bound comes from solving on from them.
    """
    with single_threaded_blas():
        problem = pose(home, settings, n_classes)
        with closing(Solving(problem, (coef, intercept), None, time.perf_counter())) as solving:
            primal = solving.objective_at_start()
            outcome = solving.run(problem.penalty.l2, problem.penalty.l1, max(settings.tol / 100, 1e-12))
    # Rounding excuses a gap only where the optimum is itself lost in rounding.
    negligible = solving.negligible_gap if outcome.dual <= 1e-6 * solving.negligible_gap else 0.0
    return replace(outcome, primal=primal, negligible_gap=negligible).certificate(settings.tol)


def penalty_scales(home: Home, settings: Settings, n_classes: int = 0) -> tuple[float, float]:
    """Return the automatic l2, and about the least l1 at which every penalised coefficient is zero."""
    with single_threaded_blas():
        problem = pose(home, settings, n_classes)
        factor, largest = problem.penalty.factor, 0.0
        for part in job_openers(problem):
            reach = problem.penalty.reach(_null_pull(part))[:-1].max(axis=1)
            if factor is not None:
                reach = reach[factor > 0] / factor[factor > 0]
            largest = max(largest, float(reach.max(initial=0.0)))
    return problem.automatic_l2, largest


def _null_pull(part: Callable[[], AbstractContextManager[Job]]) -> Floats:
    while True:
        with suppress(StateLostError), part() as job:
            null = Newton(job, job.null_weights(), q=job.smoothing / 100).begin()
            v = null.sums.v
            if job.fit_intercept and np.abs(v[-1]).max() > 1e-12:
                v[:-1] -= null.modeller.columns.mean[:, None] * v[-1]
            return v
