"""The front door for MicrosoftML scripts. See docs/microsoftml.md."""

from collections.abc import Callable
from typing import Any, NoReturn

from fastlinear.microsoftml import refusals
from fastlinear.microsoftml.learners import BaseLearner, FastLinear, LogisticRegression
from fastlinear.microsoftml.losses import hinge_loss, log_loss, smoothed_hinge_loss, squared_loss
from fastlinear.microsoftml.scoring import rx_data_step, rx_featurize, rx_predict
from fastlinear.microsoftml.text import custom, featurize_text, n_gram, n_gram_hash, predefined
from fastlinear.microsoftml.trainers import rx_fast_linear, rx_logistic_regression
from fastlinear.microsoftml.transforms import (
    categorical,
    categorical_hash,
    concat,
    count_select,
    drop_columns,
    select_columns,
)

__all__ = [
    "BaseLearner", "FastLinear", "LogisticRegression", "categorical", "categorical_hash", "concat",
    "count_select", "custom", "drop_columns", "featurize_text", "hinge_loss", "log_loss", "n_gram",
    "n_gram_hash", "predefined", "rx_data_step", "rx_fast_linear", "rx_featurize", "rx_logistic_regression",
    "rx_predict", "select_columns", "smoothed_hinge_loss", "squared_loss",
]  # fmt: skip


def __getattr__(name: str) -> Callable[..., NoReturn]:
    """Let a script import MicrosoftML's other functions, so that only a call to one stops it."""
    if name not in refusals.FUNCTIONS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def refused(*arguments: Any, **named: Any) -> NoReturn:
        refusals.refuse(name, refusals.FUNCTIONS[name])

    return refused
