"""Blocks cut into runs of rows, and put together again."""

from collections.abc import Iterator, Sequence

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.blocks.seam import Block, Part
from fastlinear.kernels.matrix import Csr, Matrix, csr, dense

TURN_ENTRIES = 2**15  # take several times as long as the Python around them


def rows_of(block: Block, start: int, stop: int) -> Block:
    """Return a run of rows without copying them."""
    X = block.X
    if isinstance(X, Csr):
        entries = slice(X.indptr[start], X.indptr[stop])
        X = csr(
            X.values[entries], X.indices[entries], X.indptr[start : stop + 1] - entries.start, X.n_columns
        )
    else:
        X = dense(X.values[start:stop])
    y, weight, offset, fold = (None if column is None else column[start:stop] for column in block[1:-1])
    assert y is not None
    return Block(X, y, weight, offset, fold, block.first_row + start)


def n_bytes(block: Block) -> int:
    return sum(array.nbytes for array in (*block.X, *block[1:]) if isinstance(array, np.ndarray))


def runs(block: Block, count: int) -> Iterator[Block]:
    """Cut a block into this many runs of about as many rows each, or into fewer if none may be empty."""
    count = min(count, n_rows := len(block.y))
    for run in range(count):
        yield rows_of(block, n_rows * run // count, n_rows * (run + 1) // count)


def in_turns(parts: Sequence[Part]) -> Iterator[Part]:
    """Yield a short run of each part in turn, until all their rows have been yielded."""
    spans = [(part, part.start, part.stop - part.start) for part in parts]
    work = min(size + part.block[0].values.size * size // len(part.block.y) for part, _, size in spans)
    turns = 1 if len(parts) == 1 else max(1, work // TURN_ENTRIES)
    for turn in range(turns):
        for part, first, size in spans:
            part.start, part.stop = first + size * turn // turns, first + size * (turn + 1) // turns
            if part.start < part.stop:
                yield part


def joined(blocks: Sequence[Block]) -> Block:
    """Copy blocks into one, as wide as the widest."""

    def column(name: str, usual: float) -> Array | None:
        parts = [getattr(block, name) for block in blocks]
        if all(part is None for part in parts):
            return None
        pairs = zip(blocks, parts, strict=True)
        return np.concatenate(
            [np.full(len(block.y), usual) if part is None else part for block, part in pairs]
        )

    X, y = _stacked([block.X for block in blocks]), np.concatenate([block.y for block in blocks])
    return Block(X, y, column("weight", 1.0), column("offset", 0.0), column("fold", 0), blocks[0].first_row)


def _stacked(matrices: list[Matrix]) -> Matrix:
    values, sparse = np.concatenate([X.values for X in matrices]), [X for X in matrices if isinstance(X, Csr)]
    if not sparse:
        return dense(values)
    firsts = np.cumulative_sum([X.values.size for X in sparse], include_initial=True)
    indptr = np.concatenate([firsts[:1], *(X.indptr[1:] + firsts[k] for k, X in enumerate(sparse))])
    return csr(values, np.concatenate([X.indices for X in sparse]), indptr, max(X.n_columns for X in sparse))
