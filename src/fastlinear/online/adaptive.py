"""The default rule: per-coordinate steps that need no learning rate and no scaled columns.

Each column is measured in its peak S, the largest |x| so far. With g a batch's summed gradient, a step is

    e <- e + (g / S)^2,    d = sqrt(e) / reach,    m <- m - g / (d S^2)

which is AdaGrad on scaled columns (Ross, Mineiro and Langford, Normalized online learning, 2013).

- `reach` is the most that a step can change a score. It starts at a rate that is shared out over a typical
  row and, for regression, follows the labels' spread. It grows with the weight, so that a weight with far
  to go gets there geometrically, while one that sees only noise keeps small steps.
- e starts above 0, so that one row cannot settle a rare feature.
- A new peak caps a weight that was learnt on much smaller values.

Penalties enter as in FTRL-Proximal (McMahan and others, 2013). With D = d S^2 and t the rows learnt, the
weight is soft(m D, t l1) / (D + t l2). It is worked out when it is read, so idle weights cost nothing.
"""

import math
from typing import Any, NamedTuple

from fastlinear.kernels.compile import inline
from fastlinear.kernels.matrix import Matrix
from fastlinear.kernels.rows import entry, span
from fastlinear.online.state import (
    FIRST_MASS,
    FITTED,
    GRADIENT,
    LEARNT,
    LEARNT_MASS,
    NORM,
    PEAK,
    PRIOR_ROWS,
    PULL,
    RATE,
    SPREAD,
    TARGET,
    TOUCHED,
    Sums,
    Weights,
)

CENTRE, FIRMNESS, INVERSE_PEAK, ENERGY = range(4)  # m, d, 1 / S and e
CLASSES, IDENTITY_LINK, LOG_LINK = range(3)

# A compromise over text, click and tabular streams. None is critical to within a factor of two.
ROW_RATE = 0.4
INTERCEPT_RATE = 2.0  # in rates
LEAST_PULL = 0.25  # the root of the first e, in slopes of a row that is quite wrong
GROWTH, FADE, LEAST_GROWTH = 0.7, 0.6, 0.1  # reach for each unit of weight, which fades as e grows
LEEWAY = 4.0  # rates that a weight may add to a score at a new peak
WARM_UP = 16  # rows that count for less, because their peaks say little
NEW_PEAK = 1.0 + 1e-9


class Adaptive(NamedTuple):
    l2: float
    l1: float
    kind: int

    def stored(self, weights: Weights, slot: Any, mass: float) -> float:
        return _penalised(self, weights, slot, mass)

    def assess(self, weights: Weights, X: Matrix, i: int, first: Any, outputs: Any) -> tuple[float, ...]:
        table, mass = weights.table, weights.clock[LEARNT_MASS]
        score = tamed = norm = 0.0
        start, stop = span(X, i)
        for place in range(start, stop):
            column, x = entry(X, i, place)
            slot = first + column * outputs
            weight, size = _penalised(self, weights, slot, mass), abs(x) * table[slot, INVERSE_PEAK]
            score += x * weight
            if size > NEW_PEAK:  # learn from the score that the weight will give once it is capped
                weight = _capped(weights, slot, weight, abs(x))
            tamed += x * weight
            norm += min(size * size, 1.0) + (size == 0.0) * (x != 0.0)
        return score, tamed, norm

    def step(self, weights: Weights, sums: Sums, outputs: int) -> None:
        table, clock, tally = weights.table, weights.clock, sums.tally
        mass = clock[LEARNT_MASS]
        rate, pull = ROW_RATE / math.sqrt(clock[NORM] / mass + 1.0), 1.0
        if self.kind != CLASSES:
            if not clock[FIRST_MASS]:
                _take_level(self, weights, sums)
                return
            pull = 2.0 * clock[PULL] / (mass - clock[FIRST_MASS])
            if self.kind == IDENTITY_LINK:
                rate *= clock[SPREAD] / (mass - clock[FIRST_MASS])
        pull *= mass / clock[LEARNT]
        least = (LEAST_PULL * pull) ** 2
        if not (rate > 0.0 and least > 0.0):
            return
        clock[RATE] = rate
        before, share, fade = mass - tally[LEARNT_MASS], min(1.0, clock[LEARNT] / WARM_UP), FADE / pull
        for place in range(int(tally[TOUCHED])):
            slot = sums.touched[place]
            peak, trained = sums.table[slot, PEAK], _start(weights, slot) != 0.0
            if not table[slot, INVERSE_PEAK]:
                # How long a feature took to turn up tells how often a starting model had seen it.
                table[slot, ENERGY] = least + trained * clock[PRIOR_ROWS] / clock[LEARNT] * (pull / 2.0) ** 2
                table[slot, INVERSE_PEAK] = 1.0 / peak
            elif peak * table[slot, INVERSE_PEAK] > NEW_PEAK:
                shrink = 1.0 if trained else 1.0 / (peak * table[slot, INVERSE_PEAK])
                table[slot, CENTRE] = _capped(weights, slot, _penalised(self, weights, slot, before), peak)
                table[slot, ENERGY] = max(table[slot, ENERGY] * shrink * shrink, least)
                table[slot, INVERSE_PEAK], table[slot, FIRMNESS] = 1.0 / peak, 0.0
            centre, firmness, inverse = table[slot, CENTRE], table[slot, FIRMNESS], table[slot, INVERSE_PEAK]
            gradient = share * sums.table[slot, GRADIENT] * inverse
            table[slot, ENERGY] += gradient * gradient
            root = math.sqrt(table[slot, ENERGY])
            weight, reach = centre, INTERCEPT_RATE * rate
            if slot >= outputs:
                weight = _penalised(self, weights, slot, before)
                growth = max(GROWTH / (1.0 + fade * root), LEAST_GROWTH)
                reach = rate + growth * abs(weight - _start(weights, slot)) / inverse
            firmer = table[slot, FIRMNESS] = root / reach
            move = (weight - centre) * (firmer - firmness) - gradient * inverse
            if not firmness and weight and slot >= outputs:  # start from the centre that gives this weight
                move += before * (self.l2 * weight + math.copysign(self.l1, weight)) * inverse * inverse
            table[slot, CENTRE] = centre + move / firmer


@inline
def _penalised(rule: Adaptive, weights: Weights, slot: Any, mass: float) -> float:
    table = weights.table
    centre = table[slot, CENTRE]
    if not (rule.l1 or rule.l2) or not table[slot, FIRMNESS]:
        return centre
    share = mass * table[slot, INVERSE_PEAK] * table[slot, INVERSE_PEAK] / table[slot, FIRMNESS]
    return math.copysign(max(abs(centre) - share * rule.l1, 0.0), centre) / (1.0 + share * rule.l2)


@inline
def _start(weights: Weights, slot: Any) -> float:
    return weights.start[slot, 0] if weights.start.size else 0.0


@inline
def _capped(weights: Weights, slot: Any, weight: float, peak: float) -> float:
    """Let what was learnt add little more to a score at the new peak than it did at the old one."""
    learnt = weight - _start(weights, slot)
    most = (abs(learnt) / weights.table[slot, INVERSE_PEAK] + LEEWAY * weights.clock[RATE]) / peak
    return _start(weights, slot) + min(max(learnt, -most), most)


@inline
def _take_level(rule: Adaptive, weights: Weights, sums: Sums) -> None:
    """The first labels of a regression give only a level, from which the next can be measured."""
    clock = weights.clock
    clock[FIRST_MASS], clock[PULL], clock[SPREAD] = clock[LEARNT_MASS], 0.0, 0.0
    if sums.table[0, PEAK] and not clock[PRIOR_ROWS]:
        if rule.kind == IDENTITY_LINK:
            weights.table[0, CENTRE] = clock[TARGET] / clock[LEARNT_MASS]
        elif clock[TARGET] and clock[FITTED]:
            weights.table[0, CENTRE] = math.log(clock[TARGET] / clock[FITTED])
