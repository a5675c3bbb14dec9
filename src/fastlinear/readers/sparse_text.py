"""LIBSVM and Vowpal Wabbit text, from files or standard input, parsed on several threads.

text = SparseText(paths)           # training: the format is told from the content
block = text.read()                # now text.format is settled: store it in the model
for batch in SparseText(paths, stored_format).batches(labels="ignored"):  # scoring
    batch.block
"""

import os
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal

import numpy as np

from fastlinear.base.ahead import ahead
from fastlinear.base.arrays import Array
from fastlinear.base.errors import DataError, DataWarning
from fastlinear.base.threads import thread_count
from fastlinear.blocks.seam import Block
from fastlinear.kernels.matrix import MOST_COLUMNS, Csr, csr
from fastlinear.readers.batches import Batch, Parser
from fastlinear.readers.formats import Libsvm, TextFormat, VowpalWabbit, format_of
from fastlinear.readers.lines import (
    CHUNK_BYTES,
    LONGEST_LINE,
    ByteRange,
    LineTooLongError,
    Source,
    chunks,
    lines_before,
    name_of,
)
from fastlinear.readers.parsing import IGNORED, NEEDED, OPTIONAL

type Labels = Literal["needed", "optional", "ignored"]
LABELS = {"needed": NEEDED, "optional": OPTIONAL, "ignored": IGNORED}
MOST_THREADS = 16  # more would only wait for the one that reads


class SparseText:
    """One pass over some sources: paths, "-" or ranges of files, plain or compressed.

    With `skip_bad_lines`, malformed lines are counted in `n_skipped`, and `first_skipped` describes one.
    """

    def __init__(
        self,
        sources: Source | Sequence[Source],
        text_format: TextFormat | None = None,
        *,
        n_jobs: int | None = None,
        skip_bad_lines: bool = False,
    ) -> None:
        self.sources = [sources] if isinstance(sources, str | os.PathLike | ByteRange) else list(sources)
        self.n_threads = min(thread_count(n_jobs), MOST_THREADS)
        self.skip_bad_lines = skip_bad_lines
        self.n_rows = self.n_skipped = self.n_unlabelled = 0
        self.first_skipped = ""
        self.lowest, self.highest = MOST_COLUMNS, 0  # LIBSVM indices seen so far, as written
        self._chunks = self._read()
        self._peeked: list[tuple[Source, bytes]] = []
        self.format = text_format or self._detect()

    def batches(
        self, labels: Labels = "needed", on_idle: Callable[[], None] = lambda: None
    ) -> Generator[Batch]:
        """Yield the rows in order. Those before a malformed line are yielded before its error is raised.

        Where labels are "needed", unlabelled Vowpal Wabbit rows are left out, as that format intends.
        """
        parser = Parser(self.format, LABELS[labels], self.skip_bad_lines)
        n_lines = 0
        with closing(ahead(self._resumed(), parser, self.n_threads, on_idle)) as parsed:
            for batch in parsed:
                if not batch.text:  # the start of a source
                    n_lines = 0
                    continue
                batch.lines_before = n_lines
                n_lines += batch.n_lines
                if batch.text is _TOO_LONG:
                    raise DataError(
                        f"{name_of(batch.source)}, line {lines_before(batch.source) + n_lines + 1} is longer "
                        f"than the limit of {LONGEST_LINE >> 20} MiB. Check that each row has its own line."
                    )
                self._take_note(batch, labels)
                if batch.starts.size:
                    yield batch
                if batch.fault and not self.skip_bad_lines:
                    raise DataError(batch.complaint(self.format))
        if self.n_unlabelled:
            message = f"Rows without a label were left out: {self.n_unlabelled:,} of {self._names()}."
            warnings.warn(message, DataWarning, stacklevel=2)

    def read(self, labels: Labels = "needed") -> Block:
        """Return all rows as one block, never held twice, and settle `format`."""
        y, weight, offset, indptr = (_Pile(kind) for kind in (np.float64, np.float64, np.float64, np.int64))
        indices, values = _Pile(np.uint32), _Pile(np.float64)
        indptr.add(np.zeros(1, np.int64))
        for batch in self.batches(labels):
            X, block = batch.block.X, batch.block
            assert isinstance(X, Csr)
            if not y.size:
                # Memory is committed only when it is written, so a generous guess costs nothing.
                expected = int(1.2 * X.values.size * self._n_bytes() / len(batch.text))
                indices.array, values.array = np.empty(expected, np.uint32), np.empty(expected)
            for pile, part, usual in (weight, block.weight, 1.0), (offset, block.offset, 0.0):
                if part is not None or pile.size:
                    pile.add(np.full(y.size - pile.size, usual))
                    pile.add(np.full(block.y.size, usual) if part is None else part)
            y.add(block.y)
            indptr.add(X.indptr[1:] + indices.size)
            indices.add(X.indices)
            values.add(X.values)
        if not y.size:
            raise DataError(f"There are no {'labelled ' * bool(self.n_unlabelled)}rows in {self._names()}.")
        columns = indices.whole()
        if isinstance(self.format, Libsvm):
            as_written, self.format = self.format.base is None, self.format.settled(self.lowest, self.highest)
            if as_written and self.format.base:
                columns -= 1
        X = csr(values.whole(), columns, indptr.whole(), self.format.n_columns or 0)
        weights, offsets = (pile.whole() if pile.size else None for pile in (weight, offset))
        return Block(X, y.whole(), weights, offsets)

    def _take_note(self, batch: Batch, labels: Labels) -> None:
        if batch.n_faults:
            self.first_skipped = self.first_skipped or batch.complaint(self.format)
            self.n_skipped += batch.n_faults
        if isinstance(self.format, Libsvm) and batch.lowest < (self.format.base or 0) <= self.lowest:
            warnings.warn(
                f"{name_of(batch.source)} has an index 0 and the training data had none, so that feature is "
                "ignored. If this file counts from 0 and the training data from 1, renumber it.",
                DataWarning,
                stacklevel=2,
            )
        self.lowest, self.highest = min(self.lowest, batch.lowest), max(self.highest, batch.highest)
        if labels == "needed" and isinstance(self.format, VowpalWabbit):
            labelled = ~np.isnan(batch.block.y)
            if not labelled.all():
                self.n_unlabelled += int((~labelled).sum())
                batch.keep(labelled)
        batch.block = batch.block._replace(first_row=self.n_rows)
        self.n_rows += batch.starts.size

    def _read(self) -> Generator[tuple[Source, bytes]]:
        for source in self.sources:
            yield source, b""
            try:
                with closing(chunks(source)) as texts:
                    for text in texts:
                        yield source, text
            except LineTooLongError:
                yield source, _TOO_LONG
                return

    def _resumed(self) -> Generator[tuple[Source, bytes]]:
        while self._peeked:
            yield self._peeked.pop(0)
        yield from self._chunks

    def _detect(self) -> TextFormat:
        size = 0
        for chunk in self._chunks:
            self._peeked.append(chunk)
            size += len(chunk[1])
            if found := format_of(chunk[1]):
                return found
            if size > CHUNK_BYTES:
                break
        return Libsvm()

    def _n_bytes(self) -> int:
        return sum(
            source.stop - source.start if isinstance(source, ByteRange) else Path(source).stat().st_size
            for source in self.sources
            if isinstance(source, ByteRange) or Path(source).is_file()
        )

    def _names(self) -> str:
        return ", ".join(map(name_of, self.sources))


_TOO_LONG = b"\0"  # stands in for the chunk, so that the error comes in order and knows its line


class _Pile:
    """An array that grows where it lies: the allocator moves the pages of a large one without copying."""

    def __init__(self, dtype: type) -> None:
        self.array: Array = np.empty(0, dtype)
        self.size = 0

    def add(self, part: Array) -> None:
        stop = self.size + part.size
        if stop > self.array.size:
            self.array.resize(stop + stop // 16, refcheck=False)
        self.array[self.size : stop] = part
        self.size = stop

    def whole(self) -> Array:
        self.array.resize(self.size, refcheck=False)
        return self.array
