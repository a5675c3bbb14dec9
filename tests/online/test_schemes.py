"""The rules and the three schemes against a textbook loop, and against published regrets."""

import pickle

import numpy as np
import pytest
from scipy import sparse

from fastlinear import DualAveraging, OnlineRegressor, ProjectedGradient, regret
from fastlinear.blocks.seam import Block
from fastlinear.kernels.matrix import as_matrix
from fastlinear.online.learner import Learner
from fastlinear.online.regret import regret_bound
from fastlinear.online.settings import OnlineSettings


@pytest.fixture(autouse=True)
def _threads_share_even_small_batches(monkeypatch):
    monkeypatch.setattr("fastlinear.online.learner.SHARE_ENTRIES", 0)


SIGMA = (43 / 16) ** 0.5
PROJECTED, DUAL = ProjectedGradient(1, SIGMA, 8**0.5, 2), DualAveraging(1, SIGMA, 0.5**0.5, 2)


def cube(seed, rows):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 2, (rows, 4)) - 0.5
    return X, X @ np.full(4, 0.5) + rng.standard_normal(rows)


def textbook(rule, X, y, size, lag, l2):
    """Return the predictions and the weights that made each, with the intercept last."""
    X = np.column_stack([X, np.ones(len(X))])
    w, total, used = np.zeros(5), np.zeros(5), []
    penalised = l2 * np.array([1, 1, 1, 1, 0])
    for j, start in enumerate(range(0, len(X), size + lag), 1):
        used += [w] * (size + lag)
        rows = slice(start, start + size)
        gradient = X[rows].T @ (X[rows] @ w - y[rows]) / size
        total += gradient
        alpha = rule.L + rule.sigma / rule.D * (j / size) ** 0.5
        if isinstance(rule, DualAveraging):
            w = -total / (alpha + j * penalised)
        else:
            w = (alpha * w - gradient) / (alpha + penalised)
        w[:4] *= min(1, rule.radius / np.linalg.norm(w[:4]))
    return (X * used).sum(axis=1), np.array(used)


@pytest.mark.parametrize("kind", [ProjectedGradient, DualAveraging])
@pytest.mark.parametrize(
    ("size", "lag", "workers", "l2", "radius"),
    [(1, 0, 1, 0, 0.05), (1, 0, 1, 0.3, 9), (8, 2, 3, 0.1, 0.5), (1100, 100, 2, 0, 0.5)],
)
def test_rules_match_the_textbook(kind, size, lag, workers, l2, radius):
    X, y = cube(0, 3600)
    X[::3, 1] = 0
    rule = kind(2, 1.5, 0.7, radius)
    expected, used = textbook(rule, X, y, size, lag, l2)
    learner = OnlineRegressor(l2=l2, rule=rule, batch_size=size, latency=lag, n_workers=workers, average=True)
    np.testing.assert_allclose(learner.predict_then_learn(X, y), expected, atol=1e-9)
    np.testing.assert_allclose([*learner.coef_, learner.intercept_], used.mean(axis=0), atol=1e-8)
    assert learner.progressive_loss_ == pytest.approx(np.mean((expected - y) ** 2) / 2)


@pytest.mark.parametrize("rule", ["adaptive", DUAL])
def test_workers_that_never_communicate_are_separate_learners(rule):
    X, y = cube(1, 9000)
    together = OnlineRegressor(rule=rule, n_workers=3, sync="none")
    found = together.predict_then_learn(X, y)
    apart = [OnlineRegressor(rule=rule) for _ in range(3)]
    for worker, learner in enumerate(apart):
        assert (found[worker::3] == learner.predict_then_learn(X[worker::3], y[worker::3])).all()
    np.testing.assert_allclose(together.predict(X), np.mean([one.predict(X) for one in apart], axis=0))


@pytest.mark.parametrize("size", ["auto", 2048])
def test_mini_batches_do_not_depend_on_the_workers(size):
    X, y = cube(2, 20_000)
    found = [OnlineRegressor(batch_size=size, n_workers=k, latency=5).fit(X, y).coef_ for k in (1, 2, 4)]
    np.testing.assert_allclose(found[1:], [found[0]] * 2, rtol=1e-10)
    assert abs(found[0]).min() > 0.01


@pytest.mark.parametrize("rule", ["adaptive", PROJECTED, DUAL])
@pytest.mark.parametrize(
    "scheme",
    [{}, {"batch_size": 1100, "n_workers": 2, "latency": 70}, {"n_workers": 3, "sync": "none"}],
    ids=["serial", "shared", "apart"],
)
def test_cuts_pickles_and_weightless_rows_change_no_bit(rule, scheme):
    X, y = cube(3, 5000)
    weight = np.arange(5000) % 4.0
    whole = OnlineRegressor(rule=rule, l2=0.01, average=True, **scheme)
    pieces = pickle.loads(pickle.dumps(whole))
    expected = whole.predict_then_learn(X[weight > 0], y[weight > 0], weight[weight > 0])
    found = []
    for rows in np.split(np.arange(5000), [1, 2, 77, 1500, 1501, 1570, 4000]):
        found += [*pieces.predict_then_learn(X[rows], y[rows], weight[rows])[weight[rows] > 0]]
        pieces = pickle.loads(pickle.dumps(pieces))
    assert found == expected.tolist()
    assert (pieces.coef_.tolist(), pieces.progressive_loss_) == (
        whole.coef_.tolist(),
        whole.progressive_loss_,
    )


def test_copies_that_exchange_gradients_equal_one_learner():
    """This is all that workers in other processes do."""
    X, y = cube(4, 1000)
    X = sparse.csr_array(X)
    settings = OnlineSettings("squared", batch_size=40, latency=10)
    one, copies = Learner(settings, 4), [Learner(settings, 4), Learner(settings, 0)]
    one.learn(Block(as_matrix(X), y))
    for start in range(0, 1000, 50):
        for worker, copy in enumerate(copies):
            for first, last in (0, 40), (40, 50):
                rows = slice(start + first + worker, start + last, 2)
                copy.gather(Block(as_matrix(X[rows]), y[rows]), learns=not first)
        sent = pickle.dumps([copy.take_gradient() for copy in copies])
        for copy in copies:
            copy.apply(pickle.loads(sent))
    assert (copies[0].coefficients()[0] == copies[1].coefficients()[0]).all()
    np.testing.assert_allclose(copies[0].coefficients()[0], one.coefficients()[0])
    assert (copies[0].n_rows, copies[0].progressive_loss) == (1000, pytest.approx(one.progressive_loss))


@pytest.mark.parametrize(
    ("scheme", "regrets", "bounds"),
    [
        ({"batch_size": 1}, (440, 133), (4756, 1188)),
        ({"batch_size": 1, "n_workers": 16, "sync": "none"}, (1736, 684), (19122, 4758)),
        ({"batch_size": 64, "latency": 16}, (336, 161), (5959, 1377)),
    ],
)
def test_regrets_and_bounds_match_an_independent_simulation(scheme, regrets, bounds):
    for rule, expected, bound in zip((PROJECTED, DUAL), regrets, bounds, strict=True):
        found = []
        for seed in range(6):
            X, y = cube(seed, 2**18)
            learner = OnlineRegressor(rule=rule, fit_intercept=False, **scheme).fit(X, y)
            found.append(y.size * learner.progressive_loss_ - ((X.sum(axis=1) / 2 - y) ** 2).sum() / 2)
        assert np.mean(found) == pytest.approx(expected, rel=0.05)
        assert regret_bound(OnlineSettings(rule=rule, **scheme), 2**18, 1 / 8) == pytest.approx(bound, abs=1)


def test_regret_is_measured_against_least_squares():
    X, y = cube(5, 4000)
    learner = OnlineRegressor(rule=DUAL, batch_size=4, fit_intercept=False)
    report = regret(learner, X, y, l2=0)
    least = np.linalg.lstsq(X, y)[1][0] / 2
    assert report.certificate.converged
    assert report.regret == pytest.approx(4000 * learner.fit(X, y).progressive_loss_ - least, abs=0.02)
    assert 0 < report.regret < report.bound
    assert [line.get_ydata()[-1] for line in report.plot().axes[0].lines] == [report.regret, report.bound]
    assert regret(OnlineRegressor(), X, y).bound is None
