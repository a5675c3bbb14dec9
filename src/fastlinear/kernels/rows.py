"""Operations on one row, for kernels. Each has a body for dense storage and one for sparse."""

from typing import Any

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.kernels.compile import Function, by_type, inline
from fastlinear.kernels.matrix import Csr, Dense
from fastlinear.kernels.simd import WIDTH, load, muladd, plus, prefetch, splat, store, total

CACHE_LINE = 64
PREFETCHED_LINES = 12  # of each array; the processor follows a longer row by itself


def for_storage(X: Any, dense: Function, sparse: Function) -> Function:
    return dense if X.instance_class is Dense else sparse


@inline
def run_dot(left: Array, left_start: int, right: Array, right_start: int, count: int) -> float:
    """The inner product of two runs of `count` numbers."""
    even = odd = splat(0.0)
    k = 0
    while k + 2 * WIDTH <= count:
        even = muladd(load(left, left_start + k, WIDTH), load(right, right_start + k, WIDTH), even)
        k += WIDTH
        odd = muladd(load(left, left_start + k, WIDTH), load(right, right_start + k, WIDTH), odd)
        k += WIDTH
    while k < count:
        even = muladd(load(left, left_start + k, count - k), load(right, right_start + k, count - k), even)
        k += WIDTH
    return total(plus(even, odd))


@inline
def run_axpy(
    a: float, source: Array, source_start: int, target: Array, target_start: int, count: int
) -> None:
    """Add `a` times one run of `count` numbers to another."""
    factor = splat(a)
    k = 0
    while k + WIDTH <= count:
        moved = muladd(factor, load(source, source_start + k, WIDTH), load(target, target_start + k, WIDTH))
        store(target, target_start + k, WIDTH, moved)
        k += WIDTH
    rest = count - k
    if rest:
        moved = muladd(factor, load(source, source_start + k, rest), load(target, target_start + k, rest))
        store(target, target_start + k, rest, moved)


@by_type
def span(X: Any, i: Any) -> Function:
    """The start and stop of the places of row i, for `entry`."""

    def dense(X: Dense, i: int) -> Any:
        return np.uint64(0), np.uint64(X.values.shape[1])

    def sparse(X: Csr, i: int) -> Any:
        return np.uint64(X.indptr[i]), np.uint64(X.indptr[i + 1])

    return for_storage(X, dense, sparse)


@by_type
def entry(X: Any, i: Any, k: Any) -> Function:
    """The column and the value at place k of row i."""

    def dense(X: Dense, i: int, k: int) -> Any:
        return np.uint64(k), np.float64(X.values[i, k])

    def sparse(X: Csr, i: int, k: int) -> Any:
        return np.uint64(X.indices[k]), np.float64(X.values[k])

    return for_storage(X, dense, sparse)


@by_type
def stored(X: Any, i: Any) -> Function:
    """Where the values of row i start in X.values, and how many they are."""

    def dense(X: Dense, i: int) -> Any:
        return i * X.values.shape[1], X.values.shape[1]

    def sparse(X: Csr, i: int) -> Any:
        return X.indptr[i], X.indptr[i + 1] - X.indptr[i]

    return for_storage(X, dense, sparse)


@inline
def sq_norm(X: Any, i: int) -> float:
    start, count = stored(X, i)
    return run_dot(X.values, start, X.values, start, count)


@by_type
def dot(X: Any, i: Any, w: Any) -> Function:
    """x_i . w"""

    def dense(X: Dense, i: int, w: Array) -> float:
        return run_dot(X.values, i * X.values.shape[1], w, 0, X.values.shape[1])

    def sparse(X: Csr, i: int, w: Array) -> float:
        # Unrolled by hand: a plain loop is compiled to gather instructions, which are slower.
        values, indices = X.values, X.indices
        k, stop = np.uint64(X.indptr[i]), np.uint64(X.indptr[i + 1])
        one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
        even = odd = 0.0
        while k + four <= stop:
            even = muladd(values[k], w[indices[k]], even)
            odd = muladd(values[k + one], w[indices[k + one]], odd)
            even = muladd(values[k + two], w[indices[k + two]], even)
            odd = muladd(values[k + three], w[indices[k + three]], odd)
            k += four
        if k + two <= stop:
            even = muladd(values[k], w[indices[k]], even)
            odd = muladd(values[k + one], w[indices[k + one]], odd)
            k += two
        if k < stop:
            even = muladd(values[k], w[indices[k]], even)
        return even + odd

    return for_storage(X, dense, sparse)


@by_type
def axpy(X: Any, i: Any, a: Any, w: Any) -> Function:
    """w += a x_i"""

    def dense(X: Dense, i: int, a: float, w: Array) -> None:
        run_axpy(a, X.values, i * X.values.shape[1], w, 0, X.values.shape[1])

    def sparse(X: Csr, i: int, a: float, w: Array) -> None:
        for k in range(np.uint64(X.indptr[i]), np.uint64(X.indptr[i + 1])):
            w[X.indices[k]] += a * X.values[k]

    return for_storage(X, dense, sparse)


@inline
def dot_classes(X: Any, i: int, W: Array, z: Array, z_start: int) -> None:
    """Write x_i W, where W is columns x classes, into z from the position `z_start`."""
    start, stop = span(X, i)
    classes = W.shape[1]
    # Three vectors at a time: their sums stay in registers, and a row of W is fetched once.
    for c in range(0, classes, 3 * WIDTH):
        count = classes - c
        first = second = third = splat(0.0)
        for k in range(start, stop):
            j, x = entry(X, i, k)
            place = np.int64(j) * classes + c
            first = muladd(splat(x), load(W, place, count), first)
            if count > WIDTH:
                second = muladd(splat(x), load(W, place + WIDTH, count - WIDTH), second)
            if count > 2 * WIDTH:
                third = muladd(splat(x), load(W, place + 2 * WIDTH, count - 2 * WIDTH), third)
        store(z, z_start + c, count, first)
        store(z, z_start + c + WIDTH, count - WIDTH, second)
        store(z, z_start + c + 2 * WIDTH, count - 2 * WIDTH, third)


@inline
def axpy_classes(X: Any, i: int, a: Array, a_start: int, W: Array) -> None:
    """W += the outer product of x_i and the run of `a` that starts at `a_start`."""
    start, stop = span(X, i)
    for k in range(start, stop):
        j, x = entry(X, i, k)
        run_axpy(x, a, a_start, W, np.int64(j) * W.shape[1], W.shape[1])


@inline
def _prefetch_run(array: Array, start: int, count: int) -> None:
    per_line = CACHE_LINE // array.itemsize
    for k in range(0, min(count + per_line - 1, PREFETCHED_LINES * per_line), per_line):
        prefetch(array, start + k)


@by_type
def prefetch_place(X: Any, i: Any) -> Function:
    """Fetch what says where row i lies, some steps before `prefetch_row` needs it."""

    def dense(X: Dense, i: int) -> None:
        pass

    def sparse(X: Csr, i: int) -> None:
        prefetch(X.indptr, i)

    return for_storage(X, dense, sparse)


@by_type
def prefetch_row(X: Any, i: Any) -> Function:
    def dense(X: Dense, i: int) -> None:
        _prefetch_run(X.values, i * X.values.shape[1], X.values.shape[1])

    def sparse(X: Csr, i: int) -> None:
        start, count = X.indptr[i], X.indptr[i + 1] - X.indptr[i]
        _prefetch_run(X.values, start, count)
        _prefetch_run(X.indices, start, count)

    return for_storage(X, dense, sparse)
