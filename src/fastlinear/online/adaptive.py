"""The default rule: per-coordinate steps that need no learning rate and no scaled columns.

Each column is measured in its peak S, the largest |x| so far. With g a batch's summed gradient, a step is

    e <- e + (g / S)^2,    d = sqrt(e) / reach,    m <- m - g / (d S^2)

which is AdaGrad on scaled columns (Ross, Mineiro and Langford, Normalized online learning, 2013).

- `reach` is the most that a step can change a score. It starts at a rate that is shared out over a typical
  row and, for regression, follows the labels' spread. It grows with the weight, so that a weight with far
  to go gets there geometrically, while one that sees only noise keeps small steps.
- e starts above 0, so that one row cannot settle a rare feature.
- A new peak caps a weight that was learnt on much smaller values. Once a column has been seen often, S rises
  only a few times over in a step, or one stray value such as 999999 would silence the column for good.

Penalties enter as in FTRL-Proximal (McMahan and others, 2013). With D = d S^2 and t the rows learnt, the
weight is soft(m D, t l1) / (D + t l2). It is worked out when it is read, so idle weights cost nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastlinear.kernels.compile import inline
from fastlinear.kernels.matrix import Matrix
from fastlinear.kernels.rows import entry, span
from fastlinear.kernels.simd import muladd
from fastlinear.online.state import (
    FIRST_MASS,
    FITTED,
    GRADIENT,
    LEARNT,
    LEARNT_MASS,
    NORM,
    NORM_MASS,
    PEAK,
    PRIOR_ROWS,
    PULL,
    RATE,
    SPREAD,
    STEPS,
    TARGET,
    TOUCHED,
    WEIGHT,
    Sums,
    Weights,
    prefetch_slot,
)

CENTRE, FIRMNESS, INVERSE_PEAK, ENERGY = range(WEIGHT, WEIGHT + 4)  # m, d, 1 / S and e
CLASSES, IDENTITY_LINK, LOG_LINK = range(3)

# A compromise over text, click and tabular streams. None is critical to within a factor of two.
ROW_RATE = 0.4
INTERCEPT_RATE = 2.0  # in rates
LEAST_PULL = 0.6  # the root of the first e, in mean absolute slopes
GROWTH, FADE, LEAST_GROWTH = 0.7, 0.6, 0.1  # reach for each unit of weight, which fades as e grows
LEEWAY = 8.0  # rates that a weight may add to a score at a new peak
WARM_UP = 16  # rows that count for less, because their peaks say little
MEASURED_STEPS = 31  # rows' lengths are taken in this many batches, and then in one of this many
NEW_PEAK = 1.0 + 1e-9
SETTLED, MOST_RISE = 4.0, 4.0  # once e is this many times its first value, S rises by at most this factor


class Adaptive(NamedTuple):
    l2: float
    l1: float
    kind: int
    penalised: bool | None  # None instead of False, so that the penalty's code is not even compiled

    def stored(self, weights: Weights, slot: Any, mass: float) -> float:
        return _penalised(self, weights, slot, mass)

    def assess(self, weights: Weights, X: Matrix, i: int, first: Any, outputs: Any) -> tuple[float, ...]:
        return _assess(self, weights, X, i, first, outputs)

    def step(self, weights: Weights, sums: Sums, outputs: int, averages: bool) -> None:
        clock = weights.clock
        if self.kind != CLASSES and not clock[FIRST_MASS]:
            _take_level(self, weights, sums)
            return
        mass, heaviness = clock[LEARNT_MASS] - clock[FIRST_MASS], clock[LEARNT_MASS] / clock[LEARNT]
        rate = ROW_RATE / math.sqrt(clock[NORM] / max(clock[NORM_MASS], 1e-300) + 1.0)
        if self.kind == IDENTITY_LINK:
            rate *= clock[SPREAD] / mass
        usual = heaviness * clock[PULL] / mass
        pull, least = heaviness if self.kind == CLASSES else 2.0 * usual, (LEAST_PULL * usual) ** 2
        if rate > 0.0 and least > 0.0:
            clock[RATE] = rate
            _move(self, weights, sums, outputs, pull, least)


@inline(exact=True)  # sums that may be reordered are compiled to gather instructions, which are slower
def _assess(
    rule: Adaptive, weights: Weights, X: Matrix, i: int, first: Any, outputs: Any
) -> tuple[float, ...]:
    table, mass = weights.table, weights.clock[LEARNT_MASS]
    score = largest = 0.0
    start, stop = span(X, i)
    for place in range(start, stop):
        column, x = entry(X, i, place)
        slot = first + column * outputs
        prefetch_slot(X, place, table, first, outputs)
        score = muladd(x, _penalised(rule, weights, slot, mass), score)
        size = abs(x * table[slot, INVERSE_PEAK])
        largest = size if size > largest else largest
    steps = int(weights.clock[STEPS])
    measured = steps < MEASURED_STEPS or steps % MEASURED_STEPS == 0
    if not (measured or largest > NEW_PEAK):
        return score, score, 0.0
    tamed = norm = 0.0  # learn from the score that the weights will give once they are capped
    for place in range(start, stop):
        column, x = entry(X, i, place)
        slot = first + column * outputs
        weight, size = _penalised(rule, weights, slot, mass), abs(x) * table[slot, INVERSE_PEAK]
        tamed = muladd(x, _capped(weights, slot, weight, abs(x)) if size > NEW_PEAK else weight, tamed)
        norm += min(size, 1.0) ** 2 + ((size == 0.0) & (x != 0.0))
    return score, tamed, norm * measured


@inline(exact=True)
def _move(rule: Adaptive, weights: Weights, sums: Sums, outputs: int, pull: float, least: float) -> None:
    """`pull` is the slope of a row that is quite wrong, and `least` is the first e."""
    table, clock = weights.table, weights.clock
    rate, fade = clock[RATE], FADE / pull
    before, share = clock[LEARNT_MASS] - sums.tally[LEARNT_MASS], min(1.0, clock[LEARNT] / WARM_UP)
    # How long a feature takes to turn up tells how often a starting model had seen it.
    trained_energy = clock[PRIOR_ROWS] / clock[LEARNT] * (pull / 2.0) ** 2
    for place in range(np.uint64(sums.tally[TOUCHED])):
        slot = np.uint64(sums.touched[place])
        peak, inverse, energy = sums.table[slot, PEAK], table[slot, INVERSE_PEAK], table[slot, ENERGY]
        start = _start(weights, slot)
        gradient = share * sums.table[slot, GRADIENT]
        if not 0.0 < peak * inverse <= NEW_PEAK:
            if energy > SETTLED * least and peak * inverse > MOST_RISE:
                gradient *= MOST_RISE / (peak * inverse)
                peak = MOST_RISE / inverse
            if inverse:
                table[slot, CENTRE] = _capped(weights, slot, _penalised(rule, weights, slot, before), peak)
                energy = energy if start else max(energy / (peak * inverse) ** 2, least)
            else:
                energy = least + trained_energy if start else least
            inverse = 1.0 / peak
            table[slot, INVERSE_PEAK], table[slot, FIRMNESS] = inverse, 0.0
        gradient *= inverse
        energy += gradient * gradient
        table[slot, ENERGY], root, centre = energy, math.sqrt(energy), table[slot, CENTRE]
        if slot < np.uint64(outputs):
            table[slot, CENTRE] = centre - INTERCEPT_RATE * rate * gradient / root
            continue
        weight = _penalised(rule, weights, slot, before)
        faded = 1.0 + fade * root
        reach = rate * inverse * faded + max(GROWTH, LEAST_GROWTH * faded) * abs(weight - start)
        give = reach / (root * faded)  # 1 / (d S)
        if rule.penalised is not None:
            firmness = table[slot, FIRMNESS]
            table[slot, FIRMNESS] = inverse / give
            centre = weight + (centre - weight) * firmness * give / inverse
            if not firmness and weight:  # start from the centre that gives this weight
                centre += before * (rule.l2 * weight + math.copysign(rule.l1, weight)) * inverse * give
        table[slot, CENTRE] = centre - gradient * give


@inline
def _penalised(rule: Adaptive, weights: Weights, slot: Any, mass: float) -> float:
    table = weights.table
    centre = table[slot, CENTRE]
    if not (rule.penalised is not None and table[slot, FIRMNESS]):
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
