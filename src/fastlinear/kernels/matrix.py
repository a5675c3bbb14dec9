"""The two ways in which rows are stored. Kernels are compiled for each, and for each number type."""

import sys
from typing import Any, NamedTuple

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.base.errors import DataError

MOST_COLUMNS = 2**28
MOST_WEIGHTS = 2**31  # columns times classes


class Dense(NamedTuple):
    values: Array  # rows x columns, in C order

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def __reduce__(self) -> tuple[Any, ...]:
        return dense, tuple(self)


class Csr(NamedTuple):
    """Row i holds values[indptr[i]:indptr[i + 1]], in the columns at the same places of `indices`."""

    values: Array
    indices: Array  # unsigned, which spares kernels numba's check for negative indices
    indptr: Array
    n_columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.indptr.size - 1, self.n_columns

    def __reduce__(self) -> tuple[Any, ...]:
        return csr, tuple(self)


type Matrix = Dense | Csr


def frozen(array: Any, dtype: Any = None) -> Array:
    """Return a read-only C-ordered view, copying only if it must.

    Users' data cannot be written through it, and numba sees one array type instead of two.
    """
    array = np.ascontiguousarray(array, dtype)
    view = array.view() if array.flags.aligned else array.copy()
    view.setflags(write=False)
    return view


def _numbers(values: Array) -> Array:
    if values.dtype == np.bool_:
        return frozen(values).view(np.uint8)
    if values.dtype in (np.float64, np.float32, np.uint8, np.int8):
        return frozen(values)
    return frozen(values, np.float32 if values.dtype.itemsize <= 2 else np.float64)


def dense(values: Array) -> Dense:
    return Dense(_numbers(values))


def csr(values: Array, indices: Array, indptr: Array, n_columns: int) -> Csr:
    """Wrap the three arrays of a CSR matrix. `indices` may be signed or not, of 32 or 64 bits."""
    if indices.dtype.itemsize < 4:
        indices = indices.astype(np.int32)
    unsigned = frozen(indices).view(f"u{indices.dtype.itemsize}")
    return Csr(_numbers(values), unsigned, frozen(indptr, np.int64), int(n_columns))


def as_matrix(X: Any) -> Matrix:
    """Wrap a 2-D array or a SciPy sparse matrix. C-ordered or CSR floats and bytes are not copied."""
    if isinstance(X, Dense | Csr):
        return X
    sparse = sys.modules.get("scipy.sparse")  # whoever holds a sparse matrix has imported it
    if sparse is None or not sparse.issparse(X):
        return dense(np.asarray(X))
    if X.format != "csr":
        try:
            # SciPy converts without bounds checks. It checks in place, so give it a shallow copy.
            if X.format == "csc":
                sparse.csc_array((X.data, X.indices, X.indptr), X.shape).check_format()
            elif X.format == "coo":
                sparse.coo_array((X.data, X.coords), X.shape)
        except ValueError as error:
            raise DataError(f"The sparse matrix is corrupt: {error}. Build it again.") from None
        X = X.tocsr()
    return csr(X.data, X.indices, X.indptr, X.shape[1])
