"""Making dual variables feasible, and summing their conjugates.

An intercept confines the dual to sum p a = 0. Repairs keep every a within its domain:

    shift    a -= amount * room(a), where room is the distance to the domain's nearer end, at most 1.
             It costs the dual only the square of the imbalance, but needs |amount| <= 1.
    shrink   scales down the heavier sign. Always possible, since every domain is an interval around 0.

Softmax has the same pair: a tilt of each row's probabilities, and moving mass from surplus classes.
"""

from typing import NamedTuple

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.kernels.compile import inline, kernel
from fastlinear.problem.calculus import conjugate, domain, value
from fastlinear.problem.losses import Form
from fastlinear.problem.softmax import softmax_bend, softmax_duals


class Repair(NamedTuple):
    shift: float = 0.0
    above: float = 1.0  # multiplies the positive dual variables
    below: float = 1.0


class Imbalance(NamedTuple):
    """Weighted sums over rows."""

    above: float
    below: float
    room: float
    confined: float  # of the rows whose domain has an end

    def repair(self) -> Repair:
        excess = self.above - self.below
        if self.room > 0 and (abs(excess) <= self.room or not self.confined):
            return Repair(shift=excess / self.room)
        if excess > 0:
            return Repair(above=self.below / self.above)
        return Repair(below=self.above / self.below if excess else 1.0)


@inline
def _room(form: Form, y: float, a: float) -> float:
    low, high = domain(form, y)
    return min(a - low, high - a, 1.0)


@inline
def _within(form: Form, y: float, a: float) -> float:
    low, high = domain(form, y)
    return min(max(a, low), high)


@kernel
def imbalance(form: Form, y: Floats, p: Floats, a: Floats) -> tuple[float, float, float, float]:
    above = below = room = confined = 0.0
    for i in range(y.size):
        low, high = domain(form, y[i])
        above += p[i] * max(a[i], 0.0)
        below += p[i] * max(-a[i], 0.0)
        room += p[i] * _room(form, y[i], a[i])
        confined += p[i] if min(-low, high) < np.inf else 0.0
    return above, below, room, confined


@kernel
def repair_rows(form: Form, y: Floats, a: Floats, repair: Repair, out: Floats) -> None:
    for i in range(y.size):
        scaled = a[i] * (repair.above if a[i] > 0.0 else repair.below)
        out[i] = _within(form, y[i], scaled - repair.shift * _room(form, y[i], a[i]))


@kernel
def confine_rows(form: Form, y: Floats, a: Floats, room: Floats) -> None:
    """Move each a into its domain, and write how much room it has there."""
    for i in range(y.size):
        a[i] = _within(form, y[i], a[i])
        room[i] = _room(form, y[i], a[i])


@kernel
def value_sum(form: Form, y: Floats, p: Floats, z: Floats) -> float:
    total = 0.0
    for i in range(y.size):
        loss = value(form, y[i], z[i])
        total += p[i] * loss if p[i] > 0.0 else 0.0
    return total


@kernel
def conjugate_sum(form: Form, y: Floats, p: Floats, a: Floats, scale: float, z: Floats) -> float:
    total = 0.0
    for i in range(y.size):
        term = conjugate(form, y[i], scale * a[i], z[i])
        total += p[i] * term if p[i] > 0.0 else 0.0
    return total


class ClassRepair(NamedTuple):
    tilt: Floats | None = None
    kept: Floats | None = None  # the share of each class's probability that stays
    receivers: Floats | None = None  # how the rest is shared out

    def applied(self, probabilities: Floats) -> Floats:
        if self.tilt is not None:
            return tilted(probabilities, np.tile(self.tilt, (len(probabilities), 1)))
        if self.kept is None or self.receivers is None:
            return probabilities
        return probabilities * self.kept + (probabilities @ (1 - self.kept))[:, None] * self.receivers


def tilted(probabilities: Floats, moves: Floats) -> Floats:
    """Follow the tangent of softmax as the scores change by `moves`, which is overwritten."""
    softmax_bend(np.ones(len(moves)), probabilities, moves)
    moves += probabilities
    return moves


class ClassImbalance(NamedTuple):
    missing: Floats  # each class's weight, less its weighted probabilities
    overlap: Floats  # sum of p pi pi'

    @classmethod
    def of(cls, y: Floats, p: Floats, probabilities: Floats) -> ClassImbalance:
        duals = np.empty_like(probabilities)
        softmax_duals(y, p, probabilities, duals)
        missing = np.ones(len(p)) @ duals
        np.multiply(probabilities, np.sqrt(p)[:, None], out=duals)
        return cls(missing, duals.T @ duals)

    def repair(self) -> ClassRepair:
        # Built from the off-diagonal terms alone, the Hessian keeps its digits when rows are confident.
        links = self.overlap - np.diag(np.diag(self.overlap))
        hessian = np.diag(links.sum(axis=1)) - links
        tilt = np.linalg.lstsq(hessian, self.missing, rcond=1e-13)[0]
        solved = np.abs(hessian @ tilt - self.missing).max() <= 1e-16 + 1e-14 * np.abs(self.missing).max()
        if solved and np.ptp(tilt) <= 1:
            return ClassRepair(tilt=tilt)
        short = np.maximum(self.missing, 0)
        if not short.any():
            return ClassRepair()
        kept = 1 + np.minimum(self.missing, 0) / np.maximum(self.overlap.sum(axis=1), 1e-300)
        return ClassRepair(kept=np.maximum(kept, 0), receivers=short / short.sum())
