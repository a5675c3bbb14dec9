"""What can be done with a trained model."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from microsoftml.rx_data import visitors
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator

import fastlinear
from fastlinear import microsoftml as rx

DATA = visitors()


@pytest.mark.parametrize(
    "transforms",
    [
        [rx.categorical("city"), rx.featurize_text("note", char_feature_extractor=rx.n_gram(2))],
        [rx.categorical_hash("city", 8), rx.featurize_text("note", word_feature_extractor=rx.n_gram_hash(8))],
        [rx.categorical(["city", "note"]), rx.count_select("note", 3)],
    ],
)
def test_a_saved_model_scores_the_same(transforms, tmp_path):
    model = rx.rx_fast_linear("bought ~ age + city + note", DATA, l2_weight=0.01, ml_transforms=transforms)
    model.to_model().save(tmp_path / "m")
    loaded, expected = fastlinear.load(tmp_path / "m"), model.predict(DATA)
    assert_allclose(loaded.predict_proba(DATA)[:, 1], expected.Probability)
    assert_array_equal(loaded.predict(DATA), expected.PredictedLabel)
    assert loaded.coefficients()["age"] == pytest.approx(model.coef_["age"] / DATA.age.max())
    assert loaded.certificate.converged
    assert pickle.loads(pickle.dumps(model)).predict(DATA).equals(expected)


def test_an_exported_hinge_model_gives_the_same_probabilities(tmp_path):
    model = rx.FastLinear("binary", rx.hinge_loss(), 0.01).fit(
        "bought ~ age + city", DATA, [rx.categorical("city")]
    )
    model.to_model().export(path := str(tmp_path / "m.onnx"))
    inputs = {"age": DATA[["age"]].to_numpy(), "city": DATA[["city"]].to_numpy(object)}
    (found,) = ReferenceEvaluator(path).run(["probabilities"], inputs)
    assert_allclose(found[:, 1], model.predict(DATA).Probability)


@pytest.mark.parametrize(
    ("label", "method"), [("city", "multiClass"), ("spend", "regression"), ("sign", "binary")]
)
def test_the_ordinary_model_keeps_the_labels(label, method, tmp_path):
    data = DATA.assign(sign=np.where(DATA.bought, 1, -1))
    trainer = rx.rx_fast_linear if method == "regression" else rx.rx_logistic_regression
    trainer(f"{label} ~ age", data, method).to_model().save(tmp_path / "m")
    loaded = fastlinear.load(tmp_path / "m")
    assert loaded.evaluate(data)["rows"] == len(data)
    assert method == "regression" or loaded.classes.tolist() == sorted(set(data[label]))


def test_copied_columns_and_suffix():
    model = rx.rx_fast_linear(
        "spend ~ age + c", DATA, "regression", ml_transforms=[rx.categorical({"c": "city"})]
    )
    found = model.predict(DATA.drop(columns="spend"), None, True, "note", "_1")
    assert list(found) == ["note", "age", "city", *(f"c.{city}" for city in DATA.city.unique()), "Score_1"]
    assert model.predict(DATA[:0]).shape == (0, 1)


def test_a_file_is_replaced_only_on_request(tmp_path):
    model, path = rx.rx_fast_linear("bought ~ age", DATA), tmp_path / "scores.csv"
    path.write_text("mine")
    with pytest.raises(ValueError, match="overwrite=True"):
        model.predict(DATA, path)
    assert path.read_text() == "mine"
    pd.testing.assert_frame_equal(model.predict(DATA, path, overwrite=True), pd.read_csv(path))


def test_other_spellings_of_the_data_give_the_same_model(capsys):
    def weights(data, *transforms):
        return rx.rx_fast_linear("bought ~ age + city", data, ml_transforms=list(transforms), verbose=0).coef_

    expected = pytest.approx(weights(DATA, rx.categorical("city")))
    assert weights(DATA.astype({"city": "category", "age": "Int64", "bought": float})) == expected
    assert weights(DATA.astype(object).set_index(DATA.city), rx.categorical("city")) == expected
    assert weights(pl.from_pandas(DATA), rx.categorical("city")) == expected
    assert not capsys.readouterr().out


@pytest.mark.parametrize("levels", [[1e-7, 2.0, 1e22], pd.date_range("2020", periods=3), [True, False, True]])
def test_every_level_of_a_category_column_is_used(levels):
    data = DATA.assign(kind=pd.Categorical(np.resize(levels, len(DATA))))
    assert len(rx.rx_fast_linear("bought ~ kind", data).coef_) == 1 + len(set(levels))


def test_slots_of_one_name_are_told_apart():
    data = DATA.assign(home=np.roll(DATA.city, 1))
    model = rx.rx_fast_linear("bought ~ city + home", data, ml_transforms=[rx.categorical(["city", "home"])])
    assert {"city.Oslo", "home.Oslo"} < model.coef_.keys() and len(model.coef_) == 7


@pytest.mark.parametrize(
    "halve", [lambda d: d.assign(age=d.age / 2), lambda d, context: d.assign(age=d.age / 2)]
)
def test_transform_function_is_replayed(halve):
    model = rx.rx_fast_linear("bought ~ age", DATA, transform_function=halve)
    assert_allclose(model.predict(DATA).Score, rx.rx_fast_linear("bought ~ age", DATA).predict(DATA).Score)
    with pytest.raises(ValueError, match="transform_function"):
        model.to_model()


def test_a_copied_column_of_mixed_types_is_written(tmp_path):
    frame = pd.DataFrame({"y": [0, 1], "x": [1, 2], "key": [7, "a"]})
    model = rx.rx_fast_linear("y ~ x", frame, l2_weight=1, verbose=0)
    rx.rx_predict(model, frame, tmp_path / "out.csv", extra_vars_to_write=["key"])
    assert pd.read_csv(tmp_path / "out.csv").key.tolist() == ["7", "a"]
