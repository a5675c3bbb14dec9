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
    Sums,
    Weights,
)


class Ball(NamedTuple):
    l2: float
    smoothness: float  # L
    noise: float  # sigma / D
    radius: float
    dual: bool

    def stored(self, weights: Weights, slot: Any, mass: float) -> float:
        return weights.table[slot, 0]

    def assess(self, weights: Weights, X: Matrix, i: int, first: Any, outputs: Any) -> tuple[float, ...]:
        score = 0.0
        start, stop = span(X, i)
        for place in range(start, stop):
            column, x = entry(X, i, place)
            score += x * weights.table[first + column * outputs, 0]
        score *= weights.clock[SCALE]
        return score, score, 0.0

    def step(self, weights: Weights, sums: Sums, outputs: int) -> None:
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
            old, gradient = table[slot, 0], sums.table[slot, GRADIENT]
            if slot >= outputs:
                table[slot, 0] = old - factor * gradient
                sq_norm += (table[slot, 0] - old) * (table[slot, 0] + old)
            elif self.dual:
                table[slot, 1] -= gradient
                table[slot, 0] = table[slot, 1] / firmness
            else:
                table[slot, 0] = old - gradient / firmness
        clock[SQ_NORM] = sq_norm
        clock[SCALE] = self.radius / math.sqrt(sq_norm) if scale * scale * sq_norm > self.radius**2 else scale
        # Averages lose digits as the factor falls, well before it could underflow.
        if not self.dual and clock[SCALE] < (1e-6 if weights.past.size else 1e-30):
            _fold_in_scale(weights, outputs)


@inline
def _fold_in_scale(weights: Weights, outputs: int) -> None:
    table, past, _, clock = weights
    clock[SQ_NORM] = 0.0
    for slot in range(outputs, len(table)):
        if past.size:
            past[slot, AVERAGE] += table[slot, 0] * (clock[AREA] - past[slot, SINCE])
            past[slot, SINCE] = 0.0
        if table[slot, 0]:
            table[slot, 0] *= clock[SCALE]
            clock[SQ_NORM] += table[slot, 0] ** 2
    clock[SCALE], clock[AREA] = 1.0, 0.0
