"""Each form's methods agree with each other, and its value with the textbook formula."""

import numpy as np
import pytest
from referee import SHAPES, row_loss
from scipy.special import logsumexp, softmax

from fastlinear.kernels.compile import kernel
from fastlinear.kernels.elementary import exp, log, log1p
from fastlinear.problem import calculus
from fastlinear.problem.losses import LOSSES, named_loss
from fastlinear.problem.objective import row_losses

EVERY_LOSS = [named_loss(name, **SHAPES) for name in LOSSES]
EDGE_POWERS = [named_loss("tweedie", power=power) for power in (1.0, 1 + 1e-9, 2 - 1e-5, 2.0)]


@kernel
def _tabulate(form, y, z, q, out):
    for i in range(y.size):
        slope = calculus.slope(form, y[i], z[i])
        out[0, i], out[1, i] = calculus.value(form, y[i], z[i]), slope
        out[2, i] = calculus.conjugate(form, y[i], -slope, 0.0)
        a = 0.0
        for _ in range(8):  # a step may stop short, so repeat it from the score that it leads to
            a = calculus.dual_step(form, y[i], z[i] + q * a, a, q)
        out[3, i] = a


def tabulate(loss, z, q=1.0):
    y = np.resize([-1.0, 1.0] if loss.classifies else [0.0 + loss.needs_positive_target, 0.5, 7.0], z.size)
    _tabulate(loss.form, y, z, q, out := np.empty((4, z.size)))
    return y, *out


@pytest.mark.parametrize("loss", EVERY_LOSS, ids=lambda loss: loss.name)
def test_value_is_the_textbook_formula(loss):
    z = np.linspace(-20, 20, 301)
    y, value, *_ = tabulate(loss, z)
    np.testing.assert_allclose(value, row_loss(loss.name, y, z), rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("loss", EVERY_LOSS + EDGE_POWERS, ids=lambda loss: f"{loss.name}{loss.parameters}")
def test_slope_is_a_tangent_and_the_conjugate_touches_it(loss):
    z = np.linspace(-8, 8, 163)
    _, value, slope, conjugate, _ = tabulate(loss, z)
    for step in -2.0, -1e-3, 1e-3, 2.0:
        assert (value + step * slope <= tabulate(loss, z + step)[1] + 1e-11 * (1 + value)).all()
    np.testing.assert_allclose(value + conjugate, slope * z, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("loss", EVERY_LOSS, ids=lambda loss: loss.name)
@pytest.mark.parametrize("q", [1e-4, 1.0, 1e4])
def test_dual_step_lands_where_its_slope_is_minus_the_dual_variable(loss, q):
    z = np.linspace(-12, 12, 97)
    *_, a = tabulate(loss, z, q)
    landed = z + q * a
    below, above = (tabulate(loss, landed + nudge)[2] for nudge in (-1e-6, 1e-6))
    assert ((below - 1e-9 <= -a) & (-a <= above + 1e-9)).all()


def test_softmax_keeps_its_digits_for_confident_rows():
    rng = np.random.default_rng(0)
    scores, y = rng.normal(0, 3, (50, 11)), rng.integers(0, 11, 50)
    expected = logsumexp(scores, axis=1) - scores[np.arange(50), y]
    np.testing.assert_allclose(row_losses(named_loss("logistic"), y * 1.0, scores), expected, rtol=1e-12)
    sure = np.array([[60.0, 0.0, 1.0]])
    assert row_losses(named_loss("logistic"), np.zeros(1), sure) == pytest.approx(
        softmax(sure)[0, 1:].sum(), abs=0
    )


@kernel
def _elementary(x, out):
    for i in range(x.size):
        out[0, i], out[1, i], out[2, i] = exp(x[i]), log(abs(x[i])), log1p(exp(-abs(x[i])))


def test_exp_and_log_are_good_to_the_last_places():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.normal(size=5000), rng.uniform(-700, 700, 5000)])
    _elementary(x, out := np.empty((3, x.size)))
    np.testing.assert_allclose(out, [np.exp(x), np.log(np.abs(x)), np.log1p(np.exp(-np.abs(x)))], rtol=1e-15)
    _elementary(np.array([-1e4, 1e4, np.nan]), out := np.empty((3, 3)))
    np.testing.assert_array_equal(out[0], [0, np.inf, np.nan])
