"""Choose the penalty by held-out loss along warm-started paths, then fit all rows with it.

The objective is a mean over rows, so one penalty means the same in a fold as in the whole.
All folds walk a path in step, which lets the search stop once the loss has clearly turned upwards.
"""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.base.errors import DataError
from fastlinear.blocks.seam import Home
from fastlinear.selection.curve import Curve
from fastlinear.selection.fold_fits import Fold, Folds
from fastlinear.selection.folds import Split
from fastlinear.selection.grid import Candidates, Penalty, is_auto, penalty_grid
from fastlinear.selection.held_out import mean_loss
from fastlinear.solvers.fit import Solution, fit, path, penalty_scales
from fastlinear.solvers.settings import Settings

type Criterion = Callable[[int, Solution], float]  # of a split's index and its fit; lower is better

RISES_TO_STOP = 3
STILL_FALLING = 0.01  # a last step that gains this share of the curve's range calls for a longer grid


class CrossValidated(NamedTuple):
    solution: Solution  # on all rows; it holds the chosen l2 and l1
    curve: Curve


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
) -> CrossValidated:
    """Return the fit at the best penalty, and the curve that chose it.

    `l2` and `l1` are each "auto" for a default grid, one value or several; None takes it from `settings`.
    `criterion` replaces the mean held-out loss. `settings.max_time` bounds the search, then the last fit.
    """
    l2, l1 = settings.l2 if l2 is None else l2, settings.l1 if l1 is None else l1
    scales = penalty_scales(home, replace(settings, l2="auto"), n_classes)  # which also checks the data
    grid = penalty_grid(l2, l1, n_penalties, scales, wide=home.n_columns > home.n_rows)
    search = _Search(Folds(home, settings, n_classes, splits), n_classes, criterion, settings.max_time)
    for penalties in grid.paths:
        search.walk(penalties, may_stop=not grid.chosen_by_user and criterion is None)
    if is_auto(l2) and len(grid.paths) == 1:
        search.extend(grid.paths[0])
    curve = search.curve()
    if search.start is None:
        raise DataError("No penalty has a finite held-out score. Check that every fold suits the scorer.")
    chosen = replace(settings, l2=float(curve.l2[curve.best]), l1=float(curve.l1[curve.best]))
    return CrossValidated(fit(home, chosen, n_classes, start=search.start, on_round=on_round), curve)


class _Search:
    def __init__(
        self, folds: Folds, n_classes: int, criterion: Criterion | None, seconds: float | None
    ) -> None:
        self.folds, self.n_classes, self.criterion = folds, n_classes, criterion
        self.deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        self.fold_weights = np.array([1.0 if criterion else fold.weight for fold in folds.all])
        self.losses: dict[Penalty, list[float]] = {}
        self.least = math.inf
        self.start: tuple[Floats, Floats] | None = None  # the folds' mean fit at the best penalty so far

    def curve(self) -> Curve:
        penalties = sorted(self.losses, reverse=True)
        l2, l1 = np.array(penalties).T
        return Curve(l2, l1, np.array([self.losses[penalty] for penalty in penalties]), self.fold_weights)

    def walk(self, penalties: list[Penalty], may_stop: bool) -> None:
        with ExitStack() as stack:
            paths = {
                fold.index: stack.enter_context(
                    closing(path(fold.train, fold.settings, self.n_classes, penalties))
                )
                for fold in self.folds.all
            }

            def step(fold: Fold) -> tuple[Solution, float]:
                solution = next(paths[fold.index])
                if self.criterion:
                    return solution, self.criterion(fold.index, solution)
                return solution, mean_loss(fold.test, solution, self.folds.class_weight)

            means: list[float] = []
            for penalty in penalties:
                if self.losses and time.monotonic() > self.deadline:
                    return
                means.append(self._record(penalty, self.folds.map(step)))
                if may_stop and _has_turned(means):
                    return

    def _record(self, penalty: Penalty, fits: list[tuple[Solution, float]]) -> float:
        self.losses[penalty] = [loss for _, loss in fits]
        mean = float(np.average(self.losses[penalty], weights=self.fold_weights))
        if mean < self.least:
            self.least = mean
            self.start = (
                np.sum([solution.coef for solution, _ in fits], axis=0) / len(fits),
                np.sum([solution.intercept for solution, _ in fits], axis=0) / len(fits),
            )
        return mean

    def extend(self, penalties: list[Penalty]) -> None:
        """Search past an end of the l2 grid where the loss still falls, as for huge or tiny columns."""
        curve = self.curve()
        means, (strongest, l1), weakest = curve.mean, penalties[0], penalties[-1][0]
        if means.size < 2 or not np.isfinite(means).all():
            return
        steps = (strongest / penalties[1][0]) ** np.arange(1, len(penalties))
        material = STILL_FALLING * np.ptp(means)
        if curve.best == 0 and means[1] - means[0] > material:
            self.walk([(l2, l1) for l2 in (strongest * steps[::-1]).tolist()], may_stop=False)
        elif curve.best == len(penalties) - 1 and means[-2] - means[-1] > material:
            self.walk([(l2, l1) for l2 in (weakest / steps).tolist()], may_stop=self.criterion is None)


def _has_turned(means: list[float]) -> bool:
    """Whether the loss has risen several times running, by more in all than the fits' inexactness could."""
    recent = np.array(means[-RISES_TO_STOP - 1 :])
    rising = recent.size > RISES_TO_STOP and (recent[1:] > recent[:-1]).all()
    return bool(rising and recent[-1] > 1.02 * recent[0])
