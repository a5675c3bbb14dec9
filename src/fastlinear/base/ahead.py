"""Work on the items of a stream ahead of their consumer, on threads, keeping their order."""

import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future, wait
from queue import Empty, SimpleQueue

IDLE_SECONDS = 0.1


def ahead[T, R](
    items: Generator[T], work: Callable[[T], R], n_threads: int, on_idle: Callable[[], None] = lambda: None
) -> Generator[R]:
    """Yield work(item) for each item, as soon as it is ready. An error arrives in its item's place.

    At most two items a thread are held. `on_idle` is called now and then while the consumer waits.
    """
    results: SimpleQueue[Future[R] | None] = SimpleQueue()
    room = threading.Semaphore(2 * n_threads)
    turn = threading.Lock()
    ended = threading.Event()

    def serve() -> None:
        while room.acquire():
            future: Future[R] = Future()
            with turn:
                if ended.is_set():
                    items.close()
                    return
                try:
                    item = next(items)
                except StopIteration:
                    results.put(None)
                    return
                except BaseException as error:
                    future.set_exception(error)
                    results.put(future)
                    return
                results.put(future)
            try:
                future.set_result(work(item))
            except BaseException as error:
                future.set_exception(error)

    # Daemons, because one may be waiting on a silent pipe when the program ends.
    threads = [threading.Thread(target=serve, name="fastlinear-read", daemon=True) for _ in range(n_threads)]
    for thread in threads:
        thread.start()
    try:
        while True:
            try:
                future = results.get(timeout=IDLE_SECONDS)
            except Empty:
                on_idle()
                continue
            if future is None:
                return
            while not wait([future], IDLE_SECONDS).done:
                on_idle()
            room.release()
            yield future.result()
    finally:
        ended.set()
        room.release(n_threads)
        deadline = time.monotonic() + IDLE_SECONDS
        for thread in threads:
            thread.join(deadline - time.monotonic())
