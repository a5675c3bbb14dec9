"""Put the columns of several features side by side, as rows of one matrix."""

from collections.abc import Sequence
from itertools import accumulate, batched

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.base.threads import in_parallel
from fastlinear.features.kind import Entries, Feature, Tally
from fastlinear.features.numbers import Number
from fastlinear.features.text import Text
from fastlinear.kernels.compile import kernel
from fastlinear.kernels.matrix import Csr, Dense, csr, dense
from fastlinear.readers.batch import Batch

TILE_VALUES = 2**16  # transposed at a time, within the cache
HEADROOM = 1.5  # over the expected number of entries; memory that is never written costs nothing


def _edges(sizes: Sequence[int], first: int = 0) -> list[int]:
    return list(accumulate(sizes, initial=first))


def dense_rows(
    features: Sequence[Number], batches: Sequence[Batch], tallies: Sequence[Tally], lanes: int
) -> Dense:
    rows, firsts = _edges(list(map(len, batches))), _edges([feature.width for feature in features])
    values, step = np.empty((rows[-1], firsts[-1])), max(16, TILE_VALUES // firsts[-1])

    def fill(index: int) -> None:
        columns, out = np.empty((firsts[-1], len(batches[index]))), values[rows[index] : rows[index + 1]]
        for feature, first in zip(features, firsts, strict=False):
            feature.fill(batches[index], tallies[index], columns[first:])
        for start in range(0, len(out), step):
            out[start : start + step] = columns[:, start : start + step].T

    for group in batched(range(len(batches)), lanes, strict=False):
        in_parallel(lambda lane: fill(group[lane]), len(group))  # noqa: B023
    return dense(values)


@kernel
def _append(part: Entries, first_column: int, cursors: Array, indices: Array, out: Array) -> None:
    counts, columns, values = part
    entry, one = np.uint64(0), np.uint64(1)
    for row in range(counts.size):
        start = np.uint64(cursors[row])
        for place in range(start, start + np.uint64(counts[row])):
            indices[place], out[place] = first_column + columns[entry], values[entry]
            entry += one
        cursors[row] += counts[row]


class _SparseRows:
    """Takes a few batches at a time, so that only their entries are ever held twice."""

    def __init__(self, features: Sequence[Feature], n_rows: int) -> None:
        # Text makes most of a matrix's entries, and its weights have few meaningful digits.
        has_text = any(isinstance(feature, Text) and feature.slots is not None for feature in features)
        dtype = np.float32 if has_text else np.float64
        self.features, self.firsts = features, _edges([feature.width for feature in features])
        self.indptr, self.indices, self.values = (
            np.zeros(n_rows + 1, np.int64),
            np.empty(0, np.int32),
            np.empty(0, dtype),
        )
        self.rows = self.size = 0

    def add(self, batches: Sequence[Batch], tallies: Sequence[Tally]) -> None:
        def entries(lane: int) -> list[Entries]:
            return [feature.entries(batches[lane], tallies[lane]) for feature in self.features]

        parts = in_parallel(entries, len(batches))
        rows = _edges(list(map(len, batches)), self.rows)
        starts = _edges([sum(part.values.size for part in each) for each in parts], self.size)
        if starts[-1] > self.values.size:
            self._grow(int(HEADROOM * starts[-1] * self.indptr.size / rows[-1]))

        def write(lane: int) -> None:
            cursors, sizes = (
                self.indptr[rows[lane] + 1 : rows[lane + 1] + 1],
                np.zeros(len(batches[lane]), np.int32),
            )
            for part in parts[lane]:
                sizes += part.counts
            cursors[:] = starts[lane] + np.cumsum(sizes) - sizes  # each moves on to the end of its row
            for part, first in zip(parts[lane], self.firsts, strict=False):
                _append(part, first, cursors, self.indices, self.values)

        in_parallel(write, len(batches))
        self.rows, self.size = rows[-1], starts[-1]

    def _grow(self, capacity: int) -> None:
        indices, values = np.empty(capacity, np.int32), np.empty(capacity, self.values.dtype)
        indices[: self.size], values[: self.size] = self.indices[: self.size], self.values[: self.size]
        self.indices, self.values = indices, values


def sparse_rows(
    features: Sequence[Feature], batches: Sequence[Batch], tallies: Sequence[Tally], lanes: int
) -> Csr:
    out = _SparseRows(features, sum(map(len, batches)))
    for start in range(0, len(batches), lanes):
        out.add(batches[start : start + lanes], tallies[start : start + lanes])
    return csr(out.values[: out.size], out.indices[: out.size], out.indptr, out.firsts[-1])
