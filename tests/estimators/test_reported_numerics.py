"""Wrong answers that users of other linear-model libraries have reported."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge

from fastlinear import FastLinearClassifier, FastLinearRegressor
from fastlinear.base.errors import DataError, NotCertifiedWarning
from fastlinear.problem.losses import LOSSES, named_loss

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 5))
Z = X @ [1, -2, 0.5, 0, 0]
Y = (Z + rng.logistic(size=200) > 0).astype(int)
T = Z + rng.normal(size=200)
SOLVERS = ["auto", "sdca", "newton"]


def test_unscaled_columns_reach_the_optimum():
    scaled = X * [1, 1, 1, 1e6, 1e9]
    model = FastLinearClassifier().fit(scaled, Y)
    total = np.logaddexp(0, -(2 * Y - 1) * model.decision_function(scaled)).sum() + (model.coef_**2).sum() / 2
    assert total == pytest.approx(90.32, abs=0.015)
    assert model.certificate_.converged


def test_poisson_on_a_large_column_with_zero_counts():
    x = np.linspace(0, 3000, 60)[:, None]
    counts = np.round(np.exp(1 + x[:, 0] / 600))
    counts[:3] = 0
    model = FastLinearRegressor("poisson", l2=1e-6).fit(x, counts)
    assert model.coef_[0] == pytest.approx(1.677e-3, abs=1e-6)
    assert model.intercept_ == pytest.approx(0.974, abs=1e-3)
    with pytest.raises(DataError, match="row 0"):
        model.fit(x, counts - 1)


def test_separable_classes_have_an_optimum_only_with_a_penalty():
    x, y = np.array([[-2.0], [-1], [1], [2]]), [0, 0, 1, 1]
    with pytest.warns(NotCertifiedWarning, match="separa"):
        model = FastLinearClassifier(l2=0).fit(x, y)
    assert not model.certificate_.converged and np.isfinite(model.coef_).all()
    assert model.set_params(l2=1 / (1e10 * 4)).fit(x, y).certificate_.converged
    slope = model.coef_.item()
    assert 2 * expit(-slope) + 4 * expit(-2 * slope) == pytest.approx(slope / 1e10, rel=0.2)


@pytest.mark.filterwarnings("ignore::fastlinear.base.errors.NotCertifiedWarning")
@pytest.mark.parametrize("max_passes", [None, 1])
@pytest.mark.parametrize("share", [0, 1e-9, 0.5, 1])
def test_elastic_net_gap_bounds_the_true_excess(share, max_passes):
    l1, l2 = 0.1 * share, 0.1 * (1 - share)

    def objective(model):
        w = model.coef_
        return np.mean((T - model.predict(X)) ** 2) / 2 + l2 * w @ w / 2 + l1 * np.abs(w).sum()

    exact = ElasticNet(0.1, l1_ratio=share, tol=1e-12) if share > 1e-6 else Ridge(0.1 * 200)
    model = FastLinearRegressor(l2=l2, l1=l1, max_passes=max_passes).fit(X, T)
    assert model.certificate_.converged or max_passes
    assert model.certificate_.primal == pytest.approx(objective(model), rel=1e-12)
    assert model.certificate_.gap >= objective(model) - objective(exact.fit(X, T)) - 1e-14


def test_float32_data_is_summed_in_double():
    A = np.random.default_rng(0).integers(1000, 10000, (1_000_000, 3))
    model = FastLinearRegressor(l2=1e-6 / len(A)).fit(A.astype("f4"), (A @ [2, -1, 4] + 7).astype("f4"))
    np.testing.assert_allclose(model.coef_, [2, -1, 4], atol=1e-6)
    assert model.intercept_ == pytest.approx(7, abs=1e-2)


@pytest.mark.parametrize("solver", SOLVERS)
def test_intercept_is_not_penalised(solver):
    model = FastLinearClassifier(l2=1 / (1e-4 * 200), solver=solver).fit(X, np.arange(200) < 180)
    assert model.intercept_[0] == pytest.approx(np.log(9), abs=0.03)


CLASSIFYING = [name for name in LOSSES if named_loss(name).classifies]


@pytest.mark.parametrize(
    ("loss", "class_weight"), [(name, None) for name in LOSSES] + [(name, "balanced") for name in CLASSIFYING]
)
def test_weight_counts_copies_and_zero_removes(loss, class_weight):
    if loss in CLASSIFYING:
        model, y = FastLinearClassifier(loss, class_weight=class_weight, tol=1e-10), Y
    else:
        model, y = FastLinearRegressor(loss, tol=1e-10), np.abs(T)
    weight, spoilt = np.arange(200) % 4, X.copy()
    spoilt[0] = 1e12
    model.fit(X.repeat(weight, axis=0), y.repeat(weight))
    coef, optimum = model.coef_, model.certificate_.primal
    model.fit(spoilt, y if loss in CLASSIFYING else np.where(weight, y, 1e12), sample_weight=weight)
    assert model.certificate_.primal == pytest.approx(optimum, rel=1e-9)
    np.testing.assert_allclose(model.coef_, coef, atol=1e-3)


def test_balanced_classes_use_weighted_totals():
    weight = np.where(Y, 5.0, 1.0) * (np.arange(200) % 4)
    totals = np.bincount(Y, weight)
    model = FastLinearClassifier(class_weight="balanced", tol=1e-12).fit(X, Y, weight)
    exact = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(
        X, Y, weight * totals.mean() / totals[Y]
    )
    np.testing.assert_allclose(model.coef_, exact.coef_, atol=1e-5)


@pytest.mark.parametrize("weight", [np.arange(200) - 1.0, np.append(np.nan, np.ones(199)), np.zeros(200)])
def test_negative_missing_or_only_zero_weights_are_errors(weight):
    with pytest.raises(DataError, match="weight"):
        FastLinearClassifier().fit(X, Y, weight)


def test_one_three_and_recoded_classes():
    with pytest.raises(DataError, match="one class"):
        FastLinearClassifier().fit(X, np.ones(200))
    three = np.digitize(T, [-1, 1])
    exact = LogisticRegression(solver="newton-cg", tol=1e-10).fit(X, three)
    np.testing.assert_allclose(FastLinearClassifier().fit(X, three).coef_, exact.coef_, atol=1e-2)
    plain = FastLinearClassifier().fit(X, Y)
    for names in np.array([-1, 1]), np.array(["no", "yes"]):
        recoded = FastLinearClassifier().fit(X, names[Y])
        assert np.array_equal(recoded.coef_, plain.coef_)
        assert np.array_equal(recoded.predict(X), names[plain.predict(X)])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("y", [Y, np.digitize(T, [-1, 1])], ids=["two", "three"])
def test_constant_zero_and_copied_columns(y, fit_intercept):
    wider = np.column_stack([X, np.full(200, 3), np.zeros(200), X[:, 0]])
    coef = FastLinearClassifier(fit_intercept=fit_intercept).fit(wider, y).coef_
    exact = LogisticRegression(solver="newton-cg", tol=1e-12, fit_intercept=fit_intercept).fit(wider, y)
    np.testing.assert_allclose(coef, exact.coef_, atol=1e-3)
    np.testing.assert_allclose(coef[:, 0], coef[:, 7], atol=1e-5)
    assert (coef[:, 6] == 0).all()
    assert np.allclose(coef[:, 5], 0, atol=1e-5) == fit_intercept


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
def test_64_bit_indices(form, solver):
    narrow, wide = form(X), form(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    fits = [FastLinearClassifier(solver=solver).fit(matrix, Y).coef_ for matrix in (narrow, wide)]
    np.testing.assert_allclose(*fits, atol=1e-9)


def test_read_only_and_strided_input(tmp_path):
    compressed = sparse.csr_array(X.astype(np.float32))
    for array in compressed.data, compressed.indices, compressed.indptr:
        array.flags.writeable = False
    np.save(tmp_path / "X.npy", X)
    before = X.copy(), Y.copy()
    for given in compressed, np.load(tmp_path / "X.npy", mmap_mode="r"), X[:, :3], X[::-1], X:
        ours, fresh = (FastLinearClassifier().fit(matrix, Y) for matrix in (given, given.copy()))
        assert np.array_equal(ours.decision_function(given), fresh.decision_function(given.copy()))
    assert np.array_equal(X, before[0]) and np.array_equal(Y, before[1])


def test_unsorted_and_repeated_entries_add_up():
    arrays = np.tile(X[:, ::-1] / 2, 2).ravel(), np.tile([4, 3, 2, 1, 0], 400), np.arange(0, 2001, 10)
    matrix = sparse.csr_array(arrays, (200, 5), copy=True)
    model = FastLinearRegressor(l2=0, l1=0.1).fit(matrix, T)
    np.testing.assert_allclose(model.coef_, [0.899, -1.885, 0.340, 0, 0], atol=1e-3)
    assert (model.coef_[3:] == 0).all()
    np.testing.assert_allclose(model.predict(matrix), model.predict(X))
    assert all(map(np.array_equal, (matrix.data, matrix.indices, matrix.indptr), arrays, strict=True))
