"""Put the entries of several features side by side, as rows of one matrix."""

from collections.abc import Sequence

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.features.kind import Entries
from fastlinear.kernels.compile import kernel


@kernel
def _append(part: Entries, first_column: int, cursors: Array, indices: Array, out: Floats) -> None:
    counts, columns, values = part
    entry, one = np.uint64(0), np.uint64(1)
    for row in range(counts.size):
        start = np.uint64(cursors[row])
        for place in range(start, start + np.uint64(counts[row])):
            indices[place], out[place] = first_column + columns[entry], values[entry]
            entry += one
        cursors[row] += counts[row]


def write_rows(
    parts: Sequence[Entries], firsts: Sequence[int], start: int, indptr: Array, indices: Array, out: Floats
) -> None:
    """Write rows from entry `start` on, and where each of them ends into `indptr`."""
    sizes = np.zeros(indptr.size, np.int64)
    for part in parts:
        sizes += part.counts
    indptr[:] = start + np.cumsum(sizes) - sizes
    for part, first in zip(parts, firsts, strict=False):
        _append(part, first, indptr, indices, out)
