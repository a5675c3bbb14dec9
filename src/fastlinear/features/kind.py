"""What every kind of feature does."""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.readers.batch import Batch


@dataclass
class Tally:
    """What `transform` met, added up over its calls."""

    rows: int = 0  # transformed
    unlabelled: int = 0  # left out for want of a target
    missing: Counter[str] = field(default_factory=Counter)  # cells, by feature
    unseen: Counter[str] = field(default_factory=Counter)  # cells whose category contributes nothing

    def merge(self, other: Self) -> Self:
        self.rows += other.rows
        self.unlabelled += other.unlabelled
        self.missing += other.missing
        self.unseen += other.unseen
        return self


class Entries(NamedTuple):
    """A feature's part of some rows: row i has the next counts[i] columns and values."""

    counts: Array  # int32
    columns: Array  # int32, from 0 at the feature's first
    values: Floats


@lru_cache(4)
def ones(size: int) -> tuple[Array, Floats]:
    """Return counts and values of 1, which features share and must not change."""
    return np.ones(size, np.int32), np.ones(size)


def one_hot(columns: Array) -> Entries:
    """Give each row a 1 in its column, or nothing where that is negative."""
    columns, (counts, values) = columns.astype(np.int32, copy=False), ones(columns.size)
    if columns.min() >= 0:
        return Entries(counts, columns, values)
    known = columns >= 0
    return Entries(known.astype(np.int32), columns := columns[known], values[: columns.size])


@dataclass(eq=False)
class Feature:
    """Turns cells into columns of the matrix. Its fields hold settings and what `finish` learnt.

    Statistics have a method `merge(later)`, which may change them in place. Their size is bounded, and the
    finished feature does not depend on how the rows were split.
    """

    column: str

    kind: ClassVar[str]

    @property
    def inputs(self) -> tuple[str, ...]:
        """The table's columns that it reads."""
        return (self.column,)

    @property
    def label(self) -> str:
        return " x ".join(self.inputs)

    @property
    def width(self) -> int:
        return len(self.names())

    def observe(self, batch: Batch) -> Any:
        """Return the statistics of a batch."""
        raise NotImplementedError

    def finish(self, statistics: Any, notes: list[str]) -> Feature:
        """Return the feature that has learnt from the statistics, and add what the user should hear."""
        raise NotImplementedError

    def entries(self, batch: Batch, tally: Tally) -> Entries:
        raise NotImplementedError

    def names(self) -> list[str]:
        """Name each of its columns."""
        raise NotImplementedError

    def units(self) -> tuple[Floats, Floats]:
        """Return the centre and scale of each column: the matrix holds (user's value - centre) / scale."""
        return np.zeros(self.width), np.ones(self.width)

    def describe(self) -> str:
        return self.kind

    def is_sound(self) -> bool:
        """Tell whether fields that were loaded from a file agree with each other."""
        return True
