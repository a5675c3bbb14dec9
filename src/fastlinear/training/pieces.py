"""Rows that are read a piece at a time, for a disk or a cluster: what is learnt of them is merged after."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.base.errors import DataError
from fastlinear.blocks.seam import Block
from fastlinear.features.kind import Tally
from fastlinear.kernels.matrix import MOST_COLUMNS, Csr, csr
from fastlinear.model.inputs import PlainInputs
from fastlinear.readers.formats import Libsvm, TextFormat
from fastlinear.training import loading
from fastlinear.training.recipe import Recipe
lazy from fastlinear.features.featuriser import Featuriser
lazy from fastlinear.features.target import MOST_CLASSES
lazy from fastlinear.readers.batch import Batch
lazy from fastlinear.readers.sparse_text import SparseText


@dataclass
class Seen:
    labels: Array = field(
        default_factory=lambda: np.empty(0)
    )  # distinct, until they are too many for classes
    lowest: int = MOST_COLUMNS  # LIBSVM index, as written
    highest: int = 0
    tally: Tally = field(default_factory=Tally)

    def see(self, labels: Array) -> None:
        if self.labels.size <= MOST_CLASSES:
            self.labels = np.union1d(self.labels, labels) if self.labels.size else np.unique(labels)

    def merge(self, other: Self) -> Self:
        self.see(other.labels)
        self.lowest, self.highest = min(self.lowest, other.lowest), max(self.highest, other.highest)
        self.tally.merge(other.tally)
        return self


def text_pieces(text: SparseText, recipe: Recipe, seen: Seen) -> Iterator[Block]:
    for batch in text.batches():
        loading.refuse_labels(batch, recipe)
        seen.see(batch.block.y)
        seen.lowest, seen.highest = text.lowest, text.highest
        yield batch.block


def table_piece(featuriser: Featuriser, recipe: Recipe, batch: Batch) -> tuple[Block, Seen]:
    seen = Seen()
    block = featuriser.transform(batch, tally=seen.tally)
    loading.refuse_targets(block.y, featuriser, [batch], recipe)
    seen.see(block.y)
    return block, seen


@dataclass(frozen=True, eq=False)
class Settling:
    """What a piece needs that only all pieces tell: its labels' codes, its first column and its width."""

    classes: Array | None
    n_columns: int
    base: int = 0

    def __call__(self, block: Block) -> Block:
        X, y = block.X, block.y if self.classes is None else np.searchsorted(self.classes, block.y)
        if isinstance(X, Csr):
            # An index below a base that was guessed too high wraps round, and comes back when that is undone.
            indices = X.indices - np.uint32(self.base % 2**32) if self.base else X.indices
            X = csr(X.values, indices, X.indptr, self.n_columns)
        return block._replace(X=X, y=y.astype(np.float64, copy=False))


def settled_text(
    layout: TextFormat, seen: Seen, recipe: Recipe, files: list[str]
) -> tuple[PlainInputs, Settling]:
    if not seen.labels.size:
        raise DataError(f"There are no labelled rows in {', '.join(files)}.")
    settling = Settling(loading.coded(seen.labels, recipe.task)[0], layout.n_columns or 0)
    if isinstance(layout, Libsvm):
        layout = layout.settled(seen.lowest, seen.highest)
        settling = replace(settling, n_columns=layout.n_columns or 0, base=layout.base or 0)
    return PlainInputs(settling.n_columns, layout), settling
