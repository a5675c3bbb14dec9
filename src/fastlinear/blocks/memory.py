"""The home of rows that fit in memory: one block, shared by threads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from fastlinear.base.arrays import Array
from fastlinear.base.threads import in_parallel, stop_if_cancelled, thread_count
from fastlinear.blocks.seam import Block, Part, add
from fastlinear.kernels.matrix import Dense

PART_ENTRIES = 2**22  # keeps a kernel call short enough for Ctrl-C to be heard


class MemoryHome:
    deals_rows = True
    round_cost = 0.0

    def __init__(self, block: Block, n_jobs: int | None = None) -> None:
        self.block = block
        self.n_rows, self.n_columns = block.X.shape
        self.n_entries = block.X.values.size
        self.dense = isinstance(block.X, Dense)
        self.n_lanes = thread_count(n_jobs)
        self.part_rows = max(1, PART_ENTRIES * self.n_rows // (self.n_entries + 8 * self.n_rows + 1))

    @contextmanager
    def workspace(self) -> Iterator[_Workspace]:
        yield _Workspace(self)

    def view(self, change: Callable[[Block], Block], n_lanes: int | None = None) -> MemoryHome:
        return MemoryHome(change(self.block), n_lanes or self.n_lanes)


@dataclass
class _Workspace:
    home: MemoryHome
    state: dict[str, Array] = field(default_factory=dict)
    scratch: dict[Any, Any] = field(default_factory=dict)

    def run[T](
        self,
        task: Callable[..., T],
        *arguments: Any,
        combine: Callable[[T, T], T] = add,
        lanes: int | None = None,
    ) -> T:
        if lanes == 1:
            return task(_Lane(self, 0, 1), *arguments)
        count = max(1, min(lanes or self.home.n_lanes, self.home.n_lanes, self.home.n_rows))

        def fold(first: int, last: int) -> T:
            """Halves start and are combined side by side, so neither is a serial step for each lane."""
            if last - first == 1:
                return task(_Lane(self, first, count), *arguments)
            edges = first, (first + last) // 2, last
            return combine(*in_parallel(lambda half: fold(edges[half], edges[half + 1]), 2))

        return fold(0, count)


@dataclass(slots=True)
class _Lane:
    workspace: _Workspace
    index: int
    count: int

    def __iter__(self) -> Iterator[Part]:
        workspace, home = self.workspace, self.workspace.home
        first, last = home.n_rows * self.index // self.count, home.n_rows * (self.index + 1) // self.count
        step = home.part_rows
        for start in range(first, last, step):
            stop_if_cancelled()
            yield Part(home.block, start, min(start + step, last), workspace.state, workspace.scratch)
