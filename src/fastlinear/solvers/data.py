"""A workspace as solvers use it: it picks the number of lanes for each round, and counts the work.

Work is counted on the longest lane, serial parts included, in units of one sparse entry read and used.
Every choice between methods rests on these counts and never on a clock, so that fits repeat exactly.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from math import inf
from typing import Any

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.blocks.seam import Block, Home, Lane, Part, Workspace, add
from fastlinear.kernels.columns import places_of, take_columns

ROUND_WORK = 20_000  # the Python around a round
LANE_WORK = 60_000  # waking threads and waiting for them, at each level of their tree
LANE_PYTHON_WORK = 10_000  # lanes take turns at this
ROW_WORK = 8  # starting a row, and its loss
DENSE_ENTRY_WORK = 0.4
FLOP_WORK = 0.03  # in a matrix product, in float64

_view_numbers = count()


@dataclass
class Meter:
    work: float = 0.0
    passes: float = 0.0
    most_passes: float = inf
    deadline: float = inf

    def exhausted(self) -> bool:
        """Whether the user's own limit is reached."""
        return self.passes >= self.most_passes - 1e-9 or time.perf_counter() >= self.deadline


@dataclass(frozen=True)
class _Narrowing:
    columns: Array
    places: Array
    number: int = field(default_factory=lambda: next(_view_numbers))


@dataclass(frozen=True)
class Data:
    home: Home
    workspace: Workspace
    outputs: int
    n_columns: int
    n_entries: int
    meter: Meter
    narrowing: _Narrowing | None = None

    @classmethod
    def of(cls, home: Home, workspace: Workspace, outputs: int = 1) -> Data:
        return cls(home, workspace, outputs, home.n_columns, home.n_entries, Meter())

    def narrowed(self, columns: Array, n_entries: int) -> Data:
        """The same rows and per-row state, with only these columns."""
        narrowing = _Narrowing(columns, places_of(columns, self.n_columns))
        return replace(self, n_columns=len(columns), n_entries=n_entries, narrowing=narrowing)

    @property
    def size(self) -> int:
        """The number of weights."""
        return (self.n_columns + 1) * self.outputs

    @cached_property
    def product_work(self) -> float:
        """Of multiplying the matrix, or its transpose, by the weights."""
        per_entry = DENSE_ENTRY_WORK if self.home.dense else 1.0
        if self.outputs > 1:
            per_entry += self.outputs * (3 * FLOP_WORK if self.home.dense else 0.25)
        return self.n_entries * per_entry + self.home.n_rows * ROW_WORK * self.outputs

    def lanes_for(self, work: float, result_size: float = 0.0) -> int:
        """As many as make the longest lane, with the waking and adding up that each one costs, shortest."""
        if not self.home.deals_rows:
            return self.home.n_lanes
        if work < 2 * LANE_WORK:
            return 1
        lanes, most = 1, min(self.home.n_lanes, self.home.n_rows)
        while lanes < most and work / lanes - work / (more := min(2 * lanes, most)) > (
            LANE_WORK + result_size + (more - lanes) * LANE_PYTHON_WORK
        ):
            lanes = more
        return lanes

    def cost(self, work: float, result_size: float = 0.0, lanes: int | None = None) -> float:
        """The work of a round on its longest lane."""
        lanes = lanes or self.lanes_for(work, result_size)
        joining = (lanes - 1).bit_length() * (LANE_WORK + result_size) + (lanes - 1) * LANE_PYTHON_WORK
        return work / lanes + joining + ROUND_WORK + self.home.round_cost

    @cached_property
    def pass_cost(self) -> float:
        return self.cost(2 * self.product_work, self.size)

    def run[T](
        self,
        task: Callable[..., T],
        *arguments: Any,
        work: float,
        result_size: float = 0.0,
        lanes: int | None = None,
        combine: Callable[[T, T], T] = add,
    ) -> T:
        lanes = lanes or self.lanes_for(work, result_size)
        if self.narrowing:
            # Each part's copy of the columns is kept, so the parts must stay the same from round to round.
            lanes = self.lanes_for(4 * self.product_work, self.size)
            task, arguments = _on_columns, (self.narrowing, task, *arguments)
        self.meter.work += self.cost(work, result_size, lanes)
        return self.workspace.run(task, *arguments, combine=combine, lanes=lanes)

    def run_pass[T](self, task: Callable[..., T], *arguments: Any, products: float = 2.0) -> T:
        """Run a round that reads the matrix and returns a sum as large as the weights."""
        self.meter.passes += min(products, 1.0) * self.n_entries / max(1, self.home.n_entries)
        return self.run(task, *arguments, work=products * self.product_work, result_size=self.size)

    def run_rows[T](self, task: Callable[..., T], *arguments: Any) -> T:
        """Run a round that reads only per-row state."""
        return self.run(task, *arguments, work=self.home.n_rows * ROW_WORK * self.outputs)

    def charge(self, serial_work: float) -> None:
        self.meter.work += serial_work


@dataclass(slots=True)
class _NarrowPart(Part):
    whole: Part

    def array(self, name: str, *trailing: int, dtype: Any = np.float64) -> Array:
        return self.whole.array(name, *trailing, dtype=dtype)[self.whole.rows]


@dataclass
class _NarrowLane:
    lane: Lane
    narrowing: _Narrowing
    index: int
    count: int

    def __iter__(self) -> Iterator[Part]:
        columns, places, number = self.narrowing.columns, self.narrowing.places, self.narrowing.number
        for part in self.lane:
            whole = part.block
            for stale in [key for key in list(part.scratch) if key[0] == "columns" and key[1] != number]:
                part.scratch.pop(stale, None)
            if (X := part.scratch.get(key := ("columns", number, part.start, part.stop))) is None:
                X = part.scratch[key] = take_columns(whole.X, part.start, part.stop, columns, places)
            offset = None if whole.offset is None else whole.offset[part.rows]
            block = Block(X, whole.y[part.rows], offset=offset, first_row=whole.first_row + part.start)
            yield _NarrowPart(block, 0, part.stop - part.start, part.state, part.scratch, part)


def _on_columns[T](lane: Lane, narrowing: _Narrowing, task: Callable[..., T], *arguments: Any) -> T:
    return task(_NarrowLane(lane, narrowing, lane.index, lane.count), *arguments)
