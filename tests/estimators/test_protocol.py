"""The estimators behave as scikit-learn's do."""

import doctest
import inspect
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from fastlinear import (
    FastLinearClassifier,
    FastLinearClassifierCV,
    FastLinearRegressor,
    FastLinearRegressorCV,
    certify,
)
from fastlinear.base.errors import NotCertifiedWarning, SettingsError

ESTIMATORS = [FastLinearClassifier, FastLinearRegressor, FastLinearClassifierCV, FastLinearRegressorCV]
X, SPECIES = load_iris(return_X_y=True)


# The checks give unfit data on purpose, and expect warnings to stay warnings.
@pytest.mark.filterwarnings("default", "ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_passes_every_scikit_learn_check(estimator):
    model = estimator(n_penalties=3) if estimator.__name__.endswith("CV") else estimator()
    results = check_estimator(model, on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    check_dataframe_column_names_consistency(estimator.__name__, model)


@pytest.mark.parametrize("public", [*ESTIMATORS, certify])
def test_docstring_names_every_parameter_and_its_example_runs(public):
    text = inspect.getdoc(public)
    for name in inspect.signature(public).parameters:
        assert re.search(rf"^(\*\*|[\w, ]*, )?{name}\b", text, re.MULTILINE), name
    example = doctest.DocTestParser().get_doctest(text, {public.__name__: public}, public.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_grid_search_over_a_pipeline_survives_pickling():
    pipeline = make_pipeline(StandardScaler(), FastLinearClassifier())
    search = GridSearchCV(pipeline, {"fastlinearclassifier__l2": [100, 0.01]}, scoring="neg_log_loss")
    restored = pickle.loads(pickle.dumps(search.fit(X, SPECIES)))
    assert restored.best_params_ == {"fastlinearclassifier__l2": 0.01}
    assert restored.best_estimator_[-1].certificate_ == search.best_estimator_[-1].certificate_
    assert np.array_equal(restored.predict_proba(X), search.predict_proba(X))
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_[-1]).predict(X)


def test_offsets_and_groups_are_routed_through_a_pipeline():
    offset, groups = X[:, 0], np.arange(150) % 6
    direct = FastLinearRegressorCV(cv=GroupKFold(3), l2=[1, 0.1])
    with config_context(enable_metadata_routing=True):
        routed = clone(direct).set_fit_request(offset=True, groups=True).set_predict_request(offset=True)
        pipeline = make_pipeline(routed).fit(X[:, 1:3], X[:, 3], offset=offset, groups=groups)
        predicted = pipeline.predict(X[:, 1:3], offset=offset)
    direct.fit(X[:, 1:3], X[:, 3], offset=offset, groups=groups)
    assert np.array_equal(predicted, direct.predict(X[:, 1:3], offset))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_column_names_are_kept_checked_and_forgotten(frame):
    table = frame(dict(zip("abcd", X.T, strict=True)))
    model = FastLinearClassifier().fit(table, SPECIES)
    assert model.feature_names_in_.tolist() == list("abcd")
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[list("dcba")])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, SPECIES), "feature_names_in_")


def test_failed_fit_leaves_the_last_one_whole():
    model = FastLinearClassifier().fit(X, SPECIES)
    before = model.predict(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit([[np.nan], [1.0]], ["a", "b"])
    assert np.array_equal(model.predict(X), before)


def test_warm_start_resumes_and_tolerates_another_shape():
    model = FastLinearClassifier(warm_start=True, tol=1e-10).fit(X, SPECIES)
    cold = model.history_[-1].passes
    assert model.fit(X, SPECIES).history_[-1].passes < cold
    assert model.fit(X[:, :2], SPECIES == 1).coef_.shape == (1, 2)


def test_fit_cut_short_warns_and_still_predicts():
    with pytest.warns(NotCertifiedWarning):
        model = FastLinearClassifier(max_passes=1, tol=1e-12).fit(X, SPECIES)
    assert not model.certificate_.converged
    assert np.isfinite(model.predict_proba(X)).all()


@pytest.mark.parametrize(
    "model",
    [
        FastLinearClassifier("squared"),
        FastLinearClassifier("logit"),
        FastLinearClassifier(class_weight={"setosa": 2}),
        FastLinearClassifier("hinge", probability="no"),
        FastLinearRegressor("hinge"),
        FastLinearRegressor(l2=-1),
        FastLinearClassifierCV(l2=[]),
        FastLinearClassifierCV(l1="all"),
        FastLinearClassifierCV(n_penalties=0),
        FastLinearClassifierCV(class_weight=[1, 2]),
        FastLinearRegressorCV(cv=[([0, 1], [150])]),
    ],
    ids=repr,
)
def test_bad_settings_are_refused(model):
    with pytest.raises(SettingsError):
        model.fit(X, SPECIES)
