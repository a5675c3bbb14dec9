"""What kernels can ask of a loss's form. Where a form has no method of that name, one is derived here."""

from typing import Any

from fastlinear.kernels.compile import Function, by_type, inline
from fastlinear.problem.losses import Form

_CLOSE_ENOUGH = 0.25  # a change in score over which the loss's curvature is nearly constant


def _method(form: Any, name: str, derived: Function | None = None) -> Any:
    return getattr(form.instance_class, name, derived)


@by_type
def value(form: Any, y: Any, z: Any) -> Function:
    return _method(form, "value")


@by_type
def derivatives(form: Any, y: Any, z: Any) -> Function:
    """The slope and the curvature at z."""
    return _method(form, "derivatives")


@inline
def slope(form: Form, y: float, z: float) -> float:
    return derivatives(form, y, z)[0]


@by_type
def domain(form: Any, y: Any) -> Function:
    """The least and the greatest dual variable."""
    return _method(form, "domain")


@by_type
def conjugate(form: Any, y: Any, a: Any, z: Any) -> Function:
    """The maximum over t of -a t - value(y, t), for a within its domain. z is a guess at that t."""
    return _method(form, "conjugate")


@by_type
def dual_step(form: Any, y: Any, z: Any, a: Any, q: Any) -> Function:
    """The b that maximises -conjugate(b) - (b - a) z - q/2 (b - a)^2."""
    return _method(form, "dual_step", _newton_dual_step)


def _newton_dual_step(form: Form, y: float, z: float, a: float, q: float) -> float:
    # The new score t solves t + q slope(t) = z - q a. A short last step is taken on the slope's tangent,
    # so that near the optimum, where all steps are short, one evaluation of the loss is enough.
    t = z
    below, above, last = z - 1e300, z + 1e300, 1e300
    for _ in range(200):
        first, second = derivatives(form, y, t)
        excess = (t - z) + q * (first + a)
        step = -excess / (1.0 + q * second)
        if abs(step) < _CLOSE_ENOUGH:
            low, high = domain(form, y)
            return min(max(-(first + second * step), low), high)
        if excess > 0.0:
            above, below = t, max(below, t - excess, -700.0)
        else:
            below, above = t, min(above, t - excess, 700.0)
        if not (below < t + step < above and abs(step) < 0.9 * last):
            step = 0.5 * (below + above) - t
        t, last = t + step, abs(step)
    return a


@by_type
def smoothed(form: Any, y: Any, z: Any, centre: Any, q: Any) -> Function:
    """The loss as the augmented Lagrangian sees it: the most that a dual step from `centre` can gain.

    Returns its value, the dual variable (minus its slope), its curvature, and that variable's share of
    the true duality gap. A form that is smooth already is left as it is.
    """
    return _method(form, "smoothed", _unchanged)


def _unchanged(form: Form, y: float, z: float, centre: float, q: float) -> tuple[float, float, float, float]:
    first, second = derivatives(form, y, z)
    return value(form, y, z), -first, second, 0.0
