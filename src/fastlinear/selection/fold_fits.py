"""The folds of a cross-validation, and how the lanes of a home are shared out between them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import NamedTuple

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.base.errors import DataError
from fastlinear.base.threads import in_parallel
from fastlinear.blocks.seam import Home
from fastlinear.selection.condensed import can_condense, condensed
from fastlinear.selection.folds import Split
from fastlinear.selection.held_out import class_totals, sides
from fastlinear.solvers.settings import Settings

# With fewer stored values than this a fit is mostly Python, which threads only contend for.
LEAST_ENTRIES_FOR_THREADS = 2**17
OPEN_FOLDS = 10  # each holds state for every row, so leave-one-out must not open them all


@dataclass(frozen=True)
class Fold:
    index: int  # of its split
    train: Home
    test: Home
    weight: float  # of the held-out rows


class Batch(NamedTuple):
    """Folds that are open at once, in waves that run side by side.

    Separate fits share no merging and no serial steps, so they use threads better than the lanes of one fit
    do. A last, smaller wave gives each of its folds more lanes. Nothing depends on the clock.
    """

    waves: list[list[Fold]]

    @property
    def folds(self) -> list[Fold]:
        return [fold for wave in self.waves for fold in wave]

    def map[T](self, task: Callable[[Fold], T]) -> list[T]:
        def run(wave: list[Fold]) -> list[T]:
            return in_parallel(lambda place: task(wave[place]), len(wave))

        return [result for wave in self.waves for result in run(wave)]


class Folds:
    """The splits of a home that hold out any weight. Iterating opens them a batch at a time."""

    def __init__(self, home: Home, settings: Settings, n_classes: int, splits: Sequence[Split]) -> None:
        self.home, self.n_classes, self.splits = home, n_classes, splits
        self.totals = class_totals(home, n_classes)
        self.class_weight = _class_weight(settings, self.totals) if n_classes else None
        if self.class_weight is not None:  # the same in every fold, so that all solve like problems
            settings = replace(settings, class_weight=tuple(self.class_weight.tolist()))
        self.condenses = can_condense(home, settings)
        is_large = home.n_entries >= LEAST_ENTRIES_FOR_THREADS and not self.condenses
        width = home.n_lanes if home.deals_rows and is_large else 1
        self.plan = list(
            batched(
                batched(range(len(splits)), width, strict=False), math.ceil(OPEN_FOLDS / width), strict=False
            )
        )
        share = None if settings.max_time is None else settings.max_time / max(1, len(self.plan))
        self.settings = replace(settings, verbose=0, max_time=share)

    def __iter__(self) -> Iterator[Batch]:
        empty = True
        for planned in self.plan:
            if waves := [wave for indices in planned if (wave := self._wave(indices))]:
                empty = False
                yield Batch(waves)
        if empty:
            raise DataError("No fold holds out a row that has weight. Check the splits and the weights.")

    def _wave(self, indices: Sequence[int]) -> list[Fold]:
        lanes, wave = self.home.n_lanes // len(indices), []
        for index in indices:
            train, test = sides(self.home, self.splits[index], self.totals, lanes)
            held = class_totals(test, self.n_classes)
            if weight := float(held.sum() if self.class_weight is None else held @ self.class_weight):
                if self.condenses:
                    train, test = condensed(train), condensed(test)
                wave.append(Fold(index, train, test, weight))
        return wave


def _class_weight(settings: Settings, totals: Floats) -> Floats | None:
    if settings.class_weight is None:
        return None
    if isinstance(settings.class_weight, str):
        share = totals.sum() / np.count_nonzero(totals)
        return np.divide(share, totals, out=np.ones(totals.size), where=totals > 0)
    return np.array(settings.class_weight, np.float64)
