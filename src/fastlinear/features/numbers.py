"""Numbers, booleans and quantile bins."""

import math
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.features import cells
from fastlinear.features.kind import Entries, Feature, Tally, one_hot, ones
from fastlinear.readers.batch import Batch

KEPT_BITS = 32  # of a mean or a deviation; the rest depend on the order of the sums
MOST_BUCKETS = 2**14


@dataclass
class Moments:
    count: int = 0
    missing: int = 0
    mean: float = 0.0
    squares: float = 0.0  # about the mean
    low: float = math.inf
    high: float = -math.inf

    @classmethod
    def of(cls, numbers: Floats) -> Self:
        absent = np.isnan(numbers)
        known = numbers[~absent] if absent.any() else numbers
        if not known.size:
            return cls(missing=numbers.size)
        mean = float(known.mean())
        squares = float(np.square(known - mean).sum())
        return cls(
            known.size, numbers.size - known.size, mean, squares, float(known.min()), float(known.max())
        )

    def merge(self, later: Self) -> Self:
        """Chan, Golub and LeVeque's update, which does not cancel."""
        share, step = later.count / max(1, self.count + later.count), later.mean - self.mean
        self.squares += later.squares + step * step * self.count * share
        self.mean += step * share
        self.count += later.count
        self.missing += later.missing
        self.low, self.high = min(self.low, later.low), max(self.high, later.high)
        return self

    def standard(self) -> tuple[float, float]:
        """Return the mean and standard deviation, or a scale of 1 for a constant."""
        if self.low >= self.high or not self.squares:
            return (self.low if self.count else 0.0), 1.0
        deviation = math.sqrt(self.squares / self.count)
        grain = math.ldexp(1.0, math.frexp(deviation)[1] - KEPT_BITS)
        return round(self.mean / grain) * grain, round(deviation / grain) * grain


def as_category(column: str) -> str:
    return f", or pass categorical=[{column!r}] if the column holds labels"


@dataclass(eq=False)
class Number(Feature):
    """(x - centre) / scale. A missing x gives 0, and 1 in a second column if there is an `indicator`."""

    standardise: bool = True
    unit: str = ""  # may stand beside each number, as "$" or "kg"
    centre: float = 0.0
    scale: float = 1.0
    indicator: bool = False

    kind = "number"

    def read(self, batch: Batch) -> Floats:
        return cells.numbers(batch, self.column, self.unit, as_category(self.column))

    def observe(self, batch: Batch) -> Moments:
        return Moments.of(self.read(batch))

    def finish(self, statistics: Moments, notes: list[str]) -> Self:
        centre, scale = statistics.standard() if self.standardise else (0.0, 1.0)
        return replace(self, centre=centre, scale=scale, indicator=statistics.missing > 0)

    def fill(self, batch: Batch, tally: Tally, out: Floats) -> Array:
        """Write its columns as the rows of `out`, and return which cells were missing."""
        np.subtract(self.read(batch), self.centre, out=out[0])
        out[0] /= self.scale
        absent = np.isnan(out[0])
        if count := int(np.count_nonzero(absent)):
            tally.missing[self.label] += count
            out[0][absent] = 0.0
        if self.indicator:
            out[1] = absent
        return absent

    def entries(self, batch: Batch, tally: Tally) -> Entries:
        out = np.empty((self.width, len(batch)))
        flagged = self.fill(batch, tally, out) & self.indicator
        if self.indicator:
            out[0] += out[1]
        return Entries(ones(len(batch))[0], flagged.astype(np.int32), out[0])

    def names(self) -> list[str]:
        return [self.column, f"{self.column} is missing"][: 1 + self.indicator]

    def units(self) -> tuple[Floats, Floats]:
        return np.array([self.centre, 0.0])[: self.width], np.array([self.scale, 1.0])[: self.width]

    def describe(self) -> str:
        return self.kind + f" in {self.unit}" * bool(self.unit)

    def is_sound(self) -> bool:
        return self.scale > 0


@dataclass(eq=False)
class Boolean(Number):
    """1 for true and 0 for false."""

    standardise: bool = False

    kind = "boolean"

    def read(self, batch: Batch) -> Floats:
        return cells.truths(batch, self.column, as_category(self.column))


@dataclass
class Histogram:
    """Counts of numbers whose last `shift` bits are ignored: as few as keep the buckets within bounds."""

    buckets: Array
    counts: Array
    lows: Floats  # the least number in each bucket
    missing: int
    shift: int = 0

    @classmethod
    def of(cls, numbers: Floats) -> Self:
        lows, counts = np.unique(numbers[~np.isnan(numbers)] + 0.0, return_counts=True)
        bits = lows.view(np.int64)
        ordered = np.where(bits < 0, bits ^ np.int64(2**63 - 1), bits)
        return cls(ordered, counts, lows, numbers.size - int(counts.sum()))._coarsened()

    def merge(self, later: Self) -> Self:
        shift = max(self.shift, later.shift)
        buckets = np.concatenate([part.buckets >> (shift - part.shift) for part in (self, later)])
        counts, lows = np.append(self.counts, later.counts), np.append(self.lows, later.lows)
        order = np.argsort(lows)
        joined = type(self)(buckets[order], counts[order], lows[order], self.missing + later.missing, shift)
        return joined._coarsened()

    def _coarsened(self) -> Self:
        if self.buckets.size:
            changes = (self.buckets[1:] ^ self.buckets[:-1]).view(np.uint64)
            extra = 0 if changes.size < MOST_BUCKETS else int(np.sort(changes)[-MOST_BUCKETS]).bit_length()
            firsts = np.flatnonzero(np.append(True, changes >> np.uint64(extra) != 0))
            self.buckets, self.lows = self.buckets[firsts] >> extra, self.lows[firsts]
            self.counts = np.add.reduceat(self.counts, firsts)
            self.shift += extra
        return self


@dataclass(eq=False)
class Bins(Feature):
    """A column for each range between `edges`, closed on the left, then perhaps an `indicator`."""

    count: int = 10
    unit: str = ""
    edges: list[float] = field(default_factory=list)
    indicator: bool = False

    kind = "bins"

    def observe(self, batch: Batch) -> Histogram:
        return Histogram.of(cells.numbers(batch, self.column, self.unit))

    def finish(self, statistics: Histogram, notes: list[str]) -> Self:
        below = np.cumsum(statistics.counts) - statistics.counts
        quantiles = statistics.counts.sum() * np.arange(1, self.count) / self.count
        firsts = np.unique(np.minimum(np.searchsorted(below, quantiles), below.size - 1))
        return replace(
            self, edges=statistics.lows[firsts[firsts > 0]].tolist(), indicator=statistics.missing > 0
        )

    def entries(self, batch: Batch, tally: Tally) -> Entries:
        numbers = cells.numbers(batch, self.column, self.unit)
        columns = np.searchsorted(self.edges, numbers, side="right")
        absent = np.isnan(numbers)
        tally.missing[self.label] += int(absent.sum())
        columns[absent] = len(self.edges) + 1 if self.indicator else -1
        return one_hot(columns)

    def names(self) -> list[str]:
        ranges = pairwise([-math.inf, *self.edges, math.inf])
        names = [f"{self.column} in [{low:.12g}, {high:.12g})" for low, high in ranges]
        return names + [f"{self.column} is missing"] * self.indicator

    def describe(self) -> str:
        return f"number in {len(self.edges) + 1} bins"

    def is_sound(self) -> bool:
        return all(low < high for low, high in pairwise(self.edges))
