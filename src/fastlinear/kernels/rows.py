"""Operations on one row, for kernels. Each has a body for dense storage and one for sparse."""

from typing import Any

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.kernels.compile import Function, by_type, inline
from fastlinear.kernels.matrix import Csr, Dense
from fastlinear.kernels.simd import WIDTH, load, muladd, plus, prefetch, splat, store, total

# Processors prefetch too timidly for these loops, even on rows read in order: asking doubles their speed.
STREAM_AHEAD = 512  # entries
MOST_PREFETCHED = 256  # entries at a time; more only wait for each other
SHORT_ROW, MANY_WEIGHTS = 64, 2**18

_ONE, _TWO, _EIGHT = np.uint64(1), np.uint64(2), np.uint64(8)


def for_storage(X: Any, dense: Function, sparse: Function) -> Function:
    return dense if X.instance_class is Dense else sparse


@inline
def run_dot(
    left: Array, left_start: int, right: Array, right_start: int, count: int, ahead: int = 0
) -> float:
    """The inner product of two runs of `count` numbers. The left is fetched `ahead` places early."""
    even = odd = splat(0.0)
    k = 0
    while k + 2 * WIDTH <= count:
        prefetch(left, left_start + k + ahead)
        prefetch(left, left_start + k + ahead + WIDTH)
        even = muladd(load(left, left_start + k, WIDTH), load(right, right_start + k, WIDTH), even)
        k += WIDTH
        odd = muladd(load(left, left_start + k, WIDTH), load(right, right_start + k, WIDTH), odd)
        k += WIDTH
    while k < count:
        prefetch(left, left_start + k + ahead)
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
        start = X.indptr[np.uint64(i)]
        return start, X.indptr[np.uint64(i + 1)] - start

    return for_storage(X, dense, sparse)


@inline
def sq_norm(X: Any, i: int) -> float:
    start, count = stored(X, i)
    return run_dot(X.values, start, X.values, start, count, STREAM_AHEAD)


@inline
def dot(X: Any, i: int, w: Array) -> float:
    """x_i . w, for rows that are read in order."""
    return dot_ahead(X, i, w, STREAM_AHEAD)


@by_type
def dot_ahead(X: Any, i: Any, w: Any, ahead: Any) -> Function:
    """x_i . w, fetching meanwhile the entries that lie `ahead` places further on."""

    def dense(X: Dense, i: int, w: Array, ahead: int) -> float:
        return run_dot(X.values, i * X.values.shape[1], w, 0, X.values.shape[1], ahead)

    def sparse(X: Csr, i: int, w: Array, ahead: int) -> float:
        # Unrolled by hand: a plain loop is compiled to gather instructions, which are slower.
        values, indices = X.values, X.indices
        k, stop = np.uint64(X.indptr[np.uint64(i)]), np.uint64(X.indptr[np.uint64(i + 1)])
        even = odd = 0.0
        while k + _EIGHT <= stop:
            prefetch(values, np.int64(k) + ahead)
            prefetch(indices, np.int64(k) + ahead)
            for pair in range(np.uint64(0), _EIGHT, _TWO):
                even = muladd(values[k + pair], w[indices[k + pair]], even)
                odd = muladd(values[k + pair + _ONE], w[indices[k + pair + _ONE]], odd)
            k += _EIGHT
        prefetch(values, np.int64(k) + ahead)
        prefetch(indices, np.int64(k) + ahead)
        while k < stop:
            even = muladd(values[k], w[indices[k]], even)
            k += _ONE
        return even + odd

    return for_storage(X, dense, sparse)


@by_type
def axpy(X: Any, i: Any, a: Any, w: Any) -> Function:
    """w += a x_i"""

    def dense(X: Dense, i: int, a: float, w: Array) -> None:
        run_axpy(a, X.values, i * X.values.shape[1], w, 0, X.values.shape[1])

    def sparse(X: Csr, i: int, a: float, w: Array) -> None:
        for k in range(np.uint64(X.indptr[np.uint64(i)]), np.uint64(X.indptr[np.uint64(i + 1)])):
            w[X.indices[k]] += a * X.values[k]

    return for_storage(X, dense, sparse)


@inline
def _axpy_each(X: Any, first: int, count: int, a: Any, w: Array) -> None:
    for t in range(count):
        if a[t] != 0.0:
            axpy(X, first + t, a[t], w)


@by_type
def axpy_rows(X: Any, first: Any, count: Any, a: Any, w: Any) -> Function:
    """w += a[t] x_(first + t), for each t below `count`. The rows are few, and have just been read."""

    def dense(X: Dense, first: int, count: int, a: Any, w: Array) -> None:
        moving = 0
        for t in range(count):
            moving += a[t] != 0.0
        if 3 * moving < count:
            _axpy_each(X, first, count, a, w)
            return
        d = X.values.shape[1]
        for j in range(0, d, 4 * WIDTH):  # the sums stay in registers
            rest = d - j
            one = two = three = four = splat(0.0)
            for t in range(count):
                place, factor = (first + t) * d + j, splat(a[t])
                one = muladd(factor, load(X.values, place, rest), one)
                two = muladd(factor, load(X.values, place + WIDTH, rest - WIDTH), two)
                if rest > 2 * WIDTH:
                    three = muladd(factor, load(X.values, place + 2 * WIDTH, rest - 2 * WIDTH), three)
                    four = muladd(factor, load(X.values, place + 3 * WIDTH, rest - 3 * WIDTH), four)
            _add_to(w, j, rest, one)
            _add_to(w, j + WIDTH, rest - WIDTH, two)
            _add_to(w, j + 2 * WIDTH, rest - 2 * WIDTH, three)
            _add_to(w, j + 3 * WIDTH, rest - 3 * WIDTH, four)

    return for_storage(X, dense, _axpy_each)


@inline
def _add_to(array: Array, place: int, count: int, vector: Any) -> None:
    if count > 0:
        store(array, place, count, plus(load(array, place, count), vector))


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
            later = np.int64(entry(X, i, min(k + _EIGHT, stop - _ONE))[0]) * classes + c
            prefetch(W, later)
            prefetch(W, later + min(count, 3 * WIDTH) - 1)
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


@by_type
def _prefetch_entries(X: Any, start: Any, stop: Any) -> Function:
    def dense(X: Dense, start: int, stop: int) -> None:
        for k in range(start, min(stop, start + MOST_PREFETCHED), WIDTH):
            prefetch(X.values, k)

    def sparse(X: Csr, start: int, stop: int) -> None:
        for k in range(start, min(stop, start + MOST_PREFETCHED), WIDTH):
            prefetch(X.values, k)
            prefetch(X.indices, k)

    return for_storage(X, dense, sparse)


@inline
def prefetch_row(X: Any, i: int, skipped: int = 0) -> None:
    """Fetch row i, but for its first `skipped` entries."""
    start, count = stored(X, i)
    _prefetch_entries(X, start + skipped, start + count + WIDTH - 1)


@inline
def prefetch_onward(X: Any, i: int) -> None:
    """Keep entries coming while rows are read in order by anything but `dot` and `sq_norm`."""
    start, count = stored(X, i)
    _prefetch_entries(X, start + STREAM_AHEAD, start + STREAM_AHEAD + count)


@by_type
def prefetch_weights(X: Any, i: Any, w: Any) -> Function:
    """Fetch the weights that row i will need. It pays where rows are short and weights outgrow the cache."""

    def dense(X: Dense, i: int, w: Array) -> None:
        pass

    def sparse(X: Csr, i: int, w: Array) -> None:
        start, stop = span(X, i)
        if stop - start <= SHORT_ROW and w.size > MANY_WEIGHTS:
            for k in range(start, stop):
                prefetch(w, X.indices[k])

    return for_storage(X, dense, sparse)


@by_type
def prefetch_place(X: Any, i: Any) -> Function:
    """Fetch what says where row i lies, some steps before that is needed."""

    def dense(X: Dense, i: int) -> None:
        pass

    def sparse(X: Csr, i: int) -> None:
        prefetch(X.indptr, i)

    return for_storage(X, dense, sparse)
