"""Scores and losses of the rows that have weight in a view, computed where the rows live."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError
from fastlinear.blocks.seam import Block, Home, Lane, StateLostError
from fastlinear.kernels.compile import kernel
from fastlinear.kernels.matrix import Matrix, frozen
from fastlinear.kernels.rows import dot
from fastlinear.problem.objective import row_losses
from fastlinear.selection.folds import Change, Split
from fastlinear.solvers.fit import Solution


class Scored(NamedTuple):
    y: Floats
    scores: Floats  # rows x K, with intercept and offset
    weight: Floats


@kernel
def _products(X: Matrix, rows: Array, coef: Floats, out: Floats) -> None:
    for k in range(coef.shape[0]):
        w = coef[k]
        for place in range(rows.size):
            out[place, k] = dot(X, rows[place], w)


def run_stateless[T](home: Home, task: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """These tasks keep no state, so one that a lost worker cuts short is simply run again."""
    while True:
        with suppress(StateLostError), home.workspace() as workspace:
            return workspace.run(task, *arguments, **options)


def _scored_parts(lane: Lane, coef: Floats, intercept: Floats) -> Iterator[Scored]:
    """X is not checked here: the fit that made `coef` has read every row."""
    for part in lane:
        block = part.block
        weight = np.ones(part.stop - part.start) if block.weight is None else block.weight[part.rows]
        rows = np.flatnonzero(weight > 0)
        weight = weight[rows]
        rows += part.start
        scores = np.empty((rows.size, len(coef)))
        _products(block.X, rows, frozen(coef), scores)
        scores += intercept
        if block.offset is not None:
            scores += block.offset.reshape(block.y.size, -1)[rows]
        yield Scored(block.y[rows], scores, weight)


def _collect(lane: Lane, coef: Floats, intercept: Floats) -> list[Scored]:
    return list(_scored_parts(lane, coef, intercept))


def joined(pieces: list[Scored]) -> Scored:
    return Scored(*map(np.concatenate, zip(*pieces, strict=True)))


def scored_rows(home: Home, solution: Solution) -> Scored:
    """Return the label, scores and weight of every row that has weight."""
    return joined(run_stateless(home, _collect, solution.coef, solution.intercept))


def _loss_sums(lane: Lane, coef: Floats, intercept: Floats, loss: Any, class_weight: Array | None) -> Floats:
    sums = np.zeros(2)
    for y, scores, weight in _scored_parts(lane, coef, intercept):
        if class_weight is not None:
            weight = weight * class_weight[y.astype(np.intp)]
        sums += (row_losses(loss, y, scores) * weight).sum(), weight.sum()
    return sums


def mean_loss(home: Home, solution: Solution, class_weight: Array | None = None) -> float:
    """Return the weighted mean loss of a solution's own kind, without its penalty."""
    model = solution.coef, solution.intercept, solution.loss
    total, weight = run_stateless(home, _loss_sums, *model, class_weight, lanes=1 + home.n_entries // 2**17)
    return float(total / weight)


def _class_sums(lane: Lane, n_classes: int) -> Floats:
    sums = np.zeros(max(n_classes, 1))
    for part in lane:
        y, weight = part.block.y[part.rows], part.block.weight
        labels = y.astype(np.intp) if n_classes else np.zeros(y.size, np.intp)
        sums += np.bincount(labels, None if weight is None else weight[part.rows], sums.size)
    return sums


def class_totals(home: Home, n_classes: int) -> Floats:
    """Return the weight of each class or, for regression, of all rows."""
    return run_stateless(home, _class_sums, n_classes, lanes=1 + home.n_rows // 2**17)


@dataclass(frozen=True, eq=False)
class _WithClasses:
    """One side of a split, but with all rows of some classes at `factor` times their weight."""

    side: Change
    classes: Array
    factor: float

    def __call__(self, block: Block) -> Block:
        own, usual = 1.0 if block.weight is None else block.weight, self.side(block).weight
        assert usual is not None
        return block._replace(weight=np.where(np.isin(block.y, self.classes), self.factor * own, usual))


def sides(home: Home, split: Split, totals: Floats, n_lanes: int | None = None) -> tuple[Home, Home]:
    """Return the views to train and to test on. `totals` is `class_totals` of the whole home.

    A model cannot be fitted without one of its classes, so a rare class that the split would hide
    from training is trained on, and not tested.
    """
    n_classes = totals.size if totals.size > 1 else 0
    train = home.view(split.train, n_lanes)
    trained = class_totals(train, n_classes)
    if np.count_nonzero(trained) < min(2, totals.size):
        left = "only one class" if trained.any() else "no rows"
        raise DataError(f"A fold leaves {left} to train on. Use fewer folds, or shuffle or stratify them.")
    if (hidden := np.flatnonzero((trained == 0) & (totals > 0))).size:
        split = Split(_WithClasses(split.train, hidden, 1.0), _WithClasses(split.test, hidden, 0.0))
        train = home.view(split.train, n_lanes)
    return train, home.view(split.test, n_lanes)
