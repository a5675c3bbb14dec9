"""Every loss. To add one, write its function here and list it in LOSSES.

Kernels compute with a loss's `form`, through the functions of `calculus`. A form is `Piecewise`, or a
NamedTuple with the methods below. z is the score, y is +-1 for two classes, and a is the row's dual
variable, which is minus the slope at the optimum.

    value(y, z)
    derivatives(y, z)    the first and the second, in z
    domain(y)            the least and the greatest a
    conjugate(y, a, z)   the maximum over t of -a t - value(y, t); z is a guess at that t
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

from fastlinear.base.errors import SettingsError
from fastlinear.kernels.elementary import exp, expm1_over, log, log1p
from fastlinear.problem.piecewise import Piecewise

type Form = Any


@dataclass(frozen=True)
class Loss:
    name: str
    form: Form
    parameters: dict[str, float]  # named_loss(name, **parameters) makes the loss again
    classifies: bool = False
    log_link: bool = False  # the prediction is exp(z), and y is not negative
    needs_positive_target: bool = False


class Logistic(NamedTuple):
    def value(self, y: float, z: float) -> float:
        return log1p(exp(-abs(z))) + max(-y * z, 0.0)

    def derivatives(self, y: float, z: float) -> tuple[float, float]:
        odds = exp(-abs(z))
        likelier = 1.0 / (1.0 + odds)
        return -y * (odds * likelier if y * z > 0.0 else likelier), odds * likelier * likelier

    def domain(self, y: float) -> tuple[float, float]:
        return min(y, 0.0), max(y, 0.0)

    def conjugate(self, y: float, a: float, z: float) -> float:
        rarer = min(abs(a), 1.0 - abs(a))
        return rarer * log(rarer) - (1.0 - rarer) * log1p(rarer / (1.0 - rarer))


class Poisson(NamedTuple):
    def value(self, y: float, z: float) -> float:
        excess = z - log(y)
        return y * (expm1_over(1.0, excess) - excess) if abs(excess) < 0.25 else exp(z) - y - y * excess

    def derivatives(self, y: float, z: float) -> tuple[float, float]:
        return exp(z) - y, exp(z)

    def domain(self, y: float) -> tuple[float, float]:
        return -inf, y

    def conjugate(self, y: float, a: float, z: float) -> float:
        return (y - a) * log(y - a) + a - y * log(y)


class Tweedie(NamedTuple):
    rise: float  # 2 - power
    fall: float  # 1 - power

    def value(self, y: float, z: float) -> float:
        excess = z - log(y)
        shape = expm1_over(self.rise, excess) - expm1_over(self.fall, excess)
        return exp(self.rise * log(y)) * shape if y > 0.0 else exp(self.rise * z) / self.rise

    def derivatives(self, y: float, z: float) -> tuple[float, float]:
        rising, falling = exp(self.rise * z), y * exp(self.fall * z) if y > 0.0 else 0.0
        return rising - falling, self.rise * rising - self.fall * falling

    def domain(self, y: float) -> tuple[float, float]:
        return -1.0 if self.rise == 0.0 else -inf, inf if y > 0.0 else 0.0

    def conjugate(self, y: float, a: float, z: float) -> float:
        if y == 0.0:
            return a * (1.0 - log(-a)) / self.rise
        if self.rise == 0.0:
            return (1.0 + a) * log(1.0 + a) - a - a * log(y)
        # The best t is log y + s, where exp(rise s) - exp(fall s) is the slope below. Between the
        # logarithms of its two sides that equation is convex or concave, so Newton's method cannot fail.
        size = exp(self.rise * log(y))
        slope, s = -a / size, min(max(z - log(y), -300.0), 300.0)
        for _ in range(100):
            rising, falling = exp(self.rise * s), exp(self.fall * s)
            left, right = rising + max(-slope, 0.0), falling + max(slope, 0.0)
            step = log(left / right) / (self.rise * rising / left - self.fall * falling / right)
            s = min(max(s - step, -700.0), 700.0)
            if abs(step) < 1e-7:
                return -a * (log(y) + s) - size * (expm1_over(self.rise, s) - expm1_over(self.fall, s))
        return inf


def logistic() -> Loss:
    """log(1 + exp(-y z)); with three classes or more, softmax."""
    return Loss("logistic", Logistic(), {}, classifies=True)


def hinge(margin: float = 1.0) -> Loss:
    """max(0, margin - y z)"""
    form = Piecewise(0.0, 1.0, margin=margin, mirrored=True)
    return Loss("hinge", form, {"margin": margin}, classifies=True)


def smoothed_hinge(smoothing: float = 1.0) -> Loss:
    """The hinge, rounded off where 1 - y z lies between 0 and `smoothing`."""
    form = Piecewise(0.0, 1.0, ridge=smoothing, mirrored=True)
    return Loss("smoothed_hinge", form, {"smoothing": smoothing}, classifies=True)


def squared_hinge() -> Loss:
    """max(0, 1 - y z)^2"""
    return Loss("squared_hinge", Piecewise(0.0, inf, ridge=0.5, mirrored=True), {}, classifies=True)


def squared() -> Loss:
    """(y - z)^2 / 2"""
    return Loss("squared", Piecewise(-inf, inf, ridge=1.0), {})


def huber(delta: float = 1.0) -> Loss:
    """Squared loss up to a residual of `delta`, and linear beyond."""
    return Loss("huber", Piecewise(-delta, delta, ridge=1.0), {"delta": delta})


def absolute() -> Loss:
    """|y - z|"""
    return Loss("absolute", Piecewise(-1.0, 1.0), {})


def quantile(quantile: float = 0.5) -> Loss:
    """max(quantile r, (quantile - 1) r), with r = y - z"""
    return Loss("quantile", Piecewise(quantile - 1.0, quantile), {"quantile": quantile})


def epsilon_insensitive(epsilon: float = 0.0) -> Loss:
    """max(0, |y - z| - epsilon)"""
    return Loss("epsilon_insensitive", Piecewise(-1.0, 1.0, dead_zone=epsilon), {"epsilon": epsilon})


def poisson() -> Loss:
    """Half the Poisson deviance of the mean exp(z)."""
    return Loss("poisson", Poisson(), {}, log_link=True)


def tweedie(power: float = 1.5) -> Loss:
    """Half the Tweedie deviance of the mean exp(z). Power 1 is Poisson's, and power 2 the gamma's."""
    form = Poisson() if power == 1.0 else Tweedie(2.0 - power, 1.0 - power)
    return Loss("tweedie", form, {"power": power}, log_link=True, needs_positive_target=power == 2.0)


LOSSES: dict[str, Callable[..., Loss]] = {
    make.__name__: make
    for make in (
        logistic,
        hinge,
        smoothed_hinge,
        squared_hinge,
        squared,
        huber,
        absolute,
        quantile,
        epsilon_insensitive,
        poisson,
        tweedie,
    )
}
_PARAMETERS = {name: tuple(inspect.signature(make).parameters) for name, make in LOSSES.items()}


def named_loss(name: str, **parameters: float | str | None) -> Loss:
    """Make a loss. Parameters that belong to other losses, or that are None or "auto", are passed over."""
    if not isinstance(name, str) or name not in LOSSES:
        raise SettingsError(f"There is no loss {name!r}. Choose from {', '.join(LOSSES)}.")
    given = {key: parameters.get(key) for key in _PARAMETERS[name]}
    return LOSSES[name](**{k: float(v) for k, v in given.items() if v is not None and v != "auto"})
