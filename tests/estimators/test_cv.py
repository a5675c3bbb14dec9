"""The cross-validated estimators, against searches that copy each fold."""

import numpy as np
import pytest
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
)

from fastlinear import FastLinearClassifier, FastLinearClassifierCV, FastLinearRegressorCV
from fastlinear.base.errors import DataError, NotCertifiedWarning

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 30))
TARGET = X[:, :3] @ [1, -2, 0.5] + rng.normal(size=120)
WEIGHT, OFFSET, GROUPS = 1.0 + np.arange(120) % 3, rng.normal(size=120), np.arange(120) % 8
L2S = [1.0, 0.1, 0.01]


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
@pytest.mark.parametrize("cv", [KFold(4), GroupKFold(3), TimeSeriesSplit(3), ShuffleSplit(2, random_state=0)])
def test_ridge_curve_with_weights_and_offsets(cv, scoring):
    groups = GROUPS if isinstance(cv, GroupKFold) else None
    model = FastLinearRegressorCV(cv=cv, l2=L2S, scoring=scoring, tol=1e-12)
    curve = model.fit(X, TARGET + OFFSET, WEIGHT, OFFSET, groups).cv_curve_
    for fold, (train, test) in enumerate(cv.split(X, groups=groups)):
        for place, l2 in enumerate(L2S):
            ridge = Ridge(l2 * WEIGHT[train].sum()).fit(X[train], TARGET[train], WEIGHT[train])
            error = np.average((ridge.predict(X[test]) - TARGET[test]) ** 2, weights=WEIGHT[test])
            assert curve.losses[place, fold] == pytest.approx(error if scoring else error / 2, rel=1e-5)
    assert model.l2_ == L2S[np.argmin(curve.mean)]
    final = Ridge(model.l2_ * WEIGHT.sum()).fit(X, TARGET, WEIGHT)
    np.testing.assert_allclose(model.coef_, final.coef_, atol=1e-5)


def test_leave_one_out_matches_the_closed_form():
    rows, y = X[:25, :5], TARGET[:25]
    curve = FastLinearRegressorCV(cv=LeaveOneOut(), l2=L2S, fit_intercept=False).fit(rows, y).cv_curve_
    for l2, losses in zip(L2S, curve.losses, strict=True):
        hat = rows @ np.linalg.solve(rows.T @ rows + 24 * l2 * np.eye(5), rows.T)
        np.testing.assert_allclose(losses, ((y - hat @ y) / (1 - hat.diagonal())) ** 2 / 2, rtol=1e-6)


def test_search_out_of_time_says_so_and_keeps_what_it_has():
    with pytest.warns(NotCertifiedWarning) as caught:
        model = FastLinearClassifierCV(max_time=0).fit(X, TARGET > 0)
    assert any("after 1 penalties" in str(warning.message) for warning in caught)
    assert model.cv_curve_.l2.tolist() == [model.l2_]


def test_default_lasso_search_agrees_with_lasso_cv():
    ours = FastLinearRegressorCV(l2=0, l1="auto", tol=1e-10).fit(X, TARGET)
    theirs = LassoCV(alphas=20, eps=1e-4, tol=1e-12).fit(X, TARGET)
    tried = ours.cv_curve_.l1.size
    assert tried < 20, "the search goes on after the loss has turned"
    np.testing.assert_allclose(ours.cv_curve_.l1, theirs.alphas_[:tried])
    np.testing.assert_allclose(2 * ours.cv_curve_.losses, theirs.mse_path_[:tried], rtol=1e-3)
    assert ours.l1_ == pytest.approx(theirs.alpha_)
    assert np.array_equal(ours.coef_ == 0, theirs.coef_ == 0)


def test_both_penalties_can_be_searched():
    model = FastLinearRegressorCV(l1="auto", n_penalties=8, cv=3).fit(X, TARGET)
    curve = model.cv_curve_
    assert np.unique(curve.l2).size > 1 and np.unique(curve.l1).size > 1
    assert (model.l2_, model.l1_) == (curve.l2[curve.best], curve.l1[curve.best])
    assert (model.coef_[:3] != 0).all() and (model.coef_[3:] == 0).mean() > 0.4


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_logistic_curve_on_stratified_folds(scoring):
    y = np.where(TARGET > 1, "high", "low")
    curve = FastLinearClassifierCV(cv=3, l2=L2S, scoring=scoring, tol=1e-12).fit(X, y).cv_curve_
    for fold, (train, test) in enumerate(StratifiedKFold(3).split(X, y)):
        for place, l2 in enumerate(L2S):
            scale = (l2 * train.size) ** -0.5  # turns the penalty into scikit-learn's default
            theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(scale * X[train], y[train])
            p = theirs.predict_proba(scale * X[test])[:, 1]
            expected = -roc_auc_score(y[test], p) if scoring else log_loss(y[test], p)
            assert curve.losses[place, fold] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("scale", [1e-4, 1e3])
def test_default_grid_reaches_the_best_penalty_in_other_units(scale):
    usual = FastLinearClassifierCV(cv=3).fit(X, TARGET > 0).cv_curve_.mean.min()
    rescaled = FastLinearClassifierCV(cv=3).fit(scale * X, TARGET > 0).cv_curve_.mean.min()
    assert rescaled == pytest.approx(usual, rel=0.03)


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_class_with_one_row_is_never_hidden_from_training():
    y = np.where(np.arange(120) == 0, 2, TARGET > 0)
    model = FastLinearClassifierCV(l2=L2S, tol=1e-10).fit(X, y)
    assert model.cv_curve_.losses.max() < 1
    plain = FastLinearClassifier(l2=model.l2_, tol=1e-10).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), plain.predict_proba(X), atol=1e-4)


def test_fold_that_leaves_one_class_is_explained():
    with pytest.raises(DataError, match=r"only one class.*shuffle or stratify"):
        FastLinearClassifierCV(cv=KFold(2)).fit(X, np.arange(120) < 60)


def test_folds_on_threads_repeat_exactly_and_agree_with_one_thread():
    tall = np.random.default_rng(1).normal(size=(5000, 30))
    y = tall[:, 0] + np.random.default_rng(2).logistic(size=5000) > 0
    one, two, again = (FastLinearClassifierCV(l2=L2S, tol=1e-9, n_jobs=n).fit(tall, y) for n in (1, 2, 2))
    assert np.array_equal(two.cv_curve_.losses, again.cv_curve_.losses)
    assert np.array_equal(two.coef_, again.coef_)
    np.testing.assert_allclose(one.cv_curve_.losses, two.cv_curve_.losses, rtol=1e-4)
