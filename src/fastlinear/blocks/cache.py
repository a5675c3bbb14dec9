"""Blocks on disk, and how a stream of rows becomes them."""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.blocks.rows import joined, n_bytes, rows_of, runs
from fastlinear.blocks.seam import Block
from fastlinear.blocks.spool import Extent, Spool
from fastlinear.kernels.matrix import Csr, Dense

STATE_BYTES = 80  # that a fit keeps for each row, and so part of a block's size
CLASS_BYTES = 24
MIXED_BLOCKS = 32  # that each give a run of rows to a block of the mixed cache
UNEVEN = 3.0  # times the spread of the blocks' mean labels that chance would give


class Stored(NamedTuple):
    """Where the arrays of a block lie."""

    matrix: list[Extent]  # the values and, if they are sparse, the indices and indptr
    columns: list[Extent | None]  # y, weight, offset and fold
    shape: tuple[int, int]
    first_row: int

    def mapped(self) -> Block:
        values, *sparse = (extent.mapped() for extent in self.matrix)
        X = Csr(values, sparse[0], sparse[1], self.shape[1]) if sparse else Dense(values)
        columns: list[Any] = [extent and extent.mapped() for extent in self.columns]
        return Block(X, *columns)._replace(first_row=self.first_row)

    @property
    def extents(self) -> list[Extent]:
        return [*self.matrix, *filter(None, self.columns)]


def store(spool: Spool, block: Block, known: Iterable[tuple[Array, Extent]] = ()) -> Stored:
    """Write a block's arrays, but for those that are `known` to lie on disk already."""
    places = {(array.ctypes.data, array.dtype, array.shape): extent for array, extent in known}

    def extent(array: Array) -> Extent:
        return places.get((array.ctypes.data, array.dtype, array.shape)) or spool.write(array)

    matrix = [extent(array) for array in block.X if isinstance(array, np.ndarray)]
    columns = [None if array is None else extent(array) for array in block[1:-1]]
    return Stored(matrix, columns, block.X.shape, block.first_row)


def arrays_of(block: Block) -> list[Array]:
    """In the order of `Stored.extents`."""
    return [array for array in (*block.X, *block[1:]) if isinstance(array, np.ndarray)]


class Cache(NamedTuple):
    blocks: list[Stored]
    order: list[slice]  # the runs of the stream's rows, as the blocks have them

    def arranged(self, per_row: Array | None) -> Array | None:
        """Put what is known of each row of the stream in the blocks' order."""
        return None if per_row is None else np.concatenate([per_row[run] for run in self.order])


def write_cache(
    pieces: Iterable[Block], block_bytes: int, folder: Path | None = None, n_classes: Callable[[], int] = int
) -> Cache:
    """Write rows as blocks of about this size, of which each resembles the whole.

    `n_classes` tells how many classes have been met so far, since each adds to a row's state.
    """
    spool, blocks, labels, n_rows = Spool(folder), [], [], 0
    for block in _evened(pieces, block_bytes, n_classes):
        blocks.append(store(spool, block._replace(first_row=n_rows)))
        with np.errstate(all="ignore"):  # the fit reports labels that are too large
            labels.append((block.y.size, block.y.mean(), block.y.var()))
        n_rows += block.y.size
    if len(blocks) < 2 or not _uneven(*np.array(labels).T):
        return Cache(blocks, [slice(n_rows)])
    return _mixed(blocks, Spool(folder))


def _evened(pieces: Iterable[Block], block_bytes: int, n_classes: Callable[[], int]) -> Iterator[Block]:
    def weight(block: Block) -> int:
        return n_bytes(block) + (STATE_BYTES + CLASS_BYTES * max(n_classes() - 2, 0)) * block.y.size

    waiting: list[Block] = []
    size = 0
    for piece in pieces:
        for run in runs(piece, 1 + 2 * weight(piece) // block_bytes):
            if waiting and size + weight(run) > 1.25 * block_bytes:
                yield joined(waiting)
                waiting, size = [], 0
            waiting.append(run)
            size += weight(run)
    if waiting:
        yield joined(waiting)


def _uneven(sizes: Array, means: Array, variances: Array) -> bool:
    """Dual ascent takes one block at a time, and is slow if a block's labels are unlike the others'."""
    with np.errstate(all="ignore"):
        between = sizes @ (means - np.average(means, weights=sizes)) ** 2 / (sizes.size - 1)
        return bool(between > UNEVEN * np.average(variances, weights=sizes))


def _mixed(blocks: list[Stored], spool: Spool) -> Cache:
    """Make each block of runs from all over the stream. Solvers shuffle the rows within a block."""
    n_groups, mixed, order = -(-len(blocks) // MIXED_BLOCKS), [], []
    for group in (blocks[first::n_groups] for first in range(n_groups)):
        for share in range(len(group)):
            parts = []
            for place, stored in enumerate(group):
                turn = (share + place) % len(group)
                start, stop = (stored.shape[0] * edge // len(group) for edge in (turn, turn + 1))
                parts.append(joined([rows_of(stored.mapped(), start, stop)]))  # a copy, which frees the map
                order.append(slice(stored.first_row + start, stored.first_row + stop))
            if (block := joined(parts)).y.size:
                mixed.append(store(spool, block))
    firsts = accumulate((stored.shape[0] for stored in mixed), initial=0)
    return Cache([stored._replace(first_row=next(firsts)) for stored in mixed], order)
