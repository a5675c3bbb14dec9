"""Ways to hold rows out. Each side of a split is a view that reweights the rows and shares their data.

    home = home.view(RandomFolds(5, seed=0, stratified=True))  # or give the blocks a `fold` of their own
    for split in k_fold(5):
        fit(home.view(split.train), ...)

A held-out fraction is the same with two folds: `RandomHoldOut` or `cut`, then `HOLD_OUT`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError, SettingsError
from fastlinear.blocks.seam import Block

MOST_FOLDS = 1000
FOLD_TYPE = np.int16

type Change = Callable[[Block], Block]


class Split(NamedTuple):
    """Arguments for `Home.view`. Rows outside a side get weight 0."""

    train: Change
    test: Change


def reweighted(block: Block, factor: Array) -> Block:
    weight = factor.astype(np.float64) if block.weight is None else block.weight * factor
    return block._replace(weight=weight)


@dataclass(frozen=True)
class InFolds:
    """Keep the rows whose fold is from `first` to `last` or, with `outside`, the others."""

    first: int
    last: int
    outside: bool = False

    def __call__(self, block: Block) -> Block:
        assert block.fold is not None, "assign folds before splitting"
        return reweighted(block, ((self.first <= block.fold) & (block.fold <= self.last)) != self.outside)


@dataclass(frozen=True, eq=False)
class AtRows:
    """Keep the rows at these positions in the whole data, each as often as it is listed."""

    positions: Array

    def __call__(self, block: Block) -> Block:
        stop = block.first_row + block.y.size
        return reweighted(block, np.bincount(self.positions, minlength=stop)[block.first_row : stop])


HOLD_OUT = Split(InFolds(0, 0), InFolds(1, 1))


def k_fold(count: int) -> list[Split]:
    """Hold out each of folds 0 to `count - 1` in turn."""
    return [Split(InFolds(k, k, outside=True), InFolds(k, k)) for k in range(_checked_count(count))]


def forward_in_time(count: int) -> list[Split]:
    """Hold out each of folds 1 to `count` in turn, and train only on the folds before it."""
    return [Split(InFolds(0, k), InFolds(k + 1, k + 1)) for k in range(_checked_count(count))]


def _checked_count(count: int) -> int:
    if not isinstance(count, Integral) or not 2 <= count <= MOST_FOLDS:
        raise SettingsError(f"cv must be a number of folds from 2 to {MOST_FOLDS}, not {count!r}.")
    return int(count)


def _checked_fraction(fraction: float) -> float:
    if not 0 < fraction < 1:
        raise SettingsError(f"The held-out fraction must lie between 0 and 1, not {fraction!r}.")
    return fraction


def _places_in_deck(block: Block, seed: int, stratified: bool) -> Array:
    """Number the rows in a random order that keeps each class together, with weightless rows last."""
    order = np.random.default_rng([seed, block.first_row]).permutation(block.y.size)
    if stratified:
        with np.errstate(invalid="ignore"):  # the fit reports bad labels
            order = order[np.argsort(block.y.astype(np.uint16)[order], kind="stable")]
    if block.weight is not None:
        order = order[np.argsort(block.weight[order] == 0, kind="stable")]
    places = np.empty_like(order)
    places[order] = np.arange(block.first_row, block.first_row + order.size)
    return places


@dataclass(frozen=True)
class RandomFolds:
    """Deal each block's rows evenly into folds. `stratified` deals each class evenly too."""

    count: int
    seed: int = 0
    stratified: bool = False

    def __call__(self, block: Block) -> Block:
        places = _places_in_deck(block, self.seed, self.stratified)
        return block._replace(fold=(places % _checked_count(self.count)).astype(FOLD_TYPE))


@dataclass(frozen=True)
class RandomHoldOut:
    """Put `fraction` of each block's rows, and with `stratified` of each class, into fold 1."""

    fraction: float
    seed: int = 0
    stratified: bool = False

    def __call__(self, block: Block) -> Block:
        places, fraction = (
            _places_in_deck(block, self.seed, self.stratified),
            _checked_fraction(self.fraction),
        )
        fold = np.floor((places + 1) * fraction + 0.5) > np.floor(places * fraction + 0.5)
        return block._replace(fold=fold.astype(FOLD_TYPE))


def cut(keys: Array, parts: int | float, *, seed: int | None = None) -> Array:
    """Return a fold for each row, such that rows with equal keys share one.

    `parts` is a number of folds of about equal size, or the fraction of rows for fold 1 of two.
    Without a `seed` the keys are times, and later ones get later folds. With one they are groups.

    >>> cut(np.array([2024, 2021, 2021, 2023]), 2)
    array([1, 0, 0, 1], dtype=int16)
    """
    if isinstance(parts, Integral):
        edges: Floats = np.arange(1, parts) / parts
    else:
        edges = np.array([1 - _checked_fraction(parts)])
    _, key_of_row, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    if sizes.size <= edges.size:
        kind = "times" if seed is None else "groups"
        raise DataError(f"{sizes.size} distinct {kind} cannot fill {edges.size + 1} folds. Use fewer folds.")
    order = np.arange(sizes.size) if seed is None else np.random.default_rng(seed).permutation(sizes.size)
    middles = (np.cumsum(sizes[order]) - sizes[order] / 2) / keys.size
    # However uneven the keys' sizes, every fold gets at least one key.
    needed = np.arange(1, edges.size + 1)
    spare = np.clip(np.searchsorted(middles, edges) - needed, 0, sizes.size - edges.size - 1)
    fold = np.empty(sizes.size, FOLD_TYPE)
    fold[order] = np.searchsorted(needed + np.maximum.accumulate(spare), np.arange(sizes.size), "right")
    return fold[key_of_row]
