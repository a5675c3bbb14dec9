import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from shops import design, shoppers
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

import fastlinear
from fastlinear.base.errors import DataError, DataWarning, SettingsError

TIGHT = {"tol": 1e-12}


def reference(**options):
    return LogisticRegression(solver="newton-cholesky", tol=1e-12, **options)


@pytest.mark.parametrize("target", ["bought", "tier"])
def test_classes_are_inferred_and_fitted_as_scikit_learn_would(target):
    table = shoppers(target)
    model, expected = fastlinear.train(table, "y", **TIGHT), reference().fit(design(table), table.y)
    assert model.certificate.converged
    assert model.classes.tolist() == expected.classes_.tolist()
    np.testing.assert_allclose(model.predict_proba(table), expected.predict_proba(design(table)), atol=1e-5)
    assert model.predict(table).tolist() == expected.predict(design(table)).tolist()


def test_other_numbers_mean_regression():
    table = shoppers("spend")
    expected = Ridge().fit(design(table), table.y).predict(design(table))
    np.testing.assert_allclose(fastlinear.train(table, "y", **TIGHT).predict(table), expected, rtol=1e-6)


def test_few_whole_numbers_are_regressed_with_a_warning_unless_the_loss_says():
    table = shoppers("bought").assign(y=np.arange(400) % 3)
    with pytest.warns(DataWarning, match="3 whole values are taken as quantities"):
        assert fastlinear.train(table, "y").classes is None
    assert fastlinear.train(table, "y", loss="logistic").classes.tolist() == [0, 1, 2]


def test_every_kind_of_table_gives_one_model(tmp_path):
    table = shoppers("bought")
    table.to_parquet(tmp_path / "all.parquet")
    table[:150].to_csv(tmp_path / "part1.csv", index=False)
    table[150:].to_csv(tmp_path / "part2.csv", index=False)
    expected = fastlinear.train(table, "y").coefficients()
    for data in pl.from_pandas(table), pa.table(table), tmp_path / "all.parquet", str(tmp_path / "part*.csv"):
        assert fastlinear.train(data, "y").coefficients() == pytest.approx(expected)


@pytest.mark.parametrize("class_weight", [None, "balanced", {"yes": 3.0}])
def test_row_and_class_weights_match_scikit_learn(class_weight):
    table = shoppers("bought").assign(w=np.arange(400) % 4)
    model = fastlinear.train(table, "y", weight="w", class_weight=class_weight, **TIGHT)
    expected = reference(class_weight=class_weight).fit(design(table), table.y, table.w)
    scored = model.predict_proba(table.drop(columns="w"))
    np.testing.assert_allclose(scored, expected.predict_proba(design(table)), atol=1e-5)


def test_exposure_scales_a_poisson_rate_and_is_needed_again():
    table = shoppers("visits").assign(years=np.linspace(0.2, 2, 400))
    model = fastlinear.train(table, "y", exposure="years", l2=0.01, **TIGHT)
    rate = PoissonRegressor(alpha=0.01 * 400 / table.years.sum(), solver="newton-cholesky", tol=1e-12)
    expected = (
        rate.fit(design(table), table.y / table.years, table.years).predict(design(table)) * table.years
    )
    np.testing.assert_allclose(model.predict(table), expected, rtol=1e-5)
    logged = table.assign(years=np.log(table.years))
    by_offset = fastlinear.train(logged, "y", loss="poisson", offset="years", l2=0.01, **TIGHT)
    np.testing.assert_allclose(by_offset.predict(logged), expected, rtol=1e-5)
    with pytest.raises(DataError, match="no column 'years'"):
        model.predict(table.drop(columns="years"))


def test_later_rows_are_held_out_and_teach_the_model_nothing():
    table = shoppers("bought").assign(day=pd.date_range("2024-01-01", periods=400))
    shuffled = table.sample(frac=1, random_state=0)
    model = fastlinear.train(shuffled, "y", drop="day", time="day", holdout=0.25, **TIGHT)
    early = fastlinear.train(table[:300], "y", drop="day", **TIGHT)
    assert model.rows == 300
    assert model.coefficients() == pytest.approx(early.coefficients(), rel=1e-4)
    assert model.held_out == pytest.approx(early.evaluate(table[300:]), rel=1e-4)


@pytest.mark.parametrize("split", [{"holdout": 0.3}, {"cv": 4}])
def test_groups_stop_a_model_from_being_tested_on_what_it_memorised(split):
    person = np.repeat(np.arange(60), 8)
    table = pd.DataFrame({"person": [f"p{n}" for n in person], "y": person % 2})

    def held_out_loss(**options):
        model = fastlinear.train(table, "y", **split, **options)
        return min(model.cv["loss"]) if model.cv else model.held_out["log_loss"]

    assert held_out_loss() < 0.45
    assert held_out_loss(group="person") > 0.68


def test_cross_validation_refits_at_its_best_penalty():
    table = shoppers("bought")
    model = fastlinear.train(table, "y", cv=3, l2=[1e3, 1e-2, 10], holdout=0.2)
    assert (model.settings["l2"], model.cv["l2"], model.rows) == (1e-2, [1e3, 10, 1e-2], 320)
    assert model.held_out["rows"] == 80


def test_a_class_with_one_row_is_never_held_out():
    table = shoppers("bought").assign(when=np.arange(400))
    table.loc[399, "y"] = "returned"
    with pytest.warns(DataWarning, match="Only one row"):
        model = fastlinear.train(table, "y", drop="when", time="when", holdout=0.1)
    assert (model.classes.tolist(), model.held_out["rows"]) == (["no", "returned", "yes"], 39)


def test_a_hinge_gives_probabilities_only_on_request():
    table, fresh = shoppers("bought"), shoppers("bought", seed=1)
    with pytest.raises(SettingsError, match="probability=True"):
        fastlinear.train(table, "y", loss="hinge").predict_proba(fresh)
    calibrated = fastlinear.train(table, "y", loss="hinge", probability=True).evaluate(fresh)
    assert calibrated["log_loss"] == pytest.approx(
        fastlinear.train(table, "y").evaluate(fresh)["log_loss"], abs=0.02
    )


def test_columns_can_be_constrained_or_unpenalised_by_name():
    table = shoppers("spend")
    assert fastlinear.train(table, "y", positive=["Income"]).coefficients()["income"] == 0
    found = fastlinear.train(table, "y", l1=100.0, penalty_factor={"age": 0}, **TIGHT).coefficients()
    assert (found["age"], found["income"]) == pytest.approx(
        (np.polyfit(table.age, table.y, 1)[0], 0), rel=1e-5
    )


def test_rows_without_a_target_are_counted():
    table = shoppers("bought")
    table.loc[:6, "y"] = None
    with pytest.warns(DataWarning, match="Left out 7 rows"):
        model = fastlinear.train(table, "y")
    assert (model.rows, len(model.predict(table))) == (393, 400)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_matrix_is_used_unscaled(store):
    table = shoppers("bought")
    X = 3 * design(table) + 1
    model, expected = fastlinear.train(store(X), table.y, **TIGHT), reference().fit(X, table.y)
    np.testing.assert_allclose(model.decision_function(store(X)), expected.decision_function(X), atol=1e-4)
    assert model.evaluate(store(X), target=table.y)["accuracy"] == expected.score(X, table.y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": None}, "Say what to predict"),
        ({"categoricals": ["city"]}, "Did you mean categorical"),
        ({"loss": "logit"}, "no loss 'logit'"),
        ({"loss": "squared"}, "holds labels"),
        ({"l1": "auto"}, "needs cross-validation"),
        ({"cv": 1}, "number of folds"),
        ({"holdout": 20}, "holdout must be"),
        ({"holdout": 1e-6}, "one side"),
        ({"group": "city"}, "does nothing alone"),
        ({"group": "city", "time": "age", "cv": 2}, "either grouped or ordered"),
        ({"time": "city", "cv": 2}, "ordered by dates or numbers"),
        ({"class_weight": {"maybe": 2}}, "the classes are no, yes"),
        ({"target": "income", "class_weight": "balanced"}, "need classes"),
        ({"exposure": "age", "loss": "logistic"}, "scales a rate"),
        ({"positive": ["height"]}, "no column 'height'"),
    ],
)
def test_bad_settings_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        fastlinear.train(shoppers("bought"), **{"target": "y"} | options)
