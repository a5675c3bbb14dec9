"""A worker's side of a call to all workers: pass it down a tree, do its own share, and send one sum up.

Calls go around Dask's task graph. It repeats a task whose result it loses, and may move one to another
worker, and either would corrupt the state that our calls change. Here a call runs at most once.
"""

import asyncio
import pickle
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
lazy from distributed.protocol.pickle import dumps

from fastlinear.base.threads import single_threaded_blas

OPERATION = "fastlinear"
BRANCHES = 4
SWEEP_SECONDS = 5.0


class Site:
    """What a call is given of the worker that it runs on."""

    def __init__(self, worker: Any) -> None:
        self.data, self.loop = worker.data, asyncio.get_running_loop()  # the results of Dask's tasks, by key
        self.shelf: dict[str, Any] = {}  # what earlier calls have left

    def keep_while(self, name: str, in_use: Callable[[], bool]) -> None:
        """Drop an item of the shelf once it is out of use, since a client that dies cannot say so."""

        def look() -> None:
            if name in self.shelf and in_use():
                self.loop.call_later(SWEEP_SECONDS, look)
            else:
                self.shelf.pop(name, None)

        self.loop.call_soon_threadsafe(self.loop.call_later, SWEEP_SECONDS, look)


class LostError(Exception):
    """A worker is gone, or no longer has what an earlier call left there."""


type Stop = tuple[str, bytes]  # a worker's address, and what the call says to it alone


def subtrees(stops: Sequence[Stop]) -> list[Sequence[Stop]]:
    """Split the workers after the first into runs, each led by one that the first calls."""
    rest, count = stops[1:], min(BRANCHES, len(stops) - 1)
    return [rest[len(rest) * branch // count : len(rest) * (branch + 1) // count] for branch in range(count)]


def install(dask_worker: Any) -> None:
    site = Site(dask_worker)

    async def handler(call: bytes, stops: Sequence[Stop]) -> dict[str, bytes]:
        return await _relay(dask_worker, site, call, stops)

    dask_worker.handlers.setdefault(OPERATION, handler)


async def _relay(worker: Any, site: Site, call: bytes, stops: Sequence[Stop]) -> dict[str, bytes]:
    """Return the pickled result, or the pickled error of the first worker that has one."""

    async def ask(subtree: Sequence[Stop]) -> Any:
        try:
            reply = await getattr(worker.rpc(subtree[0][0]), OPERATION)(call=call, stops=subtree)
        except OSError:
            raise LostError from None
        return opened(reply)

    try:
        function, arguments, combine = pickle.loads(call)
        own = partial(_share, function, site, pickle.loads(stops[0][1]), arguments)
        shares = [*map(asyncio.create_task, map(ask, subtrees(stops))), asyncio.to_thread(own)]
        *others, mine = await asyncio.gather(*shares, return_exceptions=True)
        for result in mine, *others:
            if isinstance(result, BaseException):
                raise result
        return {"result": dumps(reduce(combine, others, mine))}
    except Exception as error:
        return {"error": dumps(error)}


def _share(function: Callable[..., Any], site: Site, own: Any, arguments: tuple[Any, ...]) -> Any:
    with single_threaded_blas(), np.errstate(all="ignore"):  # as a fit runs on the machine that leads it
        return function(site, own, *arguments)


def opened(reply: dict[str, bytes]) -> Any:
    if "error" in reply:
        raise pickle.loads(reply["error"])
    return pickle.loads(reply["result"])
