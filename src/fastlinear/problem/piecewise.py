"""The form shared by every loss that is made of linear and quadratic pieces.

    loss(y, z) = max over low <= a <= high of  a r - ridge a^2 / 2 - dead_zone |a|,   r = margin y - z

One form means one compiled kernel for all of them. With `ridge` 0 the loss has kinks.
"""

from typing import NamedTuple

from fastlinear.kernels.compile import inline


class Piecewise(NamedTuple):
    low: float
    high: float
    ridge: float = 0.0
    dead_zone: float = 0.0
    margin: float = 1.0
    mirrored: bool = False  # the bounds apply to y a, as for two classes

    def value(self, y: float, z: float) -> float:
        return _gain(self, y, z, _best(self, y, z, 0.0, 0.0))

    def derivatives(self, y: float, z: float) -> tuple[float, float]:
        a = _best(self, y, z, 0.0, 0.0)
        return -a, _curvature(self, y, a, 0.0) if self.ridge > 0.0 else 0.0

    def domain(self, y: float) -> tuple[float, float]:
        return _domain(self, y)

    def conjugate(self, y: float, a: float, z: float) -> float:
        return -_gain(self, y, 0.0, a)

    def dual_step(self, y: float, z: float, a: float, q: float) -> float:
        return _best(self, y, z, a, q)

    def smoothed(self, y: float, z: float, centre: float, q: float) -> tuple[float, float, float, float]:
        a = _best(self, y, z, centre, q)
        gain = _gain(self, y, z, a)
        shortfall = _gain(self, y, z, _best(self, y, z, 0.0, 0.0)) - gain
        return gain - 0.5 * q * (a - centre) * (a - centre), a, _curvature(self, y, a, q), shortfall


@inline
def _domain(form: Piecewise, y: float) -> tuple[float, float]:
    flip = form.mirrored & (y < 0.0)
    return -form.high if flip else form.low, -form.low if flip else form.high


@inline
def _gain(form: Piecewise, y: float, z: float, a: float) -> float:
    return a * ((form.margin * y - z) - 0.5 * form.ridge * a) - form.dead_zone * abs(a)


@inline(exact=True)
def _best(form: Piecewise, y: float, z: float, centre: float, q: float) -> float:
    """The a that maximises _gain(a) - q/2 (a - centre)^2."""
    pull = (form.margin * y - z) + q * centre
    pull -= min(max(pull, -form.dead_zone), form.dead_zone)
    low, high = _domain(form, y)
    return min(max(pull * (1.0 / max(form.ridge + q, 1e-300)), low), high)


@inline
def _curvature(form: Piecewise, y: float, a: float, q: float) -> float:
    low, high = _domain(form, y)
    moves = (low < a) & (a < high) & ((a != 0.0) | (form.dead_zone == 0.0))
    return 1.0 / (form.ridge + q) if moves else 0.0
