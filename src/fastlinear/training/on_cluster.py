"""Data of each kind into a home on a Dask cluster. Workers read and featurise their own parts."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import reduce
from itertools import accumulate, batched, pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.blocks.cluster import Cluster
from fastlinear.blocks.dask import DaskHome
from fastlinear.blocks.rows import joined, n_bytes, runs
from fastlinear.blocks.seam import Block
from fastlinear.kernels.matrix import csr
from fastlinear.model.inputs import are_paths, files_named
from fastlinear.model.on_cluster import table_parts
from fastlinear.readers.formats import TextFormat
from fastlinear.readers.lines import Source
from fastlinear.readers.parts import PART_BYTES, LazyFrame, Stamp, file_shares, shared_files, text_parts
from fastlinear.training import loading
from fastlinear.training.loading import TrainingRows
from fastlinear.training.pieces import Seen, Settling, settled_text, table_piece, text_pieces
from fastlinear.training.recipe import Recipe
from fastlinear.training.splitting import Splitting
lazy from fastlinear.features.featuriser import Featuriser
lazy from fastlinear.features.plan import Plan, Statistics, make_plan, merge
lazy from fastlinear.features.target import Target
lazy from fastlinear.readers.batch import Batch
lazy from fastlinear.readers.sparse_text import SparseText
lazy from fastlinear.readers.tables import Table

MERGED_AT_ONCE = 8
NO_ROWS = Block(csr(np.empty(0), np.empty(0, np.uint32), np.zeros(1), 0), np.empty(0))


def load_rows(data: Any, recipe: Recipe, cluster: Cluster) -> TrainingRows:
    n_parts = sum(cluster.workers().values())
    if are_paths(data):
        shared_files(files_named(data))
    if loading.is_table(recipe):
        return _table_rows(data, recipe, cluster, n_parts)
    if are_paths(data):
        layout, files = loading.open_text(data, recipe, 1).format, files_named(data)
        read = cluster.spread(_read_text, text_parts(files, n_parts), layout, recipe)
        seen = _merged(cluster, Seen.merge, [cluster.submit(itemgetter(1), part) for part in read])
        inputs, settling = settled_text(layout, seen, recipe, files)
        classes, blocks = settling.classes, [cluster.submit(_settled, part, settling) for part in read]
    else:
        inputs, block = loading.open_matrix(data, recipe)
        classes, y = loading.coded(block.y, recipe.task)
        parts = runs(block._replace(y=y), max(n_parts, n_bytes(block) // PART_BYTES))
        seen, blocks = Seen(y), cluster.spread(joined, [[part] for part in parts])
    home, held = DaskHome.of(cluster, blocks), None
    if recipe.splitting.holdout is not None:
        y = np.concatenate(cluster.results([cluster.submit(itemgetter(1), block) for block in blocks]))
        held = recipe.splitting.held_rows(y, classes is not None, None)
    return TrainingRows(inputs, classes, home, held, notes=loading.doubts(seen.labels, classes, recipe))


def _merged(cluster: Cluster, combine: Any, futures: list[Any]) -> Any:
    """Merge tasks' results as a tree, in order."""
    while len(futures) > MERGED_AT_ONCE:
        groups = batched(futures, MERGED_AT_ONCE, strict=False)
        futures = [cluster.submit(_merge_copies, combine, list(group)) for group in groups]
    return _merge_copies(combine, cluster.results(futures))


def _merge_copies(combine: Any, values: list[Any]) -> Any:
    return reduce(combine, map(deepcopy, values))  # merging works in place, and Dask may repeat a task


def _read_text(part: tuple[Stamp, Source], layout: TextFormat, recipe: Recipe) -> tuple[Block, Seen]:
    part[0].check_here()
    pieces = list(text_pieces(SparseText(part[1], layout, n_jobs=1), recipe, seen := Seen()))
    return joined(pieces or [NO_ROWS]), seen


def _settled(read: tuple[Block, Seen], settling: Settling) -> Block:
    return settling(read[0])


def _table_rows(data: Any, recipe: Recipe, cluster: Cluster, n_parts: int) -> TrainingRows:
    table, spec = loading.open_source(data, recipe, recipe.settings.n_jobs)
    for source in table.sources:
        if isinstance(source, LazyFrame):
            source.client = cluster.client
    parts = [cluster.submit(_loaded, part) for part in table_parts(cluster, data, table, n_parts)]
    plan, splitting = make_plan(table, spec), recipe.splitting
    target = held = keys = None
    masks: Sequence[Array | None] = [None] * len(parts)
    if splitting.divides:
        columns = [plan.draft.target.column, *map(table.find, filter(None, [splitting.column]))]
        thin = cluster.results([cluster.submit(_thin, part, plan, columns) for part in parts])
        target, held, keys = _divided(
            table, thin, _origins(data, table, n_parts) or range(len(thin)), plan, splitting
        )
        plan = make_plan(table, replace(spec, task=target.task))
        if held is not None:
            edges = accumulate((sum(map(len, batches)) for batches in thin), initial=0)
            masks = [held[start:stop] for start, stop in pairwise(edges)]
    observed = [cluster.submit(_observe, part, plan, mask) for part, mask in zip(parts, masks, strict=True)]
    featuriser = plan.finish(_merged(cluster, merge, observed))
    featuriser = replace(featuriser, target=target or featuriser.target)
    made = [cluster.submit(_transform, part, featuriser, recipe) for part in parts]
    seen = _merged(cluster, Seen.merge, [cluster.submit(itemgetter(1), part) for part in made])
    home = DaskHome.of(cluster, [cluster.submit(itemgetter(0), part) for part in made])
    return loading.table_rows(featuriser, seen.tally, seen.labels, home, held, keys, recipe)


def _origins(data: Any, table: Table, n_parts: int) -> list[int]:
    """Number the file that each part is a share of."""
    shares = file_shares(table, files_named(data), n_parts) if are_paths(data) else []
    return list(accumulate(int(share.index == 0) for share in shares))


def _divided(
    table: Table, thin: list[list[Batch]], origins: Sequence[int], plan: Plan, splitting: Splitting
) -> tuple[Target, Array | None, Array | None]:
    """Split the rows in the order of their files, as in memory, and answer in the order of the parts."""
    found = [
        (origin, batch) for origin, part in zip(origins, thin, strict=True) for batch in part if len(batch)
    ]
    order = list(range(len(found)))
    if len(set(origins)) < len(origins):  # the parts of one file take turns at its rows
        order.sort(key=lambda k: (found[k][0], found[k][1].rows[0]))
    target, *per_row = loading.divided(table.holding(found[k][1] for k in order), plan.draft, splitting)
    edges = accumulate((len(found[k][1]) for k in order), initial=0)
    spans = sorted(zip(order, pairwise(edges), strict=True))
    held, keys = (
        None if values is None else np.concatenate([values[slice(*span)] for _, span in spans])
        for values in per_row
    )
    return target, held, keys


def _loaded(table: Table) -> Table:
    return table.loaded()


def _thin(table: Table, plan: Plan, columns: list[str]) -> list[Batch]:
    """The columns that decide which rows are held out."""
    return [
        replace(batch, columns={name: batch.column(name) for name in columns}).take(np.arange(len(batch)))
        for batch in map(plan.draft.labelled, table.batches())
    ]


def _observe(table: Table, plan: Plan, held: Array | None) -> Statistics:
    if held is not None:
        table = table.holding(map(plan.draft.labelled, table.batches())).take(~held)
    return reduce(merge, map(plan.observe, table.batches()), Statistics(0, []))


def _transform(table: Table, featuriser: Featuriser, recipe: Recipe) -> tuple[Block, Seen]:
    pieces = [table_piece(featuriser, recipe, batch) for batch in table.batches()]
    blocks = [block for block, _ in pieces if block.y.size]
    return joined(blocks or [NO_ROWS]), reduce(Seen.merge, (seen for _, seen in pieces), Seen())
