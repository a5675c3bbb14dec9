"""Open files and frames as one table that yields batches.

table = open_table("sales-*.csv.gz", expect=["price"])
for batch in table.batches():  # reads the files, in flat memory
    batch.column("price")
table = table.loaded()  # keeps the rows, for several passes
"""

import glob
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self

from fastlinear.base.arrays import Array
from fastlinear.base.errors import DataError
from fastlinear.readers.batch import Batch, find_column, require_width
from fastlinear.readers.delimited import DelimitedFile
from fastlinear.readers.options import ReadOptions
from fastlinear.readers.parts import LazyFrame, is_lazy
from fastlinear.readers.typed import Frame, JsonLinesFile, ParquetFile, by_column

BATCH_ROWS = 2**16
BATCH_CELLS = 2**21
COLUMN_BYTES = 2**21
CELL_BYTES = 20  # as text, and parsed
# Spark and its kin leave _SUCCESS and hidden checksums beside their parts, and we a cache or a checkpoint.
NOT_DATA = ".", "_", "fastlinear.blocks", "fastlinear.index", "fastlinear.checkpoint"


class Source(Protocol):
    """One file or frame."""

    name: str
    columns: list[str]
    notes: list[str]

    def batches(self, rows: int, n_jobs: int | None) -> Iterator[Batch]: ...


@dataclass(frozen=True)
class Table:
    """Files or frames, one after another. It can be pickled, and holds no rows of a file until `loaded`."""

    sources: Sequence[Source]
    options: ReadOptions
    n_jobs: int | None = None
    held: Iterable[Batch] | None = None
    batch_bytes: int | None = None  # keeps batches smaller, under a budget of memory

    @property
    def name(self) -> str:
        return self.sources[0].name

    @property
    def columns(self) -> list[str]:
        """The first source's names. The others are matched to them when a column is used."""
        return self.sources[0].columns

    @property
    def notes(self) -> list[str]:
        """What the user should hear about how the files were read."""
        return [note for source in self.sources for note in source.notes]

    def find(self, name: str) -> str:
        """Return the table's spelling of a name, or raise a DataError that lists its columns."""
        if isinstance(source := self.sources[0], DelimitedFile) and source.layout.has_header:
            cure = "If the first line is data, pass header=False and name columns column0, column1, ..."
            return find_column(name, self.columns, self.name, f"Check the name. {cure}")
        return find_column(name, self.columns, self.name)

    def batches(self, rows: int = BATCH_ROWS) -> Iterator[Batch]:
        """Yield every row in order, in batches that are never empty. Each call reads the files afresh."""
        if self.held is not None:
            yield from self.held
            return
        for source in self.sources:
            width = max(1, len(source.columns))
            cells = min(BATCH_CELLS, self.batch_bytes // CELL_BYTES) if self.batch_bytes else BATCH_CELLS
            for batch in source.batches(min(rows, max(2048, cells // width)), self.n_jobs):
                yield from batch.pieces(rows, COLUMN_BYTES)

    def holding(self, batches: Iterable[Batch]) -> Self:
        """Return a table of just these batches."""
        return replace(self, held=[batch for batch in batches if len(batch)])

    def loaded(self) -> Self:
        return self.holding(self.batches())

    def count_rows(self) -> int:
        return sum(map(len, self.batches()))

    def take(self, mask: Array) -> Self:
        """Return a loaded table of the rows where `mask` is true."""
        done = 0
        return self.holding(batch.take(mask[done : (done := done + len(batch))]) for batch in self.batches())

    def split(self) -> list[Self]:
        """Return a table for each file, to be read apart."""
        return [replace(self, sources=[source], held=None) for source in self.sources]


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def expand(pattern: str | os.PathLike[str]) -> list[Path]:
    """Return the files that a path, a folder or a glob names, sorted."""
    path = Path(pattern).expanduser()
    if str(path) == "-" or (path.exists() and not path.is_dir()):
        return [path]
    matches = path.rglob("*") if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    files = sorted(match for match in matches if match.is_file() and not match.name.startswith(NOT_DATA))
    if not files:
        raise DataError(f"No file matches {str(pattern)!r}. Check the path.")
    return files


def _open_file(
    path: Path, listed: bool, options: ReadOptions, expect: Collection[str], n_jobs: int | None
) -> Source:
    start = b""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(64)
        if not start:
            raise DataError(f"{path} is empty. Export the table again.")
    if start.startswith(b"PAR1") or ".parquet" in map(str.lower, path.suffixes[-1:]):
        return ParquetFile(path, options, partitioned=listed)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise DataError(f"{path} is a workbook or a zip archive. Save the table as CSV or Parquet.")
    if start.startswith(b'{"') or {".json", ".jsonl", ".ndjson"} & set(map(str.lower, path.suffixes[-2:])):
        return JsonLinesFile(path, options, n_jobs)
    return DelimitedFile(path, options, expect)


def open_table(
    data: Any, options: ReadOptions | None = None, *, expect: Collection[str] = (), n_jobs: int | None = None
) -> Table:
    """Open a path, a glob, a folder, a pandas, Polars or Arrow table, a dict of columns, or a list of those.

    One record, or a list of them, is a table too.

    `expect` holds names that the table should have: the target, or a model's columns. They show where the
    header is in a file that has a title above it, and that there is none if they are like "column0".
    """
    if isinstance(data, Table):
        return data
    options = options or ReadOptions()
    sources: list[Source] = []
    data = by_column(data)
    for item in data if isinstance(data, list | tuple) else [data]:
        if not is_path(item):
            sources.append((LazyFrame if is_lazy(item) else Frame)(item, options))
            continue
        try:
            for path in expand(item):
                sources.append(_open_file(path, path != Path(item), options, list(map(str, expect)), n_jobs))
        except OSError as error:
            raise DataError(f"{error.filename or item} cannot be read: {error.strerror}.") from None
    if not sources:
        raise DataError("No table was given. Pass a path or a frame.")
    for source in sources:
        require_width(len(source.columns), source.name)
    return Table(sources, options, n_jobs)
