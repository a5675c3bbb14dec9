"""The theorems' steps, against their formulas and against measured gaps."""

from math import ceil, e, log

import numpy as np
import pytest
from strict_home import StrictHome

from fastlinear import SDCA, FastLinearClassifier, FastLinearRegressor, sdca_guarantee
from fastlinear.base.errors import SettingsError
from fastlinear.blocks.seam import Block
from fastlinear.kernels.matrix import dense
from fastlinear.solvers.guarantee import guarantee
from fastlinear.solvers.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::fastlinear.base.errors.NotCertifiedWarning")

N = 400
_rng = np.random.default_rng(0)
X = _rng.normal(size=(N, 20))
X /= np.linalg.norm(X, axis=1, keepdims=True)
y = np.sign(X @ _rng.normal(size=20) + 0.3 * _rng.normal(size=N))


def certificates(X, y, solver, loss, weight=None, **settings):
    kind = FastLinearRegressor if loss in ("squared", "absolute") else FastLinearClassifier
    model = kind(loss=loss, solver=solver, fit_intercept=False, **settings)
    return [model.set_params(random_state=seed).fit(X, y, weight).certificate_ for seed in range(4)]


@pytest.mark.parametrize(("l2", "passes"), [(1e-2, 25), (1e-3, 74), (1e-4, 600)])
def test_the_smooth_theorem_gives_the_tabled_passes(l2, passes):
    promise = sdca_guarantee(X, y, 1e-6, loss="smoothed_hinge", l2=l2)
    assert promise.steps / N == pytest.approx(passes, abs=1)
    assert (promise.theorem, promise.failed) == ("smooth", ())
    assert promise.solver == SDCA(order="uniform", steps=promise.steps)


@pytest.mark.parametrize(("loss", "G"), [("hinge", 1), ("absolute", 4)])
def test_the_lipschitz_theorem_gives_the_papers_steps(loss, G):
    promise = sdca_guarantee(X, y, 0.01, loss=loss, l2=0.1)
    assert promise.steps == ceil(N * log(2 * 0.1 * N / G)) + N + 5 * G * 1000
    assert promise.steps - promise.solver.burn_in == N + G * 1000


def test_the_modified_sgd_changes_the_opening_term():
    promise = sdca_guarantee(X, y, 0.01, loss="absolute", l2=0.1, sgd="first_pass")
    assert promise.steps == N + ceil(N * log(log(e * N))) + N + 20_000
    assert promise.first_pass_shortfall == pytest.approx(2 * log(e * N) / (0.1 * N))


def test_rescaling_gives_the_same_problem_within_the_assumptions():
    wide, tall = X * np.linspace(1, 3, N)[:, None], 7 * y
    promise = sdca_guarantee(wide, tall, 0.07, loss="absolute", l2=0.1)
    assert promise.failed == ("every row's norm is at most 1", "every row's loss at 0 is at most 1")
    assert (promise.row_scale, promise.loss_scale) == pytest.approx((3, 7))
    # Dividing this loss by 7 is dividing y and the weights by 7, which multiplies l2 by 49.
    rescaled = sdca_guarantee(wide / 3, y, 0.01, loss="absolute", l2=promise.rescaled_l2 * 49)
    assert not rescaled.failed and rescaled.steps == pytest.approx(promise.steps, abs=2)


@pytest.mark.parametrize(
    ("loss", "asked"),
    [
        ("hinge", {"gap": 0.02}),
        ("hinge", {"gap": 0.02, "output": "random"}),
        ("hinge", {"gap": 0.02, "sgd": "first_pass"}),
        ("logistic", {"gap": 0.02, "theorem": "lipschitz"}),
        ("logistic", {"gap": 1e-6}),
        ("smoothed_hinge", {"gap": 1e-6}),
        ("smoothed_hinge", {"gap": 1e-6, "output": "average"}),
        ("smoothed_hinge", {"gap": 1e-6, "output": "random"}),
    ],
)
def test_the_measured_gap_is_within_the_promise(loss, asked):
    promise = sdca_guarantee(X, y, loss=loss, l2=0.01, **asked)
    assert (
        0
        <= np.mean([found.gap for found in certificates(X, y, promise.solver, loss, l2=0.01)])
        <= promise.gap
    )


def test_the_promise_holds_for_long_heavy_rows_and_large_targets():
    weight = np.arange(N) % 3
    promise = sdca_guarantee(4 * X, 50 * y, 1e-4, loss="squared", l2=0.02, sample_weight=weight)
    assert promise.row_scale**2 == pytest.approx(16 * 2 / weight[weight > 0].mean())
    found = certificates(4 * X, 50 * y, promise.solver, "squared", weight, l2=0.02)
    assert np.mean([each.gap for each in found]) <= 1e-4


def test_one_pass_of_modified_sgd_is_within_its_bound_and_ahead_of_sdca():
    best = certificates(X, y, "newton", "hinge", l2=0.1, tol=1e-8)[0].primal
    sgd, sdca = (
        np.mean([best - found.dual for found in certificates(X, y, solver, "hinge", l2=0.1)])
        for solver in (SDCA("uniform", steps=N, sgd="first_pass"), SDCA("uniform", steps=N))
    )
    assert 0 < sgd < sdca_guarantee(X, y, loss="hinge", l2=0.1, sgd="first_pass").first_pass_shortfall
    assert sgd < sdca / 5


def test_rows_in_many_blocks_give_the_same_promise():
    home = StrictHome(Block(dense(2 * X), 3 * y))
    settings = Settings(loss="squared", l2=0.1, fit_intercept=False)
    found = guarantee(home, settings, 0, 1e-3, "auto", "auto", "never")
    assert found.steps == ceil(440 * log(440 * 4.5 / 1e-3))


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"loss": "poisson"}, "No theorem covers"),
        ({"loss": "hinge", "theorem": "smooth"}, "No theorem covers"),
        ({"loss": "hinge", "output": "last"}, "under the lipschitz theorem"),
        ({"loss": "hinge", "gap": 1e-300}, "Raise gap"),
        ({"l1": 0.1}, "no intercept, l1"),
        ({"fit_intercept": True}, "no intercept, l1"),
        ({"gap": 0}, "gap must be"),
    ],
)
def test_what_no_theorem_covers_is_refused(asked, message):
    with pytest.raises(SettingsError, match=message):
        sdca_guarantee(X, y > 0, **asked)
