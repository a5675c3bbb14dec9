"""Queries to DuckDB, which parses files on its own threads and hands over Arrow batches."""

import glob
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

lazy import duckdb

from fastlinear.base.threads import thread_count


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    """Name one local file, which DuckDB must take for neither a pattern nor an address."""
    return literal(glob.escape(str(path.absolute())))


def connect(n_jobs: int | None) -> Any:
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "enable_external_file_cache": False,
        "python_enable_replacements": False,
        "temp_directory": "",
        "threads": thread_count(n_jobs),
    }
    connection = duckdb.connect(config=config)
    connection.execute("SET enable_progress_bar = false")
    return connection


def query(sql: str, rows: int, n_jobs: int | None) -> Iterator[list[Any]]:
    """Yield the result in order, as lists of columns of at most `rows` cells."""
    with closing(connect(n_jobs)) as connection:
        for batch in connection.sql(sql).to_arrow_reader(rows):
            yield batch.columns


def describe(sql: str, n_jobs: int | None) -> dict[str, str]:
    """Return the name and type of each column of a query's result."""
    with closing(connect(n_jobs)) as connection:
        relation = connection.sql(sql)
        return dict(zip(relation.columns, map(str, relation.types), strict=True))
