"""Weighted first and second moments of columns, alone and in pairs."""

from typing import Any

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.threads import stop_if_cancelled
from fastlinear.kernels.compile import Function, by_type, inline, kernel
from fastlinear.kernels.matrix import Csr, Dense, Matrix
from fastlinear.kernels.rows import (
    STREAM_AHEAD,
    entry,
    for_storage,
    prefetch_onward,
    prefetch_place,
    prefetch_row,
    run_axpy,
    span,
)
from fastlinear.kernels.simd import (
    WIDTH,
    load,
    minus,
    muladd,
    plus,
    prefetch,
    splat,
    splat_from,
    store,
    times,
    total,
)

TILE_VALUES = 2**20
NARROW = 192  # up to here, BLAS spends more on packing a tile than on multiplying it


def add_moments(X: Matrix, start: int, stop: int, h: Floats, shift: Floats, sums: Floats) -> None:
    """Add the sums of h (x - shift) to sums[:, 0], and of h (x - shift)^2 to sums[:, 1].

    h is (stop - start) x outputs. Only stored entries are shifted, so a shifted sparse column must be full.
    """
    if h.shape[1] > 1:
        _class_moments(X, start, stop, h, shift, sums)
    elif isinstance(X, Dense):
        by_moment = np.zeros((2, X.shape[1]))
        _dense_moments(X.values, start, stop, h.reshape(-1), shift, by_moment)
        sums[:, :, 0] += by_moment.T
    else:
        _sparse_moments(
            X, start, stop, h.reshape(-1), shift if shift.any() else shift[:0], sums.reshape(-1, 2)
        )


@kernel
def _dense_moments(values: Array, start: int, stop: int, h: Floats, shift: Floats, sums: Floats) -> None:
    d = values.shape[1]
    for first in range(start, stop, 8):  # the sums of a few rows stay in registers
        for j in range(0, d, WIDTH):
            centre, ones, twos = load(shift, j, d - j), load(sums, j, d - j), load(sums, d + j, d - j)
            for i in range(first, min(first + 8, stop)):
                prefetch(values, (i + 16) * d + j)
                x = minus(load(values, i * d + j, d - j), centre)
                weighted = times(splat(h[i - start]), x)
                ones, twos = plus(ones, weighted), muladd(weighted, x, twos)
            store(sums, j, d - j, ones)
            store(sums, d + j, d - j, twos)


@kernel
def _sparse_moments(X: Csr, start: int, stop: int, h: Floats, shift: Floats, sums: Floats) -> None:
    for i in range(start, stop):
        prefetch_onward(X, i)
        weight = h[i - start]
        if weight > 0.0:
            for k in range(*span(X, i)):
                j, x = entry(X, i, k)
                if shift.size:
                    x -= shift[j]
                sums[j, 0] += weight * x
                sums[j, 1] += weight * x * x


@kernel
def _class_moments(X: Matrix, start: int, stop: int, h: Floats, shift: Floats, sums: Floats) -> None:
    classes = h.shape[1]
    for i in range(start, stop):
        prefetch_onward(X, i)
        for k in range(*span(X, i)):
            j, x = entry(X, i, k)
            x -= shift[j]
            run_axpy(x, h, (i - start) * classes, sums, 2 * np.int64(j) * classes, classes)
            run_axpy(x * x, h, (i - start) * classes, sums, (2 * np.int64(j) + 1) * classes, classes)


@kernel
def scaled_sq_norms(X: Matrix, start: int, stop: int, shift: Floats, scale: Floats, out: Floats) -> None:
    """Write each row's sum of ((x - shift) * scale)^2 over its stored entries."""
    for i in range(start, stop):
        out[i] = _scaled_sq_norm(X, i, shift, scale)


@by_type
def _scaled_sq_norm(X: Any, i: Any, shift: Any, scale: Any) -> Function:
    def dense(X: Dense, i: int, shift: Floats, scale: Floats) -> float:
        d, sums = X.values.shape[1], splat(0.0)
        for j in range(0, d, WIDTH):
            prefetch(X.values, i * d + j + STREAM_AHEAD)
            x = times(minus(load(X.values, i * d + j, d - j), load(shift, j, d - j)), load(scale, j, d - j))
            sums = muladd(x, x, sums)
        return total(sums)

    def sparse(X: Csr, i: int, shift: Floats, scale: Floats) -> float:
        prefetch_onward(X, i)
        sums = 0.0
        for k in range(*span(X, i)):
            j, x = entry(X, i, k)
            x = (x - shift[j]) * scale[j]
            sums = muladd(x, x, sums)
        return sums

    return for_storage(X, dense, sparse)


def add_gram_by_tiles(
    X: Matrix, rows: Array, h: Floats, places: Array, shift: Floats, scale: Floats, gram: Array
) -> None:
    """Add the sum over `rows` of h u u' to `gram`, in its precision. Finish with `centred`.

    u holds (x - shift) * scale for the chosen columns, then 1. `places` gives each column of X its
    place in u, or -1.
    """
    width, root = len(gram), np.sqrt(h)
    narrow = width <= NARROW and gram.dtype == np.float64
    step = 2**14 if narrow else max(512, min(2048, TILE_VALUES // width))
    for first in range(0, len(rows), step):
        stop_if_cancelled()
        chosen = slice(first, first + step)
        if narrow:
            padded = -(-width // (2 * WIDTH)) * 2 * WIDTH
            tile, sums = np.zeros((64, padded)), np.zeros((padded, padded))
            _add_narrow(X, rows[chosen], root[chosen], places, shift, scale, tile, sums)
            gram += sums[:width, :width]
        else:
            tile = np.empty((len(rows[chosen]), width), gram.dtype)
            _fill_tile(X, rows[chosen], root[chosen], 0, places, shift, scale, tile)
            gram += tile.T @ tile


@kernel
def _add_narrow(
    X: Matrix,
    rows: Array,
    root: Floats,
    places: Array,
    shift: Floats,
    scale: Floats,
    tile: Floats,
    gram: Floats,
) -> None:
    """The upper triangle, in pieces of 4 x 16 that stay in registers."""
    padded, width = tile.shape[1], shift.size + 1
    for first in range(0, rows.size, len(tile)):
        count = _fill_tile(X, rows, root, first, places, shift, scale, tile)
        for i in range(0, width, 4):
            for j in range(i - i % (2 * WIDTH), width, 2 * WIDTH):
                a = b = c = d = e = f = g = h = splat(0.0)
                for t in range(count):
                    left, right = load(tile, t * padded + j, WIDTH), load(tile, t * padded + j + WIDTH, WIDTH)
                    line = t * padded + i
                    one, two = splat_from(tile, line), splat_from(tile, line + 1)
                    three, four = splat_from(tile, line + 2), splat_from(tile, line + 3)
                    a, b = muladd(one, left, a), muladd(one, right, b)
                    c, d = muladd(two, left, c), muladd(two, right, d)
                    e, f = muladd(three, left, e), muladd(three, right, f)
                    g, h = muladd(four, left, g), muladd(four, right, h)
                _add_line(gram, i * padded + j, a, b)
                _add_line(gram, (i + 1) * padded + j, c, d)
                _add_line(gram, (i + 2) * padded + j, e, f)
                _add_line(gram, (i + 3) * padded + j, g, h)


@inline
def _add_line(gram: Floats, place: int, left: Any, right: Any) -> None:
    store(gram, place, WIDTH, plus(load(gram, place, WIDTH), left))
    store(gram, place + WIDTH, WIDTH, plus(load(gram, place + WIDTH, WIDTH), right))


@kernel
def _fill_tile(
    X: Matrix, rows: Array, root: Floats, first: int, places: Array, shift: Floats, scale: Floats, tile: Array
) -> int:
    m, count = shift.size, min(len(tile), rows.size - first)
    for t in range(count):
        prefetch_place(X, rows[min(first + t + 12, rows.size - 1)])
        prefetch_row(X, rows[min(first + t + 6, rows.size - 1)], 0)
        i, size = rows[first + t], root[first + t]
        if not _copied_whole(X, i, size, shift, scale, tile, t):
            for place in range(m):
                tile[t, place] = -shift[place] * scale[place] * size
            for k in range(*span(X, i)):
                j, x = entry(X, i, k)
                place = places[j]
                if place >= 0:
                    tile[t, place] = (x - shift[place]) * scale[place] * size
        tile[t, m] = size
    return count


@by_type
def _copied_whole(X: Any, i: Any, root: Any, shift: Any, scale: Any, tile: Any, t: Any) -> Function:
    def dense(X: Dense, i: int, root: float, shift: Floats, scale: Floats, tile: Array, t: int) -> bool:
        d = X.values.shape[1]
        if shift.size < d:
            return False
        for j in range(0, d, WIDTH):
            x = minus(load(X.values, i * d + j, d - j), load(shift, j, d - j))
            store(tile, t * tile.shape[1] + j, d - j, times(times(x, load(scale, j, d - j)), splat(root)))
        return True

    def sparse(X: Csr, i: int, root: float, shift: Floats, scale: Floats, tile: Array, t: int) -> bool:
        return False

    return for_storage(X, dense, sparse)


def add_gram_by_pairs(
    X: Matrix, rows: Array, h: Floats, places: Array, shift: Floats, scale: Floats, gram: Floats
) -> None:
    """As `add_gram_by_tiles`, for rows that hold few of the chosen columns. Only stored entries are shifted.

    Each pair is added on one side of the diagonal or the other.
    """
    for first in range(0, len(rows), 2**14):
        stop_if_cancelled()
        chosen = slice(first, first + 2**14)
        found = np.empty(len(gram) + 1, np.uint64), np.empty(len(gram) + 1)
        _add_pairs(X, rows[chosen], h[chosen], places, shift, scale, gram, *found)


def centred(gram: Array, by_pairs: bool, scale: Floats) -> tuple[float, Floats, Floats]:
    """Return the sum of h, the means of x - shift, and the Gram matrix about the means, all unscaled."""
    width = len(scale)
    mean, matrix = np.empty(width), np.empty((width, width))
    _centre(gram.astype(np.float64, copy=False), by_pairs, 1 / scale, mean, matrix)
    return float(gram[-1, -1]), mean, matrix


@kernel
def _centre(gram: Floats, both_sides: bool, size: Floats, mean: Floats, matrix: Floats) -> None:
    width, mass = size.size, gram[-1, -1]
    for i in range(width):
        mean[i] = gram[i, width] * size[i] / mass if mass > 0.0 else 0.0
    for first in range(0, width, 32):  # in strips, so that the transposed side stays in cache
        for j in range(first, width):
            for i in range(first, min(first + 32, j + 1)):
                total = gram[i, j] + gram[j, i] if both_sides and i != j else gram[i, j]
                matrix[i, j] = matrix[j, i] = total * size[i] * size[j] - mass * mean[i] * mean[j]


@kernel
def _add_pairs(
    X: Matrix,
    rows: Array,
    h: Floats,
    places: Array,
    shift: Floats,
    scale: Floats,
    gram: Floats,
    found: Array,
    values: Floats,
) -> None:
    for t in range(rows.size):
        prefetch_place(X, rows[min(t + 8, rows.size - 1)])
        prefetch_row(X, rows[min(t + 4, rows.size - 1)])
        count = np.uint64(0)
        for k in range(*span(X, rows[t])):
            j, x = entry(X, rows[t], k)
            place = np.uint64(max(places[j], 0))
            found[count], values[count] = place, (x - shift[place]) * scale[place]
            count += np.uint64(places[j] >= 0)
        found[count], values[count] = shift.size, 1.0
        count += np.uint64(1)
        for first in range(count):
            line, weighted = gram[found[first]], h[t] * values[first]
            for second in range(first, count):
                line[found[second]] += weighted * values[second]
