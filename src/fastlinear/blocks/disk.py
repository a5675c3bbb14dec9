"""The home of rows that do not fit in memory: blocks in a file, of which each thread maps a few at a time.

What the budget has to spare holds per-row state first, then scratch, then blocks. The rest of the state
lives in a file too. None of that changes a result.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.base.memory import resident_bytes
from fastlinear.base.threads import in_parallel, stop_if_cancelled, thread_count
from fastlinear.blocks.cache import STATE_BYTES, Stored, arrays_of, store
from fastlinear.blocks.rows import in_turns
from fastlinear.blocks.seam import Block, Part, add
from fastlinear.blocks.spool import Extent, Spool
from fastlinear.kernels.matrix import Matrix

LEAST_BLOCK, LARGEST_BLOCK = 2**15, 2**24
BLOCKS_IN_BUDGET, BLOCKS_FOR_LANE = 48, 16  # so that the lanes' blocks take at most half of it
RESERVE = 150_000_000  # for the compiler, and a Hessian
COLUMN_BYTES = 300  # of the solver's copies of the weights
VISIT_WORK = 200_000  # mapping a block and its state
MINGLED_BLOCKS = 4
MOST_MAPPED_BLOCKS = 4096  # systems limit a process's maps


@dataclass(frozen=True)
class Budget:
    """The memory for the whole process, and the sizes that follow from it."""

    total: int
    n_jobs: int | None = None
    folder: Path | None = None  # for files, or None for the system's

    @property
    def block_bytes(self) -> int:
        return min(max(self.total // BLOCKS_IN_BUDGET, LEAST_BLOCK), LARGEST_BLOCK)

    @property
    def n_threads(self) -> int:
        return max(1, min(thread_count(self.n_jobs), self.total // (BLOCKS_FOR_LANE * self.block_bytes)))


class _Allowance:
    """The bytes that may stay in memory between visits, shared by a home and its views."""

    def __init__(self, n_bytes: int) -> None:
        self.left, self.lock = n_bytes, threading.Lock()

    def take(self, n_bytes: int, leaving: int = 0) -> bool:
        with self.lock:
            if granted := n_bytes + leaving <= self.left:
                self.left -= n_bytes
        return granted

    def give(self, n_bytes: int) -> None:
        with self.lock:
            self.left += n_bytes


class DiskHome:
    deals_rows = False

    def __init__(self, blocks: list[Stored], budget: Budget, allowance: _Allowance | None = None) -> None:
        self.blocks, self.budget = blocks, budget
        self.n_rows = sum(stored.shape[0] for stored in blocks)
        self.n_columns = max((stored.shape[1] for stored in blocks), default=0)
        self.n_entries = sum(int(np.prod(stored.matrix[0].shape)) for stored in blocks)
        self.dense = all(len(stored.matrix) == 1 for stored in blocks)
        self.n_lanes = max(1, min(budget.n_threads, len(blocks)))
        self.round_cost = VISIT_WORK * len(blocks) / self.n_lanes
        self.allowance = allowance

    @contextmanager
    def workspace(self) -> Iterator[_Workspace]:
        places = [_Place() for _ in self.blocks]
        workspace = _Workspace(self, self._allowance(), Spool(self.budget.folder), places)
        try:
            yield workspace
        finally:
            workspace.allowance.give(sum(place.taken + place.scratch_bytes for place in workspace.places))
            workspace.places.clear()
            workspace.spool.file.close()

    def view(self, change: Callable[[Block], Block], n_lanes: int | None = None) -> Self:
        """Write only the arrays that `change` replaces."""
        spool, blocks = Spool(self.budget.folder), []
        for stored in self.blocks:
            stop_if_cancelled()
            block = stored.mapped()
            blocks.append(store(spool, change(block), zip(arrays_of(block), stored.extents, strict=True)))
        same_width = all(stored.shape[1] == self.n_columns for stored in blocks)
        return type(self)(blocks, self.budget, self._allowance() if same_width else None)

    def _allowance(self) -> _Allowance:
        if self.allowance is None:
            visiting = (MINGLED_BLOCKS + 2) * self.n_lanes * self.budget.block_bytes
            spare = self.budget.total - resident_bytes() - visiting - RESERVE - COLUMN_BYTES * self.n_columns
            self.allowance = _Allowance(spare // 2)  # the allocator holds on to more than is in use
        return self.allowance


@dataclass
class _Place:
    """What a workspace has of one block between visits."""

    state: dict[str, Array | Extent] = field(default_factory=dict)
    scratch: dict[Any, Any] = field(default_factory=dict)
    block: Block | None = None  # if it stays mapped
    taken: int = 0
    scratch_bytes: int = 0


@dataclass
class _Workspace:
    home: DiskHome
    allowance: _Allowance
    spool: Spool
    places: list[_Place]
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def run[T](
        self,
        task: Callable[..., T],
        *arguments: Any,
        combine: Callable[[T, T], T] = add,
        lanes: int | None = None,
    ) -> T:
        # Dual ascent is many times slower if it meets the blocks in one order, or on one lane, in each pass.
        count, order = self.home.n_lanes, self.random.permutation(len(self.places)).tolist()

        def share(index: int) -> T:
            return task(_Lane(self, order[index::count], index, count), *arguments)

        return reduce(combine, in_parallel(share, count))

    def put_away(self, number: int, part: _Part) -> None:
        """Keep in memory what the allowance covers, and write out the new state that it does not."""
        place, allowance, block = self.places[number], self.allowance, Block(*part.block)
        for name in part.state.dropped:
            if isinstance(gone := place.state.pop(name, None), np.ndarray):
                allowance.give(gone.nbytes)
                place.taken -= gone.nbytes
        for name in part.state.keys() - place.state.keys():
            array = part.state[name]
            fits = allowance.take(array.nbytes)
            place.state[name] = array if fits else self.spool.write(array)
            place.taken += array.nbytes * fits
        held = sum(array.nbytes for array in place.state.values() if isinstance(array, np.ndarray))
        state_to_come = max(STATE_BYTES - held // len(block.y), 0) * self.home.n_rows
        allowance.give(place.scratch_bytes)
        place.scratch_bytes = _bytes_in(list(place.scratch.values()))
        if not allowance.take(place.scratch_bytes, state_to_come):
            place.scratch, place.scratch_bytes = {}, 0
        size = _bytes_in(block)
        if place.block is None and number < MOST_MAPPED_BLOCKS and allowance.take(size, 2 * state_to_come):
            place.block, place.taken = block, place.taken + size


def _bytes_in(value: Any) -> int:
    return sum(map(_bytes_in, value)) if isinstance(value, tuple | list) else getattr(value, "nbytes", 0)


class _WatchedBlock(Block):
    """Many rounds touch only per-row state, so a matrix is fetched once a task has asked for one."""

    to_fetch: list[Extent]

    @property
    def X(self) -> Matrix:
        while self.to_fetch:
            self.to_fetch.pop(0).read_ahead()
        return self[0]


class _State(dict[str, Array]):
    """The arrays that a visit has asked for. Those that it has not may still be dropped."""

    def __init__(self) -> None:
        self.dropped: set[str] = set()

    def pop(self, name: str, default: Any = None) -> Any:
        self.dropped.add(name)
        return super().pop(name, default)


@dataclass(slots=True)
class _Part(Part):
    state: _State
    place: _Place
    following: list[_Place]  # what takes its place, and is read ahead

    def array(self, name: str, *trailing: int, dtype: Any = np.float64) -> Array:
        if name not in self.state:
            kept = None if name in self.state.dropped else self.place.state.get(name)
            for place in self.following:
                if isinstance(coming := place.state.get(name), Extent):
                    coming.read_ahead()
            if isinstance(kept, Extent):
                kept = kept.mapped(writable=True)
            self.state[name] = np.zeros((len(self.block.y), *trailing), dtype) if kept is None else kept
        return self.state[name]


@dataclass(slots=True)
class _Lane:
    workspace: _Workspace
    numbers: list[int]  # of its blocks
    index: int
    count: int

    def __iter__(self) -> Iterator[Part]:
        return self._parts(1)

    def mingled(self) -> Iterator[Part]:
        return self._parts(MINGLED_BLOCKS)

    def _parts(self, at_once: int) -> Iterator[Part]:
        count = -(-len(self.numbers) // at_once)
        windows = [self.numbers[first::count] for first in range(count)]
        for window, coming in pairwise([*windows, []]):
            stop_if_cancelled()
            parts = [self._part(number, coming[turn : turn + 1]) for turn, number in enumerate(window)]
            yield from in_turns(parts)
            for number, part in zip(window, parts, strict=True):
                self.workspace.put_away(number, part)

    def _part(self, number: int, following: list[int]) -> _Part:
        blocks, places = self.workspace.home.blocks, self.workspace.places
        block = _WatchedBlock(*places[number].block or blocks[number].mapped())
        block.to_fetch = [extent for after in following for extent in blocks[after].extents]
        place, coming = places[number], [places[after] for after in following]
        return _Part(block, 0, len(block.y), _State(), place.scratch, place, coming)
