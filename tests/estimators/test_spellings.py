"""Settings that could be read in two ways get the meant one, or an error."""

import numpy as np
import pandas as pd
import pytest

from fastlinear import FastLinearClassifier, FastLinearRegressor, FastLinearRegressorCV, train
from fastlinear.base.errors import DataError, SettingsError

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 4))
TARGET = X @ [1, -2, 3, -4] + rng.normal(size=120)
LABELS = np.digitize(TARGET, [-4, 0])


@pytest.mark.parametrize("offset", [2.0, X[:, 0]], ids=["scalar", "per row"])
def test_offset_shared_by_all_classes_cancels_in_softmax(offset):
    plain, moved = FastLinearClassifier().fit(X, LABELS), FastLinearClassifier().fit(X, LABELS, offset=offset)
    np.testing.assert_allclose(moved.predict_proba(X, offset), plain.predict_proba(X), atol=1e-5)


def test_series_of_class_weights_is_read_by_label():
    weights = {2: 10.0, 0: 1.0, 1: 3.0}
    series = FastLinearClassifier(class_weight=pd.Series(weights)).fit(X, LABELS)
    assert np.array_equal(series.coef_, FastLinearClassifier(class_weight=weights).fit(X, LABELS).coef_)


def test_zeros_and_ones_are_not_taken_for_column_numbers():
    with pytest.raises(SettingsError, match="True and False"):
        FastLinearRegressor(positive=[0, 1, 0, 1]).fit(X, TARGET)


@pytest.mark.parametrize("setting", [{"cv": [1, 2]}, {"scoring": ["r2"]}], ids=str)
def test_list_in_place_of_splits_or_scorer_is_refused(setting):
    with pytest.raises(SettingsError, match=f"{next(iter(setting))} must be"):
        FastLinearRegressorCV(**setting).fit(X, TARGET)


def test_table_offset_for_three_classes_is_refused_by_name():
    table = pd.DataFrame({"x": X[:, 0], "shift": X[:, 1], "kind": np.array(list("abc"))[LABELS]})
    with pytest.raises(DataError, match="cancels out"):
        train(table, target="kind", offset="shift")
