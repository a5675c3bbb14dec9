"""Online learning on a Dask cluster, where each worker has a stream of its own.

Mini-batch   every copy of the learner, and the one here, applies the same sum, so no weights travel
Latency      mu rows of live streams arrive while a sum is in flight: they are predicted, and not learnt
None         each stream has its own learner, and the one here is given copies of them now and then
Source       Dekel, Gilad-Bachrach, Shamir and Xiao, JMLR 13 (2012)
"""

import copy
import operator
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from math import ceil, isqrt
from string import digits
from typing import Any

from fastlinear.base.errors import ClusterError, SettingsError
from fastlinear.blocks.cluster import Cluster
from fastlinear.blocks.relay import LostError
from fastlinear.blocks.seam import add
from fastlinear.online import state, stations
from fastlinear.online.learner import Learner
from fastlinear.online.loop import grown_size
from fastlinear.online.state import LEARNT, ROWS, Gradient
from fastlinear.online.stations import Assignment, Feed, Progress

LATENCIES_IN_BATCH = 10
ROWS_ALONE = 2**19  # between copies of a learner that never communicates
LONGEST_WAIT = 0.5  # between looks at live streams


@dataclass
class Streams:
    """Makes `learner` learn from `feeds`. Whenever it stops, `positions` are the rows that it has taken."""

    cluster: Cluster
    learner: Learner
    feeds: Sequence[Feed]
    live: bool = False
    positions: list[int] = field(default_factory=list)
    on_step: Callable[[], None] = lambda: None
    undisturbed: Callable[[], AbstractContextManager[Any]] = nullcontext
    batch_size: int = field(default=0, init=False)  # the latest
    n_steps: int = field(default=0, init=False)
    n_dropped: int = field(default=0, init=False)

    @property
    def latency(self) -> float:
        """The mean number of rows that have arrived while a sum was in flight."""
        return self.n_dropped / max(self.n_steps, 1)

    def run(self) -> None:
        settings = self.learner.settings
        if settings.latency:
            raise SettingsError("On a cluster the latency is measured. Leave it out.")
        alone = settings.sync == "none"
        if alone and settings.n_workers != len(self.feeds):
            raise SettingsError(f"Each stream has its own learner, so n_workers must be {len(self.feeds)}.")
        if not alone:  # a batch that was left open would count once for each copy
            self.learner.apply(map(state.take_gradient, self.learner.memory.sums[1:]))
        self.name, self.positions = uuid.uuid4().hex, self.positions or [0] * len(self.feeds)
        self.going, self.sites = set(range(len(self.feeds))), dict[str, list[int]]()
        try:
            while self.going:
                try:
                    self._start(alone)
                    (self._learn_alone if alone else self._follow if self.live else self._read)()
                except LostError:
                    self.cluster.note_loss()
        finally:
            with suppress(LostError, ClusterError):
                if self.sites:
                    self._call(stations.stop)

    def _call(self, function: Callable[..., Any], *arguments: Any, combine: Any = add) -> Any:
        return self.cluster.call(function, dict.fromkeys(self.sites), self.name, *arguments, combine=combine)

    def _start(self, alone: bool) -> None:
        """Give each stream that has no worker to the one with fewest."""
        sites = {address: self.sites.get(address, []) for address in self.cluster.workers()}
        for number in sorted(self.going.difference(*sites.values())):
            min(sites.values(), key=len).append(number)
        self.sites = {address: numbers for address, numbers in sites.items() if numbers}

        def assignment(number: int) -> Assignment:
            learner = self._own_learner(number) if alone else copy.copy(self.learner)
            return Assignment(self.feeds[number], self.live, self.positions[number], learner)

        own = {at: {number: assignment(number) for number in numbers} for at, numbers in self.sites.items()}
        self.cluster.call(stations.start, own, self.name, combine=add)

    def _own_learner(self, number: int) -> Learner:
        whole = self.learner
        named = ((key.rstrip(digits), key, array) for key, array in whole.snapshot().items())
        arrays = {f"{name}0": array for name, key, array in named if key == f"{name}{number}"}
        return Learner(replace(whole.settings, n_workers=1), whole.n_columns, whole.n_classes).restore(arrays)

    def _note(self, progress: dict[int, Progress]) -> None:
        for number, (position, ended, n_columns) in progress.items():
            self.positions[number] = position
            self.learner.widen(n_columns)
            if ended:
                self.going.discard(number)

    def _learn_alone(self) -> None:
        while self.going:
            time.sleep(LONGEST_WAIT * self.live)
            found = self._call(stations.learn_alone, ROWS_ALONE, combine=operator.or_)
            arrays: dict[str, Any] = {}
            for number, (_, snapshot) in found.items():
                arrays |= {f"{key.rstrip(digits)}{number}": array for key, array in snapshot.items()}
            with self.undisturbed():
                self._note({number: progress for number, (progress, _) in found.items()})
                self.learner.restore(self.learner.snapshot() | arrays)
            self.on_step()

    def _choose_size(self, automatic: float) -> None:
        size = self.learner.settings.batch_size
        self.batch_size = max(ceil(automatic), len(self.going)) if size == "auto" else int(size)

    def _gather(self, shares: dict[int, int], pending: Gradient | None) -> Gradient:
        own = {at: {k: shares[k] for k in numbers if k in shares} for at, numbers in self.sites.items()}
        gradient, progress = self.cluster.call(
            stations.gather, own, self.name, pending, combine=stations.summed
        )
        with self.undisturbed():
            self._note(progress)
            self.learner.apply([gradient])
            self.n_steps += 1
            self.n_dropped += int(gradient.tally[ROWS] - gradient.tally[LEARNT])
        return gradient

    def _read(self) -> None:
        pending = None
        while self.going:
            # A step costs a round here, so batches grow as fast as regret of the order sqrt(rows) allows.
            self._choose_size(isqrt(self.learner.n_rows))
            share, extra = divmod(self.batch_size, len(self.going))
            pending = self._gather(
                {k: share + (at < extra) for at, k in enumerate(sorted(self.going))}, pending
            )
            self.on_step()

    def _follow(self) -> None:
        late = 0.0
        while self.going:
            latency = max(late, self.latency)
            self._choose_size(max(grown_size(self.learner.n_rows), LATENCIES_IN_BATCH * latency))
            began = time.monotonic()
            while (found := self._call(stations.count))[1] and found[0] < self.batch_size:
                waited = time.monotonic() - began
                time.sleep(min(waited * min(self.batch_size / max(found[0], 1) - 1, 1), LONGEST_WAIT))
                self.on_step()
            late = self._call(stations.step, self._gather({}, None))
            self.on_step()
