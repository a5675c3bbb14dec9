"""The paper's variants, against its procedures written out in NumPy."""

import pickle

import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import clone
from strict_home import StrictHome

import fastlinear
from fastlinear import SDCA, FastLinearClassifier, FastLinearClassifierCV, FastLinearRegressor
from fastlinear.base.errors import NotCertifiedWarning, SettingsError
from fastlinear.blocks import memory
from fastlinear.blocks.seam import Block
from fastlinear.kernels.matrix import dense
from fastlinear.solvers import paper
from fastlinear.solvers.fit import fit
from fastlinear.solvers.settings import Settings

N, L2 = 30, 0.02


def unit_rows(n=N, columns=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, columns))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    return X, np.sign(X @ rng.normal(size=columns) + 0.3 * rng.normal(size=n))


def run(X, y, solver, **settings):
    defaults = {"loss": "hinge", "l2": L2, "fit_intercept": False, "tol": 1e9}
    model = FastLinearClassifier(solver=solver, **defaults | settings)
    if solver.steps is None:
        return model.fit(X, y)
    with pytest.warns(NotCertifiedWarning, match="steps="):
        return model.set_params(tol=0).fit(X, y)


def hinge_step(y, z, a, q):
    return y * np.clip((1 - y * z) / q + y * a, 0, 1)


def plain_sdca(X, y, order, a=None):
    """The dual variables after each step."""
    a, path = np.zeros(len(y)) if a is None else a.copy(), []
    for i in order:
        a[i] = hinge_step(y[i], X[i] @ weights(X, a), a[i], X[i] @ X[i] / (L2 * len(y)))
        path.append(a.copy())
    return np.array(path)


def weights(X, a):
    return a @ X / (L2 * len(X))


def objective(X, y, w):
    return np.maximum(0, 1 - y * (X @ w)).mean() + L2 / 2 * w @ w


def assert_ends_at(model, X, y, a):
    w = weights(X, a)
    np.testing.assert_allclose(model.coef_[0], w, atol=1e-12)
    assert model.certificate_.primal == pytest.approx(objective(X, y, w), abs=1e-12)
    assert model.certificate_.dual == pytest.approx(np.mean(a * y) - L2 / 2 * w @ w, abs=1e-12)


@pytest.fixture
def drawn(monkeypatch):
    """Four passes of rows with replacement, which the solver is made to take, in several parts each."""
    order = np.random.default_rng(1).integers(N, size=(4, N), dtype=np.uint32)
    monkeypatch.setattr(paper, "_orders", lambda *_: iter(order))
    monkeypatch.setattr(memory, "PART_ENTRIES", 150)
    return order.ravel()


@pytest.mark.parametrize("steps", [7, N, 71])
def test_cyclic_order_takes_exactly_the_steps_asked_for(steps):
    X, y = unit_rows()
    model = run(X, y, SDCA(order="cyclic", steps=steps))
    assert_ends_at(model, X, y, plain_sdca(X, y, np.arange(steps) % N)[-1])
    assert model.history_[-1].passes == steps / N


@pytest.mark.parametrize(("order", "share"), [("permutation", 1.0), ("uniform", 1 - 1 / np.e)])
def test_the_share_of_rows_that_one_pass_meets(order, share):
    model = run(
        np.eye(600),
        np.arange(600) % 2,
        SDCA(order=order, steps=600, check="random"),
        l2=1e-2,
        loss="logistic",
    )
    assert np.mean(model.coef_ != 0) == pytest.approx(share, abs=0.04)


def test_each_pass_has_a_permutation_of_its_own():
    orders = paper._orders(SDCA(), np.arange(N), np.random.default_rng(0))
    first, second = next(orders), next(orders)
    assert sorted(first) == sorted(second) == list(range(N))
    assert list(first) != list(second)


@pytest.mark.parametrize(("burn_in", "first"), [(None, 50), (0, 0), (N, N), (100, 100)])
@pytest.mark.parametrize("check", ["pass", "random"])
def test_the_average_is_over_every_iterate_after_the_burn_in(drawn, burn_in, first, check):
    X, y = unit_rows()
    model = run(X, y, SDCA("uniform", "average", 101, burn_in, check))
    assert_ends_at(model, X, y, plain_sdca(X, y, drawn)[first:101].mean(axis=0))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_average_covers_intercepts_and_softmax(drawn, n_classes):
    X, y = unit_rows()[0], np.arange(N) % n_classes
    settings = {"loss": "logistic", "fit_intercept": True}
    iterates = [run(X, y, SDCA("uniform", steps=steps), **settings) for steps in range(51, 71)]
    model = run(X, y, SDCA("uniform", "average", 70, 50), **settings)
    for name in "coef_", "intercept_":
        mean = np.mean([getattr(iterate, name) for iterate in iterates], axis=0)
        np.testing.assert_allclose(getattr(model, name), mean, atol=1e-12)


def test_a_random_output_is_any_iterate_after_the_burn_in(drawn):
    X, y = unit_rows()
    path, chosen = plain_sdca(X, y, drawn), set()
    for seed in range(30):
        model = run(X, y, SDCA("uniform", "random", 62, 58), random_state=seed)
        chosen.add(step := round(model.history_[-1].passes * N))
        assert_ends_at(model, X, y, path[step - 1])
    assert chosen == {59, 60, 61, 62}


def test_random_checks_stop_at_the_first_small_gap():
    X, y = unit_rows()
    history = run(X, y, SDCA(order="cyclic", check="random"), tol=1e-3).history_
    steps = np.array([round(now.passes * N) for now in history])
    assert list((steps - 1) // N) == list(range(len(steps))) and len(set(steps % N)) > 3
    assert [now.gap <= 1e-3 * now.dual for now in history] == [False] * (len(steps) - 1) + [True]
    path = weights(X, plain_sdca(X, y, np.arange(steps[-1]) % N))
    assert [now.primal for now in history] == pytest.approx([objective(X, y, path[t - 1]) for t in steps])


def test_sdca_goes_on_from_the_modified_sgd():
    X, y = unit_rows()
    a, w = np.zeros(N), np.zeros(5)
    for t in range(N):
        a[t] = hinge_step(y[t], X[t] @ w, 0.0, X[t] @ X[t] / (L2 * (t + 1)))
        w = a @ X / (L2 * (t + 1))
    assert_ends_at(run(X, y, SDCA("cyclic", steps=N, sgd="first_pass")), X, y, a)
    later = plain_sdca(X, y, range(12), a)[-1]
    assert_ends_at(run(X, y, SDCA("cyclic", steps=N + 12, sgd="first_pass")), X, y, later)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_pegasos_follows_its_recurrence_and_is_certified(drawn, loss):
    X, y = unit_rows()
    w = np.zeros(5)
    for t, i in enumerate(drawn[:110], 1):
        margin = y[i] * X[i] @ w
        w = (1 - 1 / t) * w + y[i] * (margin < 1 if loss == "hinge" else expit(-margin)) * X[i] / (L2 * t)
    model = run(X, y, SDCA("uniform", steps=110, sgd="pegasos"), loss=loss)
    np.testing.assert_allclose(model.coef_[0], w, atol=1e-10)
    best = FastLinearClassifier(loss=loss, l2=L2, fit_intercept=False, tol=1e-9).fit(X, y).certificate_
    assert 0 < model.certificate_.dual < best.dual <= best.primal < model.certificate_.primal


@pytest.mark.parametrize(
    ("l2", "published"), [(1e-2, (12, 7, 11)), (1e-3, (26, 18, 78)), (1e-4, (154, 132, 635))]
)
def test_passes_to_a_small_gap_are_like_those_of_an_independent_program(l2, published):
    """Its rows were of the same size but other draws, so only the magnitudes can agree."""
    X, y = unit_rows(400, 20)
    for order, passes in zip(["uniform", "permutation", "cyclic"], published, strict=True):
        history = run(X, y, SDCA(order, check="pass"), loss="smoothed_hinge", l2=l2, tol=1e-6).history_
        taken = next(now.passes for now in history if now.gap <= 1e-6)
        assert passes / 2 <= taken <= passes * 2


VARIANTS = [SDCA(order="uniform"), SDCA(order="cyclic"), SDCA(check="random"), SDCA(sgd="first_pass")]


@pytest.mark.parametrize("solver", VARIANTS, ids=repr)
def test_variants_solve_ridge_with_an_intercept_weights_and_offsets(solver):
    X, y = unit_rows(80)
    weight, offset = np.arange(80) % 4, np.linspace(-1, 1, 80)
    model = FastLinearRegressor(l2=L2, tol=1e-10, solver=solver).fit(X, y + 5, weight, offset)
    A, p = np.column_stack([X, np.ones(80)]), weight / weight.sum()
    exact = np.linalg.solve(A.T * p @ A + np.diag([L2] * 5 + [0]), A.T * p @ (y + 5 - offset))
    np.testing.assert_allclose([*model.coef_, model.intercept_], exact, atol=1e-4)


@pytest.mark.parametrize(
    "settings", [{"loss": "logistic"}, {"loss": "hinge"}, {"loss": "logistic", "l1": 0.01}]
)
def test_uniform_order_agrees_with_newton_on_three_classes(settings):
    X = unit_rows(90)[0]
    y = np.argmax(X[:, :3], axis=1)
    found = FastLinearClassifier(solver=SDCA(order="uniform"), **settings).fit(X, y).certificate_
    best = FastLinearClassifier(solver="newton", tol=1e-8, **settings).fit(X, y).certificate_
    assert found.converged and found.dual <= best.primal and best.dual <= found.primal


def test_cross_validation_chooses_the_same_penalty():
    X, y = unit_rows(90)
    search = FastLinearClassifierCV(l2=[1.0, 0.1, 0.01], cv=3)
    assert clone(search).set_params(solver=SDCA(order="uniform")).fit(X, y).l2_ == search.fit(X, y).l2_


def test_the_defaults_are_the_named_solver():
    X, y = unit_rows()
    named, default = (FastLinearClassifier(solver=solver).fit(X, y) for solver in ("sdca", SDCA()))
    assert np.array_equal(named.coef_, default.coef_) and named.certificate_ == default.certificate_


def test_a_limit_on_passes_ends_an_average_early(drawn):
    X, y = unit_rows()
    solver = SDCA("uniform", "average", 10**6, 40)
    with pytest.warns(NotCertifiedWarning, match="max_passes=3"):
        model = FastLinearClassifier(loss="hinge", l2=L2, fit_intercept=False, solver=solver, max_passes=3)
        model.fit(X, y)
    assert_ends_at(model, X, y, plain_sdca(X, y, drawn)[40:90].mean(axis=0))


def test_a_hopeless_run_ends():
    X, y = unit_rows()
    with pytest.warns(NotCertifiedWarning, match="all but stopped"):
        run(X, np.arange(N) % 2 * y, SDCA(order="cyclic"), l2=1e-12, tol=1e-4)


def test_settings_survive_clone_repr_pickle_and_the_model_file(tmp_path):
    solver = SDCA("uniform", "average", np.int64(3000))
    assert repr(solver) == "SDCA(order='uniform', output='average', steps=3000)"
    estimator = FastLinearClassifier(solver=solver)
    assert clone(estimator).solver == pickle.loads(pickle.dumps(estimator)).solver == solver
    (rows := tmp_path / "rows.svm").write_text("1 1:1 2:0.5\n-1 1:-1\n1 2:1\n-1 1:0.2 2:-1\n")
    fastlinear.train(rows, solver=solver).save(tmp_path / "a.model")
    assert SDCA(**fastlinear.load(tmp_path / "a.model").settings["solver"]) == solver


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"order": "random"}, "order must be one of"),
        ({"steps": 1.5}, "steps must be a whole number"),
        ({"output": "average"}, "Pass steps"),
        ({"sgd": "pegasos"}, "Pass steps"),
        ({"burn_in": 3, "steps": 9}, "no effect"),
        ({"output": "random", "steps": 5, "burn_in": 5}, "leaves none"),
        ({"output": "average", "steps": 5, "sgd": "pegasos"}, "no average"),
    ],
)
def test_bad_settings_are_refused(given, message):
    with pytest.raises(SettingsError, match=message):
        SDCA(**given)


@pytest.mark.parametrize(
    ("solver", "settings", "message"),
    [
        (SDCA(order="uniform"), {"l2": 0.0}, "L2 penalty on every column"),
        (SDCA(sgd="first_pass"), {"l1": 0.1}, "L2 penalty alone"),
        (SDCA(sgd="first_pass", output="average", steps=40), {}, "at least 30"),
        (SDCA(sgd="pegasos", steps=9), {}, "fit_intercept=False"),
        (SDCA(sgd="pegasos", steps=9), {"fit_intercept": False, "loss": "squared_hinge"}, "bounded slope"),
    ],
)
def test_problems_that_a_variant_cannot_solve_are_refused(solver, settings, message):
    with pytest.raises(SettingsError, match=message):
        FastLinearClassifier(solver=solver, **settings).fit(*unit_rows())


def test_rows_that_are_tied_to_lanes_are_refused():
    X, y = unit_rows()
    with pytest.raises(SettingsError, match="on disk or on a cluster"):
        fit(StrictHome(Block(dense(X), y)), Settings(loss="squared", solver=SDCA(order="uniform")))
