"""A worker's side of online learning on a cluster: a learner for each of its streams."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.blocks.relay import LostError, Site
from fastlinear.blocks.rows import rows_of
from fastlinear.blocks.seam import Block
from fastlinear.online import state
from fastlinear.online.learner import Learner
from fastlinear.online.state import GRADIENT, LEARNT, PEAK, ROWS, Gradient

ABANDONED_SECONDS = 600  # without a call

type Feed = Callable[[], Iterable[Block]]


class Assignment(NamedTuple):
    feed: Feed
    live: bool
    position: int  # rows to pass over, in a stream that can be read again
    learner: Learner


class Progress(NamedTuple):
    position: int
    ended: bool
    n_columns: int


class Station:
    """A stream that waits is read on request. A live one is read as it comes, on a thread of its own."""

    def __init__(self, assignment: Assignment) -> None:
        self.live, self.learner = assignment.live, assignment.learner
        self.alone = self.learner.settings.sync == "none"
        self.blocks: Iterator[Block] = iter(assignment.feed())
        self.rest: Block | None = None
        self.position, self.ended, self.learns, self.called = 0, False, True, time.monotonic()
        self.lock, self.error = threading.Lock(), list[Exception]()
        if self.live:
            threading.Thread(target=self._follow, name="fastlinear-stream", daemon=True).start()
        else:
            for _ in self._next(assignment.position):
                pass

    def _next(self, n_rows: int) -> Iterator[Block]:
        goal = self.position + n_rows
        while self.position < goal:
            if (block := self.rest or next(self.blocks, None)) is None:
                self.ended = True
                return
            count = min(block.y.size, goal - self.position)
            self.rest = rows_of(block, count, block.y.size) if count < block.y.size else None
            self.position += count
            yield rows_of(block, 0, count)

    def _take(self, block: Block) -> None:
        if self.alone:
            self.learner.learn(block)
        else:
            self.learner.gather(block, self.learns)

    def _follow(self) -> None:
        try:
            for block in self.blocks:
                with self.lock:
                    if self.ended:
                        return
                    self._take(block)
                    self.position += block.y.size
        except Exception as error:
            self.error.append(error)
        self.ended = True

    def read(self, n_rows: int) -> None:
        if self.error:
            raise self.error[0]
        for block in self._next(0 if self.live else n_rows):
            self._take(block)

    def step(self, gradient: Gradient) -> float:
        """Apply all streams' sum, and return how many rows came here while it was in flight."""
        with self.lock:
            late = self.learner.take_gradient()  # their loss counts with the next batch, on every copy alike
            self.learner.apply([gradient])
            state.add_gradient(self.learner.memory.sums[0], late)
            self.learns = True
        return float(late.tally[ROWS])

    @property
    def progress(self) -> Progress:
        return Progress(self.position, self.ended, self.learner.n_columns)


def _stations(site: Site, name: str) -> dict[int, Station]:
    if (stations := site.shelf.get(name)) is None:
        raise LostError
    for station in stations.values():
        station.called = time.monotonic()
    return stations


def start(site: Site, own: dict[int, Assignment], name: str) -> None:
    """After a loss, a stream that is still here is not opened again unless it has run ahead."""
    stations = site.shelf.setdefault(name, {})
    for number, assignment in own.items():
        if (station := stations.get(number)) and (station.live or station.position == assignment.position):
            with station.lock:
                if not station.alone:
                    station.learner, station.learns = assignment.learner, True
        else:
            stations[number] = Station(assignment)

    def in_use() -> bool:
        if not (
            recent := any(time.monotonic() - one.called < ABANDONED_SECONDS for one in stations.values())
        ):
            stop(site, None, name)
        return recent

    site.keep_while(name, in_use)


def stop(site: Site, own: None, name: str) -> None:
    for station in site.shelf.pop(name, {}).values():
        station.ended = True


def step(site: Site, own: None, name: str, gradient: Gradient) -> float:
    return sum(station.step(gradient) for station in _stations(site, name).values())


def count(site: Site, own: None, name: str) -> tuple[float, int]:
    """Return the rows gathered for the next step, and how many streams go on."""
    stations = _stations(site, name).values()
    for station in stations:
        station.read(0)
    going = sum(not station.ended for station in stations)
    return sum(station.learner.memory.sums[0].tally[LEARNT] for station in stations), going


class Gathered(NamedTuple):
    gradient: Gradient
    progress: dict[int, Progress]


def gather(site: Site, own: dict[int, int], name: str, pending: Gradient | None) -> Gathered:
    """Take any step that is pending, read each stream's share of a batch, and hand over the sums."""
    found = []
    for number, station in _stations(site, name).items():
        if pending is not None:
            station.step(pending)
        station.read(own.get(number, 0))
        with station.lock:
            station.learns = False
            found.append(Gathered(station.learner.take_gradient(), {number: station.progress}))
    return reduce(summed, found)


def summed(left: Gathered, right: Gathered) -> Gathered:
    one, other = left.gradient, right.gradient
    slots, places = np.unique(np.append(one.slots, other.slots), return_inverse=True)
    table, mine, theirs = np.zeros((slots.size, 2)), places[: one.slots.size], places[one.slots.size :]
    table[mine] = one.table
    table[theirs, GRADIENT] += other.table[:, GRADIENT]
    table[theirs, PEAK] = np.maximum(table[theirs, PEAK], other.table[:, PEAK])
    return Gathered(Gradient(slots, table, one.tally + other.tally), left.progress | right.progress)


def learn_alone(
    site: Site, own: None, name: str, n_rows: int
) -> dict[int, tuple[Progress, dict[str, Array]]]:
    found: dict[int, Any] = {}
    for number, station in _stations(site, name).items():
        station.read(n_rows)
        with station.lock:
            found[number] = station.progress, station.learner.snapshot()
    return found
