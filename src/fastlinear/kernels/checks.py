"""One read of a matrix that makes it safe for kernels, which check no bounds."""

import numpy as np
lazy from scipy import sparse

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError
from fastlinear.kernels.compile import kernel
from fastlinear.kernels.matrix import MOST_COLUMNS, Csr, Matrix, csr
from fastlinear.kernels.rows import sq_norm

LARGEST_VALUE = 1e100  # its square, times any weight and count, is still finite

_SOUND, _REPEATED, _BAD_POINTER, _BAD_INDEX = range(4)


def check_rows(X: Matrix, start: int, stop: int, sq_norms: Floats, first_row: int = 0) -> bool:
    """Write the rows' squared norms, and return whether any of them lists a column twice.

    Raises DataError for a corrupt sparse matrix, NaN, infinity or a value past LARGEST_VALUE.
    """
    if X.shape[1] > MOST_COLUMNS:
        raise DataError(
            f"X has {X.shape[1]:,} columns, and the limit is {MOST_COLUMNS:,}. Hash or renumber the features."
        )
    verdict = _SOUND
    if isinstance(X, Csr):
        verdict, row = _check_structure(X.indices, X.indptr, X.values.size, X.n_columns, start, stop)
        if verdict > _REPEATED:
            cause = (
                "indptr falls, or points outside the stored values"
                if verdict == _BAD_POINTER
                else f"a column index is not between 0 and {X.n_columns - 1:,}"
            )
            raise DataError(
                f"The sparse matrix is corrupt at row {first_row + row}: {cause}. Build it again."
            )
    if (row := _sq_norms(X, start, stop, sq_norms)) >= 0:
        raise _bad_value(X, row, first_row)
    return verdict == _REPEATED


def _bad_value(X: Matrix, row: int, first_row: int) -> DataError:
    places = slice(X.indptr[row], X.indptr[row + 1]) if isinstance(X, Csr) else row
    place = int(np.argmax(np.abs(X.values[places])))  # NaN counts as the largest
    value = float(X.values[places][place])
    column = X.indices[places][place] if isinstance(X, Csr) else place
    where = f"at row {first_row + row}, column {column} (counting from 0)"
    if np.isnan(value):
        return DataError(f"X contains NaN {where}. Fill in missing values, or drop the row.")
    if np.isinf(value):
        return DataError(f"X contains infinity {where}. Correct the value, or drop the row.")
    return DataError(f"X contains {value:g} {where}, and the limit is {LARGEST_VALUE:g}. Rescale the column.")


def without_repeats(X: Matrix) -> Matrix:
    """Return a copy of a sound sparse matrix in which a row's entries for one column are added up."""
    assert isinstance(X, Csr)
    indices = X.indices.view(f"i{X.indices.itemsize}")
    copy = sparse.csr_array((X.values.astype(np.float64), indices.copy(), X.indptr.copy()), X.shape)
    copy.sum_duplicates()
    return csr(copy.data, copy.indices.astype(indices.dtype), copy.indptr, X.n_columns)


@kernel
def _sq_norms(X: Matrix, start: int, stop: int, sq_norms: Floats) -> int:
    for i in range(start, stop):
        sq_norms[i] = sq_norm(X, i)
        if not sq_norms[i] <= LARGEST_VALUE**2:
            return i
    return -1


def _check_structure(
    indices: Array, indptr: Array, n_values: int, n_columns: int, start: int, stop: int
) -> tuple[int, int]:
    verdict, row = _check_order(indices, indptr, min(n_values, indices.size), n_columns, start, stop)
    if verdict == _REPEATED:  # so far only unsorted, which is harmless and no reason to copy
        last_row = np.zeros(n_columns, np.uint32)
        return (_REPEATED if _repeats(indices, indptr, start, stop, last_row) else _SOUND), row
    return verdict, row


@kernel
def _check_order(
    indices: Array, indptr: Array, size: int, n_columns: int, start: int, stop: int
) -> tuple[int, int]:
    for i in range(start, stop):
        if not 0 <= indptr[i] <= indptr[i + 1] <= size:
            return _BAD_POINTER, i
    if indptr[start] == indptr[stop]:
        return _SOUND, 0
    # Sorted rows step down only where a row starts. Counting over all rows at once vectorises.
    one = np.uint64(1)
    highest, descents = indices[indptr[start]], 0
    for k in range(np.uint64(indptr[start] + 1), np.uint64(indptr[stop])):
        highest = max(highest, indices[k])
        descents += indices[k] <= indices[k - one]
    for i in range(start, stop):
        if highest >= np.uint64(n_columns):
            for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                if indices[k] >= np.uint64(n_columns):
                    return _BAD_INDEX, i
        elif indptr[start] < indptr[i] < indptr[i + 1]:
            descents -= indices[indptr[i]] <= indices[indptr[i] - 1]
    return (_REPEATED if descents else _SOUND), 0


@kernel
def _repeats(indices: Array, indptr: Array, start: int, stop: int, last_row: Array) -> bool:
    for i in range(start, stop):
        mark = np.uint32(i - start + 1)
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            if last_row[indices[k]] == mark:
                return True
            last_row[indices[k]] = mark
    return False
