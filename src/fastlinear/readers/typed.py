"""Tables whose cells have types: Parquet and JSON Lines files, and frames in memory."""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sized
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
lazy import duckdb
lazy import pyarrow as pa

from fastlinear.base.errors import DataError
from fastlinear.readers import arrow, duck
from fastlinear.readers.batch import Batch, Named, shown
from fastlinear.readers.delimited import text_lines
from fastlinear.readers.options import ReadOptions


class _QueriedFile:
    format: str
    columns: list[str]
    sql: str

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.name, self.options = path.absolute(), str(path), options
        self.notes: list[str] = []

    def _explain(self) -> None:
        """Raise a plainer error than DuckDB's, if one can be found."""

    @contextmanager
    def _worded_errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:
            self._explain()
            cause = shown(str(error).partition("\n")[0], 400)
            raise DataError(
                f"{self.name} cannot be read as {self.format}: {cause}. Export it again."
            ) from None

    def batches(self, rows: int, n_jobs: int | None) -> Iterator[Batch]:
        done = 0
        with self._worded_errors():
            for cells in duck.query(self.sql, self.path, rows, n_jobs):
                positions = np.arange(done, done := done + len(cells[0]))
                yield Batch(
                    dict(zip(self.columns, cells, strict=True)), positions, Named(self.name), self.options
                )


class ParquetFile(_QueriedFile):
    format = "Parquet"

    def __init__(self, path: Path, options: ReadOptions, partitioned: bool) -> None:
        """With `partitioned`, folders named like year=2024 add columns."""
        super().__init__(path, options)
        source = f"FROM read_parquet({duck.path_literal(path)}, hive_partitioning={partitioned})"
        self.sql = (
            f"SELECT COLUMNS(lambda name: NOT starts_with(name, '__index_level_')) {source}"  # pandas' index
        )
        with self._worded_errors():
            self.columns = list(duck.describe(self.sql))


class JsonLinesFile(_QueriedFile):
    format = "JSON Lines"

    def __init__(self, path: Path, options: ReadOptions, n_jobs: int | None) -> None:
        super().__init__(path, options)
        source = f"{duck.path_literal(path)}, records=true, hive_partitioning=false"
        every_key = (
            "sample_size=-1, maximum_depth=2, field_appearance_threshold=0, map_inference_threshold=-1"
        )
        with self._worded_errors():
            types = duck.describe(f"FROM read_json({source}, {every_key})", path, n_jobs)
        # Strings stay as written, so that dates are read by the same rules as in any other table.
        columns = ", ".join(
            f"{duck.literal(name)}: '{kind if kind in ('BIGINT', 'DOUBLE', 'BOOLEAN') else 'VARCHAR'}'"
            for name, kind in types.items()
        )
        self.columns = list(types)
        self.sql = f"FROM read_json({source}, columns={{{columns}}})"
        self._refuse_twin_keys(n_jobs)

    def _refuse_twin_keys(self, n_jobs: int | None) -> None:
        """DuckDB renames a key that differs from another only in case, and then finds nothing under it."""
        lowered = set(map(str.lower, self.columns))
        for name in self.columns:
            key, _, suffix = name.rpartition("_")
            if suffix.isdecimal() and key.lower() in lowered and key not in self.columns:
                batches = self.batches(2**16, n_jobs)
                if not any(arrow.present(batch.columns[name]).any() for batch in batches):
                    raise DataError(f"{self.name} has the key {shown(key)} in two letter cases. Respell one.")

    def _explain(self) -> None:
        for number, line in enumerate(text_lines(self.path, self.name), 1):
            with suppress(ValueError, RecursionError):
                if line.isspace() or isinstance(json.loads(line), dict):
                    continue
            if number == 1 and line.startswith("["):  # DuckDB reads an array of objects too
                return
            raise DataError(
                f"{self.name}, line {number}: {shown(line.strip())} is not a JSON object. "
                "Correct the line, or remove it."
            )


def _is_record(item: Any) -> bool:
    return isinstance(item, Mapping) and all(
        isinstance(cell, str) or not isinstance(cell, Sized) for cell in item.values()
    )


def by_column(data: Any) -> Any:
    """Turn one record or a list of them, as a service receives, into columns. Other data passes through."""
    records = data if isinstance(data, list) else [data]
    if not records or not all(map(_is_record, records)):
        return data
    return {name: [record.get(name) for record in records] for name in dict.fromkeys(chain(*records))}


def _from_objects(cells: Any) -> Any:
    """A list whose objects are of several types becomes the strings that a CSV file would hold."""
    if not isinstance(cells, list | tuple):
        return cells
    with suppress(pa.ArrowException, OverflowError):
        return pa.array(cells, from_pandas=True)
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def _from_pandas(series: Any) -> arrow.Cells:
    """Objects of several types, intervals and periods become the strings that a CSV file would hold."""
    with suppress(pa.ArrowException, OverflowError):
        cells = pa.array(series, from_pandas=True)
        if not isinstance(getattr(cells.type, "value_type", cells.type), pa.BaseExtensionType):
            return cells
    return pa.array(series.astype(object).map(str).where(series.notna()), pa.string(), from_pandas=True)


def arrow_table(frame: Any) -> Any:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        return pa.table([_from_pandas(series) for _, series in frame.items()], list(map(str, frame.columns)))
    try:
        if isinstance(frame, Mapping):
            return pa.table(list(map(_from_objects, frame.values())), list(map(str, frame)))
        return pa.table(frame.collect() if hasattr(frame, "collect") else frame)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"This {type(frame).__name__} is not a table ({error}). Pass a path, a glob, or a pandas, "
            "Polars or Arrow table. Arrays go to FastLinearClassifier and FastLinearRegressor."
        ) from None


def _plain(kind: Any) -> Any:
    """Return the type without string views, which few of Arrow's functions take."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _plain(kind.value_type))
    return pa.large_string() if pa.types.is_string_view(kind) else kind


class Frame:
    name = "The table"

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self.table, self.options = arrow_table(frame), options
        self.columns: list[str] = self.table.column_names
        self.notes: list[str] = []
        for name, count in Counter(self.columns).most_common(1):
            if count > 1:
                raise DataError(f"The table has {count} columns named {shown(name)}. Rename them.")

    def batches(self, rows: int, n_jobs: int | None) -> Iterator[Batch]:
        for start in range(0, self.table.num_rows, rows):
            part = self.table.slice(start, rows)
            columns = {}
            for name, chunks in zip(self.columns, part.columns, strict=True):
                if (kind := _plain(chunks.type)) != chunks.type:
                    chunks = chunks.cast(kind)
                columns[name] = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
            yield Batch(columns, np.arange(start, start + part.num_rows), Named(self.name, 0), self.options)
