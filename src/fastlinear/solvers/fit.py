"""The solvers' door: fit one penalty or a path of them, or certify given coefficients."""

import time
import warnings
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from math import inf
from pathlib import Path

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.base.errors import DataError, NotCertifiedWarning
from fastlinear.base.progress import GapBar
from fastlinear.base.threads import in_parallel, single_threaded_blas
from fastlinear.blocks.seam import Block, Home, StateLostError
from fastlinear.problem.certificate import Certificate
from fastlinear.problem.losses import Loss
from fastlinear.solvers.bounds import prove
from fastlinear.solvers.descent import Descent, Outcome, Round
from fastlinear.solvers.job import Job, Problem, pose
from fastlinear.solvers.newton import Newton
from fastlinear.solvers.settings import Settings

PACKAGE = str(Path(__file__).parent.parent)

type Coefficients = tuple[Floats, Floats]  # outputs x columns, and an intercept for each output
type RoundObserver = Callable[[Round, Callable[[], Coefficients]], None]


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
    """Yield a solution for each (l2, l1) or (l2, l1, tol), each solved from the one before. Go from strong to weak."""
    began = time.perf_counter()
    with ExitStack() as stack:
        stack.enter_context(single_threaded_blas())
        problem = pose(home, settings, n_classes)
        solving = stack.enter_context(closing(_Solving(problem, start, on_round, began)))
        for l2, l1, *own_tol in (
            [(problem.penalty.l2, problem.penalty.l1)] if penalties is None else penalties
        ):
            settings = replace(settings, tol=own_tol[0]) if own_tol else settings
            outcome = solving.run(float(l2), float(l1), settings.tol)
            certificate = outcome.certificate(settings.tol)
            if not certificate.converged:
                message = (
                    f"The fit is not certified: its duality gap is {certificate.gap:.3g} on an objective of "
                    f"{certificate.primal:.6g}, against tol={settings.tol:g}, because {outcome.ending}."
                )
                warnings.warn(message, NotCertifiedWarning, skip_file_prefixes=(PACKAGE,))
            coef, intercept = _coefficients(outcome.weights)
            yield Solution(coef, intercept, certificate, outcome.history, problem.loss, l2, l1, outcome.work)


def certify(home: Home, settings: Settings, n_classes: int, coef: Floats, intercept: Floats) -> Certificate:
    """Bound how far these coefficients are from the optimum.

    Their own dual point can be far worse than they are, so the lower bound comes from solving on from them.
    """
    with single_threaded_blas():
        problem = pose(home, settings, n_classes)
        with closing(_Solving(problem, (coef, intercept), None, time.perf_counter())) as solving:
            primal = solving.objective_at_start()
            outcome = solving.run(problem.penalty.l2, problem.penalty.l1, max(settings.tol / 100, 1e-12))
    return replace(outcome, primal=primal, negligible_gap=solving.negligible_gap).certificate(settings.tol)


def penalty_scales(home: Home, settings: Settings, n_classes: int = 0) -> tuple[float, float]:
    """Return the automatic l2, and about the least l1 at which every penalised coefficient is zero."""
    with single_threaded_blas():
        problem = pose(home, settings, n_classes)
        factor, largest = problem.penalty.factor, 0.0
        for part in _parts(problem):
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


def _coefficients(weights: Floats) -> Coefficients:
    return np.ascontiguousarray(weights[:-1].T), weights[-1].copy()


def _class_offsets(chosen: int, block: Block) -> Block:
    if block.offset is None or block.offset.ndim == 1:
        return block
    return block._replace(offset=np.ascontiguousarray(block.offset[:, chosen]))


def _threads(problem: Problem) -> int:
    """Classes that are fitted apart run side by side, which costs them no shorter steps."""
    apart = problem.one_against_rest and problem.home.deals_rows and problem.home.n_entries > 50_000
    return min(problem.outputs, problem.home.n_lanes) if apart else 1


def _parts(problem: Problem) -> list[Callable[[], AbstractContextManager[Job]]]:
    """The problem's independent jobs: itself, or each class against the rest."""
    if not problem.one_against_rest:
        return [problem.job]
    lanes = problem.home.n_lanes // _threads(problem)
    views = (problem.home.view(partial(_class_offsets, k), lanes) for k in range(problem.outputs))
    return [partial(replace(problem, home=view).job, k) for k, view in enumerate(views)]


class _Solving:
    def __init__(
        self,
        problem: Problem,
        start: Coefficients | None,
        on_round: RoundObserver | None,
        began: float,
    ) -> None:
        self.problem, self.on_round, self.began = problem, on_round, began
        self.parts = _parts(problem)
        self.given = None if start is None else self._checked(*start)
        self.latest = np.zeros((problem.home.n_columns + 1, problem.outputs))
        self.starts: list[Floats | None] = [None] * len(self.parts)
        if self.given is not None:
            self.latest = self.given.copy()
            self.latest[-1] *= problem.settings.fit_intercept
            if problem.penalty.positive is not None:
                np.maximum(self.latest, 0, out=self.latest, where=problem.penalty.bounded)
            self.starts = [part.copy() for part in np.hsplit(self.latest, len(self.parts))]
        self.workspaces = ExitStack()
        self.kept: tuple[Job, Descent] | None = None
        self.negligible_gap = 0.0

    def _checked(self, coef: Floats, intercept: Floats) -> Floats:
        outputs, columns = self.problem.outputs, self.problem.home.n_columns
        coef, intercept = np.atleast_2d(np.asarray(coef, np.float64)), np.ravel(intercept)
        if coef.shape != (outputs, columns) or intercept.size not in (1, outputs):
            raise DataError(
                f"The coefficients have shape {coef.shape} with {intercept.size} intercepts, but this "
                f"problem needs {(outputs, columns)} with {outputs}."
            )
        weights = np.ascontiguousarray(np.vstack([coef.T, np.broadcast_to(intercept, outputs)]))
        if not np.isfinite(weights).all():
            raise DataError("The coefficients contain NaN or infinity.")
        return weights

    def close(self) -> None:
        self.kept = None
        self.workspaces.close()

    def objective_at_start(self) -> float:
        assert self.given is not None
        if not self.problem.settings.fit_intercept and self.given[-1].any():
            raise DataError("An intercept was given, but fit_intercept is False. Leave one of them out.")
        total = 0.0
        for part, weights in zip(self.parts, np.hsplit(self.given, len(self.parts)), strict=True):
            with part() as job:
                total += prove(job, np.ascontiguousarray(weights), np.empty(0, np.intp)).primal
                self.negligible_gap += job.negligible_gap
        return total

    def run(self, l2: float, l1: float, tol: float) -> Outcome:
        threads, outcomes = _threads(self.problem), {}

        def run_share(share: int) -> None:
            with np.errstate(all="ignore"):  # trial steps may overflow, and are then refused
                for k in range(share, len(self.parts), threads):
                    outcomes[k] = self._run_part(k, l2, l1, tol)

        with GapBar(tol, self.problem.settings.verbose) as self.bar:
            in_parallel(run_share, threads)
        return (
            outcomes[0] if len(outcomes) == 1 else _joined([outcomes[k] for k in sorted(outcomes)], threads)
        )

    def _run_part(self, k: int, l2: float, l1: float, tol: float) -> Outcome:
        alone = len(self.parts) == 1
        while True:
            try:
                with ExitStack() as workspace:
                    if self.kept is None:
                        job = (self.workspaces if alone else workspace).enter_context(self.parts[k]())
                        descent = Descent(self.starts[k], partial(self._observe, k), self.began)
                        self.kept = (job, descent) if alone else None
                    else:
                        job, descent = self.kept
                    outcome = descent.run(replace(job, penalty=replace(job.penalty, l2=l2, l1=l1)), tol)
            except StateLostError:
                self.starts[k] = descent.standing()
                self.close()
                continue
            self.starts[k] = outcome.weights
            return outcome

    def _observe(self, k: int, now: Round, weights: Callable[[], Floats]) -> None:
        label = now.solver if len(self.parts) == 1 else f"class {k + 1} of {len(self.parts)}, {now.solver}"
        self.bar.show(label, now.passes, now.gap / now.dual if now.dual else inf)
        if self.on_round is None:
            return

        def coefficients() -> Coefficients:
            for other, start in enumerate(self.starts):
                if other != k and start is not None:
                    self.latest[:, other] = start[:, 0]
            np.hsplit(self.latest, len(self.parts))[k][:] = weights()
            return _coefficients(self.latest.copy())

        self.on_round(now, coefficients)


def _joined(outcomes: Sequence[Outcome], threads: int) -> Outcome:
    """The classes' objectives add up, and so do their bounds."""
    history = []
    for rounds in zip_longest(*(outcome.history for outcome in outcomes)):
        rounds = [now or outcome.history[-1] for now, outcome in zip(rounds, outcomes, strict=True)]
        sums = {name: sum(getattr(now, name) for now in rounds) for name in ("primal", "dual", "gap")}
        latest = {name: max(getattr(now, name) for now in rounds) for name in ("passes", "seconds")}
        history.append(
            Round(rounds[0].solver, certified=all(now.certified for now in rounds), **sums, **latest)
        )
    return Outcome(
        np.hstack([outcome.weights for outcome in outcomes]),
        *(
            sum(getattr(outcome, name) for outcome in outcomes)
            for name in ("primal", "dual", "negligible_gap")
        ),
        max(outcome.ending for outcome in outcomes),
        max(sum(outcome.work for outcome in outcomes[share::threads]) for share in range(threads)),
        history,
    )
