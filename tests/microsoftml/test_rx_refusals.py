import numpy as np
import pytest
from microsoftml.rx_data import visitors

from fastlinear import microsoftml as rx
from fastlinear.base.errors import DataWarning, FastLinearError
from fastlinear.microsoftml import refusals

DATA = visitors()
RxInSqlServer, RxXdfData = type("RxInSqlServer", (), {}), type("RxXdfData", (), {})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(({name: "x"}, f"^{name} is not supported. .") for name in refusals.ARGUMENTS),
        ({"compute_context": RxInSqlServer()}, "RxInSqlServer.*read_sql"),
        ({"data": "rows.XDF"}, r"\.xdf.*CSV"),
        ({"data": "rows.csv"}, "pandas"),
        ({"data": RxXdfData()}, "RxXdfData.*DataFrame"),
        ({"data": DATA[:0]}, "no rows"),
        ({"data": DATA[["age", "age", "bought"]]}, "several columns named 'age'"),
        ({"data": DATA.assign(age=np.nan)}, "Every row lacks"),
        ({"data": DATA.assign(age=np.inf)}, "row 0.*'age'.*infinite"),
        ({"data": DATA.assign(age=3)}, "No feature varies"),
        ({"data": DATA.assign(bought=DATA.bought + 1)}, "above 0 in every row"),
        ({"formula": "bought ~ city"}, "'city'.*categorical"),
        ({"formula": "city ~ age"}, "label 'city'"),
        ({"method": "multiClass"}, "'binary', 'regression'"),
        ({"loss_function": rx.squared_loss()}, "hinge_loss"),
        ({"l1_weight": -1}, "l1_weight"),
        ({"convergence_tolerance": 0}, "convergence_tolerance"),
        ({"max_iterations": 0}, "max_iterations"),
        ({"normalize": "Maybe"}, "normalize"),
        ({"ml_transforms": ["city"]}, "ml_transforms"),
        ({"ml_transforms": [rx.drop_columns("age")]}, "no column 'age'"),
        ({"ml_transforms": [rx.categorical("bought")]}, "label 'bought'"),
        ({"ml_transforms": [rx.categorical("city"), rx.categorical("city")]}, "vector 'city'"),
        ({"ml_transforms": [rx.concat({"age": ["age", "bought"]})]}, "made from the label"),
        ({"ml_transform_vars": ["town"]}, "no column 'town'"),
        ({"transform_function": lambda data: None}, "return a DataFrame"),
    ],
)
def test_training(arguments, message):
    with pytest.raises(FastLinearError, match=message):
        rx.rx_fast_linear(**{"formula": "bought ~ age", "data": DATA} | arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rx.categorical("a", output_kind="Key"), "output_kind='Key'"),
        (lambda: rx.categorical({"c": ["a", "b"]}), "several columns"),
        (lambda: rx.categorical("a", speed=2), "'speed' of categorical"),
        (lambda: rx.categorical_hash("a", invert_hash=-1), "invert_hash"),
        (lambda: rx.categorical_hash("a", hash_bits=30), "hash_bits=30"),
        (lambda: rx.concat(["a", "b"]), "new name"),
        (lambda: rx.concat({"v": []}), "its columns"),
        (lambda: rx.n_gram(2, skip_length=1), "skip_length"),
        (lambda: rx.featurize_text("a", "French", rx.predefined()), "French.*custom"),
        (lambda: rx.featurize_text("a", word_feature_extractor=None), "n_gram"),
        (
            lambda: rx.featurize_text("a", dictionary={"term": ["b"]}, word_feature_extractor=rx.n_gram(2)),
            "dictionary",
        ),
        (
            lambda: rx.rx_logistic_regression("bought ~ age", DATA, show_training_stats=True),
            "show_training_stats",
        ),
        (lambda: rx.rx_featurize(DATA, "out.xdf"), r"out\.xdf.*\.csv"),
        (lambda: rx.rx_data_step(DATA, start_row=2), "start_row"),
        (lambda: rx.rx_predict(object(), DATA), "rx_fast_linear"),
        (lambda: rx.rx_fast_linear("bought ~ age", DATA).predict(DATA.assign(age="old")), "not numbers"),
        (lambda: rx.FastLinear().predict(DATA), "not been trained"),
        (lambda: rx.rx_fast_linear("bought ~ age", DATA).predict(DATA[["city"]]), "no column 'age'"),
        (lambda: rx.rx_fast_linear("bought ~ age", DATA).predict(DATA, speed=2), "'speed' of rx_predict"),
        *((getattr(rx, name), f"^{name} is not supported. .") for name in refusals.FUNCTIONS),
    ],
)
def test_other_calls(call, message):
    with pytest.raises(FastLinearError, match=message):
        call()


def test_warnings():
    with pytest.warns(DataWarning, match="method='regression'"):
        rx.rx_fast_linear("spend ~ age", DATA, compute_context="local")
    with pytest.warns(UserWarning, match="raised to 1e-09"):
        assert rx.rx_fast_linear("bought ~ age", DATA, l2_weight=0).summary_["l2_weight"] == 1e-9
