import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from homes import problem, started
from scipy import sparse

from fastlinear import FastLinearClassifier, FastLinearRegressor, FastLinearRegressorCV


@pytest.fixture(scope="module", autouse=True)
def client():
    with started() as client:
        yield client


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifier_fits_and_scores_chunks_that_lack_a_class(n_classes):
    block, _ = problem(n_classes=n_classes)
    order = np.argsort(block.y)
    X, y = block.X.values[order], np.array(["a", "b", "c"])[block.y[order].astype(int)]
    model = FastLinearClassifier(tol=1e-10, class_weight={"a": 2.0})
    expected = model.fit(X, y, block.weight).predict_proba(X)
    lazy = da.from_array(X, (700, 5))
    model.fit(lazy, da.from_array(y, 1100), block.weight)
    assert model.certificate_.converged
    found = model.predict_proba(lazy)
    assert isinstance(found, da.Array)
    np.testing.assert_allclose(found.compute(), expected, atol=1e-4)
    np.testing.assert_array_equal(model.predict(lazy).compute(), model.predict(X))


def test_a_regressor_takes_sparse_chunks_and_offsets():
    (X, y, _, offset, *_), _ = problem("poisson")
    lazy = da.from_array(X.values, (800, -1)).map_blocks(sparse.csr_array, meta=np.empty((0, 0)))
    expected = FastLinearRegressor("poisson", tol=1e-10).fit(X.values, y, offset=offset)
    model = FastLinearRegressor("poisson", tol=1e-10).fit(lazy, y, offset=da.from_array(offset))
    np.testing.assert_allclose(
        model.predict(lazy, offset).compute(), expected.predict(X.values, offset), 1e-4
    )


def test_frames_keep_their_names_and_can_be_cross_validated():
    (X, y, *_), _ = problem("squared")
    frame = dd.from_pandas(pd.DataFrame(X.values).add_prefix("x").assign(y=y), npartitions=3)
    model = FastLinearRegressorCV(l2=[10.0, 1e-3], cv=3).fit(frame.drop(columns="y"), frame.y)
    assert (model.l2_, model.feature_names_in_[0]) == (1e-3, "x0")
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame.drop(columns="x0"))


def test_a_missing_label_is_named():
    (X, y, *_), _ = problem()
    y[2100] = np.nan
    with pytest.raises(ValueError, match="row 2100"):
        FastLinearClassifier().fit(da.from_array(X.values, (1000, -1)), y)
