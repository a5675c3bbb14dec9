"""Scale the columns of a finished matrix by their largest magnitude, which keeps zeros at zero."""

from typing import NamedTuple

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.kernels.columns import places_of
from fastlinear.kernels.compile import kernel
from fastlinear.kernels.matrix import Csr, Dense, Matrix, csr, dense


class Ranges(NamedTuple):
    """Each column's least and greatest value, and the number of rows in which it is not 0."""

    lows: Floats
    highs: Floats
    rows: Array

    def max_abs(self) -> Floats:
        """Return each column's largest magnitude, or infinity for a constant, which scales it to 0."""
        return np.where(self.lows < self.highs, np.maximum(self.highs, -self.lows), np.inf)


@kernel
def _widen(X: Csr, ranges: Ranges) -> None:
    lows, highs, rows = ranges
    for k in range(X.values.size):
        column, value = X.indices[k], X.values[k]
        lows[column], highs[column] = min(lows[column], value), max(highs[column], value)
        rows[column] += value != 0


def column_ranges(X: Matrix) -> Ranges:
    if isinstance(X, Dense):
        return Ranges(X.values.min(axis=0), X.values.max(axis=0), np.count_nonzero(X.values, axis=0))
    n_rows, width = X.shape
    ranges = Ranges(np.full(width, np.inf), np.full(width, -np.inf), np.zeros(width, np.int64))
    _widen(X, ranges)
    has_zeros = ranges.rows < n_rows
    np.minimum(ranges.lows, 0, out=ranges.lows, where=has_zeros)
    np.maximum(ranges.highs, 0, out=ranges.highs, where=has_zeros)
    return ranges


@kernel
def _copy_scaled(
    X: Csr, rows: Array, places: Array, scales: Floats, ones_at: int, out: tuple[Array, Array, Array]
) -> None:
    values, indices, indptr = out
    count = np.uint64(0)
    for done in range(rows.size):
        for k in range(np.uint64(X.indptr[rows[done]]), np.uint64(X.indptr[rows[done] + 1])):
            column = X.indices[k]
            values[count], indices[count] = X.values[k] / scales[column], places[column]
            count += np.uint64((places[column] >= 0) & (X.values[k] != 0))
        values[count], indices[count] = 1.0, ones_at
        count += np.uint64(ones_at >= 0)
        indptr[done + 1] = count


def scaled(X: Matrix, rows: Array, columns: Array, scales: Floats, *, ones: bool) -> Matrix:
    """Copy these rows and columns of X / scales. With `ones`, add a last column of ones."""
    width = columns.size + ones
    if isinstance(X, Dense):
        out = np.ones((rows.size, width))
        chosen = X.values if rows.size == len(X.values) else X.values[rows]
        np.divide(chosen.take(columns, axis=1), scales[columns], out=out[:, : columns.size])
        return dense(out)
    most = X.values.size + rows.size + 1
    values, indices, indptr = np.empty(most), np.empty(most, np.int32), np.zeros(rows.size + 1, np.int64)
    places = places_of(columns, X.n_columns)
    _copy_scaled(X, rows, places, scales, columns.size if ones else -1, (values, indices, indptr))
    return csr(values[: indptr[-1]], indices[: indptr[-1]], indptr, width)
