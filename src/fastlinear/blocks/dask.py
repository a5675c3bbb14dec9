"""The home of rows on a Dask cluster: each block is a task's result, and stays on its worker.

Dask makes a block again when its worker dies. Per-row state cannot be made again, so a workspace that had
some then raises StateLostError. Each thread of a worker is a lane, and takes a share of all its blocks.
"""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple, Self

from fastlinear.base.arrays import Array
from fastlinear.base.errors import ClusterError
from fastlinear.base.threads import in_parallel
from fastlinear.blocks.cluster import Cluster
from fastlinear.blocks.relay import LostError, Site
from fastlinear.blocks.rows import in_turns
from fastlinear.blocks.seam import Block, Part, StateLostError, add
from fastlinear.kernels.matrix import Dense

HOP_WORK = 3e6  # a message and its answer
COLUMN_WORK = 10  # sending one weight over a hop, and a sum back
LOOK_SECONDS = 1.0  # between looks for new workers
WORTH_MOVING = 0.8  # of the busiest thread's work

type Change = Callable[[Block], Block]


class _Size(NamedTuple):
    rows: int
    columns: int
    entries: int
    dense: bool


def _size(block: Block) -> _Size:
    return _Size(*block.X.shape, block.X.values.size, isinstance(block.X, Dense))


def _moved(block: Block) -> Block:
    return block


class _Share(NamedTuple):
    """One worker's part of the rows."""

    blocks: list[tuple[Any, int]]  # the key of each, and its first row
    first_lane: int
    n_lanes: int


class _Layout:
    """Which worker visits which blocks. A home and its views share one."""

    def __init__(self, cluster: Cluster, futures: Sequence[Any]) -> None:
        cluster.workers()
        sizes = cluster.results([cluster.submit(_size, future) for future in futures])
        self.cluster, self.sizes = cluster, [size for size in sizes if size.rows]
        self.futures = [future for future, size in zip(futures, sizes, strict=True) if size.rows]
        self.work = [size.entries + 8 * size.rows for size in self.sizes]
        self.shares: dict[str, _Share] = {}
        self.settle()

    def settle(self) -> None:
        """Wait until every block is on a worker, and even out their work."""
        cluster, moved = self.cluster, False
        while True:
            self.threads, self.looked = cluster.workers(), time.monotonic()
            cluster.finish(self.futures)
            holders = [[at for at in found if at in self.threads] for found in cluster.holders(self.futures)]
            if not all(holders):
                time.sleep(0.05)
                continue
            self.owners = [found[0] for found in holders]
            if moved or (wanted := self._evened(self.threads)) == self.owners:
                break
            for k, address in enumerate(wanted):
                if address != self.owners[k]:
                    self.futures[k] = cluster.submit(_moved, self.futures[k], near=address)
            moved = True
        blocks: dict[str, list[tuple[Any, int]]] = {}
        firsts = accumulate((size.rows for size in self.sizes), initial=0)
        for future, address, first in zip(self.futures, self.owners, firsts, strict=False):
            blocks.setdefault(address, []).append((future.key, first))
        lanes = accumulate(map(self.threads.__getitem__, blocks), initial=0)
        self.shares = {at: _Share(keys, next(lanes), self.threads[at]) for at, keys in blocks.items()}

    def _loads(self, owners: list[str], threads: dict[str, int]) -> dict[str, float]:
        loads = dict.fromkeys(threads, 0.0)
        for address, work in zip(owners, self.work, strict=True):
            loads[address] += work / threads[address]
        return loads

    def _evened(self, threads: dict[str, int]) -> list[str]:
        """Move blocks from busy workers to the idlest, unless that would gain little."""
        owners, loads = list(self.owners), self._loads(self.owners, threads)
        before = max(loads.values())
        for k, work in enumerate(self.work):
            idlest = min(loads, key=lambda address: loads[address] + work / threads[address])
            if loads[idlest] + work / threads[idlest] < 0.99 * loads[owners[k]]:
                loads[owners[k]] -= work / threads[owners[k]]
                loads[idlest] += work / threads[idlest]
                owners[k] = idlest
        return owners if max(loads.values()) < WORTH_MOVING * before else self.owners

    def use_new_workers(self) -> None:
        if time.monotonic() - self.looked < LOOK_SECONDS:
            return
        threads, self.looked = self.cluster.threads(), time.monotonic()
        grown = threads.keys() - self.threads.keys() and threads.keys() >= self.shares.keys()
        if grown and self._evened(threads) != self.owners:
            self.settle()


class DaskHome:
    deals_rows = False

    def __init__(self, layout: _Layout, changes: tuple[Change, ...] = ()) -> None:
        self.layout, self.changes, sizes = layout, changes, layout.sizes
        self.n_rows, self.n_entries = sum(size.rows for size in sizes), sum(size.entries for size in sizes)
        self.n_columns = max((size.columns for size in sizes), default=0)
        self.dense = all(size.dense for size in sizes)
        self.n_lanes = max(1, sum(share.n_lanes for share in layout.shares.values()))
        hops = 1 + (len(layout.shares).bit_length() + 1) // 2 + (len(layout.shares) > 1)
        self.round_cost = hops * (HOP_WORK + COLUMN_WORK * self.n_columns)

    @classmethod
    def of(cls, cluster: Cluster, futures: Sequence[Any]) -> Self:
        """`futures` are tasks that each return a Block, in the order of the rows."""
        return cls(_Layout(cluster, futures))

    @contextmanager
    def workspace(self) -> Iterator[_Workspace]:
        workspace = _Workspace(self)
        try:
            yield workspace
        finally:
            workspace.close()

    def view(self, change: Change, n_lanes: int | None = None) -> Self:
        return type(self)(self.layout, (*self.changes, change))


class _Opening(NamedTuple):
    share: _Share
    n_lanes: int  # on all workers
    changes: tuple[Change, ...]


@dataclass
class _Workspace:
    home: DaskHome
    name: str = ""
    shares: dict[str, _Share] | None = None  # on which it is open
    rounds: int = 0
    has_state: bool = False

    def run[T](
        self,
        task: Callable[..., T],
        *arguments: Any,
        combine: Callable[[T, T], T] = add,
        lanes: int | None = None,
    ) -> T:
        layout = self.home.layout
        layout.use_new_workers()
        while True:
            own: dict[str, Any] = dict.fromkeys(layout.shares)
            if self.shares is not layout.shares:
                self.close()
                if self.has_state:
                    raise StateLostError
                self.name, self.shares, self.rounds = uuid.uuid4().hex, layout.shares, 0
                n_lanes = sum(share.n_lanes for share in self.shares.values())
                own = {at: _Opening(share, n_lanes, self.home.changes) for at, share in self.shares.items()}
            call = self.name, self.rounds, task, arguments, combine
            try:
                result, self.has_state = layout.cluster.call(
                    _round, own, *call, combine=partial(_both, combine)
                )
            except LostError:
                layout.cluster.note_loss()
                layout.settle()
            else:
                self.rounds += 1
                return result

    def close(self) -> None:
        shares, self.shares, cluster = self.shares, None, self.home.layout.cluster
        with suppress(LostError, ClusterError):  # a worker that is not told finds out by itself
            if shares and (left := shares.keys() & self.home.layout.threads.keys()):
                cluster.call(_close, dict.fromkeys(sorted(left)), self.name, combine=add)


def _both[T](combine: Callable[[T, T], T], left: tuple[T, bool], right: tuple[T, bool]) -> tuple[T, bool]:
    return combine(left[0], right[0]), left[1] or right[1]


@dataclass
class _Held:
    """A workspace on one worker."""

    opening: _Opening
    blocks: list[tuple[Block, dict[str, Array], dict[Any, Any]]] = field(default_factory=list)
    rounds: int = 0


def _opened(site: Site, name: str, opening: _Opening) -> _Held:
    held = site.shelf[name] = _Held(opening)
    site.keep_while(name, lambda: opening.share.blocks[0][0] in site.data)
    for key, first_row in opening.share.blocks:
        if (block := site.data.get(key)) is None:
            raise LostError
        block = reduce(
            lambda block, change: change(block), opening.changes, block._replace(first_row=first_row)
        )
        held.blocks.append((block, {}, {}))
    return held


def _round(
    site: Site,
    opening: _Opening | None,
    name: str,
    number: int,
    task: Callable[..., Any],
    arguments: tuple[Any, ...],
    combine: Callable[[Any, Any], Any],
) -> tuple[Any, bool]:
    held = _opened(site, name, opening) if opening else site.shelf.get(name)
    if held is None or held.rounds != number:
        raise LostError
    held.rounds += 1
    share, count = held.opening.share, held.opening.n_lanes
    results = in_parallel(lambda k: task(_Lane(held, share.first_lane + k, count), *arguments), share.n_lanes)
    return reduce(combine, results), any(state for _, state, _ in held.blocks)


def _close(site: Site, own: None, name: str) -> None:
    site.shelf.pop(name, None)


@dataclass(slots=True)
class _Lane:
    held: _Held
    index: int
    count: int

    def __iter__(self) -> Iterator[Part]:
        share = self.held.opening.share
        for block, state, scratch in self.held.blocks:
            thread = self.index - share.first_lane
            first, last = (len(block.y) * edge // share.n_lanes for edge in (thread, thread + 1))
            if first < last:
                yield Part(block, first, last, state, scratch)

    def mingled(self) -> Iterator[Part]:
        return in_turns(parts) if (parts := list(self)) else iter(())
