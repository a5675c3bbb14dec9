"""One chunk of LIBSVM or Vowpal Wabbit text into a batch of rows. Any thread may do this."""

import re
import threading
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError
from fastlinear.blocks.seam import Block
from fastlinear.kernels.matrix import MOST_COLUMNS, Csr, csr
from fastlinear.readers.formats import Libsvm, TextFormat, VowpalWabbit, format_of
from fastlinear.readers.libsvm import parse_libsvm
from fastlinear.readers.lines import CHUNK_BYTES, PADDING, Source, lines_before, name_of
from fastlinear.readers.parsing import FAULTS, FINE, Output, output_for, without_repeats
from fastlinear.readers.vw import cross, crossed_spaces, parse_vw, tag_of

MOST_CROSSED = 2**26  # entries in one batch
LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n)?")
FIELD = re.compile(rb"[^ \t\r\n][^ \t\r\n|]*")


class Fault(NamedTuple):
    line_start: int
    at: int
    code: int


@dataclass
class Batch:
    """The rows of some whole lines. `block.y` holds labels as written, and NaN where there is none."""

    block: Block
    source: Source
    text: bytes
    starts: Array  # of each row's line in `text`
    n_lines: int
    lowest: int  # LIBSVM index, as written
    highest: int
    n_faults: int
    fault: Fault | None  # the first
    lines_before: int = field(default=0, init=False)  # in its source

    def place(self, row: int) -> str:
        """Name a row's file and line, for a message."""
        return self._place(self.starts[row])

    def line(self, row: int) -> str:
        return _shown(self._line(self.starts[row]))

    def tags(self) -> list[str]:
        return [tag_of(self._line(start)) for start in self.starts.tolist()]

    def keep(self, chosen: Array) -> None:
        """Drop the rows at which the mask `chosen` is false."""
        X = self.block.X
        assert isinstance(X, Csr)
        lengths = np.diff(X.indptr)
        entries = np.repeat(chosen, lengths)
        indptr = np.cumulative_sum(lengths[chosen], include_initial=True)
        y, weight, offset = self.block[1:4]
        self.block = Block(
            csr(X.values[entries], X.indices[entries], indptr, X.n_columns),
            y[chosen],
            None if weight is None else weight[chosen],
            None if offset is None else offset[chosen],
        )
        self.starts = self.starts[chosen]

    def complaint(self, text_format: TextFormat) -> str:
        """Word the first fault."""
        assert self.fault is not None
        start, at, code = self.fault
        line, where = self._line(start), self._place(start)
        if b"\0" in line:
            return f"{where} is not UTF-8 text. Save the file as UTF-8, or name a table's target column."
        if (other := format_of(line)) and other.name != text_format.name and b"|" in line:
            return f"{where} is {other.name} text, but {text_format.name} is expected: {_shown(line)}."
        culprit = found[0] if (found := FIELD.match(self.text, at)) else line
        context = "" if culprit == line else f" The line is {_shown(line)}."
        return f"{where}: {_shown(culprit)} {FAULTS[code]}.{context}"

    def _line(self, start: int) -> bytes:
        return LINE.match(self.text, start)[1]  # type: ignore[index]

    def _place(self, start: int) -> str:
        number = lines_before(self.source) + self.lines_before + len(self.text[:start].splitlines()) + 1
        return f"{name_of(self.source)}, line {number}"


def _shown(text: bytes) -> str:
    return repr(text[:80].decode(errors="replace") + "..." * (len(text) > 80))


class Parser(threading.local):
    """Each thread parses into buffers of its own, which stay in its cache, and copies out what it filled."""

    def __init__(self, text_format: TextFormat, labels: int, skip: bool) -> None:
        self.format, self.labels, self.skip = text_format, labels, skip
        self.out = output_for(0)

    def __call__(self, chunk: tuple[Source, bytes]) -> Batch:
        source, text = chunk
        if self.out.y.size <= len(text) // 2:
            self.out = output_for(len(text) + CHUNK_BYTES // 4)
        out, data = self.out, np.frombuffer(text, np.uint8)
        parse = parse_libsvm if isinstance(self.format, Libsvm) else parse_vw
        line = n_rows = n_lines = n_faults = 0
        first = None
        while line < len(text) - len(PADDING):
            code, at, line, n_rows, count = parse(data, line, n_rows, self.labels, out)
            n_lines += count
            if code != FINE:
                first = first or Fault(line, at, code)
                if not self.skip:
                    break
                line = LINE.match(text, line).end()  # type: ignore[union-attr]
                n_lines, n_faults = n_lines + 1, n_faults + 1
        if isinstance(self.format, Libsvm):
            block, lowest, highest = _libsvm_block(out, n_rows, self.format)
        else:
            block, lowest, highest = _vw_block(out, n_rows, self.format, source), 1, 0
        return Batch(
            block, source, text, out.starts[:n_rows].copy(), n_lines, lowest, highest, n_faults, first
        )


def _entries(out: Output, n_rows: int) -> tuple[Array, Array, Floats]:
    size = out.indptr[n_rows]
    return out.indptr[: n_rows + 1].copy(), out.indices[:size].copy(), out.values[:size].copy()


def _libsvm_block(out: Output, n_rows: int, layout: Libsvm) -> tuple[Block, int, int]:
    indptr, indices, values = _entries(out, n_rows)
    lowest, highest = (int(indices.min()), int(indices.max())) if indices.size else (MOST_COLUMNS, 0)
    base = layout.base or 0
    n_columns = highest + 1 - base if layout.n_columns is None else layout.n_columns
    if base:
        indices -= base  # an index 0 wraps round, and is dropped with those that are too high
    if lowest < base or highest - base >= n_columns:
        known = indices < n_columns
        indptr -= np.searchsorted(np.flatnonzero(~known), indptr)
        indices, values = indices[known], values[known]
    indices, values = without_repeats(indptr, indices, values)
    return Block(csr(values, indices, indptr, n_columns), out.y[:n_rows].copy()), lowest, highest


def _vw_block(out: Output, n_rows: int, layout: VowpalWabbit, source: Source) -> Block:
    if layout.crosses:
        table, indptr = crossed_spaces(layout.crosses), np.zeros(n_rows + 1, np.int64)
        cross(out, n_rows, table, indptr, out.indices[:0], out.values[:0])
        if indptr[-1] > MOST_CROSSED:
            raise DataError(
                f"{name_of(source)}: the crosses make {np.diff(indptr).max():,} features of one line, and "
                f"more than the limit of {MOST_CROSSED:,} of neighbouring lines. Cross smaller namespaces."
            )
        indices, values = np.empty(indptr[-1], np.uint32), np.empty(indptr[-1])
        cross(out, n_rows, table, indptr, indices, values)
    else:
        indptr, indices, values = _entries(out, n_rows)
    indices &= layout.n_columns - 1
    indices, values = without_repeats(indptr, indices, values)
    weight, offset = out.weight[:n_rows], out.offset[:n_rows]
    return Block(
        csr(values, indices, indptr, layout.n_columns),
        out.y[:n_rows].copy(),
        weight.copy() if (weight != 1).any() else None,
        offset.copy() if offset.any() else None,
    )
