"""Tables and scoring on a Dask cluster. Workers read their own parts, and send back only scores."""

import threading
import warnings
from collections import deque
from collections.abc import Iterator
from dataclasses import fields, replace
from itertools import batched
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.blocks.cluster import Cluster, connected
from fastlinear.kernels.matrix import dense
from fastlinear.model.inputs import Rows, are_paths, files_named
from fastlinear.readers.options import ReadOptions
from fastlinear.readers.parts import (
    PART_BYTES,
    Share,
    Stamp,
    file_shares,
    is_lazy,
    partition_table,
    shared_files,
    text_parts,
    unchanged,
)
lazy from fastlinear.readers.tables import Table, open_table

if TYPE_CHECKING:
    from fastlinear.model.model import Model

_recording = threading.Lock()  # warnings are caught for a whole process


def table_parts(cluster: Cluster, data: Any, table: Table, n_parts: int) -> list[Any]:
    """Start tasks that each return a table of some of the rows. With one part, they are in order."""
    if is_lazy(data):
        partitions = enumerate(cluster.compute(data.to_delayed()))
        return [cluster.submit(partition_table, frame, number, table.options) for number, frame in partitions]
    if are_paths(data):
        return cluster.spread(Share.opened, file_shares(table, files_named(data), n_parts))
    batches = [batch.take(np.arange(len(batch))) for batch in table.batches()]  # a slice pickles its whole
    size = sum(cells.nbytes for batch in batches for cells in batch.columns.values())
    step = ceil(len(batches) / max(n_parts, size / PART_BYTES)) or 1
    empty = replace(table, sources=[_Header(table)], n_jobs=1)
    return cluster.spread(_same, [empty.holding(group) for group in batched(batches, step, strict=False)])


class _Header:
    """A frame without its rows."""

    def __init__(self, table: Table) -> None:
        self.name, self.columns, self.notes = table.name, table.columns, table.notes

    def batches(self, rows: int, n_jobs: int | None) -> Iterator[Any]:
        return iter(())


def _same(table: Table) -> Table:
    return table


def scored_batches(
    model: Model, data: Any, client: Any, options: dict[str, Any], wanted: dict[str, Any]
) -> Iterator[tuple[Rows, Floats]]:
    files = files_named(data) if are_paths(data) else []
    with connected(client, options.get("n_jobs")) as cluster, unchanged(files):
        n_threads = sum(cluster.workers().values())
        parts = _parts(cluster, model, data, files, options, n_threads)
        sent = cluster.submit(_same, replace(model, history=[], learner_state=None))
        running: deque[Any] = deque()
        while parts or running:
            while parts and len(running) < 2 * n_threads:
                running.append(cluster.submit(_score, sent, parts.popleft(), options | {"n_jobs": 1}, wanted))
            ((batches, caught),) = cluster.results([running.popleft()])
            for warning in caught:
                warnings.warn(warning, stacklevel=2)
            yield from batches


def _parts(
    cluster: Cluster, model: Model, data: Any, files: list[str], options: dict[str, Any], n_threads: int
) -> deque[Any]:
    if model.inputs.kind != "table":
        return deque(map(_FilePart, text_parts(files, n_threads)) if files else [data])
    if files:
        return deque(_FilePart((stamp, stamp.path)) for stamp in shared_files(files))
    reading = ReadOptions(
        **{name.name: options[name.name] for name in fields(ReadOptions) if name.name in options}
    )
    return deque(table_parts(cluster, data, open_table(data, reading), n_threads))


class _FilePart:
    def __init__(self, part: tuple[Stamp, Any]) -> None:
        self.stamp, self.source = part


def _score(
    model: Model, part: Any, options: dict[str, Any], wanted: dict[str, Any]
) -> tuple[list[Any], list[Any]]:
    if isinstance(part, _FilePart):
        part.stamp.check_here()
        part = part.source
    batches = []
    with _recording, warnings.catch_warnings(record=True, action="always") as caught:
        for rows, found in model.scored_batches(part, options, **wanted):
            if not wanted.get("with_features"):
                rows = rows._replace(block=rows.block._replace(X=dense(np.empty((len(found), 0)))))
            batches.append((rows, found))
    return batches, [warning.message for warning in caught]
