"""Turn a table's rows into a Block, and coefficients back into the user's terms. See `plan.learn`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.threads import thread_count
from fastlinear.blocks.seam import Block
from fastlinear.features import cells
from fastlinear.features.kind import Feature, Tally
from fastlinear.features.numbers import Number
from fastlinear.features.target import Target
from fastlinear.kernels.matrix import Matrix
from fastlinear.readers.batch import Batch
lazy from fastlinear.features import assembly
lazy from fastlinear.readers.tables import Table


@dataclass(eq=False)
class Featuriser:
    """The matrix has the columns of each feature in turn. It is Dense if all are numbers or booleans."""

    target: Target
    features: list[Feature]
    weight: str | None = None
    offset: str | None = None
    exposure: str | None = None
    missing: list[str] | None = None  # the user's own markers, which also hold for the tables to score
    notes: list[str] = field(default_factory=list)  # sentences for the user, such as on an identifier
    decimal_comma: bool = False  # in training, so that 1.234 is in doubt where a table shows no decimal mark

    @cached_property
    def firsts(self) -> list[int]:
        """The first column of each feature, and then the number of columns."""
        return [0, *accumulate(feature.width for feature in self.features)]

    @property
    def n_columns(self) -> int:
        return self.firsts[-1]

    @property
    def inputs(self) -> list[str]:
        """The columns that a table to score must have."""
        names = [name for feature in self.features for name in feature.inputs]
        return list(dict.fromkeys(filter(None, [*names, self.offset, self.exposure])))

    def names(self) -> list[str]:
        """Name each column, such as "age", "age is missing", "city=Oslo" or "review: not good"."""
        return [name for feature in self.features for name in feature.names()]

    def in_user_units(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        """Return coefficients (K x columns) and intercepts (K) for numbers as they stand in the table.

        A missing number counts as 0 there, and its indicator's coefficient as all that it adds.
        """
        centres, scales = map(
            np.concatenate, zip(*(feature.units() for feature in self.features), strict=True)
        )
        coef = coef / scales
        intercept = intercept - coef @ centres
        for feature, first in zip(self.features, self.firsts, strict=False):
            if getattr(feature, "indicator", False):
                coef[..., first + feature.width - 1] += coef[..., first] * centres[first]
        return coef, intercept

    def _as_in_training(self, batch: Batch) -> Batch:
        if self.decimal_comma and not (batch.typed or batch.options.decimal or batch.points_in_doubt):
            batch = replace(batch, points_in_doubt=True, memo={})
        if self.missing is None or batch.options.missing is not None:
            return batch
        return replace(batch, options=replace(batch.options, missing=tuple(self.missing)), memo={})

    def labelled(self, batch: Batch) -> Batch:
        """Return the rows that have a target, which are those that `transform` keeps for training."""
        batch = self._as_in_training(batch)

        def without_the_rest() -> Batch | None:
            return None if (present := self.target.is_present(batch)).all() else batch.take(present)

        kept = batch.remember(("labelled", self.target.column), without_the_rest) if len(batch) else None
        return batch if kept is None else kept

    def transform(self, rows: Batch | Table, *, labelled: bool = True, tally: Tally | None = None) -> Block:
        """Return a batch or a whole table as one Block, and add what was missing or unseen to `tally`.

        With `labelled`, rows without a target are left out, and weights are read if their column is there.
        Without, every row is kept and y is zeros. The offset includes the logarithm of the exposure.
        """
        tally = Tally() if tally is None else tally
        given, lanes = (
            ([rows], 1) if isinstance(rows, Batch) else (list(rows.batches()), thread_count(rows.n_jobs))
        )
        batches = [
            batch for batch in map(self.labelled if labelled else self._as_in_training, given) if len(batch)
        ]
        for batch in given:
            batch.require(self.inputs)
        tallies = [Tally(len(batch)) for batch in batches]
        X = self._matrix(batches, tallies, lanes)
        tally.unlabelled += sum(map(len, given)) - X.shape[0]
        for part in tallies:
            tally.merge(part)

        def joined(read: Callable[[Batch], Floats]) -> Floats:
            return np.concatenate([np.empty(0), *map(read, batches)])

        y = joined(self.target.encode) if labelled else np.zeros(X.shape[0])
        weighted = labelled and self.weight and any(batch.has(self.weight) for batch in batches)
        offset = joined(self._offsets) if self.offset or self.exposure else None
        return Block(X, y, joined(self._weights) if weighted else None, offset)

    def _matrix(self, batches: Sequence[Batch], tallies: Sequence[Tally], lanes: int) -> Matrix:
        numbers = [feature for feature in self.features if isinstance(feature, Number)]
        if len(numbers) == len(self.features):
            return assembly.dense_rows(numbers, batches, tallies, lanes)
        return assembly.sparse_rows(self.features, batches, tallies, lanes)

    def _weights(self, batch: Batch) -> Floats:
        return _required(batch, self.weight, lambda weights: weights >= 0, "a weight, which is 0 or more")

    def _offsets(self, batch: Batch) -> Floats:
        offsets = np.zeros(len(batch))
        if self.offset:
            offsets += _required(batch, self.offset, np.isfinite, "an offset")
        if self.exposure:
            offsets += np.log(
                _required(batch, self.exposure, lambda spans: spans > 0, "an exposure, which is above 0")
            )
        return offsets


def _required(batch: Batch, column: str | None, is_valid: Callable[[Floats], Array], what: str) -> Floats:
    numbers = cells.numbers(batch, str(column))
    if not (valid := is_valid(numbers)).all():
        raise batch.fault(str(column), valid.argmin(), f"is not {what}. Correct the cell, or remove the row.")
    return numbers
