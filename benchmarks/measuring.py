"""Clocks, scales and tables for the smaller benchmarks."""

import json
import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from cases import CASES, Case
from datasets import PEER_PYTHON, Dataset
from more_cases import MORE_CASES


def seconds(call: Callable[[], object], repeats: int = 3) -> float:
    """Return the median time of `call`, after one call that pays for imports and compilation."""
    call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def extra_megabytes(call: Callable[[], object]) -> float:
    """Return the peak of what `call` allocates through Python and NumPy. Call it once before."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def from_peer(*arguments: str) -> Any:
    """Run this script again in the peers' Python, with `--peer`, and return the JSON of its last line."""
    output = subprocess.check_output([PEER_PYTHON, sys.argv[0], "--peer", *arguments], text=True)
    return json.loads(output.splitlines()[-1])


def loaded_cases(words: Sequence[str]) -> Iterator[tuple[Case, Dataset]]:
    """Yield the cases whose name holds one of `words`, or all, as far as their data is at hand."""
    for case in CASES + MORE_CASES:
        if not words or any(word in case.name for word in words):
            try:
                data = case.load()
            except FileNotFoundError as error:
                print(f"{case.name} skipped: {error}", file=sys.stderr)
            else:
                yield case, data


def header(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
