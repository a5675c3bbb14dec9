"""Data of each kind into a home on disk. The input is read once."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
lazy import pyarrow as pa

from fastlinear.base.ahead import ahead
from fastlinear.blocks.cache import Cache, write_cache
from fastlinear.blocks.disk import Budget, DiskHome
from fastlinear.blocks.seam import Block
from fastlinear.blocks.spool import Pickled, Spool
from fastlinear.kernels.checks import check_rows
from fastlinear.model.inputs import are_paths, files_named
from fastlinear.readers.formats import Libsvm
from fastlinear.readers.tables import Table
from fastlinear.training import loading
from fastlinear.training.loading import TrainingRows
from fastlinear.training.pieces import Seen, Settling, settled_text, table_piece, text_pieces
from fastlinear.training.recipe import Recipe
lazy from fastlinear.features.featuriser import Featuriser
lazy from fastlinear.features.plan import Statistics, make_plan, merge
lazy from fastlinear.features.spec import FeatureSpec
lazy from fastlinear.readers.batch import Batch


def load_rows(data: Any, recipe: Recipe, budget: Budget) -> TrainingRows:
    if loading.is_table(recipe):
        return _table_rows(data, recipe, budget)
    rows, cache = (_text_rows if are_paths(data) else _matrix_rows)(data, recipe, budget)
    if recipe.splitting.holdout is None:
        return rows
    assert isinstance(rows.home, DiskHome)
    y, done = np.empty(rows.home.n_rows), 0
    arranged = np.concatenate([stored.mapped().y.copy() for stored in rows.home.blocks])
    for run in cache.order:  # so that the same rows are held out as in memory
        y[run] = arranged[done : (done := done + y[run].size)]
    return replace(rows, held=cache.arranged(recipe.splitting.held_rows(y, rows.classes is not None, None)))


def _text_rows(data: Any, recipe: Recipe, budget: Budget) -> tuple[TrainingRows, Cache]:
    text, seen, guess = loading.open_text(data, recipe, budget.n_threads), Seen(), None

    def pieces() -> Iterator[Block]:
        nonlocal guess
        for block in text_pieces(text, recipe, seen):
            if guess is None:  # the first lines nearly always show whether columns count from 0 or 1
                guess = min(text.lowest, 1) if isinstance(text.format, Libsvm) else 0
            yield Settling(None, block.X.shape[1], guess)(block)

    classifies = recipe.task == "classification"
    cache = write_cache(pieces(), budget.block_bytes, budget.folder, lambda: classifies * seen.labels.size)
    inputs, settling = settled_text(text.format, seen, recipe, files_named(data))
    home = DiskHome(cache.blocks, budget).view(replace(settling, base=settling.base - (guess or 0)))
    notes = loading.doubts(seen.labels, settling.classes, recipe)
    return TrainingRows(inputs, settling.classes, home, notes=notes), cache


def _matrix_rows(data: Any, recipe: Recipe, budget: Budget) -> tuple[TrainingRows, Cache]:
    inputs, block = loading.open_matrix(data, recipe)
    classes, y = loading.coded(block.y, recipe.task)
    n_classes = 0 if classes is None else classes.size
    check_rows(block.X, 0, y.size, np.empty(y.size))  # while rows still have their own numbers
    cache = write_cache([block._replace(y=y)], budget.block_bytes, budget.folder, lambda: n_classes)
    notes = loading.doubts(y, classes, recipe)
    return TrainingRows(inputs, classes, DiskHome(cache.blocks, budget), notes=notes), cache


class _Spooled:
    """Batches in a file, with the cells that have been parsed. A column that is not used is not read."""

    def __init__(self, folder: Path | None) -> None:
        self.spool, self.batches = Spool(folder), list[Pickled]()

    def put(self, batch: Batch) -> Pickled:
        # A slice would take all of its parent along.
        own = {
            name: pa.concat_arrays([cells]) if cells.get_total_buffer_size() > 1.5 * cells.nbytes else cells
            for name, cells in batch.columns.items()
        }
        return self.spool.pickle((replace(batch, columns=own), batch.memo))

    def __iter__(self) -> Iterator[Batch]:
        for pickled in self.batches:
            batch, batch.memo = pickled.load()
            yield batch


@dataclass(frozen=True)
class _SpooledTable(Table):
    folder: Path | None = None

    def holding(self, batches: Iterable[Batch]) -> Self:
        held = _Spooled(self.folder)
        held.batches += (held.put(batch) for batch in batches if len(batch))
        return replace(self, held=held)


def _table_rows(data: Any, recipe: Recipe, budget: Budget) -> TrainingRows:
    opened, spec = loading.open_source(data, recipe, budget.n_threads)
    table = _SpooledTable(opened.sources, opened.options, opened.n_jobs, folder=budget.folder)
    table = replace(table, batch_bytes=budget.block_bytes // 2)
    held = keys = None
    if recipe.splitting.divides or any(getattr(source, "is_pipe", False) for source in table.sources):
        featuriser, held, keys = loading.learn_table(table := table.loaded(), spec, recipe.splitting)
    else:
        featuriser, table = _learn_while_spooling(table, spec)
    seen, batches = Seen(), (batch for batch in table.batches())

    def pieces() -> Iterator[Block]:
        work = ahead(batches, lambda batch: table_piece(featuriser, recipe, batch), budget.n_threads)
        with closing(work) as transformed:
            for block, found in transformed:
                seen.merge(found)
                yield block

    cache = write_cache(pieces(), budget.block_bytes, budget.folder, lambda: featuriser.target.n_classes)
    home, held, keys = DiskHome(cache.blocks, budget), cache.arranged(held), cache.arranged(keys)
    pa.default_memory_pool().release_unused()
    return loading.table_rows(featuriser, seen.tally, seen.labels, home, held, keys, recipe)


def _learn_while_spooling(table: _SpooledTable, spec: FeatureSpec) -> tuple[Featuriser, _SpooledTable]:
    plan, held, statistics = make_plan(table, spec), _Spooled(table.folder), Statistics(0, [])
    batches = (batch for batch in table.batches())
    work = ahead(batches, lambda batch: (plan.observe(batch), held.put(batch)), table.n_jobs or 1)
    with closing(work) as observed:
        for found, pickled in observed:
            statistics = merge(statistics, found)
            held.batches.append(pickled)
    pa.default_memory_pool().release_unused()
    return plan.finish(statistics), replace(table, held=held)
