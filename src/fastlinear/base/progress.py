"""A bar on standard error that shows a fit's gap closing."""

import sys
import time
from math import inf, log
from typing import Any, Self

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

_QUIET_SECONDS = 0.2  # a fit that is over sooner shows nothing on a terminal
_SECONDS_BETWEEN_LINES = 2.0


class GapBar:
    """The bar is full at the tolerance, on a logarithmic scale. Off a terminal it prints occasional lines."""

    def __init__(self, tol: float, verbose: int) -> None:
        self.goal, self.verbose = max(tol, 1e-16), verbose
        self.on_terminal = verbose == 1 and sys.stderr.isatty()
        self.next_time = time.monotonic() + _QUIET_SECONDS if self.on_terminal else -inf
        self.bar: Any = None

    def show(self, solver: str, passes: float, relative_gap: float) -> None:
        if not self.verbose or time.monotonic() < self.next_time:
            return
        text = f"{solver}: pass {passes:.0f}, relative gap {relative_gap:.1e} (goal {self.goal:.0e})"
        if not self.on_terminal:
            print(text, file=sys.stderr)
            self.next_time = time.monotonic() + (_SECONDS_BETWEEN_LINES if self.verbose == 1 else 0)
            return
        if self.bar is None:
            columns = BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
            self.bar = Progress(*columns, console=Console(stderr=True), transient=True)
            self.bar.add_task(text, total=1.0)
            self.bar.start()
        closed = log(min(max(relative_gap, self.goal), 1.0)) / log(min(self.goal, 0.5))
        self.bar.update(self.bar.task_ids[0], description=text, completed=closed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.bar is not None:
            self.bar.stop()
