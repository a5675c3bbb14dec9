"""Runs a problem's jobs: one, or one for each class against the rest. A lost job starts again warm."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from math import inf

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.base.errors import DataError
from fastlinear.base.progress import GapBar
from fastlinear.base.threads import in_parallel
from fastlinear.blocks.seam import Block, StateLostError
from fastlinear.solvers.bounds import prove
from fastlinear.solvers.descent import Descent, Outcome, Round
from fastlinear.solvers.job import Job, open_job
from fastlinear.solvers.posing import Problem

type Coefficients = tuple[Floats, Floats]  # outputs x columns, and an intercept for each output
type RoundObserver = Callable[[Round, Callable[[], Coefficients]], None]


def as_coefficients(weights: Floats) -> Coefficients:
    return np.ascontiguousarray(weights[:-1].T), weights[-1].copy()


def _class_offsets(chosen: int, block: Block) -> Block:
    if block.offset is None or block.offset.ndim == 1:
        return block
    return block._replace(offset=np.ascontiguousarray(block.offset[:, chosen]))


def _threads(problem: Problem) -> int:
    """Classes that are fitted apart run side by side, which costs them no shorter steps."""
    apart = problem.one_against_rest and problem.home.deals_rows and problem.home.n_entries > 50_000
    return min(problem.outputs, problem.home.n_lanes) if apart else 1


def job_openers(problem: Problem) -> list[Callable[[], AbstractContextManager[Job]]]:
    """The problem's independent jobs: itself, or each class against the rest."""
    if not problem.one_against_rest:
        return [partial(open_job, problem)]
    lanes = problem.home.n_lanes // _threads(problem)
    views = (problem.home.view(partial(_class_offsets, k), lanes) for k in range(problem.outputs))
    return [partial(open_job, replace(problem, home=view), k) for k, view in enumerate(views)]


class Solving:
    def __init__(
        self,
        problem: Problem,
        start: Coefficients | None,
        on_round: RoundObserver | None,
        began: float,
    ) -> None:
        self.problem, self.on_round, self.began = problem, on_round, began
        self.parts = job_openers(problem)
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
            return as_coefficients(self.latest.copy())

        self.on_round(now, coefficients)


def _joined(outcomes: Sequence[Outcome], threads: int) -> Outcome:
    """The classes' objectives add up, and so do their bounds."""
    history = []
    for number in range(max(len(outcome.history) for outcome in outcomes)):
        rounds = [outcome.history[min(number, len(outcome.history) - 1)] for outcome in outcomes]
        sums = {name: sum(getattr(now, name) for now in rounds) for name in ("primal", "dual", "gap")}
        latest = {name: max(getattr(now, name) for now in rounds) for name in ("passes", "seconds")}
        history.append(
            Round(rounds[0].solver, certified=all(now.certified for now in rounds), **sums, **latest)
        )
    return Outcome(
        weights=np.hstack([outcome.weights for outcome in outcomes]),
        primal=sum(outcome.primal for outcome in outcomes),
        dual=sum(outcome.dual for outcome in outcomes),
        negligible_gap=sum(outcome.negligible_gap for outcome in outcomes),
        ending=max(outcome.ending for outcome in outcomes),
        work=max(sum(outcome.work for outcome in outcomes[share::threads]) for share in range(threads)),
        history=history,
    )
