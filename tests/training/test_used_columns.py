import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import fastlinear
from fastlinear.base.errors import DataError

USED = [3, 70, 999]


def mostly_empty():
    rng = np.random.default_rng(0)
    X = np.zeros((200, 1000))
    X[:, USED] = rng.normal(size=(200, 3))
    return X, X[:, USED] @ [1, -1, 0.5] + rng.logistic(size=200) > 0


def test_empty_columns_keep_their_places():
    X, y = mostly_empty()
    model = fastlinear.train(sparse.csr_array(X), y, tol=1e-10)
    assert np.flatnonzero(model.coef).tolist() == USED
    assert model.coef == pytest.approx(LogisticRegression(tol=1e-10).fit(X, y).coef_, abs=1e-4)


def test_a_bad_value_is_named_by_its_own_column():
    X, y = mostly_empty()
    X[5, 70] = np.inf
    with pytest.raises(DataError, match="column 70"):
        fastlinear.train(sparse.csr_array(X), y)
