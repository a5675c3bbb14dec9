"""Choose the penalty by held-out loss along warm-started paths, then fit all rows with it.

The objective is a mean over rows, so one penalty means the same in a fold as in the whole.
All folds walk a path in step, which lets the search stop once the loss has clearly turned upwards.
"""

import math
import time
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.base.errors import DataError, NotCertifiedWarning
from fastlinear.blocks.seam import Home
from fastlinear.selection.curve import Curve
from fastlinear.selection.fold_fits import Batch, Fold, Folds
from fastlinear.selection.folds import Split
from fastlinear.selection.grid import Candidates, Penalty, is_auto, penalty_grid
from fastlinear.selection.held_out import mean_loss
from fastlinear.solvers.fit import Solution, fit, path, penalty_scales
from fastlinear.solvers.settings import Settings

type Criterion = Callable[[int, Solution], float]  # of a split's index and its fit; lower is better

MOST_SLACK = 1000.0
RISES_TO_STOP = 3
STILL_FALLING = 0.01  # a last step that gains this share of the curve's range calls for a longer grid


class CrossValidated(NamedTuple):
    solution: Solution  # on all rows; it holds the chosen l2 and l1
    curve: Curve


class Journal(Protocol):
    """Keeps a search's progress for a later run."""

    def recall(self, penalty: Penalty, fold: int) -> float | None: ...

    def record(self, penalty: Penalty, losses: dict[int, float]) -> None: ...

    def fit(self, settings: Settings, start: tuple[Floats, Floats] | None) -> Solution: ...


def cross_validate(
    home: Home,
    settings: Settings,
    n_classes: int,
    splits: Sequence[Split],
    *,
    l2: Candidates | None = None,
    l1: Candidates | None = None,
    n_penalties: int = 20,
    criterion: Criterion | None = None,
    on_round: Callable[..., Any] | None = None,
    journal: Journal | None = None,
) -> CrossValidated:
    """Return the fit at the best penalty, and the curve that chose it.

    `l2` and `l1` are each "auto" for a default grid, one value or several; None takes it from `settings`.
    `criterion` replaces the mean held-out loss. `settings.max_time` bounds the search, then the last fit.
    """
    l2s, l1s = settings.l2 if l2 is None else l2, settings.l1 if l1 is None else l1
    scales = penalty_scales(home, replace(settings, l2="auto"), n_classes)  # which also checks the data
    grid = penalty_grid(l2s, l1s, n_penalties, scales, wide=home.n_columns > home.n_rows)
    search = _Search(Folds(home, settings, n_classes, splits), criterion, settings.max_time, journal)
    for penalties in grid.paths:
        search.walk(penalties, may_stop=not grid.chosen_by_user and criterion is None)
    if is_auto(l2s) and len(grid.paths) == 1:
        search.extend(grid.paths[0])
    curve = search.curve()
    if not np.isfinite(curve.mean[curve.best]):
        raise DataError("No penalty has a finite held-out score. Check that every fold suits the scorer.")
    if search.cut_short:
        message = f"Cross-validation reached max_time after {curve.l2.size} penalties. Raise it to try more."
        warnings.warn(message, NotCertifiedWarning, stacklevel=3)
    chosen = replace(settings, l2=float(curve.l2[curve.best]), l1=float(curve.l1[curve.best]))
    if journal:
        return CrossValidated(journal.fit(chosen, search.start), curve)
    return CrossValidated(fit(home, chosen, n_classes, start=search.start, on_round=on_round), curve)


class _Search:
    def __init__(
        self, folds: Folds, criterion: Criterion | None, seconds: float | None, journal: Journal | None
    ) -> None:
        self.folds, self.criterion, self.journal = folds, criterion, journal
        self.deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        self.cut_short = False
        self.losses: dict[Penalty, dict[int, float]] = {}  # by the index of the fold
        self.fold_weights: dict[int, float] = {}
        self.least = math.inf
        self.start: tuple[Floats, Floats] | None = None  # the folds' mean fit at the best penalty so far

    def curve(self) -> Curve:
        penalties = sorted(self.losses, reverse=True)
        l2, l1 = np.array(penalties).T
        losses = [list(self.losses[penalty].values()) for penalty in penalties]
        return Curve(l2, l1, np.array(losses), np.array(list(self.fold_weights.values())))

    def walk(self, penalties: list[Penalty], may_stop: bool) -> None:
        for batch in self.folds:
            # scikit-learn averages a scorer's values as they are.
            self.fold_weights |= {fold.index: 1.0 if self.criterion else fold.weight for fold in batch.folds}
            self._walk(batch, penalties, may_stop)

    def _walk(self, batch: Batch, penalties: list[Penalty], may_stop: bool) -> None:
        settings, n_classes = self.folds.settings, self.folds.n_classes
        in_step = len(self.folds.plan) == 1  # or some folds' losses are unknown, and nothing can be judged
        means: list[float] = []
        while penalties and (recalled := self._recalled(batch, penalties[0])):
            self.losses.setdefault(penalties[0], {}).update(recalled)
            penalties = penalties[1:]
            if in_step:
                means.append(self._judge([], list(recalled.values())))
            if may_stop and _has_turned(means):
                return

        def solutions(fold: Fold) -> Generator[Solution]:
            start = None
            for slack, stretch in groupby(penalties, lambda _: _slack(means)):  # judged as each is reached
                loosened = replace(settings, tol=settings.tol * slack)
                if in_step and settings.max_time is not None:
                    loosened = replace(loosened, max_time=max(0.0, self.deadline - time.monotonic()))
                with closing(path(fold.train, loosened, n_classes, stretch, start=start)) as fits:
                    for solution in fits:
                        start = solution.coef, solution.intercept
                        yield solution

        def step(fold: Fold) -> tuple[Solution, float]:
            solution = next(paths[fold.index])
            if self.criterion:
                return solution, self.criterion(fold.index, solution)
            return solution, mean_loss(fold.test, solution, self.folds.class_weight)

        with ExitStack() as stack:
            paths = {fold.index: stack.enter_context(closing(solutions(fold))) for fold in batch.folds}
            for penalty in penalties:
                if in_step and self.losses and time.monotonic() > self.deadline:
                    self.cut_short = True
                    return
                fits, losses = zip(*batch.map(step), strict=True)
                self.losses.setdefault(penalty, {}).update(zip(paths, losses, strict=True))
                if self.journal and all(solution.certificate.converged for solution in fits):
                    self.journal.record(penalty, dict(zip(paths, losses, strict=True)))
                if in_step:
                    means.append(self._judge(fits, losses))
                if may_stop and _has_turned(means):
                    return

    def _recalled(self, batch: Batch, penalty: Penalty) -> dict[int, Any]:
        """Return the loss of every fold of the batch, if an earlier run found them all."""
        found = {
            fold.index: self.journal and self.journal.recall(penalty, fold.index) for fold in batch.folds
        }
        return {} if None in found.values() else found

    def _judge(self, fits: Sequence[Solution], losses: Sequence[float]) -> float:
        """Return the mean loss, and remember the fits if it is the best so far."""
        mean = float(np.average(losses, weights=list(self.fold_weights.values())))
        if mean < self.least:
            self.least = mean
        if fits and mean == self.least:
            self.start = (
                reduce(np.add, (solution.coef for solution in fits)) / len(fits),
                reduce(np.add, (solution.intercept for solution in fits)) / len(fits),
            )
        return mean

    def extend(self, penalties: list[Penalty]) -> None:
        """Search past an end of the l2 grid where the loss still falls, as for huge or tiny columns."""
        curve = self.curve()
        means, (strongest, l1), weakest = curve.mean, penalties[0], penalties[-1][0]
        if means.size < 2 or not np.isfinite(means).all():
            return
        factors = (strongest / penalties[1][0]) ** np.arange(1, len(penalties))
        material = STILL_FALLING * np.ptp(means)
        if curve.best == 0 and means[1] - means[0] > material:
            self.walk([(l2, l1) for l2 in (strongest * factors[::-1]).tolist()], may_stop=False)
        elif curve.best == len(penalties) - 1 and means[-2] - means[-1] > material:
            self.walk([(l2, l1) for l2 in (weakest / factors).tolist()], may_stop=self.criterion is None)


def _slack(means: list[float]) -> float:
    """Return a factor on the next fits' tolerance, which need only be fine enough to rank their penalty.

    A penalty that trails the best by 1% needs no answer within 0.01%, and weak ones, which usually trail,
    cost the most to solve. One that leads is solved to a small share of the last step's gain.
    """
    if len(means) < 2 or not np.isfinite(means).all() or not (best := min(means)):
        return 1.0
    leeway = max(means[-1] - best, 0.02 * (means[-2] - means[-1])) / abs(best)
    return 10.0 ** round(math.log10(min(max(leeway / Settings.tol, 1.0), MOST_SLACK)))


def _has_turned(means: list[float]) -> bool:
    """Whether the loss has risen several times running, by more in all than the fits' inexactness could."""
    recent = np.array(means[-RISES_TO_STOP - 1 :])
    rising = recent.size > RISES_TO_STOP and (recent[1:] > recent[:-1]).all()
    return bool(rising and recent[-1] > 1.02 * recent[0])
