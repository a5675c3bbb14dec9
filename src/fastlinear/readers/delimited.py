"""CSV and TSV files.

DuckDB reads them in its strict mode, which never passes over a line. Where it stops, Python's `csv` takes
over: that reads what is merely untidy, such as mixed line ends, and names the line of what is wrong.
"""

import io
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import batched, chain, count, islice
from pathlib import Path

import numpy as np
lazy import duckdb
lazy import pyarrow.compute as pc

from fastlinear.base.errors import DataError
from fastlinear.readers import arrow, duck
from fastlinear.readers.batch import Batch, Named, shown
from fastlinear.readers.layout import LONGEST_LINE, BrokenQuoteError, Record, find_layout, records
from fastlinear.readers.lines import opened
from fastlinear.readers.options import ReadOptions

HEAD_CHARACTERS = 2**18
BUFFER_BYTES = 2**21  # DuckDB holds a few for each thread; a longer row is left to Python
LEAST_ROWS = 128  # in a batch, since each column of each batch has a fixed cost
TOTALS = {"total", "totals", "grand total", "sum"}


def text_lines(path: Path | str, name: str, encoding: str = "utf-8") -> Iterator[str]:
    with opened(path) as file:
        text = io.TextIOWrapper(file, "utf-8-sig" if encoding == "utf-8" else encoding, newline="")
        try:
            for number in count(1):
                if not (line := text.readline(LONGEST_LINE + 1)):
                    return
                if len(line) > LONGEST_LINE:
                    raise DataError(
                        f"{name}, line {number} is longer than the limit of {LONGEST_LINE:,} characters. "
                        "Check that the file is a table with a row on each line."
                    )
                yield line
        except UnicodeError:
            raise DataError(
                f"{name} is not {encoding} text. Save it as UTF-8, or pass its encoding, "
                "such as encoding='cp1252' or encoding='utf-16'."
            ) from None
        finally:
            text.detach()  # or it would close standard input


class _WrongStartError(Exception):
    pass


class DelimitedFile:
    """A file, or a pipe that can be read once. The path "-" is standard input."""

    def __init__(self, path: Path, options: ReadOptions, expect: Collection[str]) -> None:
        self.path, self.name, self.options = path.absolute(), str(path), options
        self.pipe: Iterator[str] | None = None
        self.on_misfit: Callable[[str], None] = _refuse  # told of each row with the wrong number of cells
        self.is_pipe = self.name == "-" or not path.is_file()
        lines = self._lines()
        head, size = [], 0
        for line in lines:
            head.append(line)
            size += len(line)
            if (size > HEAD_CHARACTERS and len(head) > 10) or (self.is_pipe and len(head) > 100):
                break
        if self.is_pipe:
            self.pipe = chain(head, lines)
        if head and head[0].count("\0") > 1:
            raise DataError(f"{self.name} is not text. Save it as CSV in UTF-8, or pass its encoding.")
        self.layout = layout = find_layout(head, options, expect, self.name)
        self.options = replace(options, decimal=layout.decimal)
        self.columns = list(layout.names)
        self.notes = []
        if layout.titles:
            self.notes = [
                f"{self.name}: passed over {len(layout.titles)} line(s) above the table, "
                f"from {shown(layout.titles[0])}."
            ]

    def _lines(self) -> Iterator[str]:
        return text_lines("-" if self.name == "-" else self.path, self.name, self.options.encoding)

    def _records(self) -> Iterator[Record]:
        layout = self.layout
        lines = islice(self.pipe or self._lines(), layout.skip, None)
        try:
            rows = records(lines, layout.separator, layout.quote, len(self.columns) == 1)
            for before, cells in islice(rows, layout.has_header, None):
                yield layout.skip + before, cells
        except BrokenQuoteError as error:
            raise DataError(
                f"{self.name}, line {layout.skip + error.args[0] + 1}: a quoted cell does not end at its "
                "closing quote. Correct the line, or pass quote='' if quotes are plain text."
            ) from None

    def place(self, row: int) -> str:
        with suppress(OSError, DataError, StopIteration):
            rows = (before for before, cells in self._records() if self._fits(cells))
            return f"{self.name}, line {next(islice(rows, row, None)) + 1}"
        return Named(self.name).place(row)

    def batches(self, rows: int, n_jobs: int | None) -> Iterator[Batch]:
        done, batch = 0, None
        origin = Named(self.name) if self.is_pipe else self
        for cells in self._cells(rows, n_jobs):
            if not len(cells[0]):
                continue
            positions = np.arange(done, done := done + len(cells[0]))
            batch = Batch(dict(zip(self.columns, cells, strict=True)), positions, origin, self.options, False)
            batch.points_in_doubt = self.layout.points_in_doubt
            if self.layout.has_header and len(self.columns) > 1:
                _refuse_second_header(batch, self.layout.first_row)
            yield batch
        if batch:
            _refuse_totals(batch)

    def _cells(self, rows: int, n_jobs: int | None) -> Iterator[list[arrow.Cells]]:
        done, layout = 0, self.layout
        if self.options.encoding == "utf-8" and not (self.is_pipe or layout.padded or len(self.columns) == 1):
            # Arrow relays DuckDB's later errors as OSError.
            with suppress(duckdb.Error, OSError, _WrongStartError):
                for cells in self._queried(rows, n_jobs):
                    done += len(cells[0])
                    yield cells
                return
        size = min(rows, max(LEAST_ROWS, 2**17 // len(self.columns)))
        for group in batched(self._fitted(islice(self._records(), done, None)), size, strict=False):
            yield [arrow.from_strings(column) for column in zip(*group, strict=True)]

    def _queried(self, rows: int, n_jobs: int | None) -> Iterator[list[arrow.Cells]]:
        batches = map(_without_blank_rows, duck.query(self._sql(), self.path, rows, n_jobs))
        first = next(batches, [])
        # DuckDB counts the lines to skip in its own way, so see that it starts where the table does.
        if (
            tuple((cell or "").strip() for cells in first for cell in cells[:1].to_pylist())
            != self.layout.first_row
        ):
            raise _WrongStartError
        yield [cells[int(self.layout.has_header) :] for cells in first]
        yield from batches

    def _sql(self) -> str:
        layout, quote = self.layout, duck.literal(self.layout.quote)
        columns = ", ".join(f"c{index}: 'VARCHAR'" for index in range(len(self.columns)))
        return (
            f"FROM read_csv({duck.path_literal(self.path)}, auto_detect=false, header=false, "
            f"skip={layout.skip}, delim={duck.literal(layout.separator)}, quote={quote}, escape={quote}, "
            f"columns={{{columns}}}, buffer_size={BUFFER_BYTES}, "
            "strict_mode=true, hive_partitioning=false)"
        )

    def _fits(self, cells: list[str]) -> bool:
        return len(cells) >= len(self.columns) and not any(map(str.strip, cells[len(self.columns) :]))

    def _fitted(self, rows: Iterable[Record]) -> Iterator[list[str]]:
        width = len(self.columns)
        for before, cells in rows:
            if self._fits(cells):
                yield cells[:width]
            else:
                cure = (
                    "Put quotes around cells that hold the separator" if cells[width:] else "Fill in the row"
                )
                self.on_misfit(
                    f"{self.name}, line {before + 1}: {shown(self.layout.separator.join(cells))} has "
                    f"{len(cells)} cell(s), but the table has {width} columns. {cure}, or remove the line."
                )


def _refuse(complaint: str) -> None:
    raise DataError(complaint)


def _without_blank_rows(columns: list[arrow.Cells]) -> list[arrow.Cells]:
    blank = np.ones(len(columns[0]), np.bool_)
    for cells in columns:
        blank &= ~arrow.present(cells) | arrow.flags(pc.utf8_is_space(cells))
        if not blank.any():
            return columns
    kept = arrow.from_numpy(np.flatnonzero(~blank))
    return [cells.take(kept) for cells in columns]


def _refuse_second_header(batch: Batch, header: tuple[str, ...]) -> None:
    """Files that were joined end to end leave their headers among the rows."""
    same = np.ones(len(batch), np.bool_)
    for cells, name in zip(batch.columns.values(), header, strict=True):
        if name:
            same &= arrow.flags(pc.equal(cells, arrow.from_strings([name]).cast(cells.type)[0]))
            if not same.any():
                return
    cause = "starts a copy of the header. Remove it, or pass the files apart."
    raise batch.fault(next(iter(batch.columns)), same.argmax(), cause)


def _refuse_totals(batch: Batch) -> None:
    """A spreadsheet's last row often sums the others, and would swamp them."""
    for name, cells in batch.columns.items():
        if label := (cells[-1].as_py() or "").strip(" :").lower():
            if label in TOTALS and len(batch) > 1 and cells.to_pylist().count(cells[-1].as_py()) == 1:
                raise batch.fault(
                    name, len(batch) - 1, "starts a row of totals, which is not data. Remove it."
                )
            return
