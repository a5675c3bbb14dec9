import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import ElasticNet, LogisticRegression, PoissonRegressor
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import check_estimator

from fastlinear import OnlineClassifier, OnlineRegressor, ProjectedGradient
from fastlinear.base.errors import DataError, DataWarning, SettingsError

rng = np.random.default_rng(0)
X = rng.normal(size=(20_000, 5))
SCORE = X @ [1, -2, 0.5, 0, 0]
LABELS = (SCORE + rng.logistic(size=len(X)) > 0).astype(int)
TARGET = SCORE + rng.normal(size=len(X))
THREE = np.array(["a", "b", "c"])[(X[:, :3] * 2 + rng.gumbel(size=(len(X), 3))).argmax(axis=1)]
COUNTS = rng.poisson(np.exp(SCORE / 4 + 3))


@pytest.mark.parametrize("learner", [OnlineClassifier(), OnlineRegressor()], ids=repr)
def test_scikit_learn_checks(learner):
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # some use rows sorted by label
        results = check_estimator(learner, on_skip=None, on_fail=None)
    assert [(one["check_name"], one["exception"]) for one in results if one["status"] == "failed"] == []


@pytest.mark.parametrize(
    ("ours", "theirs", "y"),
    [
        (OnlineClassifier(), LogisticRegression(), LABELS),
        (OnlineClassifier(), LogisticRegression(), THREE),
        (OnlineRegressor("poisson"), PoissonRegressor(alpha=0), COUNTS),
        (OnlineRegressor(l1=0.1, l2=0.3), ElasticNet(0.4, l1_ratio=0.25), TARGET + 50),
    ],
    ids=["logistic", "softmax", "poisson", "elastic net"],
)
@pytest.mark.parametrize("average", [False, True])
def test_one_pass_comes_near_the_batch_optimum(ours, theirs, y, average):
    ours.set_params(average=average).fit(X, y), theirs.fit(X, y)
    coef = ours.coef_ - ours.coef_.mean(axis=0) * (y is THREE)  # softmax is the same after a common shift
    np.testing.assert_allclose(coef, theirs.coef_, atol=0.12 * abs(theirs.coef_).max())
    if ours.l1 and not average:
        assert ours.coef_[3:].tolist() == [0, 0]
        assert ours.intercept_ == pytest.approx(50, abs=0.1)


def test_hinge_is_one_against_the_rest_and_quantiles_are_met():
    assert OnlineClassifier("hinge").fit(X, THREE).score(X, THREE) > 0.7
    learner = OnlineRegressor("quantile", quantile=0.8, average=True).fit(X, TARGET)
    assert np.mean(learner.predict(X) > TARGET) == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("y", [LABELS, THREE], ids=["two", "three"])
def test_predictions_come_before_learning(y):
    found = (whole := OnlineClassifier(l1=1e-3)).predict_then_learn(X[:300], y[:300])
    assert whole.progressive_loss_ == pytest.approx(log_loss(y[:300], found))
    single = OnlineClassifier(l1=1e-3).partial_fit(X[:1], y[:1], classes=set(y))
    for row in range(1, 300):
        assert (single.predict_proba(X[[row]]) == found[row]).all()
        single.partial_fit(X[[row]], y[[row]])
    scores = X[:9] @ single.coef_.T + single.intercept_
    np.testing.assert_allclose(single.decision_function(X[:9]), scores.squeeze())


def test_units_of_columns_and_labels_do_not_matter():
    expected = OnlineRegressor().predict_then_learn(X, TARGET)
    found = OnlineRegressor().predict_then_learn(X * [1e-9, 1, 1e3, 1e9, -1], 1e6 * TARGET + 1e9)
    np.testing.assert_allclose((found[1:] - 1e9) / 1e6, expected[1:], atol=1e-6)


def test_sparse_rows_learn_as_dense_ones_do():
    rows = X[:500] * (abs(X[:500]) > 0.5)
    once = sparse.csr_array(rows)
    twice = sparse.csr_array((once.data.repeat(2) / 2, once.indices.repeat(2), 2 * once.indptr), once.shape)
    found = [OnlineClassifier().fit(form, LABELS[:500]).coef_ for form in (rows, once, twice)]
    np.testing.assert_allclose(found[1:], [found[0]] * 2)


def test_an_outlier_does_not_undo_the_model():
    rows = X.copy()
    rows[5000, 3] = 1e12
    assert OnlineRegressor().fit(rows, TARGET).score(X, TARGET) > 0.83


def test_offsets_are_exposures():
    exposure = np.random.default_rng(1).uniform(0.1, 2, len(X))
    claims = np.random.default_rng(2).poisson(exposure * np.exp(SCORE / 4 - 1))
    learner = OnlineRegressor("poisson").partial_fit(X, claims, offset=np.log(exposure))
    np.testing.assert_allclose([*learner.coef_, learner.intercept_], [0.25, -0.5, 0.125, 0, 0, -1], atol=0.08)


def test_going_on_from_a_batch_model_keeps_it_good():
    batch = LogisticRegression().fit(X[:10_000], LABELS[:10_000])
    rows, y = X[10_000:10_300], LABELS[10_000:10_300]
    warm = OnlineClassifier().start_from(batch)
    np.testing.assert_allclose(warm.predict_proba(rows), batch.predict_proba(rows))
    assert warm.partial_fit(rows, y).progressive_loss_ < log_loss(y, batch.predict_proba(rows)) + 0.005
    for _ in range(3):
        warm.partial_fit(X, 1 - LABELS)
    assert warm.score(X, 1 - LABELS) > batch.score(X, LABELS) - 0.02


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"X": [[0, 0, 0, 0, 0], [0, 0, np.nan, 0, 0]]}, "NaN at row 1, column 2"),
        ({"y": [1, np.inf]}, "infinity at row 1"),
        ({"y": [1, -1]}, "poisson loss needs"),
        ({"sample_weight": [1, -1]}, "sample_weight contains -1 at row 1"),
        ({"offset": [0, np.nan]}, "offset contains NaN"),
        ({"offset": [1e4, 0]}, "Row 0 .* overflows"),
    ],
)
def test_bad_rows_never_reach_the_weights(bad, cause):
    learner = OnlineRegressor("poisson", batch_size=1).fit(X[:50], COUNTS[:50])
    before = learner.coef_
    with pytest.raises(DataError, match=cause):
        learner.partial_fit(**{"X": X[:2], "y": [1, 2]} | bad)
    assert (learner.coef_.tolist(), learner.n_samples_seen_) == (before.tolist(), 50)


def test_steps_that_diverge_are_an_error():
    learner = OnlineRegressor(rule=ProjectedGradient())
    with pytest.raises(DataError, match="raise L"):
        learner.fit(X * 1e4, TARGET)
    assert np.isfinite(learner.coef_).all()


def test_classes_and_settings_are_fixed_by_the_first_call():
    with pytest.raises(DataError, match="classes="):
        OnlineClassifier().partial_fit(X[:1], [0])
    learner = OnlineClassifier().partial_fit(X[:1], [0], classes=[1, 0])
    with pytest.raises(DataError, match=r"row 1 .* 2 is not one of the classes"):
        learner.partial_fit(X[:2], [0, 2])
    with pytest.raises(SettingsError, match="mid-stream"):
        learner.set_params(l2=1).partial_fit(X[:1], [0])


@pytest.mark.parametrize(
    "setting",
    [
        {"loss": "squared"},
        {"l2": "auto"},
        {"rule": "sgd"},
        {"rule": ProjectedGradient(), "l1": 1},
        {"batch_size": 0},
        {"n_workers": 0},
        {"latency": 1, "sync": "none"},
    ],
    ids=str,
)
def test_bad_settings_are_named(setting):
    with pytest.raises(SettingsError, match=f"(?i){next(iter(setting))}"):
        OnlineClassifier(**setting).fit(X[:50], LABELS[:50])


@pytest.mark.parametrize(
    ("learner", "y"), [(OnlineClassifier(), THREE), (OnlineRegressor(), TARGET)], ids=["c", "r"]
)
def test_a_sorted_stream_draws_one_warning(learner, y):
    order = np.argsort(y[:200])
    extra = {"classes": ["a", "b", "c"]} if y is THREE else {}
    with pytest.warns(DataWarning, match="sorted by label") as caught:
        for row in order:
            learner.partial_fit(X[[row]], y[[row]], **extra)
    assert len(caught) == 1


@pytest.mark.parametrize("loss", ["absolute", "huber", "quantile", "epsilon_insensitive"])
@pytest.mark.parametrize("row", [20, 5000])
def test_one_wild_label_does_not_move_a_robust_regression(loss, row):
    y = TARGET.copy()
    y[row] = 1e9
    np.testing.assert_allclose(OnlineRegressor(loss).fit(X, y).coef_, [1, -2, 0.5, 0, 0], atol=0.15)


@pytest.mark.parametrize("row", [100, 10_000])
def test_one_stray_value_does_not_silence_its_column(row):
    rows = X.copy()
    rows[row, 1] = 999_999
    np.testing.assert_allclose(OnlineClassifier().fit(rows, LABELS).coef_[0], [1, -2, 0.5, 0, 0], atol=0.3)


def test_a_column_that_changes_its_unit_is_learnt_again():
    rows = X.copy()
    rows[2000:, 1] *= 1e6
    assert OnlineClassifier().fit(rows, LABELS).coef_[0, 1] == pytest.approx(-2e-6, rel=0.25)


def test_sorted_ratings_and_a_batch_that_never_fills_draw_warnings():
    with pytest.warns(DataWarning, match="sorted by label"):
        OnlineRegressor().fit(X, np.sort(np.clip(TARGET.round(), 1, 5)))
    OnlineRegressor().fit(X, np.arange(len(X)) == len(X) - 1.0)  # a rare event is not an order
    with pytest.warns(DataWarning, match="No batch has filled"):
        OnlineClassifier(batch_size=10**5).fit(X, LABELS)
