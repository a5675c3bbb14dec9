"""What every solver offers to the loop that runs it."""

from typing import NamedTuple, Protocol

from fastlinear.base.arrays import Floats
from fastlinear.solvers.job import Job


class Estimate(NamedTuple):
    """A solver's own reckoning, which decides when a certificate is worth its pass."""

    primal: float
    gap: float
    gained: bool = True  # whether the round improved anything by more than rounding


class Solver(Protocol):
    name: str

    def advance(self, tol: float) -> Estimate:
        """Make one round of progress towards this relative gap."""
        ...

    def publish(self) -> Floats:
        """Return weights. The dual variables that go with them are in the state "dual"."""
        ...

    def reconsider(self) -> None:
        """Drop any shortcut that may have hidden some of the gap."""
        ...

    def retarget(self, job: Job) -> None:
        """Go on from here with another penalty."""
        ...
