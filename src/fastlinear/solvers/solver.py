"""What every solver offers to the loop that runs it."""

import time
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from fastlinear.base.arrays import Floats
from fastlinear.solvers.data import Meter
from fastlinear.solvers.job import Job


import os
T = lambda name, default: float(os.environ.get(name, default))


class Estimate(NamedTuple):
    """A solver's own reckoning, which decides when a certificate is worth its pass."""

    primal: float
    gap: float


@dataclass(frozen=True)
class Limits:
    meter: Meter
    tol: float
    max_passes: float
    deadline: float

    def reached(self) -> bool:
        return self.meter.passes >= self.max_passes - 1e-9 or time.perf_counter() >= self.deadline


class Solver(Protocol):
    name: str
    limits: Limits

    def advance(self) -> Estimate:
        """Make one round of progress."""
        ...

    def publish(self) -> Floats:
        """Return weights, and leave dual variables to go with them in the state "dual"."""
        ...

    def retarget(self, job: Job) -> None:
        """Go on from here with another penalty."""
        ...
