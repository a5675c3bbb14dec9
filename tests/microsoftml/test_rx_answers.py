"""Values from independent float64 solutions, from Microsoft's logs, and from nimbusml 1.8.0."""

import numpy as np
import pandas as pd
import pytest
from microsoftml.rx_data import infert_with_codes, shared, visitors
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

from fastlinear.base.errors import DataWarning, NotCertifiedWarning
from fastlinear.microsoftml import (
    categorical,
    featurize_text,
    hinge_loss,
    rx_fast_linear,
    rx_logistic_regression,
    smoothed_hinge_loss,
)
from fastlinear.microsoftml.solving import automatic_l1, automatic_l2

INFERT = "case ~ age + parity + education + spontaneous + induced"
ONE_HOT = "(Bias)", "age", "parity", "0-5yrs", "6-11yrs", "12+ yrs", "spontaneous", "induced"
ATTITUDE = "(Bias)", "complaints", "privileges", "learning", "raises", "critical", "advance"
TIGHT = {"convergence_tolerance": 1e-12}


def check(model, data, names, weights, objective, first_score):
    assert set(model.coef_) <= set(names)
    assert_allclose([model.coef_.get(name, 0) for name in names], weights, atol=1e-5, rtol=0)
    assert model.summary_["objective"] == pytest.approx(objective, abs=1e-8)
    assert model.predict(data).Score[0] == pytest.approx(first_score, abs=1e-5)


@pytest.mark.parametrize(
    ("loss", "l2", "l1", "weights", "objective", "score", "probability"),
    [
        (None, 0.001, 0, [-1.059577, 0.761229, -3.331780, 0.226375, -0.495602, -0.790350, 3.281581, 1.825823],
         0.538997858, 0.479328, 0.617589),
        (None, 0.01, 1, [-0.811504, -0.145499, -0.104549, 0, 0, -0.031693, 1.172618, 0],
         0.618058825, 0.170589, 0.542544),
        (hinge_loss(), 0.01, 0,
         [-0.626885, 0, -0.465793, -0.027820, -0.295482, -0.303583, 2.077632, 0.085733],
         0.631121960, 1.0, 0.703077),
        (smoothed_hinge_loss(), 0.01, 0,
         [-0.456490, 0.159433, -1.010965, 0.044856, -0.193375, -0.307971, 1.352481, 0.494683],
         0.348840858, 0.271433, 0.705839),
    ],
    ids="ABCD",
)  # fmt: skip
def test_infert(loss, l2, l1, weights, objective, score, probability):
    data = shared("infert")
    model = rx_fast_linear(
        INFERT, data, "binary", loss, l2, l1, ml_transforms=[categorical("education")], **TIGHT
    )
    check(model, data, ONE_HOT, weights, objective, score)
    assert model.predict(data).Probability[0] == pytest.approx(probability, abs=1e-5)


def test_infert_with_education_as_a_number():
    model = rx_fast_linear(INFERT, data := infert_with_codes(), l2_weight=0.001, l1_weight=0, **TIGHT)
    names = "(Bias)", "age", "parity", "education", "spontaneous", "induced"
    check(
        model,
        data,
        names,
        [-1.852404, 0.945827, -2.902623, -0.000097, 3.120648, 1.706748],
        0.543900649,
        -0.222107,
    )
    assert list(model.coef_) == ["(Bias)", "spontaneous", "parity", "induced", "age", "education"]


@pytest.mark.parametrize(
    ("l2", "l1", "weights", "objective", "score"),
    [
        (None, None, [15.061529, 40.805229, 0.810803, 20.578760, 11.705121, 2.113334, -11.611198],
         53.372568985, 52.148621),
        (0.1, 2, [38.561211, 15.221966, 4.281347, 9.845162, 6.355513, 0, 0], 105.244722183, 58.259477),
    ],
    ids="FG",
)  # fmt: skip
def test_attitude(l2, l1, weights, objective, score):
    data = shared("attitude")
    model = rx_fast_linear("rating ~ " + "+".join(ATTITUDE[1:]), data, "regression", None, l2, l1, **TIGHT)
    check(model, data, ATTITUDE, weights, objective, score)
    assert len(model.coef_) == np.count_nonzero(weights)


@pytest.mark.parametrize(
    ("method", "rows", "l2"),
    [
        ("binary", 186, 2.666837e-05), ("binary", 455, 2.670477e-05), ("binary", 248, 2.666837e-05),
        ("binary", 10**6, 5e-6), ("binary", 10**8, 1e-6),
        ("regression", 22, 0.01), ("regression", 200, 1e-3), ("regression", 10_000, 1e-3),
        ("regression", 10_001, 1e-4),
    ],
)  # fmt: skip
def test_automatic_l2(method, rows, l2):
    assert automatic_l2(method, rows) == pytest.approx(l2, rel=1e-6)


def test_automatic_l1():
    assert list(map(automatic_l1, [99, 100, 999, 1000, 9999, 10_000])) == [0, 0.25, 0.25, 0.5, 0.5, 1]


def test_threads_and_passes_leave_the_problem_alone_and_a_cap_is_announced():
    data = infert_with_codes()
    with pytest.warns(NotCertifiedWarning):
        capped = rx_fast_linear(INFERT, data, loss_function=hinge_loss(), max_iterations=1)
    for model in capped, rx_fast_linear(INFERT, data, train_threads=8):
        assert model.get_algo_args()["l2_weight"] == pytest.approx(2.666837e-05, rel=1e-6)
    assert model.summary_["gap"] <= 1e-4 * model.summary_["objective"]


def test_small_regressions_on_which_the_original_diverges():
    data = pd.DataFrame({"x": [1000, 2000, 4000], "same": 1, "y": [1e5, 2e5, 4e5]})
    model = rx_fast_linear("y ~ x + same", data, "regression")
    assert model.predict(pd.DataFrame({"x": [1500], "same": 1})).Score[0] == pytest.approx(
        154076.087, abs=1e-3
    )
    assert "same" not in model.coef_
    line = rx_fast_linear("y ~ x", pd.DataFrame({"x": range(10), "y": range(1, 20, 2)}), "regression")
    assert line.coef_ == pytest.approx({"(Bias)": 1.421144, "x": 17.157712}, abs=1e-6)


def test_logistic_regression_agrees_with_nimbusml():
    model = rx_logistic_regression("case ~ age + parity + spontaneous + induced", shared("infert"))
    expected = {"(Bias)": -1.238223, "spontaneous": 2.025957, "parity": -0.812123, "induced": 0.670284}
    assert model.coef_ == pytest.approx(expected, abs=1e-4)
    iris = load_iris(as_frame=True).frame.set_axis(list("abcdy"), axis=1)
    expected = {
        "0+(Bias)": 2.284077, "1+(Bias)": 0.774238, "2+(Bias)": -3.058335, "0+a": -0.060085, "0+b": 0.529673,
        "0+c": -2.891066, "0+d": -3.169978, "1+b": -0.716403, "2+a": 0.037085, "2+c": 1.911924,
        "2+d": 3.155236,
    }  # fmt: skip
    assert rx_logistic_regression("y ~ a + b + c + d", iris, "multiClass").coef_ == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize("rows", [100, 150], ids=["two classes", "three"])
def test_multiclass_weights_meet_the_conditions_for_an_optimum(rows):
    iris = load_iris(as_frame=True)
    X, species = iris.data[:rows], ["b", "c", "a"][: rows // 50]
    data = X.assign(kind=pd.Categorical.from_codes(iris.target[:rows], species))
    model = rx_logistic_regression("kind ~ " + " + ".join(X), data, "multiClass", opt_tol=1e-12)
    W = np.array([[model.coef_.get(f"{kind}+{name}", 0) for name in X] for kind in species])
    Z = (X / X.max()).to_numpy()
    odds = np.exp(Z @ W.T + [model.coef_[f"{kind}+(Bias)"] for kind in species])
    shares = odds / odds.sum(axis=1, keepdims=True)
    assert_allclose(model.predict(data), shares)
    errors = shares - np.eye(len(species))[iris.target[:rows]]
    slopes = errors.T @ Z + W
    assert_allclose(errors.sum(axis=0), 0, atol=1e-4)
    assert_allclose(slopes[W != 0], -np.sign(W[W != 0]), atol=1e-4)
    assert np.abs(slopes).max() < 1 + 1e-4
    assert model.classes_ == species


@pytest.mark.parametrize("helper", [hinge_loss, smoothed_hinge_loss])
@pytest.mark.parametrize("size", [0, 0.1, 10])
def test_the_hinge_helpers_set_the_loss(helper, size):
    data = visitors()
    model = rx_fast_linear("bought ~ age", data, loss_function=helper(size), l2_weight=0.01)
    margins = model.predict(data).Score * np.where(data.bought, 1, -1)
    short = np.maximum(0, (size if helper is hinge_loss else 1) - margins)
    if helper is smoothed_hinge_loss and size:
        short = np.where(short < size, short**2 / (2 * size), short - size / 2)
    penalty = 0.005 * sum(weight**2 for weight in model.coef_.values())
    assert model.summary_["objective"] == pytest.approx(short.mean() + penalty)


def test_normalize():
    data = visitors()

    def weights(formula, normalize):
        text = [featurize_text("note")]
        return rx_fast_linear(formula, data, "regression", normalize=normalize, ml_transforms=text).coef_

    assert weights("spend ~ note", "Auto") == weights("spend ~ note", "No") == weights("spend ~ note", "Warn")
    assert weights("spend ~ note + age", "Auto") == weights("spend ~ note + age", "Yes")
    with pytest.warns(DataWarning, match="not scaled"):
        raw = weights("spend ~ age", "Warn")
    slope = np.cov(data.age, data.spend, ddof=0)[0, 1] / (data.age.var(ddof=0) + 0.005)
    assert raw["age"] == pytest.approx(slope)


def test_incomplete_rows_are_skipped_and_score_as_missing():
    whole = visitors().sort_values("age", ascending=False, ignore_index=True)
    data = whole.astype({"bought": "boolean"})
    data.loc[[5, 6], "age"], data.loc[7, "bought"] = np.nan, None
    with pytest.warns(DataWarning, match="Skipped 3 rows"):
        model = rx_fast_linear("bought ~ age", data)
    assert model.coef_ == pytest.approx(rx_fast_linear("bought ~ age", whole.drop([5, 6, 7])).coef_)
    assert model.predict(data).isna().sum(axis=1)[4:8].tolist() == [0, 3, 3, 0]
