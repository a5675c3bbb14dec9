"""Projected gradient and dual averaging, with the coefficients kept within a ball. The intercept is free.

With g_j the mean gradient of batch j, b its size and a_j = L + (sigma / D) sqrt(j / b):

    projected gradient   w <- project(w - g_j / a_j)
    dual averaging       w <- project(-(g_1 + ... + g_j) / a_j)

The code works with summed gradients and b a_j = b L + (sigma / D) sqrt(rows learnt), which is the same for
a fixed b and stays sound as b grows. The weights are stored up to a common factor, and their length is kept
up to date, so that neither shrinking nor projecting has to visit them all.

Source: Dekel and others, Optimal distributed online prediction using mini-batches, 2012.
"""

import math
from typing import Any, NamedTuple

from fastlinear.kernels.compile import inline
from fastlinear.kernels.matrix import Matrix
from fastlinear.kernels.rows import entry, span
from fastlinear.online.state import (
    AREA,
    AVERAGE,
    GRADIENT,
    LEARNT,
    LEARNT_MASS,
    SCALE,
    SINCE,
    SQ_NORM,
    TOUCHED,
    WEIGHT,
    Sums,
    Weights,
    prefetch_slot,
)

GRADIENT_SUM = WEIGHT + 1  # of an intercept, negated


class Ball(NamedTuple):
    l2: float
    smoothness: float  # L
    noise: float  # sigma / D
    radius: float
    dual: bool

    def stored(self, weights: Weights, slot: Any, mass: float) -> float:
        return weights.table[slot, WEIGHT]

    def assess(self, weights: Weights, X: Matrix, i: int, first: Any, outputs: Any) -> tuple[float, ...]:
        score = 0.0
        start, stop = span(X, i)
        for place in range(start, stop):
            column, x = entry(X, i, place)
            prefetch_slot(X, place, weights.table, first, outputs)
            score += x * weights.table[first + column * outputs, WEIGHT]
        score *= weights.clock[SCALE]
        return score, score, 0.0

    def step(self, weights: Weights, sums: Sums, outputs: int, averages: bool) -> None:
        table, clock, tally = weights.table, weights.clock, sums.tally
        firmness = self.smoothness * tally[LEARNT] + self.noise * math.sqrt(clock[LEARNT])
        if self.dual:
            factor, scale = 1.0, 1.0 / (firmness + self.l2 * clock[LEARNT_MASS])
        else:
            factor = 1.0 / (firmness * clock[SCALE])
            scale = clock[SCALE] / (1.0 + self.l2 * tally[LEARNT_MASS] / firmness)
        sq_norm = clock[SQ_NORM]
        for place in range(int(tally[TOUCHED])):
            slot = sums.touched[place]
            old, gradient = table[slot, WEIGHT], sums.table[slot, GRADIENT]
            if slot >= outputs:
                table[slot, WEIGHT] = old - factor * gradient
                sq_norm += (table[slot, WEIGHT] - old) * (table[slot, WEIGHT] + old)
            elif self.dual:
                table[slot, GRADIENT_SUM] -= gradient
                table[slot, WEIGHT] = table[slot, GRADIENT_SUM] / firmness
            else:
                table[slot, WEIGHT] = old - gradient / firmness
        clock[SQ_NORM] = sq_norm
        clock[SCALE] = self.radius / math.sqrt(sq_norm) if scale * scale * sq_norm > self.radius**2 else scale
        # Averages lose digits as the factor falls, well before it could underflow.
        if not self.dual and clock[SCALE] < (1e-6 if averages else 1e-30):
            _fold_in_scale(weights, outputs, averages)


@inline
def _fold_in_scale(weights: Weights, outputs: int, averages: bool) -> None:
    table, _, clock = weights
    clock[SQ_NORM] = 0.0
    for slot in range(outputs, len(table)):
        if averages:
            table[slot, AVERAGE] += table[slot, WEIGHT] * (clock[AREA] - table[slot, SINCE])
            table[slot, SINCE] = 0.0
        if table[slot, WEIGHT]:
            table[slot, WEIGHT] *= clock[SCALE]
            clock[SQ_NORM] += table[slot, WEIGHT] ** 2
    clock[SCALE], clock[AREA] = 1.0, 0.0
