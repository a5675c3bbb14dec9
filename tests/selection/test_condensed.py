import numpy as np
import pytest
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold

from fastlinear import FastLinearRegressorCV
from fastlinear.blocks.memory import MemoryHome
from fastlinear.blocks.seam import Block
from fastlinear.kernels.matrix import dense
from fastlinear.selection.condensed import condensed


@pytest.mark.parametrize("rows", [3, 500, 60_000])
def test_every_model_has_the_same_mean_loss_on_the_condensed_rows(rows):
    rng, scales = np.random.default_rng(rows), np.array([1, 1e-6, 1e6, 1, 1, 1])
    X = rng.normal(size=(rows, 6)) * scales + [2000, 0, 0, 0, 0, 0]
    X[:, 3], X[:, 4] = 0.1, X[:, 5]
    y, offset = rng.normal(size=(2, rows))
    weight = rng.random(rows) * (np.arange(rows) >= rows // 2)
    small = condensed(MemoryHome(Block(dense(X), y, weight, offset), 2)).block
    assert (small.X.values[:, 3] == 0.1).all()
    for coef in rng.normal(size=(5, 6)) / scales:
        intercept = -2000 * coef[0]
        expected = np.average((y - offset - X @ coef - intercept) ** 2, weights=weight)
        assert np.mean((small.y - small.X.values @ coef - intercept) ** 2) == pytest.approx(expected, 1e-9)


def test_a_lasso_curve_matches_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5)) + rng.normal(size=(600, 1)) + 3
    y, penalties = X @ [1, 0, -0.5, 0, 0.2] + rng.normal(size=600), [1, 0.1, 0.01]
    ours = FastLinearRegressorCV(l2=0, l1=penalties, cv=KFold(5), tol=1e-12).fit(X, y)
    theirs = LassoCV(alphas=penalties, cv=KFold(5), tol=1e-12).fit(X, y)
    assert ours.cv_curve_.mean == pytest.approx(theirs.mse_path_.mean(axis=1) / 2, 1e-4)
