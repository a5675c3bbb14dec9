"""What a fit proves about itself."""

from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class Certificate:
    """Bounds on the least possible objective: dual <= optimum <= primal.

    `primal` is the objective of the returned coefficients, so they are at most `gap` from the best.
    `relative_gap` is gap / dual, and `converged` says that it is within the tolerance, or that the fit
    is exact up to rounding.
    """

    primal: float
    dual: float
    gap: float
    relative_gap: float
    converged: bool

    @classmethod
    def between(cls, primal: float, dual: float, tol: float, negligible: float = 0.0) -> Certificate:
        """Judge two bounds. A gap up to `negligible` counts as converged whatever the tolerance."""
        # No loss is negative, and rounding can lift the dual a hair above the primal.
        primal = float(primal) if primal < inf else inf
        dual = min(float(dual), primal) if dual > 0.0 else 0.0
        gap = primal - dual
        relative_gap = gap / dual if dual > 0.0 else inf if gap else 0.0
        return cls(primal, dual, gap, relative_gap, bool(gap <= max(tol * dual, negligible)))
