"""One pool of threads for kernels that release the GIL."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from numbers import Integral

lazy from threadpoolctl import OpenBLASController, ThreadpoolController

from fastlinear.base.errors import SettingsError

MOST_THREADS = 1024


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None is the usable cores within OMP_NUM_THREADS; negatives count back from all."""
    cores = os.process_cpu_count() or 1
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return min(cores, int(limit)) if limit.isdecimal() and int(limit) else cores
    if not isinstance(n_jobs, Integral) or n_jobs == 0 or n_jobs > MOST_THREADS:
        raise SettingsError(f"n_jobs must be None, -1 or from 1 to {MOST_THREADS}, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, cores + 1 + n_jobs)


@cache
def _pool() -> ThreadPoolExecutor:
    # Threads start on demand, so the ceiling costs nothing and nested calls cannot starve.
    return ThreadPoolExecutor(4 * MOST_THREADS, "fastlinear")


class _Local(threading.local):
    cancelled: tuple[threading.Event, ...] = ()


_local = _Local()


def stop_if_cancelled() -> None:
    """Abandon this thread's share of an `in_parallel` call that has failed or was interrupted elsewhere."""
    for event in _local.cancelled:
        if event.is_set():
            raise _Cancelled


class _Cancelled(BaseException):
    pass


def in_parallel[T](task: Callable[[int], T], count: int) -> list[T]:
    """Return [task(0), ..., task(count - 1)], each run on a thread of its own, the first on this one.

    No task is still running when this returns or raises. Long tasks call `stop_if_cancelled` as they go.
    """
    if count == 1:
        return [task(0)]
    cancel = threading.Event()
    watched = (*_local.cancelled, cancel)

    def share(index: int) -> T:
        _local.cancelled = watched
        return task(index)

    futures: list[Future[T]] = []
    try:
        for index in range(1, count):
            futures.append(_pool().submit(share, index))
        return [task(0), *(future.result() for future in futures)]
    except BaseException:
        cancel.set()
        wait(futures)
        raise


class _BlasLimit:
    """BLAS's thread count is global to the process, so concurrent fits share one limit."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.original: list[int] = []


_blas_limit = _BlasLimit()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _set_blas_threads(counts: list[int]) -> None:
    for library, count in zip(_blas().lib_controllers, counts, strict=True):
        library.set_num_threads(count)
    # threadpoolctl would otherwise ignore every other thread from now on, and the last fit may end on any.
    OpenBLASController.clear_controlling_thread()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS on the calling thread: lanes are the parallelism, and results then repeat bit for bit."""
    limit = _blas_limit
    with limit.lock:
        if not limit.holders:
            limit.original = [library.num_threads for library in _blas().lib_controllers]
            _set_blas_threads([1] * len(limit.original))
        limit.holders += 1
    try:
        yield
    finally:
        with limit.lock:
            limit.holders -= 1
            if not limit.holders:
                _set_blas_threads(limit.original)


def _forget_parent_threads() -> None:
    global _blas_limit
    _pool.cache_clear()
    _blas_limit = _BlasLimit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_threads)
