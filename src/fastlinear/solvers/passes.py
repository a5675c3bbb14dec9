"""Newton's rounds over the rows: the loss and its gradient, the loss along a line, and Hessian products.

They keep, for each row: "scores 0" and "scores 1", at the current and the trial weights in turn; "dual",
minus the loss's slope (for softmax, the probabilities); "curvature", times p; and "centre", the augmented
Lagrangian's multiplier.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.blocks.seam import Lane, Part
from fastlinear.kernels.compile import inline, kernel
from fastlinear.kernels.matrix import Matrix
from fastlinear.kernels.products import matmul, rmatmul, tiles
from fastlinear.kernels.rows import axpy_rows, dot
from fastlinear.kernels.simd import on_stack
from fastlinear.problem.calculus import smoothed
from fastlinear.problem.losses import Form
from fastlinear.problem.softmax import softmax_bend, softmax_duals, softmax_rows
from fastlinear.solvers.job import offsets_of

RUN = 64  # a sample takes whole runs of rows, which read as fast as all rows do
TILE_ENTRIES = 2**11  # of rows that wait in the nearest cache between their two products


class Request(NamedTuple):
    slot: int  # of the scores to write
    q: float = 0.0  # the augmented Lagrangian's smoothing
    stride: int = 1  # take one run of rows in this many
    step: float = np.nan  # if given, stretch the scores' last move by it, and do not read the weights
    incremental: bool = False  # return the change in v, which skips rows whose dual variable stays


class Sums(NamedTuple):
    v: Floats  # X'(p a), minus the loss's gradient
    loss: float  # as smoothed
    unsmoothed: float
    shortfall: float  # the rows' share of the duality gap
    curvature: float
    curved_rows: int


def evaluate(lane: Lane, form: Form, weights: Floats, request: Request) -> Sums:
    v, totals = np.zeros(weights.shape), np.zeros(5)
    for part in lane:
        if weights.shape[1] > 1:
            _evaluate_classes(part, weights, request, v, totals)
            continue
        X, array = part.block.X, part.array
        tile = min(RUN, max(8, TILE_ENTRIES * X.shape[0] // (X.values.size + 1) // 8 * 8))
        dual, z, before = array("dual"), array(f"scores {request.slot}"), array(f"scores {1 - request.slot}")
        centre = array("centre") if request.q else dual
        rows = array("target"), array("p"), offsets_of(part), centre, before, z, dual, array("curvature")
        _evaluate(
            X, form, part.start, part.stop, tile, weights.reshape(-1), request, *rows, v.reshape(-1), totals
        )
    loss, unsmoothed, shortfall, curvature, curved_rows = totals.tolist()
    return Sums(v, loss, unsmoothed, shortfall, curvature, int(curved_rows))


@inline
def _next_tile(first: int, stop: int, tile: int, stride: int) -> tuple[int, int]:
    into = first % (RUN * stride) if stride > 1 else 0
    if into >= RUN:
        first = min(first + RUN * stride - into, stop)
    return first, min(first + tile, stop, first - first % RUN + RUN)


@kernel
def _evaluate(
    X: Matrix,
    form: Form,
    start: int,
    stop: int,
    tile: int,
    w: Floats,
    request: Request,
    y: Floats,
    p: Floats,
    offset: Floats,
    centre: Floats,
    before: Floats,
    z: Floats,
    dual: Floats,
    curvature: Floats,
    v: Floats,
    totals: Floats,
) -> None:
    new_dual, new_curvature, pulls = on_stack(RUN), on_stack(RUN), on_stack(RUN)
    loss = unsmoothed = shortfall = curved = curved_rows = pull_sum = 0.0
    q, step, intercept = request.q, request.step, w[-1]
    while start < stop:
        first, start = _next_tile(start, stop, tile, request.stride)
        base, count = np.uint64(first), np.uint64(start - first)
        for i in range(base, base + count):
            if step != step:
                score = dot(X, np.int64(i), w) + intercept if p[i] > 0.0 else 0.0
                z[i] = score + offset[i] if offset.size else score
            elif step != 1.0:
                z[i] = before[i] + step * (z[i] - before[i])
        for t in range(count):
            row = base + t
            value, a, h, short = smoothed(form, y[row], z[row], centre[row], q)
            new_dual[t], new_curvature[t] = a, p[row] * h
            loss += p[row] * value if p[row] > 0.0 else 0.0
            unsmoothed += (
                p[row] * (short + 0.5 * q * (a - centre[row]) * (a - centre[row])) if q > 0.0 else 0.0
            )
            shortfall += p[row] * short if q > 0.0 else 0.0
            curved += p[row] * h
            curved_rows += 1.0 if p[row] * h > 0.0 else 0.0
        for t in range(count):
            row = base + t
            pull = p[row] * (new_dual[t] - dual[row] if request.incremental else new_dual[t])
            dual[row], curvature[row] = new_dual[t], new_curvature[t]
            pulls[t] = pull
            pull_sum += pull
        axpy_rows(X, first, start - first, pulls, v)
    v[-1] += pull_sum
    for place, amount in enumerate((loss, loss + unsmoothed, shortfall, curved, curved_rows)):
        totals[place] += amount


def _class_tiles(part: Part, classes: int, stride: int = 1) -> Iterator[tuple[int, int]]:
    return islice(tiles(part.block.X, part.start, part.stop, classes), 0, None, stride)


def class_scores(part: Part, start: int, stop: int, weights: Floats, out: Floats) -> None:
    matmul(part.block.X, start, stop, weights, out)
    if part.block.offset is not None:
        out += offsets_of(part, weights.shape[1])[start:stop].reshape(out.shape)


def _evaluate_classes(part: Part, weights: Floats, request: Request, v: Floats, totals: Floats) -> None:
    classes = weights.shape[1]
    scores, before = (part.array(f"scores {slot}", classes) for slot in (request.slot, 1 - request.slot))
    for start, stop in _class_tiles(part, classes, request.stride):
        rows = slice(start, stop)
        y, p, z = part.array("target")[rows], part.array("p")[rows], scores[rows]
        if np.isnan(request.step):
            class_scores(part, start, stop, weights, z)
        elif request.step != 1:
            z[:] = before[rows] + request.step * (z - before[rows])
        probabilities, losses, duals = part.array("dual", classes)[rows], np.empty(len(y)), np.empty_like(z)
        softmax_rows(y, z, probabilities, losses)
        softmax_duals(y, p, probabilities, duals)
        rmatmul(part.block.X, start, stop, duals, v)
        totals[:2] += p @ losses
        totals[3:] += (p @ -np.expm1(-losses)) / classes, len(y)


def along_line(lane: Lane, form: Form, classes: int, request: Request) -> Floats:
    """The loss, its slope and its curvature, `request.step` of the way to the trial scores."""
    totals, slots = np.zeros(3), (f"scores {1 - request.slot}", f"scores {request.slot}")
    for part in lane:
        if classes == 1:
            names = "target", "p", "centre" if request.q else "dual", *slots
            totals += _along_line(form, part.start, part.stop, request, *map(part.array, names))
            continue
        for start, stop in _class_tiles(part, classes, request.stride):
            y, p = part.array("target")[start:stop], part.array("p")[start:stop]
            before, trial = (part.array(slot, classes)[start:stop] for slot in slots)
            move = trial - before
            probabilities, losses, pulls = np.empty_like(move), np.empty(len(y)), np.empty_like(move)
            softmax_rows(y, before + request.step * move, probabilities, losses)
            softmax_duals(y, p, probabilities, pulls)
            softmax_bend(p, probabilities, bent := move.copy())
            totals += p @ losses, -np.vdot(pulls, move), np.vdot(bent, move)
    return totals


@kernel
def _along_line(
    form: Form,
    start: int,
    stop: int,
    request: Request,
    y: Floats,
    p: Floats,
    centre: Floats,
    before: Floats,
    z: Floats,
) -> tuple[float, float, float]:
    loss = slope = curvature = 0.0
    while start < stop:
        first, start = _next_tile(start, stop, RUN, request.stride)
        for i in range(np.uint64(first), np.uint64(start)):
            move = z[i] - before[i]
            value, a, h, _ = smoothed(form, y[i], before[i] + request.step * move, centre[i], request.q)
            loss += p[i] * value if p[i] > 0.0 else 0.0
            slope -= p[i] * a * move
            curvature += p[i] * h * move * move
    return loss, slope, curvature


def recentre(lane: Lane, kept: float) -> None:
    """Move the multipliers to the dual variables, or with `kept` 0 to zero."""
    for part in lane:
        np.multiply(part.array("dual")[part.rows], kept, out=part.array("centre")[part.rows])


def hessian_product(lane: Lane, source: str, direction: Floats) -> Floats:
    """X' H X times the direction, where the state named `source` gives H."""
    product, classes = np.zeros_like(direction), direction.shape[1]
    for part in lane:
        X = part.block.X
        if classes == 1:
            _hessian_product(
                X, part.start, part.stop, part.array(source), direction.reshape(-1), product.reshape(-1)
            )
            continue
        for start, stop in _class_tiles(part, classes):
            matmul(X, start, stop, direction, moves := np.empty((stop - start, classes)))
            softmax_bend(part.array("p")[start:stop], part.array(source, classes)[start:stop], moves)
            rmatmul(X, start, stop, moves, product)
    return product


@kernel
def _hessian_product(X: Matrix, start: int, stop: int, h: Floats, w: Floats, out: Floats) -> None:
    pulls, total, intercept = on_stack(8), 0.0, w[-1]
    for first in range(start, stop, 8):  # a few rows' products first, so that they overlap in time
        count = min(8, stop - first)
        for t in range(count):
            weight = h[np.uint64(first + t)]
            pulls[t] = weight * (dot(X, first + t, w) + intercept) if weight > 0.0 else 0.0
            total += pulls[t]
        axpy_rows(X, first, count, pulls, out)
    out[-1] += total
