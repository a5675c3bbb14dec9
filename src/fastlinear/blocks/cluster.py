"""A Dask cluster as we use it: calls to all its workers, tasks that make data, and its faults in words."""

import asyncio
import logging
import signal
import time
import warnings
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from typing import Any

lazy import distributed
lazy from distributed.protocol.pickle import dumps

from fastlinear.base import release
from fastlinear.base.errors import ClusterError, SettingsError
from fastlinear.base.extras import require_extra
from fastlinear.base.threads import thread_count
from fastlinear.blocks import relay
from fastlinear.blocks.relay import LostError

LOCAL = "local"
CONNECT_SECONDS = 10
PATIENCE_SECONDS = 120  # with no worker at all
WATCH_SECONDS = 0.5
MOST_LOSSES = 10  # beyond one for each worker


@contextmanager
def connected(client: Any, n_jobs: int | None = None) -> Iterator[Cluster]:
    """Use a Client, connect to a scheduler's address, or for "local" start a worker for each thread."""
    require_extra("dask")
    with ExitStack() as stack:
        if client == LOCAL:
            with _deaf_to_interrupts():
                client = stack.enter_context(local_cluster(thread_count(n_jobs)))
        if isinstance(client, str) or hasattr(client, "scheduler_address"):
            try:
                client = distributed.Client(client, timeout=CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise ClusterError(
                    f"No Dask scheduler answers at {client} ({error}). Give an address such as "
                    f"tcp://host:8786, or {LOCAL!r}."
                ) from None
            stack.enter_context(client)
        if not isinstance(client, distributed.Client) or client.asynchronous:
            raise SettingsError(f"client must be a Dask Client, an address or {LOCAL!r}, not {client!r}.")
        yield Cluster(client)


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """Ctrl-C reaches every process of the terminal, and is for the client alone to act on.

    The threads that start meanwhile inherit the mask, and so does each worker that they ever start.
    """
    with ExitStack() as stack:
        if hasattr(signal, "pthread_sigmask"):
            before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def local_cluster(n_workers: int, **options: Any) -> Any:
    usual = {"threads_per_worker": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    return distributed.LocalCluster(
        n_workers=n_workers,
        host="127.0.0.1",
        dashboard_address=None,
        # Without a dashboard Dask still serves its health page, by default on every interface.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        **usual | options,
    )


class Cluster:
    def __init__(self, client: Any) -> None:
        self.client = client
        self.checked: set[str] = set()
        self.losses = self.calls = self.bytes_sent = self.bytes_received = 0

    def workers(self) -> dict[str, int]:
        """Return the threads of each worker, once there is one and all run this release."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(LostError):
                if threads := self.threads():
                    self._check(threads.keys() - self.checked)
                    return threads
            time.sleep(0.1)
        raise ClusterError(f"The cluster has had no workers for {PATIENCE_SECONDS} s. Start some.")

    def threads(self) -> dict[str, int]:
        return dict(sorted(self._await(self.client.nthreads).items()))

    def _check(self, addresses: set[str]) -> None:
        if not addresses:
            return
        found = self._run(release.version, sorted(addresses))
        for address, version in found.items():
            if version != release.VERSION:
                theirs = "no fastlinear" if isinstance(version, Exception) else f"fastlinear {version}"
                raise ClusterError(
                    f"The worker at {address} has {theirs}, but this is fastlinear {release.VERSION}. "
                    "Install the same release on every worker."
                )
        for address, error in self._run(relay.install, sorted(addresses)).items():
            if error:
                raise ClusterError(f"The worker at {address} cannot load fastlinear ({error}). Reinstall it.")
        self.checked |= addresses

    def _run(self, function: Callable[..., Any], addresses: list[str], *arguments: Any) -> dict[str, Any]:
        found = self._await(
            lambda: self.client.run(function, *arguments, workers=addresses, on_error="return"), addresses
        )
        if any(isinstance(result, OSError) for result in found.values()):
            raise LostError
        return found

    def call[T](
        self,
        function: Callable[..., T],
        own: Mapping[str, Any],
        *arguments: Any,
        combine: Callable[[T, T], T],
    ) -> T:
        """Run function(site, own[address], *arguments) on these workers, and combine the results in order.

        After a LostError, any of the workers may or may not have run it.
        """
        stops = [(address, dumps(value)) for address, value in own.items()]
        call, root = dumps((function, arguments, combine)), stops[0][0]
        message = {"op": relay.OPERATION, "call": call, "stops": stops}
        reply = self._await(
            lambda: self.client.scheduler.broadcast(msg=message, workers=[root], on_error="ignore"), list(own)
        )
        if root not in reply:
            raise LostError
        self.calls += 1
        self.bytes_sent += len(call)
        self.bytes_received += len(reply[root].get("result", b""))
        return relay.opened(reply[root])

    def note_loss(self) -> None:
        self.losses += 1
        if self.losses > MOST_LOSSES + len(self.checked) // 2:
            raise ClusterError(
                f"Workers were lost {self.losses} times in one fit. Read their logs: most often they need "
                "more memory, or cannot reach each other."
            )
        time.sleep(min(0.05 * 2**self.losses, 2.0))  # for the scheduler to hear of it

    def submit(self, function: Callable[..., Any], *arguments: Any, near: str | None = None) -> Any:
        """Start a task that Dask may repeat, and does when the worker that holds its result dies."""
        wish = {} if near is None else {"workers": [near], "allow_other_workers": True}
        with self._submitting():
            return self.client.submit(function, *arguments, pure=False, **wish)

    def compute(self, delayed: Sequence[Any]) -> list[Any]:
        """Start the tasks of Dask's lazy values."""
        with self._submitting():
            return self.client.compute(list(delayed))

    @contextmanager
    def _submitting(self) -> Iterator[None]:
        with self._worded(), warnings.catch_warnings():
            # Rows from the client's memory must stay with the scheduler, or they would die with a worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            yield

    def spread(self, function: Callable[..., Any], parts: Sequence[Any], *arguments: Any) -> list[Any]:
        """Start function(part, *arguments) for each part, on the workers in turn."""
        workers = self.workers()
        turns = [
            at for turn in range(max(workers.values())) for at, threads in workers.items() if turn < threads
        ]
        return [self.submit(function, part, *arguments, near=at) for part, at in zip(parts, cycle(turns))]

    def results(self, futures: Sequence[Any]) -> list[Any]:
        """Wait for tasks, and return their results or raise the first one's error."""
        self.finish(futures)
        with self._worded():
            return self.client.gather(list(futures))

    def finish(self, futures: Sequence[Any]) -> None:
        for future in futures:
            while not future.done():
                with suppress(TimeoutError), self._worded():
                    future.exception(timeout=4 * WATCH_SECONDS)  # waits, and fetches no result
                if not future.done():
                    self.workers()
            if future.status != "finished":
                with self._worded():
                    future.result()

    def holders(self, futures: Sequence[Any]) -> list[Sequence[str]]:
        """Return the workers that hold each task's result just now."""
        found = self._await(lambda: self.client.who_has(futures))
        return [sorted(found.get(future.key, ())) for future in futures]

    def _await[T](self, start: Callable[[], Awaitable[T]], needed: Sequence[str] = ()) -> T:
        """Wait for an answer, but no longer than the scheduler and the `needed` workers are there."""
        client = self.client

        async def watched() -> T:
            answer = asyncio.ensure_future(start())
            roll_call: asyncio.Future[Any] | None = None
            try:
                while not (await asyncio.wait([answer], timeout=WATCH_SECONDS))[0]:
                    if client.status != "running":
                        raise ConnectionError
                    if roll_call and roll_call.done() and not roll_call.result().keys() >= set(needed):
                        raise LostError
                    if needed and (roll_call is None or roll_call.done()):
                        roll_call = asyncio.ensure_future(client.nthreads())
                return answer.result()
            finally:
                for pending in filter(None, (answer, roll_call)):
                    pending.cancel()

        with self._worded():
            if client.status != "running":
                raise ConnectionError
            try:
                return client.sync(watched)
            except OSError:
                raise ConnectionError from None

    @contextmanager
    def _worded(self) -> Iterator[None]:
        try:
            yield
        except distributed.KilledWorker:
            raise ClusterError(
                "Each worker that took one part of the data died. Give them more memory, or smaller parts."
            ) from None
        except Exception as error:
            broken = ConnectionError, CancelledError, distributed.comm.CommClosedError
            if self.client.status == "running" and not isinstance(error, broken):
                raise
            raise ClusterError(
                "The connection to the Dask scheduler was lost, so the work cannot go on. Start the cluster "
                "again, and run this again. A checkpoint keeps a fit's progress."
            ) from None
