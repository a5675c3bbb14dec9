"""Probabilities from the scores of a hinge loss.

Model   P(class | score) = 1 / (1 + exp(-(slope * score + intercept))), one pair for each column of scores
Fit     logistic loss on held-out scores, against targets (N+ + 1) / (N+ + 2) and 1 / (N- + 2) in place of
        1 and 0, so that an optimum exists even where the scores separate the classes
Source  Platt, Probabilistic outputs for support vector machines (1999)
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.base.errors import DataError
from fastlinear.blocks.memory import MemoryHome
from fastlinear.blocks.seam import Block, Home
from fastlinear.kernels.matrix import dense
from fastlinear.selection.fold_fits import Fold, Folds
from fastlinear.selection.folds import RandomFolds, Split, k_fold
from fastlinear.selection.held_out import Scored, joined, scored_rows
from fastlinear.solvers.fit import Solution, fit
from fastlinear.solvers.settings import Settings

FOLDS = 5


class Platt(NamedTuple):
    slope: Floats  # one for each column of scores
    intercept: Floats

    def probabilities(self, scores: Floats) -> Floats:
        """Return rows x classes from rows x K scores. Three or more sigmoids are scaled to sum to 1."""
        odds = scores * self.slope + self.intercept
        logs = -np.logaddexp(0, np.hstack([odds, -odds]) if odds.shape[1] == 1 else -odds)
        shares = np.exp(logs - logs.max(axis=1, keepdims=True))
        return shares / shares.sum(axis=1, keepdims=True)


def platt_scaling(
    home: Home, settings: Settings, n_classes: int, solution: Solution, splits: Sequence[Split] | None = None
) -> Platt:
    """Calibrate `solution` on scores that fits of its penalty give to rows they have not seen.

    The default splits are five stratified folds. Class weights move the boundary, not the probabilities.
    """
    if splits is None:
        home = home.view(RandomFolds(FOLDS, settings.random_state, stratified=True))
        splits = k_fold(FOLDS)
    folds = Folds(home, replace(settings, l2=solution.l2, l1=solution.l1), n_classes, splits)

    def held_out(fold: Fold) -> Scored:
        # No warm start: a fit cut short would remember the rows that it is to score.
        return scored_rows(fold.test, fit(fold.train, folds.settings, n_classes))

    try:
        scored = joined([piece for batch in folds for piece in batch.map(held_out)])
    except DataError as error:
        raise DataError(f"Probabilities need held-out scores, so two or more rows a class. {error}") from None
    return fit_sigmoids(scored, settings.n_jobs)


def fit_sigmoids(scored: Scored, n_jobs: int | None = None) -> Platt:
    y, scores, weight = scored
    # Weights that average under 1 are shares, not counts, and would let the targets' smoothing take over.
    weight = weight / min(1.0, weight.mean())
    labels = [1] if scores.shape[1] == 1 else range(scores.shape[1])
    both = np.repeat([1.0, 0.0], y.size)  # a soft target is the row twice, once in each class
    settings = Settings(loss="logistic", l2=0.0, tol=1e-8, solver="newton", n_jobs=n_jobs)
    pairs = []
    for label, column in zip(labels, scores.T, strict=True):
        inside = y == label
        positives, negatives = weight[inside].sum(), weight[~inside].sum()
        target = np.where(inside, (positives + 1) / (positives + 2), 1 / (negatives + 2))
        shares = np.concatenate([weight * target, weight * (1 - target)])
        sigmoid = fit(
            MemoryHome(Block(dense(np.tile(column, 2)[:, None]), both, shares), n_jobs), settings, 2
        )
        pairs.append((sigmoid.coef.item(), sigmoid.intercept.item()))
    return Platt(*np.array(pairs).T)
