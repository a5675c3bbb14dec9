"""The one loop of every scheme: predict a row, add its gradient to the batch, and step when that is full.

A batch is `size` rows that are learnt from and then `lag` rows that are only predicted. A worker that must
not step by itself is given a batch that never fills. Rows without a label or a weight are predicted, and
leave no trace.

A rule is a NamedTuple with three methods:

    stored(weights, slot, mass)             a coefficient, up to SCALE, when `mass` has been learnt
    assess(weights, X, i, first, outputs)   without the intercept: the score, the score to learn from, and
                                            the row's scaled squared length
    step(weights, sums, outputs, averages)  apply a finished batch, which the clock already counts
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.kernels.checks import LARGEST_VALUE
from fastlinear.kernels.compile import Function, by_type, inline, kernel
from fastlinear.kernels.elementary import exp
from fastlinear.kernels.matrix import Matrix
from fastlinear.kernels.rows import entry, prefetch_onward, span
from fastlinear.online.adaptive import CLASSES, LOG_LINK
from fastlinear.online.state import (
    AREA,
    AVERAGE,
    FIELDS,
    FITTED,
    GRADIENT,
    LAG,
    LEARNT,
    LEARNT_MASS,
    LOSS,
    MASS,
    NORM,
    NORM_MASS,
    PEAK,
    PULL,
    ROWS,
    SCALE,
    SINCE,
    SIZE,
    SPREAD,
    STEPS,
    TARGET,
    TOUCHED,
    WEIGHT,
    Sums,
    Weights,
)
from fastlinear.problem.calculus import derivatives, value
from fastlinear.problem.losses import Form
from fastlinear.problem.softmax import softmax_row

SMALLEST_VALUE = 1 / LARGEST_VALUE  # anything less is not learnt from: its weight could overflow
MOST_SPREADS = 100.0  # from the mean, beyond which a label counts no more towards a robust loss's step

type Rule = Any


class Plan(NamedTuple):
    """A field that is None has a type of its own, so the code that it rules out is not even compiled."""

    kind: int  # CLASSES, IDENTITY_LINK or LOG_LINK
    softmax: bool | None  # None with one output
    fit_intercept: bool
    averages: bool | None
    grows: bool  # whether the batch size follows the rows seen
    robust: bool  # whether the loss is a regression's that resists wild labels


@by_type
def stored(rule: Any, weights: Any, slot: Any, mass: Any) -> Function:
    return rule.instance_class.stored


@by_type
def assess(rule: Any, weights: Any, X: Any, i: Any, first: Any, outputs: Any) -> Function:
    return rule.instance_class.assess


@by_type
def step(rule: Any, weights: Any, sums: Any, outputs: Any, averages: Any) -> Function:
    return rule.instance_class.step


@inline
def grown_size(rows: float) -> float:
    """The automatic batch size: about half the cube root of the rows seen."""
    return max(1.0, np.floor(0.5 * rows ** (1 / 3) + 1e-6))


@kernel(exact=True)
def advance(
    rule: Rule,
    form: Form,
    plan: Plan,
    weights: Weights,
    sums: Sums,
    X: Matrix,
    y: Floats,
    importance: Floats,
    scores: Floats,
    scratch: Floats,
    rows: Array,
) -> int:
    """Predict and learn from `rows`, adding to `scores` (rows x outputs), which arrives holding the offsets.

    `importance` may be empty. Returns -1, or the first row whose gradient overflows, which is not learnt.
    """
    if weights.table.shape[1] != FIELDS:  # never, but knowing it spares a multiplication at every access
        return 0
    tally, clock, outputs = sums.tally, weights.clock, 1 if plan.softmax is None else scores.shape[1]
    softmax = plan.softmax == True  # noqa: E712
    stride = np.uint64(outputs)
    tamed, slopes = scratch[0], scratch[1]
    for place in range(rows.size + 1):
        if tally[ROWS] >= tally[SIZE] + tally[LAG]:
            _finish_batch(rule, weights, sums, outputs, plan.averages is not None)
            if plan.grows:
                tally[SIZE] = grown_size(clock[ROWS])
        if place == rows.size:
            break
        i = rows[place]
        prefetch_onward(X, i)
        label, offset, norm = y[i], scores[i, 0], 0.0
        for k in range(outputs):
            score, tame, norm = assess(rule, weights, X, i, stride + np.uint64(k), stride)
            tamed[k] = scores[i, k] + weights.table[k, WEIGHT] + tame
            scores[i, k] = scores[i, k] + weights.table[k, WEIGHT] + score
        mass = importance[i] if importance.size else 1.0
        if math.isnan(label) or not mass:
            continue

        loss = pull = 0.0
        if softmax:
            loss = softmax_row(scores[i], slopes) - scores[i, int(label)]
            softmax_row(tamed, slopes)
        for k in range(outputs):
            if softmax:
                slope = slopes[k] - (k == label)
            else:
                target = label if plan.kind != CLASSES else 1.0 if label == k + (outputs == 1) else -1.0
                loss += value(form, target, scores[i, k])
                slope = derivatives(form, target, tamed[k])[0]
            slopes[k] = mass * slope
            pull = max(pull, abs(slopes[k]))
            if not abs(slopes[k]) + abs(tamed[k]) < 1e20 * LARGEST_VALUE:
                return i
        tally[ROWS] += 1.0
        tally[MASS] += mass
        tally[LOSS] += mass * loss
        if tally[ROWS] > tally[SIZE]:
            continue

        tally[LEARNT] += 1.0
        tally[LEARNT_MASS] += mass
        tally[PULL] += pull
        tally[NORM] += mass * norm
        tally[NORM_MASS] += mass if norm else 0.0
        if plan.kind != CLASSES:
            level = label if plan.kind == LOG_LINK else label - offset
            learnt = max(clock[LEARNT_MASS], SMALLEST_VALUE)
            mean, most = clock[TARGET] / learnt, MOST_SPREADS * clock[SPREAD] / learnt
            if plan.robust and most:
                level = min(max(level, mean - most), mean + most)
            tally[TARGET] += mass * level
            tally[FITTED] += mass * exp(tamed[0]) if plan.kind == LOG_LINK else 0.0
            tally[SPREAD] += mass * abs(level - mean)
        count = np.uint64(tally[TOUCHED])
        start, stop = span(X, i)
        for k in range(outputs):
            slope = slopes[k]
            if plan.fit_intercept:
                count = _gather(sums, count, np.uint64(k), 1.0, slope)
            for at in range(start, stop):
                column, x = entry(X, i, at)
                if abs(x) >= SMALLEST_VALUE:
                    count = _gather(sums, count, column * stride + stride + np.uint64(k), x, slope)
        tally[TOUCHED] = count
    return -1


@inline(exact=True)
def _gather(sums: Sums, count: Any, slot: Any, x: float, slope: float) -> Any:
    peak = sums.table[slot, PEAK]
    sums.touched[count] = slot
    sums.table[slot, GRADIENT] += slope * x
    sums.table[slot, PEAK] = max(peak, abs(x))
    return count + np.uint64(peak == 0.0)


@inline(exact=True)
def _finish_batch(rule: Rule, weights: Weights, sums: Sums, outputs: int, averages: bool) -> None:
    clock, table, tally = weights.clock, weights.table, sums.tally
    if averages:
        clock[AREA] += tally[ROWS] * clock[SCALE]
        for k in range(outputs):
            table[k, AVERAGE] += tally[ROWS] * weights.table[k, WEIGHT]
        for place in range(int(tally[TOUCHED])):
            slot = np.uint64(sums.touched[place])
            if slot >= outputs:
                table[slot, AVERAGE] += _unrecorded(rule, weights, slot)
                table[slot, SINCE] = clock[AREA]
    for place in range(SIZE):
        clock[place] += tally[place]
    if tally[LEARNT]:
        step(rule, weights, sums, outputs, averages)
        clock[STEPS] += 1.0
    for place in range(np.uint64(tally[TOUCHED])):
        sums.table[sums.touched[place], GRADIENT] = sums.table[sums.touched[place], PEAK] = 0.0
    for place in range(SIZE):
        tally[place] = 0.0
    tally[TOUCHED] = 0.0


@inline
def _unrecorded(rule: Rule, weights: Weights, slot: Any) -> float:
    """A weight's sum over the rows since it last moved. A growing penalty is taken at their middle."""
    clock, since = weights.clock, weights.table[slot, SINCE]
    middle = clock[LEARNT_MASS] * 0.5 * (1.0 + since / max(clock[AREA], 1.0))
    return stored(rule, weights, slot, middle) * (clock[AREA] - since)


@kernel(exact=True)
def add_weights(rule: Rule, weights: Weights, averages: bool, out: Floats) -> None:
    """Add the weights, or their averages if those are kept, to `out`: outputs x (1 + columns)."""
    clock, outputs = weights.clock, len(out)
    for column in range(out.shape[1]):
        for k in range(outputs):
            slot = np.uint64(column * outputs + k)
            if averages and clock[ROWS]:
                rest = _unrecorded(rule, weights, slot) if column else 0.0
                out[k, column] += (weights.table[slot, AVERAGE] + rest) / clock[ROWS]
            elif column:
                out[k, column] += clock[SCALE] * stored(rule, weights, slot, clock[LEARNT_MASS])
            else:
                out[k, column] += weights.table[slot, WEIGHT]
