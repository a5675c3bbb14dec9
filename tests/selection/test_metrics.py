import numpy as np
import pytest
from sklearn import metrics as reference

from fastlinear.selection import metrics

random = np.random.default_rng(0)
WEIGHTS = pytest.mark.parametrize("weight", [None, np.arange(300.0) % 4], ids=["plain", "weighted"])
CLASSES = random.integers(3, size=300)
SHARES = random.dirichlet([1, 1, 1], 300)
AMOUNTS, MEANS = random.gamma(2, size=(2, 300))


@WEIGHTS
def test_class_metrics_match_scikit_learn(weight):
    given = {"sample_weight": weight}
    two, tied, called = CLASSES > 0, SHARES[:, 0].round(1), SHARES.argmax(axis=1)
    pairs = [
        (metrics.auc(two, tied, weight), reference.roc_auc_score(two, tied, **given)),
        (
            metrics.auc(CLASSES, SHARES, weight),
            reference.roc_auc_score(CLASSES, SHARES, multi_class="ovr", **given),
        ),
        (metrics.log_loss(two, tied, weight), reference.log_loss(two, tied, **given)),
        (metrics.log_loss(CLASSES, SHARES, weight), reference.log_loss(CLASSES, SHARES, **given)),
        (metrics.accuracy(CLASSES, called, weight), reference.accuracy_score(CLASSES, called, **given)),
        (
            metrics.precision_recall_f1(CLASSES, called, 3, weight),
            reference.precision_recall_fscore_support(CLASSES, called, average=None, **given)[:3],
        ),
    ]
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, rtol=1e-12)


@WEIGHTS
def test_regression_metrics_match_scikit_learn(weight):
    data, given = (AMOUNTS, MEANS), {"sample_weight": weight}
    assert metrics.rmse(*data, weight) == pytest.approx(reference.root_mean_squared_error(*data, **given))
    assert metrics.mae(*data, weight) == pytest.approx(reference.mean_absolute_error(*data, **given))
    assert metrics.r2(*data, weight) == pytest.approx(reference.r2_score(*data, **given))
    expected = reference.mean_pinball_loss(*data, alpha=0.8, **given)
    assert metrics.pinball(*data, 0.8, weight) == pytest.approx(expected)
    for power in 0, 1, 1.5, 2:
        y = AMOUNTS if power == 2 else np.floor(AMOUNTS)
        expected = reference.mean_tweedie_deviance(y, MEANS, power=power, **given)
        assert metrics.deviance(y, MEANS, power, weight) == pytest.approx(expected)


def test_undefined_metrics_are_nan():
    assert np.isnan(metrics.auc(np.ones(3), np.arange(3.0)))
    assert np.isnan(metrics.r2(np.ones(3), np.arange(3.0)))


def test_calibration_groups_rows_by_prediction():
    expected, observed = metrics.calibration(np.array([0, 1, 1, 1]), np.array([0.1, 0.3, 0.9, 0.7]), bins=2)
    np.testing.assert_allclose([expected, observed], [[0.2, 0.8], [0.5, 1.0]])
