"""The folds of a cross-validation, and how the lanes of a home are shared out between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.base.errors import DataError
from fastlinear.base.threads import in_parallel
from fastlinear.blocks.seam import Home
from fastlinear.selection.folds import Split
from fastlinear.selection.held_out import class_totals, sides
from fastlinear.solvers.settings import Settings

# With fewer stored values than this a fit is mostly Python, which threads only contend for.
LEAST_ENTRIES_FOR_THREADS = 2**17


@dataclass(frozen=True)
class Fold:
    index: int  # of its split
    train: Home
    test: Home
    settings: Settings
    weight: float  # of the held-out rows


class Folds:
    """The splits of a home that hold out any weight, in waves that run side by side.

    Separate fits share no merging and no serial steps, so they use threads better than the lanes of one fit
    do. A last, smaller wave gives each of its folds more lanes. Nothing depends on the clock.
    """

    def __init__(self, home: Home, settings: Settings, n_classes: int, splits: Sequence[Split]) -> None:
        totals = class_totals(home, n_classes)
        self.class_weight = _class_weight(settings, totals) if n_classes else None
        if self.class_weight is not None:  # the same in every fold, so that all solve like problems
            settings = replace(settings, class_weight=tuple(self.class_weight.tolist()))
        width = home.n_lanes if home.deals_rows and home.n_entries >= LEAST_ENTRIES_FOR_THREADS else 1
        self.waves: list[list[Fold]] = []
        for first in range(0, len(splits), width):
            indices = range(first, min(first + width, len(splits)))
            lanes, wave = home.n_lanes // len(indices), []
            own = replace(settings, verbose=0, n_jobs=lanes if home.deals_rows else settings.n_jobs)
            for index in indices:
                train, test = sides(home, splits[index], totals, lanes)
                held = class_totals(test, n_classes)
                if weight := float(held.sum() if self.class_weight is None else held @ self.class_weight):
                    wave.append(Fold(index, train, test, own, weight))
            self.waves += [wave] if wave else []
        self.all = [fold for wave in self.waves for fold in wave]
        if not self.all:
            raise DataError("No fold holds out a row that has weight. Check the splits and the weights.")

    def map[T](self, task: Callable[[Fold], T]) -> list[T]:
        def run(wave: list[Fold]) -> list[T]:
            return in_parallel(lambda place: task(wave[place]), len(wave))

        return [result for wave in self.waves for result in run(wave)]


def _class_weight(settings: Settings, totals: Floats) -> Floats | None:
    if settings.class_weight is None:
        return None
    if isinstance(settings.class_weight, str):
        share = totals.sum() / np.count_nonzero(totals)
        return np.divide(share, totals, out=np.ones(totals.size), where=totals > 0)
    return np.array(settings.class_weight, np.float64)
