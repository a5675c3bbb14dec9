"""Inputs in parts that workers can read apart, and the check that files stay as they are meanwhile."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastlinear.base.errors import DataError
from fastlinear.readers.lines import Source, byte_ranges
from fastlinear.readers.options import ReadOptions
lazy from fastlinear.readers.batch import Batch
lazy from fastlinear.readers.tables import Table
lazy from fastlinear.readers.typed import Frame

PART_BYTES = 2**27


class Stamp(NamedTuple):
    path: str
    size: int
    changed: int

    @classmethod
    def of(cls, name: str) -> Stamp:
        if not (path := Path(name).absolute()).is_file():
            return cls(str(path), -1, 0)
        status = path.stat()
        return cls(str(path), status.st_size, status.st_mtime_ns)

    def check_here(self) -> None:
        """On a worker, which may have its own copy with another date."""
        if (size := Stamp.of(self.path).size) < 0:
            raise DataError(
                f"A worker cannot find {self.path}. Put the file where all workers see that path."
            )
        if size != self.size:
            raise _changed(self.path)


def _changed(path: str) -> DataError:
    return DataError(
        f"{path} changed while it was being read. Wait until it is complete, and run this again."
    )


@contextmanager
def unchanged(files: Sequence[str]) -> Iterator[None]:
    """Raise if a file changes meanwhile. That is then also the cause of any error in reading it."""
    stamps = list(map(Stamp.of, files))

    def check() -> None:
        for stamp in stamps:
            if Stamp.of(stamp.path) != stamp:
                raise _changed(stamp.path) from None

    try:
        yield
    except Exception:
        check()
        raise
    check()


def shared_files(files: Sequence[str]) -> list[Stamp]:
    for name in files:
        if name == "-" or not Path(name).is_file():
            raise DataError(
                f"Workers cannot read {name}, which is a pipe. Save it as a file that they can see."
            )
    return list(map(Stamp.of, files))


def _counts(sizes: Sequence[int], n_parts: int) -> list[int]:
    return [max(1, round(n_parts * size / max(1, sum(sizes)))) for size in sizes]


def text_parts(files: Sequence[str], n_parts: int) -> list[tuple[Stamp, Source]]:
    """Cut files into about this many runs of lines, or a multiple of it if they are large."""
    sizes = [stamp.size for stamp in shared_files(files)]
    counts = _counts(sizes, n_parts * max(1, ceil(sum(sizes) / (n_parts * PART_BYTES))))
    pairs = zip(map(Stamp.of, files), counts, strict=True)
    return [(stamp, source) for stamp, count in pairs for source in byte_ranges(stamp.path, count)]


def is_lazy(data: Any) -> bool:
    """Whether this is a Dask array or frame."""
    return hasattr(type(data), "__dask_graph__")


def client_of(data: Any) -> Any:
    """Return the Dask client that would compute `data`, if it is lazy and there is one."""
    if not is_lazy(data) or (distributed := sys.modules.get("distributed")) is None:
        return None
    try:
        return distributed.default_client()
    except ValueError:
        return None


class LazyFrame:
    """A Dask frame, read a partition at a time."""

    name = "The table"

    def __init__(self, frame: Any, options: ReadOptions, client: Any = None) -> None:
        self.partitions, self.options, self.client = frame.to_delayed(), options, client
        self.columns, self.notes = list(map(str, frame.columns)), list[str]()

    def batches(self, rows: int, n_jobs: int | None) -> Iterator[Batch]:
        for number, partition in enumerate(self.partitions):
            frame = partition.compute(scheduler=self.client)
            yield from partition_table(frame, number, self.options).batches(rows)


def partition_table(frame: Any, number: int, options: ReadOptions) -> Table:
    source = Frame(frame, options)
    source.name = f"Partition {number} of the table"
    return Table([source], options, 1)


@dataclass(frozen=True)
class Share:
    """A share of each batch of a file. A quoted cell may hold a line break, so no reader can skip ahead."""

    table: Table
    stamp: Stamp
    index: int = 0
    count: int = 1

    def opened(self) -> Table:
        self.stamp.check_here()
        return self.table if self.count == 1 else replace(self.table, held=self)

    def __iter__(self) -> Iterator[Batch]:
        for batch in self.table.batches():
            rows = np.arange(*(len(batch) * edge // self.count for edge in (self.index, self.index + 1)))
            if rows.size:
                yield batch.take(rows)


def file_shares(table: Table, files: Sequence[str], n_parts: int) -> list[Share]:
    """Return a part for each file, or several if there are fewer files than parts."""
    stamps = shared_files(files)
    counts = _counts([stamp.size for stamp in stamps], n_parts)
    return [
        Share(replace(one, n_jobs=1), stamp, index, count)
        for one, stamp, count in zip(table.split(), stamps, counts, strict=True)
        for index in range(count)
    ]
