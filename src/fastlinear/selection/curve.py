"""What a cross-validation found. Nothing here loads numba."""

from dataclasses import dataclass

import numpy as np

from fastlinear.base.arrays import Floats


@dataclass(frozen=True, eq=False)
class Curve:
    """The held-out loss of each penalty that was tried, from strong to weak. Lower is better."""

    l2: Floats
    l1: Floats
    losses: Floats  # penalties x folds
    fold_weights: Floats  # how much each fold counts in the mean

    @property
    def mean(self) -> Floats:
        return np.average(self.losses, axis=1, weights=self.fold_weights)

    @property
    def standard_error(self) -> Floats:
        """Of the mean, from the spread between folds."""
        with np.errstate(invalid="ignore", over="ignore"):
            spread = np.average((self.losses.T - self.mean) ** 2, axis=0, weights=self.fold_weights)
        return np.sqrt(spread / max(1, self.fold_weights.size - 1))

    @property
    def best(self) -> int:
        """The place of the least mean loss. Of equals, the strongest penalty."""
        return int(np.argmin(np.where(np.isnan(self.mean), np.inf, self.mean)))
