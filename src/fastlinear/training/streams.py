"""Files and pipes as pieces of a stream, in which every row is fit for an online learner."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError, SettingsError
from fastlinear.base.wording import listed
from fastlinear.blocks.rows import rows_of
from fastlinear.blocks.seam import Block
from fastlinear.kernels.checks import LARGEST_VALUE
from fastlinear.kernels.matrix import Csr
from fastlinear.model.inputs import Inputs, PlainInputs, refuse_options
from fastlinear.online.labels import target_range, target_rule
from fastlinear.problem.losses import Loss
from fastlinear.readers.formats import Libsvm, VowpalWabbit
from fastlinear.readers.sparse_text import SparseText


class Piece(NamedTuple):
    block: Block  # y is coded as for training, and NaN in a row that is only to be predicted
    place: Callable[[int], str]
    tags: Callable[[], list[str]] | None = None


@dataclass
class Stream:
    """A row that cannot be learnt ends the stream, after the rows before it, unless such rows are skipped."""

    loss: Loss
    skip: bool
    classes: Array | None = None
    classes_are_open: bool = False  # the class opposite 1 is 0 or -1, and has not come yet
    n_refused: int = 0
    first_refused: str = ""

    def pieces(self, on_idle: Callable[[], None]) -> Generator[Piece]:
        raise NotImplementedError

    def inputs(self, n_columns: int) -> Inputs:
        """Return how a model of this width reads its data."""
        raise NotImplementedError

    def skipped(self) -> tuple[int, str]:
        """Return how many rows were skipped, and why one was."""
        return self.n_refused, self.first_refused

    def _screened(self, piece: Piece, faults: list[tuple[Array, Callable[[int], str]]]) -> Iterator[Piece]:
        """Apply the checks that all formats share. A fault is a mask of rows and what to say of one."""
        X, y, weight, offset = piece.block[:4]
        if not self.loss.classifies:
            low, high = target_range(self.loss)
            rule = target_rule(self.loss)
            faults.append(((y < low) | (y > high), lambda row: f"the label is {y[row]:g}. {rule}"))
        for values in X.values, weight, offset:
            if values is not None and values.size and not max(values.max(), -values.min()) <= LARGEST_VALUE:
                huge = np.nonzero(~(abs(values) <= LARGEST_VALUE))[0]
                if values is X.values and isinstance(X, Csr):
                    huge = np.searchsorted(X.indptr, huge, "right") - 1
                cause = f"a number is past the limit of {LARGEST_VALUE:g}. Correct it."
                faults.append((np.isin(np.arange(y.size), huge), lambda row, cause=cause: cause))  # type: ignore[misc]
        bad = np.logical_or.reduce([mask for mask, _ in faults])
        if not bad.any():
            yield piece
            return
        row = int(bad.argmax())
        complaint = f"{piece.place(row)}: " + next(cause(row) for mask, cause in faults if mask[row])
        if not self.skip and row:
            yield piece._replace(block=rows_of(piece.block, 0, row))
        self._refuse(complaint, int(bad.sum()))
        yield piece._replace(block=piece.block._replace(y=np.where(bad, np.nan, y)))

    def _refuse(self, complaint: str, count: int) -> None:
        if not self.skip:
            raise DataError(complaint)
        self.n_refused, self.first_refused = self.n_refused + count, self.first_refused or complaint


class TextStream(Stream):
    def open(
        self,
        files: list[str],
        known: PlainInputs | None,
        classes: Sequence[str],
        n_jobs: int | None,
        options: Mapping[str, Any],
    ) -> None:
        stored = (known.text_format or Libsvm()) if known else None
        self.text = SparseText(files, stored, n_jobs=n_jobs, skip_bad_lines=self.skip)
        layout = self.text.format
        if isinstance(layout, VowpalWabbit):
            refuse_options(options, ("bits", "crosses"), "Vowpal Wabbit text")
            self.text.format = replace(layout, **options)
            if known and self.text.format != layout:
                raise SettingsError("The model was trained with other bits or crosses. Leave them out.")
        else:
            refuse_options(options, (), "LIBSVM text, which is what a file is read as without --target")
            self.text.format = Libsvm(layout.base or 0)  # it widens as new indices come
        if self.loss.classifies and not known:
            self.classes, self.classes_are_open = _numeric_classes(classes or ["-1", "1"]), not classes
        if self.classes is not None and self.classes.dtype.kind not in "biuf":
            raise SettingsError(f"The model's classes are words, which {layout.name} text cannot hold.")

    def pieces(self, on_idle: Callable[[], None]) -> Generator[Piece]:
        tagged = isinstance(self.text.format, VowpalWabbit)
        with closing(self.text.batches("optional", on_idle)) as batches:
            for batch in batches:
                y, faults = self._coded(batch.block.y)
                place = partial(_line_and_text, batch)
                yield from self._screened(
                    Piece(batch.block._replace(y=y), place, batch.tags if tagged else None), faults
                )

    def _coded(self, labels: Floats) -> tuple[Floats, list[Any]]:
        if self.classes is None:
            return labels, []
        if self.classes_are_open and (negatives := labels[(labels == 0) | (labels == -1)]).size:
            self.classes, self.classes_are_open = np.array([int(negatives[0]), 1]), False
        classes, absent = self.classes, np.isnan(labels)
        positions = np.searchsorted(classes[:-1], labels)
        known = "0 or -1, and 1" if self.classes_are_open else listed(classes)

        def cause(row: int) -> str:
            return (
                f"the label {labels[row]:g} is not one of the classes ({known}). Name them all with "
                "--classes, or predict numbers with --loss squared."
            )

        return np.where(absent, np.nan, positions), [((classes[positions] != labels) & ~absent, cause)]

    def inputs(self, n_columns: int) -> Inputs:
        layout = self.text.format
        if isinstance(layout, VowpalWabbit):
            return PlainInputs(layout.n_columns, layout)
        return PlainInputs(n_columns, replace(layout, n_columns=n_columns))

    def skipped(self) -> tuple[int, str]:
        return self.n_refused + self.text.n_skipped, self.text.first_skipped or self.first_refused


def _line_and_text(batch: Any, row: int) -> str:
    return f"{batch.place(row)} ({batch.line(row)})"


def _numeric_classes(labels: Sequence[str]) -> Array:
    try:
        classes = np.unique(np.array(labels, np.float64))
    except ValueError:
        classes = np.empty(0)
    if classes.size < 2 or not np.isfinite(classes).all():
        raise SettingsError(f"--classes takes two or more numbers here, such as 1,2,3, not {listed(labels)}.")
    return classes.astype(np.int64) if ((classes % 1 == 0) & (abs(classes) < 2**53)).all() else classes
