"""Queries to DuckDB, which parses files on its own threads and hands over Arrow batches."""

import glob
import os
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

lazy import duckdb

from fastlinear.base.threads import thread_count

SMALL_FILE_BYTES = 2**19  # is read in less time than a database takes to start


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    """Name one local file, which DuckDB must take for neither a pattern nor an address."""
    return literal(glob.escape(str(path.absolute())))


def _database(**threads: int) -> Any:
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "enable_external_file_cache": False,
        "python_enable_replacements": False,
        "temp_directory": "",
    }
    return duckdb.connect(config=config | threads)


@cache
def _kept_database(_process: int) -> Any:
    """It has no threads, so the process can still fork. A child makes its own."""
    return _database(threads=1, async_threads=0)


def _connect(path: Path | None, n_jobs: int | None) -> Any:
    if path is None or path.stat().st_size < SMALL_FILE_BYTES:
        connection = _kept_database(os.getpid()).cursor()
    else:
        connection = _database(threads=thread_count(n_jobs))
    connection.execute("SET enable_progress_bar = false")
    return connection


def query(sql: str, path: Path, rows: int, n_jobs: int | None) -> Iterator[list[Any]]:
    """Yield the result of reading `path` in order, as lists of columns of at most `rows` cells."""
    with closing(_connect(path, n_jobs)) as connection:
        for batch in connection.sql(sql).to_arrow_reader(rows):
            yield batch.columns


def describe(sql: str, path: Path | None = None, n_jobs: int | None = None) -> dict[str, str]:
    """Return the name and type of each column of a query's result. Give `path` if it is read in full."""
    with closing(_connect(path, n_jobs)) as connection:
        relation = connection.sql(sql)
        return dict(zip(relation.columns, map(str, relation.types), strict=True))
