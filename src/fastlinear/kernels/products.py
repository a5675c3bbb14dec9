"""Products of a range of rows with weights: columns x outputs, then a last row for the intercept."""

from collections.abc import Iterator

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError
from fastlinear.base.threads import in_parallel, single_threaded_blas, thread_count
from fastlinear.kernels.checks import check_rows, without_repeats
from fastlinear.kernels.compile import kernel
from fastlinear.kernels.matrix import Dense, Matrix, as_matrix, frozen
from fastlinear.kernels.rows import axpy_classes, axpy_rows, dot, dot_classes, prefetch_onward

TILE_ENTRIES = 2**16  # a tile of rows stays in cache between its two products
SMALL_PRODUCT = 10**6  # OpenBLAS multiplies without packing up to this size, at three times the speed
ENTRIES_PER_THREAD = 2**18  # fewer are done before another thread has woken


def tiles(X: Matrix, start: int, stop: int, outputs: int = 1) -> Iterator[tuple[int, int]]:
    # Where the weights fill the cache by themselves, it is better to stay with one product for long.
    entries = 2 * TILE_ENTRIES if isinstance(X, Dense) else max(2 * TILE_ENTRIES, 8 * X.n_columns)
    step = max(64, entries // (X.values.size // max(1, X.shape[0]) + 2 * outputs))
    if isinstance(X, Dense) and outputs > 1 and (small := SMALL_PRODUCT // (X.shape[1] * outputs + 1)) >= 32:
        step = min(step, small)
    return ((first, min(first + step, stop)) for first in range(start, stop, step))


def matmul(X: Matrix, start: int, stop: int, W: Floats, out: Floats) -> None:
    """out = X[start:stop] W, intercept included."""
    if W.shape[1] == 1:
        _dots(X, start, stop, W.reshape(-1), out.reshape(-1))
        return
    if isinstance(X, Dense):
        np.matmul(X.values[start:stop].astype(np.float64, copy=False), W[:-1], out=out)
    else:
        _class_dots(X, start, stop, W, out)
    out += W[-1]


def rmatmul(X: Matrix, start: int, stop: int, R: Floats, out: Floats) -> None:
    """out += X[start:stop]' R, with the sums of R's columns in the last row."""
    if R.shape[1] == 1:
        _axpys(X, start, stop, R.reshape(-1), out.reshape(-1))
        return
    if isinstance(X, Dense):
        out[:-1] += X.values[start:stop].astype(np.float64, copy=False).T @ R
    else:
        _class_axpys(X, start, stop, R, out)
    out[-1] += np.ones(len(R)) @ R


@kernel
def _dots(X: Matrix, start: int, stop: int, w: Floats, out: Floats) -> None:
    for i in range(start, stop):
        out[i - start] = dot(X, i, w) + w[-1]


@kernel
def _axpys(X: Matrix, start: int, stop: int, r: Floats, out: Floats) -> None:
    total = 0.0
    for first in range(start, stop, 16):
        axpy_rows(X, first, min(16, stop - first), r[first - start :], out)
    for t in range(stop - start):
        total += r[np.uint64(t)]
    out[-1] += total


@kernel
def _class_dots(X: Matrix, start: int, stop: int, W: Floats, out: Floats) -> None:
    for i in range(start, stop):
        prefetch_onward(X, i)
        dot_classes(X, i, W, out, (i - start) * W.shape[1])


@kernel
def _class_axpys(X: Matrix, start: int, stop: int, R: Floats, out: Floats) -> None:
    for i in range(start, stop):
        axpy_classes(X, i, R, (i - start) * R.shape[1], out)


@kernel
def _row_scores(X: Matrix, start: int, stop: int, coef: Floats, intercept: Floats, out: Floats) -> None:
    for i in range(start, stop):
        for k in range(len(coef)):
            out[i, k] = dot(X, i, coef[k]) + intercept[k]


def _shares(X: Matrix, n_jobs: int | None, outputs: int = 1) -> list[tuple[int, int]]:
    count = X.values.size * outputs // ENTRIES_PER_THREAD
    count = min(count, thread_count(n_jobs)) if count > 1 else 1
    return [(X.shape[0] * share // count, X.shape[0] * (share + 1) // count) for share in range(count)]


def checked(X: Array | Matrix, n_jobs: int | None = None) -> Matrix:
    """Return X for kernels, with no column twice in a row. Raises DataError as `check_rows` does."""
    matrix = as_matrix(X)
    shares, sq_norms = _shares(matrix, n_jobs), np.empty(matrix.shape[0])
    repeats = in_parallel(lambda share: check_rows(matrix, *shares[share], sq_norms), len(shares))
    return without_repeats(matrix) if any(repeats) else matrix


def scores(X: Array | Matrix, coef: Floats, intercept: Floats, n_jobs: int | None = None) -> Floats:
    """Return X coef' + intercept as rows x outputs, checking X as it goes. `coef` is outputs x columns."""
    matrix = as_matrix(X)
    (n_rows, n_columns), outputs = matrix.shape, len(coef)
    if n_columns != coef.shape[1]:
        raise DataError(f"X has {n_columns:,} columns, but the model has {coef.shape[1]:,}.")
    shares, sq_norms, out = _shares(matrix, n_jobs, outputs), np.empty(n_rows), np.empty((n_rows, outputs))
    # Turning the weights round pays once the rows hold more values than there are columns.
    turned = outputs > 1 and matrix.values.size > 8 * n_columns
    W = np.ascontiguousarray(np.vstack([coef.T, intercept]), np.float64) if turned else None

    def score(share: int) -> None:
        first, last = shares[share]
        if not isinstance(matrix, Dense):
            check_rows(matrix, first, last, sq_norms)
        for start, stop in tiles(matrix, first, last, outputs):
            if isinstance(matrix, Dense):
                check_rows(matrix, start, stop, sq_norms)
            if W is None:
                _row_scores(matrix, start, stop, frozen(coef, np.float64), frozen(intercept, np.float64), out)
            else:
                matmul(matrix, start, stop, W, out[start:stop])

    if len(shares) == 1:
        score(0)
    else:
        with single_threaded_blas():
            in_parallel(score, len(shares))
    return out
