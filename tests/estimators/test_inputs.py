"""Matrices and labels in the forms that users hold them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fastlinear import FastLinearClassifier, FastLinearRegressor
from fastlinear.base.errors import DataError, DataWarning
from fastlinear.estimators.inputs import matrix
from fastlinear.estimators.labels import encode

rng = np.random.default_rng(0)
X = rng.integers(0, 2, (60, 4)).astype(float)
Y = X @ [1, -2, 0.5, 0] + rng.normal(size=60)
DRAWS = rng.integers(0, 5, 5000)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8, np.uint8, bool])
def test_floats_and_bytes_are_not_copied(dtype):
    array = X.astype(dtype)
    assert np.shares_memory(matrix(array).values, array)
    compressed = sparse.csr_array(array)
    assert np.shares_memory(matrix(compressed).values, compressed.data)
    assert np.shares_memory(matrix(compressed).indices, compressed.indices)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        sparse.coo_array,
        sparse.lil_matrix,
        lambda X: X.astype(object),
        lambda X: X.astype(">f8"),
        lambda X: pd.DataFrame(X).astype({0: bool, 1: "Int64", 2: "float64[pyarrow]"}),
    ],
)
def test_every_form_of_a_matrix_gives_the_closed_form(form):
    centred = X - X.mean(axis=0)
    expected = np.linalg.solve(centred.T @ centred + np.eye(4), centred.T @ Y)
    np.testing.assert_allclose(FastLinearRegressor().fit(form(X), Y).coef_, expected, atol=1e-7)


@pytest.mark.parametrize(
    "y",
    [
        DRAWS > 2,
        np.where(DRAWS > 2, 1.0, -1.0),
        np.append(DRAWS > 2, [7, 0, 1]),  # a third class that a glimpse misses
        DRAWS,
        (DRAWS * 60 - 128).astype(np.int8),
        DRAWS * 7.0 - 9,
        DRAWS * 10**17,
        DRAWS.astype(np.uint64) + 2**63,
        np.array(list("edcba"))[DRAWS],
        np.array(["yes", "no", "", "NA", "nan"], object)[DRAWS],
        np.datetime64("2024-01-01") + DRAWS.astype("m8[D]"),
    ],
)
def test_labels_are_coded_as_a_sort_would(y):
    classes, codes = encode(y)
    expected, places = np.unique(y, return_inverse=True)
    assert classes.dtype == y.dtype
    assert np.array_equal(classes, expected) and np.array_equal(codes, places)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1, np.nan, 1], "row 2.*NaN"),
        ([0, 1, 0, np.inf], "row 3.*infinity"),
        (["a", "b", np.nan, "a"], "float and str"),
        (["a", "b", None, "a"], "NoneType and str"),
        (pd.Series(["a", "b", None, "a"], dtype="string"), "NAType and str"),
        ([0.5, 1.5, 0.5, 1.5], "continuous.*FastLinearRegressor"),
        ([0, 1, 0], "4 values"),
        (np.eye(4), "4 values"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(DataError, match=message):
        FastLinearClassifier().fit(X[:4], y)


def test_a_quantity_taken_for_classes_is_pointed_out():
    with pytest.warns(DataWarning, match="regressor"):
        encode(np.arange(60))


def test_class_without_weight_is_as_if_removed():
    y = np.array(list("abc"))[np.arange(60) % 3]
    weighted = FastLinearClassifier().fit(X, y, sample_weight=y != "b")
    removed = FastLinearClassifier().fit(X[y != "b"], y[y != "b"])
    assert weighted.classes_.tolist() == ["a", "c"]
    np.testing.assert_allclose(weighted.predict_proba(X), removed.predict_proba(X), atol=1e-6)


def test_class_weights_go_by_label():
    y = np.where(Y > 0, "up", "down")
    by_class = FastLinearClassifier(class_weight={"up": 3}).fit(X, y)
    by_row = FastLinearClassifier().fit(X, y, sample_weight=np.where(Y > 0, 3, 1))
    np.testing.assert_allclose(by_class.coef_, by_row.coef_, atol=1e-7)


def test_bad_values_are_refused_in_fitting_and_in_scoring():
    model, spoilt = FastLinearRegressor().fit(X, Y), X.copy()
    spoilt[7, 2] = np.nan
    for call in model.predict, lambda rows: model.fit(rows, Y):
        with pytest.raises(DataError, match="NaN at row 7, column 2"):
            call(spoilt)
        with pytest.raises(DataError, match="masked"):
            call(np.ma.masked_equal(X, 0))
    with pytest.raises(DataError, match=r"offset.*row 7"):
        model.predict(X, offset=spoilt[:, 2])
    with pytest.raises(DataError, match=r"offset must have shape \(60,\)"):
        model.fit(X, Y, offset=Y[1:])
