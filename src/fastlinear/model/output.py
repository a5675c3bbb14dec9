"""Batches of rows into a CSV, TSV or Parquet file, chosen by its name."""

import os
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO
lazy import gzip
lazy from compression import zstd

import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import pyarrow.csv as arrow_csv
lazy import pyarrow.parquet as parquet

from fastlinear.base.archive import FilePath, atomic_write
from fastlinear.base.errors import DataError, SettingsError
from fastlinear.readers import arrow

# A spreadsheet runs a cell that starts like this, unless it is just a signed number.
FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"  # noqa: RUF001
SIGNED_NUMBER = r"^ *[+\-][0-9.,]+([eE][+\-]?[0-9]+)? *$"
NOT_WRITTEN = (
    ".json",
    ".jsonl",
    ".ndjson",
    ".xlsx",
    ".xls",
    ".feather",
    ".arrow",
    ".npy",
    ".zip",
    ".bz2",
    ".xz",
)


def write_rows(batches: Iterable[pa.RecordBatch], path: FilePath) -> int:
    """Write one or more batches to `path`, or as CSV to standard output for "-". Return how many rows."""
    suffixes = [suffix.lower() for suffix in Path(path).suffixes[-2:]] or [""]
    if suffixes[-1] in NOT_WRITTEN:
        raise SettingsError(f"Cannot write {suffixes[-1]} files. End the name in .csv, .tsv or .parquet.")
    batches = iter(batches)
    first, rows = next(batches), 0
    with _opened(path, suffixes[-1]) as file:
        if is_parquet := suffixes[-1] in (".parquet", ".pq"):
            labels = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
            writer = parquet.ParquetWriter(file, first.schema, use_dictionary=labels)
        else:
            writer = _CsvWriter(file, "\t" if ".tsv" in suffixes else ",")
        # One batch is written while the next is scored.
        with writer, ThreadPoolExecutor(1) as pool:
            writing: Future[None] | None = None
            for batch in chain([first], batches):
                if writing:
                    writing.result()
                writing = pool.submit(writer.write_batch, _typed_as(first, batch) if is_parquet else batch)
                rows += batch.num_rows
            if writing:
                writing.result()
    return rows


def _typed_as(first: pa.RecordBatch, batch: pa.RecordBatch) -> pa.RecordBatch:
    try:
        return batch if batch.schema == first.schema else batch.cast(first.schema)
    except pa.ArrowException as error:
        raise DataError(
            f"A kept column changes its type between inputs ({error}). Write CSV instead."
        ) from None


@contextmanager
def _opened(path: FilePath, suffix: str) -> Iterator[Any]:
    if os.fspath(path) == "-":
        yield sys.stdout.buffer
        return
    with atomic_write(path) as file:
        if suffix in (".gz", ".zst"):
            with gzip.GzipFile("", "wb", 3, file) if suffix == ".gz" else zstd.ZstdFile(file, "wb") as packed:
                yield packed
        else:
            yield file


class _CsvWriter:
    def __init__(self, file: BinaryIO, separator: str) -> None:
        self.file, self.separator, self.started = file, separator, False

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.file.flush()

    def write_batch(self, batch: pa.RecordBatch) -> None:
        names = _inert(arrow.from_strings(batch.schema.names)).to_pylist()
        options = arrow_csv.WriteOptions(include_header=not self.started, delimiter=self.separator)
        text = pa.BufferOutputStream()
        arrow_csv.write_csv(
            pa.RecordBatch.from_arrays(list(map(_inert, batch.columns)), names), text, options
        )
        unwritten = memoryview(text.getvalue())
        while unwritten:  # standard output may be unbuffered, and then takes what fits
            unwritten = unwritten[self.file.write(unwritten) :]
        self.started = True


def _inert(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before any text that a spreadsheet would run."""
    if pa.types.is_dictionary(cells.type):
        return _inert(cells.dictionary).take(cells.indices)
    if pa.types.is_primitive(cells.type) or pa.types.is_decimal(cells.type):
        return cells
    if pa.types.is_nested(cells.type) or "binary" in str(cells.type):
        cells = pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()])
    cells = cells.cast(pa.string())
    suspect = pc.match_substring_regex(cells, FORMULA)
    if not suspect.true_count:
        return cells
    runs = pc.and_not(suspect, pc.match_substring_regex(cells, SIGNED_NUMBER))
    return pc.if_else(runs, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
