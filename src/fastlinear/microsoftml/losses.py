"""The values of `loss_function`."""

from dataclasses import dataclass, field

from fastlinear.solvers.settings import require_number


@dataclass(frozen=True)
class LossFunction:
    name: str  # as the solver knows it
    parameters: dict[str, float] = field(default_factory=dict)

    @property
    def method(self) -> str:
        return "regression" if self.name == "squared" else "binary"


def log_loss() -> LossFunction:
    """ln(1 + exp(-t s)) for a score s and a label t of 1 or -1."""
    return LossFunction("logistic")


def hinge_loss(margin: float = 1.0) -> LossFunction:
    """max(0, margin - t s)"""
    require_number("margin", margin, 0)
    return LossFunction("hinge", {"margin": float(margin)})


def smoothed_hinge_loss(smoothing_const: float = 1.0) -> LossFunction:
    """The hinge, rounded off where 1 - t s lies between 0 and `smoothing_const`."""
    require_number("smoothing_const", smoothing_const, 0)
    return LossFunction("smoothed_hinge", {"smoothing": float(smoothing_const)})


def squared_loss() -> LossFunction:
    """(s - y)^2"""
    return LossFunction("squared")
