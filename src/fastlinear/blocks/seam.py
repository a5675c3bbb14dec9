"""What a solver may know about where rows live.

A *block* is a unit of storage. A *lane* is a unit of concurrency: it visits parts of blocks in turn.
A solver writes a module-level function of a lane, and a workspace runs it on every lane:

    def total_weight(lane):
        return sum(part.block.weight[part.rows].sum() for part in lane)

    with home.workspace() as workspace:
        workspace.run(total_weight)

Functions, arguments and results must be picklable, and a part is valid only until the next is asked for.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.kernels.matrix import Matrix


class Block(NamedTuple):
    """Rows to train on. A class label is its position among the sorted classes, as a float."""

    X: Matrix
    y: Floats
    weight: Floats | None = None
    offset: Floats | None = None  # one for each row, or rows x classes
    fold: Array | None = None  # a small integer for each row, by which views pick rows to hold out
    first_row: int = 0  # in the whole data, for messages and seeds


@dataclass(slots=True)
class Part:
    """Rows `start` to `stop` of a block. Other lanes may hold other rows of the same block meanwhile.

    Instead of those rows, every part of one `run` may take those places in one permutation of the block.
    """

    block: Block
    start: int
    stop: int
    state: dict[str, Array]  # the workspace's arrays for this block, each with an entry for every row
    scratch: dict[Any, Any]  # what can be worked out again; a home may empty it between visits

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)

    def array(self, name: str, *trailing: int, dtype: Any = np.float64) -> Array:
        """Return the block's per-row array of this name, which starts as zeros."""
        if (array := self.state.get(name)) is None:
            array = self.state.setdefault(name, np.zeros((self.block.X.shape[0], *trailing), dtype))
        return array


class Lane(Protocol):
    index: int
    count: int  # of lanes in this run

    def __iter__(self) -> Iterator[Part]: ...


def mingled(lane: Lane) -> Iterator[Part]:
    """Visit a lane's rows in short parts that alternate between its blocks, where it offers that.

    Dual steps on one block alone fit the weights to that block, and the blocks are then slow to agree.
    """
    return getattr(lane, "mingled", lane.__iter__)()


class StateLostError(Exception):
    """Per-row state died with a worker. The home has recovered, and a new workspace can be opened.

    A round before which there was no state, such as a workspace's first, is just run again instead.
    """


def add(left: Any, right: Any) -> Any:
    """Combine two lanes' results by adding them: tuples item by item, arrays in place."""
    if isinstance(left, tuple):
        sums = [add(*pair) for pair in zip(left, right, strict=True)]
        return left._make(sums) if hasattr(left, "_make") else tuple(sums)
    if left is None or right is None:
        return right if left is None else left
    left += right
    return left


class Workspace(Protocol):
    """One fit's use of a home, which holds that fit's per-row state."""

    def run[T](
        self,
        task: Callable[..., T],
        *arguments: Any,
        combine: Callable[[T, T], T] = add,
        lanes: int | None = None,
    ) -> T:
        """Call task(lane, *arguments) on every lane, and combine the results in a fixed order.

        `lanes` is how many the work can keep busy. A home whose lanes are tied to blocks ignores it.
        """
        ...


class Home(Protocol):
    """Where the blocks of one data set live."""

    n_rows: int
    n_columns: int
    n_entries: int  # stored values
    dense: bool
    n_lanes: int
    deals_rows: bool  # whether lanes share one block, so that any number of them can take any rows
    round_cost: float  # what a `run` costs beyond its arithmetic, in stored values read by one lane

    def workspace(self) -> AbstractContextManager[Workspace]: ...

    def view(self, change: Callable[[Block], Block], n_lanes: int | None = None) -> Home:
        """Return a home of the same rows whose blocks have other labels, weights or offsets.

        `change` is picklable and leaves X alone. `n_lanes` lowers the lanes of a home that deals rows.
        """
        ...
