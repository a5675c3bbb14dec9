"""The calls of the examples in Microsoft's reference pages, against the output printed there.

The reviews are those pages' data, from MicrosoftDocs/machine-learning-server-docs.
"""

import inspect

import pandas as pd
import pytest
from microsoftml.rx_data import infert_with_codes, shared
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.model_selection import train_test_split

from fastlinear.microsoftml import (
    categorical,
    categorical_hash,
    concat,
    featurize_text,
    predefined,
    rx_data_step,
    rx_fast_linear,
    rx_featurize,
    rx_logistic_regression,
    rx_predict,
)

REVIEWS = """This is great|I hate it|Love it|Do not like it|Really like it|I hate it|I like it a lot
I kind of hate it|I do like it|I really hate it|It is very good|I hate it a bunch|I love it a bunch|I hate it
I like it very much|I hate it very much.|I really do love it|I really do hate it|Love it!|Hate it!|I love it
I hate it|I love it|I hate it|I love it""".replace("\n", "|").split("|")
TRAIN = pd.DataFrame({"review": REVIEWS, "like": [place % 2 == 0 for place in range(25)]})
TEST = pd.DataFrame({"review": ["This is great", "I hate it", "Love it", "Really like it"]})


def test_the_26_arguments_are_in_order():
    expected = """formula data method loss_function l2_weight l1_weight train_threads convergence_tolerance
    max_iterations shuffle check_frequency normalize ml_transforms ml_transform_vars row_selection transforms
    transform_objects transform_function transform_variables transform_packages transform_environment
    blocks_per_read report_progress verbose ensemble compute_context"""
    assert list(inspect.signature(rx_fast_linear).parameters) == expected.split()


@pytest.mark.parametrize("trainer", [rx_fast_linear, rx_logistic_regression])
def test_binary(trainer, capsys):
    infertdf = infert_with_codes()
    infertdf["isCase"] = infertdf.case == 1
    data_train, data_test, _, y_test = train_test_split(infertdf, infertdf.isCase, random_state=0)
    model = trainer(formula=" isCase ~ age + parity + education + spontaneous + induced ", data=data_train)
    score_ds = rx_predict(model, data=data_test, extra_vars_to_write=["isCase", "Score"])
    first = rx_data_step(score_ds, number_rows_read=5)
    assert list(first) == ["isCase", "PredictedLabel", "Score", "Probability"]
    assert list(first.index) == [0, 1, 2, 3, 4]
    assert score_ds.isCase.tolist() == y_test.tolist()
    assert score_ds.PredictedLabel.equals(score_ds.Score > 0)
    assert ("l2_weight=2.666837e-05" in capsys.readouterr().out) == (trainer is rx_fast_linear)


def test_regression():
    data_train, data_test = train_test_split(shared("attitude"), random_state=0)
    model = rx_fast_linear(
        formula="rating ~ complaints + privileges + learning + raises + critical + advance",
        method="regression",
        data=data_train,
    )
    score_ds = rx_predict(model, data=data_test, extra_vars_to_write=["rating"])
    assert list(score_ds) == ["rating", "Score"]
    assert (model.summary_["rows"], model.summary_["l2_weight"], model.summary_["l1_weight"]) == (22, 0.01, 0)


def test_quickstart_with_spaces_in_names():
    cancer = load_breast_cancer(as_frame=True)
    train, test = train_test_split(cancer.frame, test_size=0.2, random_state=0)
    model = rx_fast_linear("target ~ " + "+".join(cancer.feature_names), data=train)
    assert model.summary_["l2_weight"] == pytest.approx(2.670477e-05, rel=1e-6)
    assert (rx_predict(model, test).PredictedLabel == test.target.to_numpy()).mean() > 0.93


@pytest.mark.parametrize(
    ("transform", "hate", "love"),
    [(categorical, "I hate it", "I love it"), (categorical_hash, "f1783", "f38537")],
)
def test_categories(transform, hate, love):
    model = rx_logistic_regression(
        "like ~ reviewCat", data=TRAIN, ml_transforms=[transform(cols={"reviewCat": "review"})]
    )
    assert list(model.coef_) == ["(Bias)", hate, love]
    assert_allclose(list(model.coef_.values()), [0.213245, -0.793992, 0.196802], atol=1e-3)
    scores = rx_predict(model, data=TEST, extra_vars_to_write=["review"])
    assert_allclose(scores.Probability, [0.553110, 0.358761, 0.553110, 0.553110], atol=1e-3)


def test_text():
    transform = featurize_text(
        cols={"review_tran": "review"}, stopwords_remover=predefined(), keep_punctuations=False
    )
    model = rx_logistic_regression("like ~ review_tran", data=TRAIN, ml_transforms=[transform])
    scores = rx_predict(model, data=TEST, extra_vars_to_write=["review"])
    assert_allclose(scores.Score, [0.443986, -0.668449, 0.994339, 0.443986], atol=1e-3)
    assert len(model.coef_) == 3
    assert rx_featurize(TRAIN, ml_transforms=[transform]).shape == (25, 2 + 10)


def test_concat():
    iris = load_iris(as_frame=True)
    transforms = [concat(cols={"Features": iris.feature_names})]
    model = rx_logistic_regression("target ~ Features", iris.frame, "multiClass", ml_transforms=transforms)
    assert list(model.coef_)[:4] == ["0+(Bias)", "1+(Bias)", "2+(Bias)", "0+petal width (cm)"]
    assert list(rx_predict(model, data=iris.frame)) == ["Score.0", "Score.1", "Score.2"]


def test_featurize():
    places = ["London", "Brunei", "London", "Paris", "Seria"]
    data = pd.DataFrame({"places_visited": places}, dtype="category")
    found = rx_featurize(data=data, ml_transforms=[categorical(cols={"xdatacat": "places_visited"})])
    assert list(found) == ["places_visited", *(f"xdatacat.{place}" for place in dict.fromkeys(places))]
    assert found["xdatacat.London"].tolist() == [1, 0, 1, 0, 0]
