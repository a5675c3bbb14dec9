"""More columns than rows, in units so large that the default penalty is next to none."""

import numpy as np
import pytest
from sklearn.svm import SVC

from fastlinear import FastLinearClassifier, FastLinearRegressor

rng = np.random.default_rng(0)
X = np.abs(rng.normal(size=(30, 600))) * 1000
LABELS = np.arange(30) % 2


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_support_vector_machine_finds_the_hard_margin(loss):
    model = FastLinearClassifier(loss).fit(X, LABELS)
    exact = SVC(kernel="linear", C=1e6, tol=1e-9).fit(X / 1000, LABELS).coef_ / 1000
    assert model.certificate_.converged
    assert np.linalg.norm(model.coef_ - exact) < 0.02 * np.linalg.norm(exact)


@pytest.mark.filterwarnings("ignore::fastlinear.base.errors.NotCertifiedWarning")
def test_exact_fit_with_kinks_ends_though_rounding_keeps_moving_it():
    random = np.random.default_rng(1)
    rows = random.normal(size=(40, 100)) * 10 ** random.uniform(-2, 5, 100) + 10 ** random.uniform(0, 5, 100)
    y = random.uniform(50, 300, 40)
    model = FastLinearRegressor("quantile", l2=0, max_passes=3000).fit(rows, y)
    assert model.history_[-1].passes < 3000
    np.testing.assert_allclose(model.predict(rows), y, rtol=1e-6)
