"""Copies of chosen columns."""

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.kernels.compile import kernel
from fastlinear.kernels.matrix import Csr, Dense, Matrix, csr, dense
from fastlinear.kernels.rows import prefetch_onward


def places_of(columns: Array, n_columns: int) -> Array:
    """Return each column's place among the chosen ones, or -1."""
    places = np.full(n_columns, -1, np.int32)
    places[columns] = np.arange(len(columns))
    return places


def take_columns(X: Matrix, start: int, stop: int, columns: Array, places: Array) -> Matrix:
    if isinstance(X, Dense):
        return dense(X.values[start:stop].take(columns, axis=1))
    # Pages of these that are never written take no memory.
    most = X.indptr[stop] - X.indptr[start] + 1
    values, indices = np.empty(most, X.values.dtype), np.empty(most, X.indices.dtype)
    indptr = np.zeros(stop - start + 1, np.int64)
    _take(X, start, stop, places, values, indices, indptr)
    for array in values, indices:
        array.resize(indptr[-1], refcheck=False)
    return csr(values, indices, indptr, len(columns))


@kernel
def _take(X: Csr, start: int, stop: int, places: Array, values: Array, indices: Array, indptr: Array) -> None:
    count = np.uint64(0)
    for i in range(start, stop):
        prefetch_onward(X, i)
        for k in range(np.uint64(X.indptr[i]), np.uint64(X.indptr[i + 1])):
            place = places[X.indices[k]]
            values[count], indices[count] = X.values[k], place
            count += np.uint64(place >= 0)
        indptr[i - start + 1] = count


@kernel
def count_entries(X: Csr, start: int, stop: int, places: Array) -> int:
    count = 0
    for k in range(np.uint64(X.indptr[start]), np.uint64(X.indptr[stop])):
        count += places[X.indices[k]] >= 0
    return count
