"""Which rows are held out, and which fold each of the others is in."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError, SettingsError
from fastlinear.blocks.seam import Block, Home
from fastlinear.selection import folds
from fastlinear.solvers.settings import require_number

CALIBRATION_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Assigned:
    """Give blocks their part of a fold number for every row."""

    fold: Array

    def __call__(self, block: Block) -> Block:
        return block._replace(fold=self.fold[block.first_row : block.first_row + block.y.size])


@dataclass(frozen=True)
class Splitting:
    """In its methods, `keys` has each row's group or time, if there is such a column."""

    holdout: float | None
    cv: int | None
    group: str | None
    time: str | None
    seed: int

    def __post_init__(self) -> None:
        if self.holdout is not None:
            require_number("holdout", self.holdout, 0, 1, ends="()")
        if self.cv is not None:
            folds.k_fold(self.cv)
        if self.group is not None and self.time is not None:
            raise SettingsError("A split is either grouped or ordered in time. Name only one such column.")

    @property
    def column(self) -> str | None:
        return self.time if self.group is None else self.group

    @property
    def divides(self) -> bool:
        """Whether the split depends on all rows' labels or keys."""
        return self.holdout is not None or self.column is not None

    def _cut(self, keys: Array, parts: float) -> Array:
        return folds.cut(keys, parts, seed=None if self.group is None else self.seed)

    def held_rows(self, y: Floats, classifies: bool, keys: Array | None) -> Array | None:
        """Return which rows to keep out of training. A class that training would lack stays in it."""
        if self.holdout is None:
            return None
        if keys is None:
            no_columns: Any = None
            fold = folds.RandomHoldOut(self.holdout, self.seed, classifies)(Block(no_columns, y)).fold
        else:
            fold = self._cut(keys, self.holdout)
        held = np.asarray(fold, np.bool_)
        if classifies:
            held &= np.isin(y, np.unique(y[~held]))
        if held.all() or not held.any():
            raise DataError(
                f"holdout={self.holdout} leaves one side of {y.size:,} rows empty. Choose another share."
            )
        return held

    def sides(self, home: Home, held: Array) -> tuple[Home, Home]:
        """Return views of the rows to train on and of those held out."""
        home = home.view(Assigned(held.astype(folds.FOLD_TYPE)))
        return home.view(folds.HOLD_OUT.train), home.view(folds.HOLD_OUT.test)

    def folded(
        self, home: Home, classifies: bool, keys: Array | None, held: Array | None
    ) -> tuple[Home, list[folds.Split]]:
        """Deal the rows to train on into folds, and return the splits between them."""
        count = self.cv or CALIBRATION_FOLDS
        if self.cv and self.cv > (rows := home.n_rows - (0 if held is None else int(held.sum()))):
            raise DataError(
                f"cv={self.cv} needs a row for each fold, but there are {rows:,}. Use fewer folds."
            )
        if keys is None:
            return home.view(folds.RandomFolds(count, self.seed, classifies)), folds.k_fold(count)
        fold, trained = np.zeros(keys.size, folds.FOLD_TYPE), slice(None) if held is None else ~held
        fold[trained] = self._cut(keys[trained], count + (self.time is not None))
        return home.view(Assigned(fold)), (folds.k_fold if self.time is None else folds.forward_in_time)(
            count
        )
