"""Predictions and certificates, against other solvers and closed forms."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Lasso, LogisticRegression, PoissonRegressor, QuantileRegressor, SGDClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from fastlinear import FastLinearClassifier, FastLinearClassifierCV, FastLinearRegressor, certify
from fastlinear.base.errors import DataError

rng = np.random.default_rng(1)
X = rng.normal(size=(300, 4))
SIGNAL = X @ [1, -2, 0.5, 0]
TARGET = SIGNAL + rng.logistic(size=300)
LABELS = {2: (TARGET > 0).astype(int), 3: np.digitize(TARGET, [-1, 1])}


@pytest.mark.parametrize("y", LABELS.values(), ids=LABELS)
def test_default_classifier_is_scikit_learns_logistic_regression(y):
    ours = FastLinearClassifier(tol=1e-12).fit(X, y)
    theirs = LogisticRegression(solver="newton-cg", tol=1e-12).fit(X, y)
    assert (ours.coef_.shape, ours.intercept_.shape) == (theirs.coef_.shape, theirs.intercept_.shape)
    np.testing.assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-5)
    assert np.array_equal(ours.predict(X), theirs.predict(X))


def test_sure_prediction_keeps_the_other_class_above_zero():
    model = FastLinearClassifier().fit(X, LABELS[2])
    far = 30 * X[:20]
    np.testing.assert_allclose(model.predict_proba(far)[:, 0], expit(-model.decision_function(far)))


def test_offset_for_each_class_is_added_to_its_score():
    offset = rng.normal(size=(300, 3))
    model = FastLinearClassifier().fit(X, LABELS[3], offset=offset)
    expected = softmax(X @ model.coef_.T + model.intercept_ + offset, axis=1)
    np.testing.assert_allclose(model.predict_proba(X, offset), expected)


def test_log_exposure_as_offset_is_a_weighted_fit_of_rates():
    exposure = np.linspace(0.1, 2, 300)
    counts = np.random.default_rng(2).poisson(exposure * np.exp(SIGNAL / 3))
    ours = FastLinearRegressor("poisson", l2=0, tol=1e-12).fit(X, counts, offset=np.log(exposure))
    theirs = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(
        X, counts / exposure, exposure
    )
    np.testing.assert_allclose(ours.predict(X, np.log(exposure)), exposure * theirs.predict(X), rtol=1e-5)


@pytest.mark.parametrize("loss", ["absolute", "quantile", "epsilon_insensitive", "huber"])
def test_predictions_follow_the_units_of_the_target(loss):
    model = FastLinearRegressor(loss, tol=1e-9)
    plain = model.fit(X, TARGET).predict(X)
    np.testing.assert_allclose(model.fit(X, 1e6 * TARGET).predict(X) / 1e6, plain, atol=1e-2)


def test_certificate_of_another_solvers_model_bounds_its_excess():
    def objective(model):
        return np.mean((model.predict(X) - TARGET) ** 2) / 2 + 0.1 * np.abs(model.coef_).sum()

    exact, rough = Lasso(0.1, tol=1e-14).fit(X, TARGET), Lasso(0.3).fit(X, TARGET)
    for model in exact, rough:
        proof = certify(X, TARGET, model.coef_, model.intercept_, loss="squared", l2=0, l1=0.1)
        assert proof.primal == pytest.approx(objective(model), rel=1e-12)
        assert proof.dual <= objective(exact) + 1e-12
        assert proof.converged == (model is exact)


def test_model_far_worse_than_no_model_is_judged_and_improved():
    rows, y = load_breast_cancer(return_X_y=True)
    other = SGDClassifier("log_loss", alpha=1e-3, random_state=0).fit(rows, y)
    model = FastLinearClassifier(l2=1e-3, warm_start=True).fit(rows, y)
    optimum = pytest.approx(model.certificate_.primal, rel=1e-4)
    assert certify(rows, y, other.coef_, other.intercept_, l2=1e-3).dual == optimum
    model.coef_, model.intercept_ = other.coef_, other.intercept_
    assert model.fit(rows, y).certificate_.primal == optimum


def test_optimum_of_a_kinked_loss_is_recognised():
    svm = SVC(kernel="linear", tol=1e-9).fit(X, LABELS[2])
    assert certify(X, LABELS[2], svm.coef_, svm.intercept_, loss="hinge").converged
    assert not certify(X, LABELS[2], 0.8 * svm.coef_, svm.intercept_, loss="hinge").converged
    lp = QuantileRegressor(quantile=0.8, alpha=0.01).fit(X, TARGET)
    assert certify(X, TARGET, lp.coef_, lp.intercept_, loss="quantile", quantile=0.8, l2=0, l1=0.01).converged


def test_certify_without_an_intercept_judges_the_problem_without_one():
    coef = np.linalg.solve(X.T @ X + np.eye(4), X.T @ (TARGET + 5))
    assert certify(X, TARGET + 5, coef, loss="squared").converged
    assert not certify(X, TARGET + 5, coef, 0.0, loss="squared").converged


@pytest.mark.parametrize("coef", [np.zeros(4), np.zeros((4, 3)), np.full((3, 4), np.nan)])
def test_certify_refuses_coefficients_that_do_not_fit_the_problem(coef):
    with pytest.raises(DataError, match="coef"):
        certify(X, LABELS[3], coef, 0.0)


@pytest.mark.parametrize("y", LABELS.values(), ids=LABELS)
def test_platt_scaling_matches_scikit_learns_on_the_same_folds(y):
    folds, settings = StratifiedKFold(3), {"loss": "squared_hinge", "l2": 0.01, "tol": 1e-10}
    ours = FastLinearClassifierCV(cv=folds, probability=True, **settings).fit(X, y)
    theirs = CalibratedClassifierCV(FastLinearClassifier(**settings), cv=folds, ensemble=False).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-3)


def test_platt_scaling_is_not_fooled_by_memorised_noise():
    noise, y = np.random.default_rng(3).normal(size=(200, 150)), np.arange(200) % 2
    model = FastLinearClassifier("hinge", probability=True).fit(noise[:100], y[:100])
    assert model.score(noise[:100], y[:100]) == 1
    assert log_loss(y[100:], model.predict_proba(noise[100:])) < np.log(2) + 0.1


def test_platt_scaling_copes_with_separable_and_rare_classes():
    y = np.where(np.arange(300) == 0, 2, X[:, 0] > 0)
    probabilities = (
        FastLinearClassifier("hinge", probability=True).fit(np.sign(X), y).predict_proba(np.sign(X))
    )
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities.min() > 0 and np.mean(probabilities.argmax(axis=1) == y) > 0.99
    with pytest.raises(DataError, match="two or more rows a class"):
        FastLinearClassifier("hinge", probability=True).fit(X, y == 2)


def test_hinge_has_probabilities_only_on_request():
    model = FastLinearClassifier("hinge").fit(X, LABELS[2])
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=True"):
        model.set_params(probability=True).predict_proba(X)


def test_large_target_excuses_no_gap_without_an_intercept():
    with_ones = np.column_stack([X, np.ones(len(X))])
    model = FastLinearRegressor(l2=0, fit_intercept=False).fit(with_ones, TARGET + 1e9)
    np.testing.assert_allclose(model.coef_[:4], np.linalg.lstsq(with_ones, TARGET)[0][:4], atol=1e-3)


def test_strong_column_does_not_excuse_wrong_coefficients_elsewhere():
    y = TARGET + 1e7 * X[:, 0]
    model = FastLinearRegressor(l2=0).fit(X, y)
    assert certify(X, y, model.coef_, model.intercept_, loss="squared", l2=0).converged
    assert not certify(X, y, model.coef_ + np.eye(4)[1], model.intercept_, loss="squared", l2=0).converged


def test_exact_fit_is_certified_up_to_rounding():
    assert certify(X, SIGNAL + 3, [1, -2, 0.5, 1e-12], 3, loss="squared", l2=0).converged
