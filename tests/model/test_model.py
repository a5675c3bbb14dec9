import csv

import numpy as np
import pandas as pd
import pytest
from shops import shoppers
from sklearn import metrics

import fastlinear
from fastlinear.base.errors import DataError, DataWarning, SettingsError


@pytest.fixture(scope="module")
def table():
    return shoppers("bought")


@pytest.fixture(scope="module")
def model(table):
    return fastlinear.train(table, "y")


@pytest.mark.parametrize("labels", [[False, True], [-1, 7], [0.5, 1.5], ["a", "b"]], ids=str)
def test_labels_come_back_with_their_type(labels, table, tmp_path):
    relabelled = table.assign(y=[labels[value == "yes"] for value in table.y])
    fastlinear.train(relabelled, "y").save(tmp_path / "m")
    model = fastlinear.load(tmp_path / "m")
    model.write_predictions(table, tmp_path / "p.parquet")
    for found in model.predict(table).tolist(), pd.read_parquet(tmp_path / "p.parquet").prediction.tolist():
        assert {(type(label), label) for label in found} == {(type(label), label) for label in labels}


def test_coefficients_are_in_the_units_of_the_table():
    table = shoppers("spend")
    table["y"] = 7 + 0.5 * table.age - 0.002 * table.income + 3 * (table.city == "Oslo")
    found = fastlinear.train(table, "y", l2=1e-10, tol=1e-10).coefficients()
    assert list(found)[:3] == ["(intercept)", "income", "age"]
    assert (found["age"], found["income"]) == pytest.approx((0.5, -0.002), rel=1e-5)
    assert found["(intercept)"] + found["city=Oslo"] == pytest.approx(10, rel=1e-4)


def test_hashed_words_are_listed_by_name():
    fillers = ["the food was", "our waiter seemed", "all of it felt", "this place is", "every visit is"]
    reviews = [f"{filler} really {word} today" for filler in fillers for word in ("superb", "awful")] * 5
    model = fastlinear.train({"review": reviews, "y": [1, 0] * 25}, "y", text="review")
    found = model.coefficients()
    assert found["review: superb"] > 0 > found["review: awful"]
    assert set(found) == {"(intercept)", *model.inputs.featuriser.names()}


@pytest.mark.parametrize("target", ["bought", "tier", "spend"])
@pytest.mark.parametrize("dropped", [[], ["city"]], ids=["sparse", "dense"])
def test_contributions_add_up_to_the_score_largest_first(target, dropped):
    table = shoppers(target)
    model = fastlinear.train(table, "y", drop=dropped)
    scores = model.decision_function(table).reshape(400, -1)
    explained = model.explain(table, top=9)
    totals = [sum(row.values()) for row in explained] + model.intercept[scores.argmax(axis=1)]
    np.testing.assert_allclose(totals, scores.max(axis=1))
    largest = [max(row, key=lambda name, row=row: abs(row[name])) for row in explained]
    assert [list(row) for row in model.explain(table, top=1)] == [[name] for name in largest]


def test_metrics_match_scikit_learn_and_use_the_weights(table):
    weighted = table.assign(w=np.arange(400) % 3)
    model, given = fastlinear.train(weighted, "y", weight="w"), {"sample_weight": weighted.w}
    chance, called = model.predict_proba(table)[:, 1], model.predict(table)
    found = model.evaluate(weighted)
    assert found["log_loss"] == pytest.approx(metrics.log_loss(table.y, chance, **given))
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(table.y, chance, **given))
    assert found["f1"] == pytest.approx(metrics.f1_score(table.y, called, pos_label="yes", **given))
    counts = shoppers("visits")
    model = fastlinear.train(counts, "y", loss="poisson")
    expected = metrics.mean_poisson_deviance(counts.y, model.predict(counts))
    assert model.evaluate(counts)["deviance"] == pytest.approx(expected)


def test_an_unseen_category_contributes_nothing_and_is_counted(model, table):
    rows = table.loc[[0, 0, 0]].assign(city=["Oslo", "Rome", None])
    with pytest.warns(DataWarning, match="1 in 'city'") as heard:
        known, unseen, missing = model.decision_function(rows)
    assert [str(warning.message).split()[0] for warning in heard] == ["Categories", "Values"]
    assert unseen == missing == pytest.approx(known - model.coefficients()["city=Oslo"])


def test_a_row_scores_the_same_alone_and_with_levels_declared_in_another_order(model, table):
    expected = model.decision_function(table)
    assert model.decision_function(table[3:4]) == expected[3]
    declared = table.assign(city=pd.Categorical(table.city, ["Pune", "Oslo", "Lima"]))
    np.testing.assert_array_equal(model.decision_function(declared), expected)


def test_columns_are_matched_by_name_also_after_loading(model, table, tmp_path):
    model.save(tmp_path / "m")
    loaded, turned = fastlinear.load(tmp_path / "m"), table.iloc[:, ::-1].rename(columns=str.upper)
    np.testing.assert_array_equal(loaded.predict_proba(turned), model.predict_proba(table))
    with pytest.raises(DataError, match="no column 'income'"):
        loaded.predict(table.drop(columns="income"))


def test_a_hole_that_training_never_had_is_the_mean_and_is_reported(model, table):
    with pytest.warns(DataWarning, match="missing where training had none.*400 in 'age'"):
        found = model.decision_function(table.assign(age=np.nan))
    np.testing.assert_allclose(found, model.decision_function(table.assign(age=table.age.mean())), atol=1e-8)


def test_records_score_as_their_table_does(model, table):
    records, expected = table[:3].to_dict("records"), model.decision_function(table[:3])
    np.testing.assert_array_equal(model.decision_function(records), expected)
    np.testing.assert_array_equal(model.decision_function(records[0]), expected[:1])


def test_kept_columns_take_the_type_that_they_have_in_the_first_input(model, table, tmp_path):
    table.to_csv(tmp_path / "rows.csv", index=False)
    model.write_predictions([table, tmp_path / "rows.csv"], tmp_path / "p.parquet", keep="age")
    assert pd.read_parquet(tmp_path / "p.parquet").age.tolist() == 2 * table.age.tolist()


def test_a_stray_word_among_numbers_is_placed(model, table):
    with pytest.raises(DataError, match=r"row 1 .*'age': 'old' is not a number. Correct the cell.$"):
        model.predict(table[:2].assign(age=["30", "old"]))


def test_the_index_base_of_libsvm_text_is_fixed_in_training(tmp_path):
    (tmp_path / "train").write_text("1 0:1 2:3\n-1 1:2\n")
    (tmp_path / "test").write_text("1 1:5\n1 1:5 9:4\n")
    fastlinear.train(tmp_path / "train").save(tmp_path / "m")
    model = fastlinear.load(tmp_path / "m")
    found = model.coefficients()
    assert found["1"] < 0 < found["0"]
    np.testing.assert_allclose(
        model.decision_function(tmp_path / "test"), found["(intercept)"] + 5 * found["1"]
    )


def test_a_label_that_is_no_class_is_placed(tmp_path):
    (tmp_path / "train").write_text("1 1:1\n-1 2:1\n")
    (tmp_path / "test").write_text("1 1:1\n0 2:1\n")
    with pytest.raises(
        DataError, match=r"test, line 2: the label 0 is not one of the model's classes \(-1, 1\)"
    ):
        fastlinear.train(tmp_path / "train").evaluate(tmp_path / "test")


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet"])
def test_many_batches_are_written_in_order_with_kept_columns(name, model, tmp_path):
    rows = shoppers("bought", 70_000, seed=2).assign(id=np.arange(70_000), prediction="old")
    path = tmp_path / name
    assert model.write_predictions(rows, path, keep=["id", "prediction"], explain=1) == 70_000
    found = (
        pd.read_parquet(path) if "parquet" in name else pd.read_csv(path, sep="\t" if "tsv" in name else ",")
    )
    assert list(found) == [
        *("id", "prediction (2)", "prediction", "probability_no", "probability_yes"),
        *("reason_1", "contribution_1"),
    ]
    np.testing.assert_array_equal(found.id, rows.id)
    np.testing.assert_allclose(found.probability_yes, model.predict_proba(rows)[:, 1], rtol=1e-12)
    assert model.explain(rows[-1:], 1) == [
        pytest.approx({found.reason_1.iloc[-1]: found.contribution_1.iloc[-1]})
    ]


def test_no_written_text_can_run_in_a_spreadsheet(table, tmp_path):
    notes = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\tx", "-3.5", "a=b"]
    model = fastlinear.train(table.assign(y="=" + table.y), "y")
    model.write_predictions(table[:8].assign(**{"=note": notes}), tmp_path / "p.csv", keep="=note")
    with (tmp_path / "p.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert [row[0] for row in (header, *rows)] == [f"'{note}" for note in ["=note", *notes[:6]]] + notes[6:]
    assert {row[1] for row in rows} <= {"'=no", "'=yes"}


def test_predictions_never_replace_their_input(model, table, tmp_path):
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    with pytest.raises(SettingsError, match="also an input"):
        model.write_predictions(str(tmp_path / "*.csv"), path)


def test_repr_says_what_the_model_is_and_escapes_names(table):
    text = repr(fastlinear.train(table.rename(columns={"age": "\x1b[2Jage"}), "y"))
    assert text.startswith(
        "fastlinear model of y (no, yes), logistic loss\n  400 rows, 5 features, certified"
    )
    assert r"\x1b[2Jage" in text


@pytest.mark.parametrize(
    ("target", "options", "of_fit", "of_quality"),
    [
        ("bought", {"cv": 2}, ["Largest", "Duality", "Cross-validation"], ["ROC", "Calibration,"]),
        ("tier", {}, ["Largest", "Duality"], ["ROC", "Calibration,"]),
        ("spend", {}, ["Largest", "Duality"], ["Residuals", "Calibration,"]),
    ],
)
def test_pictures_suit_the_task(target, options, of_fit, of_quality):
    table = shoppers(target).rename(columns={"age": r"$\age$"})
    model = fastlinear.train(table, "y", **options)
    for figure, titles in (model.plot(), of_fit), (model.plot(table), of_quality):
        figure.draw_without_rendering()
        assert [axes.get_title().split()[0] for axes in figure.axes] == titles
