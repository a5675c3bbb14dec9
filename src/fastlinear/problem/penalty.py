"""The penalty g(w) = sum_j f_j (l2/2 w_j^2 + l1 |w_j|), with some w_j held at or above 0.

Weights are (columns + 1) x outputs. The last row is the intercept, which is never penalised.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import numpy as np

from fastlinear.base.arrays import Array, Floats


@dataclass(frozen=True)
class Penalty:
    n_columns: int
    l2: float
    l1: float = 0.0
    factor: Floats | None = None
    positive: Array | None = None

    @property
    def smooth(self) -> bool:
        return not self.l1 and self.positive is None

    @property
    def plain(self) -> bool:
        """Whether it is l2/2 |w|^2 and no more, which needs no array as long as w."""
        return self.smooth and self.factor is None and self.l2 > 0

    @property
    def strongly_convex(self) -> bool:
        return self.l2 > 0 and (self.factor is None or bool(self.factor.all()))

    def _per_row(self, columns: Array | float | None, otherwise: float) -> Floats:
        rows = np.zeros((self.n_columns + 1, 1))
        rows[:-1, 0] = otherwise if columns is None else columns
        return rows

    @cached_property
    def ridge(self) -> Floats:
        return self.l2 * self._per_row(self.factor, 1.0)

    @cached_property
    def lasso(self) -> Floats:
        return self.l1 * self._per_row(self.factor, 1.0)

    @cached_property
    def bounded(self) -> Array:
        return self._per_row(self.positive, 0.0) > 0

    @cached_property
    def free(self) -> Array:
        """The columns that have no penalty."""
        if self.factor is None:
            return np.arange(0 if self.l2 or self.l1 else self.n_columns)
        return np.flatnonzero(self.factor * (self.l2 + self.l1) == 0)

    def on(self, columns: Array) -> Penalty:
        factor, positive = (None if a is None else a[columns] for a in (self.factor, self.positive))
        return replace(self, n_columns=len(columns), factor=factor, positive=positive)

    def value(self, weights: Floats) -> float:
        if self.plain:
            return 0.5 * self.l2 * float(np.vdot(weights[:-1], weights[:-1]))
        if self.positive is not None and (self.bounded & (weights < 0)).any():
            return inf
        return float(0.5 * np.vdot(self.ridge * weights, weights) + (self.lasso * np.abs(weights)).sum())

    def reach(self, v: Floats) -> Floats:
        """How hard v pulls each weight away from 0, in a direction that it may take."""
        return np.abs(v) if self.positive is None else np.where(self.bounded, np.maximum(v, 0), np.abs(v))

    def nearest_slope(self, weights: Floats, v: Floats) -> Floats:
        """The subgradient at `weights` that is nearest to v. At the optimum it is v = X'(p a)."""
        if self.smooth:
            return self.ridge * weights
        at_zero = np.minimum(v, self.lasso)
        np.maximum(at_zero, -self.lasso, out=at_zero, where=~self.bounded)
        return np.where(weights == 0, at_zero, self.ridge * weights + self.lasso * np.sign(weights))

    def conjugate(self, v: Floats) -> float:
        """g*(v), the intercept aside."""
        if self.plain:
            return 0.5 * float(np.vdot(v[:-1], v[:-1])) / self.l2
        excess = (self.reach(v) - self.lasso)[:-1]
        beyond = np.flatnonzero(~(excess <= 0))
        ridge = self.ridge[beyond // v.shape[1], 0]
        return 0.5 * float((excess.ravel()[beyond] ** 2 / ridge).sum()) if ridge.all() else inf

    def shrinkage(self, v: Floats) -> float:
        """The largest factor, up to 1, that brings v within the bounds of the L1 part."""
        reach = self.reach(v)
        over = np.flatnonzero((reach > self.lasso) & (self.lasso > 0))
        if not over.size:
            return 1.0
        return float((self.lasso[over // v.shape[1], 0] / reach.ravel()[over]).min()) * (1 - 1e-15)
