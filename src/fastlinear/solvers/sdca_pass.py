"""One lane's share of a pass of SDCA. The order of rows, and when to stop, are decided elsewhere.

A lane works on its own copy of u = X'(p a) / l2 and counts each of its changes `lanes` times, as CoCoA+
does, so that adding up all lanes' changes can never lower the dual.
"""

from typing import Any, NamedTuple

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.kernels.compile import Function, by_type, inline, kernel
from fastlinear.kernels.elementary import log
from fastlinear.kernels.matrix import Matrix
from fastlinear.kernels.rows import (
    axpy,
    axpy_classes,
    dot_ahead,
    dot_classes,
    entry,
    prefetch_place,
    prefetch_row,
    prefetch_weights,
    span,
    sq_norm,
    stored,
)
from fastlinear.kernels.simd import prefetch
from fastlinear.problem.calculus import conjugate, dual_step, value
from fastlinear.problem.losses import Form
from fastlinear.problem.softmax import softmax_dual_step, softmax_row

# A row's record, which shares one cache line. Its norm is negative until the first visit.
TARGET, WEIGHT, NORM, DUAL = range(4)
RECORD = 4


class Plain(NamedTuple):
    """The weights are u itself."""


class Elastic(NamedTuple):
    """The weights are u shrunk by `threshold`. The arrays have an entry for each column, or one for all."""

    threshold: float
    inverse_factor: Floats
    lowest_cut: Floats  # -threshold, or minus infinity for a weight that must not be negative
    stride: int


class Pace(NamedTuple):
    gain: float  # lanes / l2: a dual change's effect on this lane's u
    intercept_gain: float
    caution: float  # the share of that effect which a step allows for; over 1/2, the dual still rises
    rest_margin: float  # a row sleeps if its dual variable would stay put with its score this far off
    gap_stride: int  # the gap is added up on every so many rows


class Progress(NamedTuple):
    """Weighted sums over the visited rows, each as it was found."""

    imbalance: Floats  # the change in sum p a
    gap: float
    sq_moves: float  # of the scores, by the rows' own steps
    visited: float


@inline
def _weight(link: Elastic, u: float, j: int) -> float:
    return u - min(max(u, link.lowest_cut[j * np.uint64(link.stride)]), link.threshold)


def _for_link(link: Any, plain: Function, elastic: Function) -> Function:
    return plain if link.instance_class is Plain else elastic


@by_type
def _norm(link: Any, X: Any, i: Any) -> Function:
    def plain(link: Plain, X: Matrix, i: int) -> float:
        return sq_norm(X, i)

    def elastic(link: Elastic, X: Matrix, i: int) -> float:
        total = 0.0
        for k in range(*span(X, i)):
            j, x = entry(X, i, k)
            total += x * x * link.inverse_factor[j * np.uint64(link.stride)]
        return total

    return _for_link(link, plain, elastic)


@by_type
def _score(link: Any, X: Any, i: Any, u: Any, coming: Any, ahead: Any) -> Function:
    def plain(link: Plain, X: Matrix, i: int, u: Array, coming: int, ahead: int) -> float:
        prefetch_row(X, coming, stored(X, i)[1])  # the product fetches as much as it reads
        return dot_ahead(X, i, u, ahead)

    def elastic(link: Elastic, X: Matrix, i: int, u: Array, coming: int, ahead: int) -> float:
        prefetch_row(X, coming, 0)
        total = 0.0
        for k in range(*span(X, i)):
            j, x = entry(X, i, k)
            total += x * _weight(link, u[j], j)
        return total

    return _for_link(link, plain, elastic)


@by_type
def _push(link: Any, X: Any, i: Any, a: Any, u: Any) -> Function:
    def plain(link: Plain, X: Matrix, i: int, a: float, u: Array) -> None:
        axpy(X, i, a, u)

    def elastic(link: Elastic, X: Matrix, i: int, a: float, u: Array) -> None:
        for k in range(*span(X, i)):
            j, x = entry(X, i, k)
            u[j] += a * x * link.inverse_factor[j * np.uint64(link.stride)]

    return _for_link(link, plain, elastic)


@by_type
def _class_scores(link: Any, X: Any, i: Any, U: Any, z: Any) -> Function:
    def plain(link: Plain, X: Matrix, i: int, U: Array, z: Floats) -> None:
        dot_classes(X, i, U, z, 0)

    def elastic(link: Elastic, X: Matrix, i: int, U: Array, z: Floats) -> None:
        z[:] = 0.0
        for k in range(*span(X, i)):
            j, x = entry(X, i, k)
            for c in range(z.size):
                z[c] += x * _weight(link, U[j, c], j)

    return _for_link(link, plain, elastic)


@by_type
def _class_push(link: Any, X: Any, i: Any, a: Any, U: Any) -> Function:
    def plain(link: Plain, X: Matrix, i: int, a: Floats, U: Array) -> None:
        axpy_classes(X, i, a, 0, U)

    def elastic(link: Elastic, X: Matrix, i: int, a: Floats, U: Array) -> None:
        for k in range(*span(X, i)):
            j, x = entry(X, i, k)
            for c in range(a.size):
                U[j, c] += a[c] * x * link.inverse_factor[j * np.uint64(link.stride)]

    return _for_link(link, plain, elastic)


@inline
def _look_ahead(X: Matrix, order: Array, t: int, records: Floats) -> tuple[int, int]:
    """In a shuffled order every row is a cache miss, unless it is asked for some steps early.

    Returns a coming row, and how far its entries lie from this row's.
    """
    far = np.int64(order[min(t + 16, order.size - 1)])
    prefetch_place(X, far)
    prefetch(records, far * RECORD)
    coming = int(order[min(t + 5, order.size - 1)])
    return coming, stored(X, coming)[0] - stored(X, np.int64(order[t]))[0]


@kernel
def sweep(
    X: Matrix,
    form: Form,
    link: Plain | Elastic,
    pace: Pace,
    order: Array,
    records: Floats,
    offset: Floats,
    asleep: Array,
    u: Array,
    intercept: Floats,
) -> tuple[float, float, float, float]:
    """Step once for each row in `order`, in place."""
    imbalance = gap = sq_moves = visited = 0.0
    b, margin, until_gap = intercept[0], pace.rest_margin, 0
    for t in range(order.size):
        coming, ahead = _look_ahead(X, order, t, records)
        i = np.int64(order[t])
        record = records[order[t]]
        y, p, a = record[TARGET], record[WEIGHT], record[DUAL]
        z = _score(link, X, i, u, coming, ahead) + b
        prefetch_weights(X, np.int64(order[min(t + 2, order.size - 1)]), u)
        if record[NORM] < 0.0:
            record[NORM] = _norm(link, X, i)
        if offset.size:
            z += offset[i]
        q = p * pace.caution * (pace.gain * record[NORM] + pace.intercept_gain)
        new = dual_step(form, y, z, a, q)
        until_gap -= 1
        if until_gap < 0:
            until_gap = pace.gap_stride - 1
            gap += pace.gap_stride * p * (value(form, y, z) + conjugate(form, y, a, z) + a * z)
        visited += p
        if new != a:
            record[DUAL], change = new, p * (new - a)
            _push(link, X, i, pace.gain * change, u)
            b += pace.intercept_gain * change
            imbalance += change
            sq_moves += p * (q * (new - a)) ** 2
        elif margin < np.inf:
            asleep[i] = dual_step(form, y, z - margin, a, q) == dual_step(form, y, z + margin, a, q)
    intercept[0] = b
    return imbalance, gap, sq_moves, visited


@kernel
def sweep_classes(
    X: Matrix,
    link: Plain | Elastic,
    pace: Pace,
    order: Array,
    records: Floats,
    offset: Floats,
    probabilities: Floats,
    U: Array,
    intercept: Floats,
    imbalance: Floats,
    scratch: Floats,
) -> float:
    """`sweep` for softmax. Returns the gap."""
    z, new, step, t_scratch = scratch[0], scratch[1], scratch[2], scratch[3]
    gap, classes = 0.0, z.size
    for t in range(order.size):
        prefetch_row(X, _look_ahead(X, order, t, records)[0], 0)
        prefetch(probabilities, np.int64(order[min(t + 4, order.size - 1)]) * classes)
        i = np.int64(order[t])
        record, old = records[i], probabilities[i]
        p = record[WEIGHT]
        if record[NORM] < 0.0:
            record[NORM] = _norm(link, X, i)
        _class_scores(link, X, i, U, z)
        for k in range(classes):
            z[k] += intercept[k] + offset[i * classes + k] if offset.size else intercept[k]
        if t % pace.gap_stride == 0:
            divergence = softmax_row(z, new)
            for k in range(classes):
                divergence += old[k] * (log(old[k]) - z[k])
            gap += pace.gap_stride * p * divergence
        q = p * pace.caution * (pace.gain * record[NORM] + pace.intercept_gain)
        softmax_dual_step(z, old, q, new, t_scratch, step)
        for k in range(classes):
            change = p * (old[k] - new[k])
            old[k], step[k] = new[k], pace.gain * change
            intercept[k] += pace.intercept_gain * change
            imbalance[k] += change
        _class_push(link, X, i, step, U)
    return gap
