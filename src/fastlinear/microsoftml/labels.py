"""The label column, as each method reads it."""

from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from fastlinear.base.arrays import Floats
from fastlinear.base.errors import DataError
from fastlinear.features import cells
from fastlinear.features.target import MOST_CLASSES, Target
from fastlinear.microsoftml.frames import holds_numbers, warn
from fastlinear.readers.batch import shown


class Labels(NamedTuple):
    target: Target
    y: Floats  # the number or the class's position, and NaN where there is none
    outputs: list[Any]  # the classes in the order of Score.0, Score.1, ...


def read_labels(series: Any, method: str) -> Labels:
    if method == "multiClass":
        return _classes(series)
    name = series.name
    if not holds_numbers(series):
        cure = "Convert it." if method == "regression" else f"Compare it, as in data[{shown(name)}] == 'yes'."
        raise DataError(f"The label {shown(name)} holds {series.dtype} values, not numbers or bools. {cure}")
    y = series.astype("Float64").to_numpy(float, na_value=np.nan)
    for row in np.flatnonzero(np.abs(y) > cells.LARGEST_NUMBER)[:1]:
        raise DataError(f"The label {shown(name)} is {y[row]} in row {row} (counting from 0). Correct it.")
    if method == "regression":
        return Labels(Target(name, "float", "regression"), y, [])
    values = sorted(series.dropna().unique().tolist())
    if values and (values[0] > 0) == (values[-1] > 0):
        raise DataError(
            f"The label {shown(name)} is {'above' if values[0] > 0 else 'at most'} 0 in every row, so there "
            "is one class. Make it True and False, or 1 and 0."
        )
    if len(values) > 2:
        warn(
            f"The label {shown(name)} has {len(values):,} values, and method='binary' only tells those above "
            "0 from the rest. For a quantity, pass method='regression'."
        )
    classes = values if len(values) == 2 else [False, True]
    return Labels(_target(name, classes), np.where(np.isnan(y), np.nan, y > 0), classes)


def _target(name: str, classes: list[Any]) -> Target:
    kind: Any = next(kind for kind in (bool, int, str, object) if isinstance(classes[0], kind))
    kind = float if kind is object else kind
    return Target(
        name,
        kind.__name__,
        "classification",
        na_is_class=True,
        case_sensitive=True,
        classes=[*map(kind, classes)],
    )


def _classes(series: Any) -> Labels:
    labels = pd.Categorical(series).remove_unused_categories()
    outputs = (labels.categories if holds_numbers(series) else labels.categories.map(str)).tolist()
    if not 2 <= len(outputs) <= MOST_CLASSES:
        raise DataError(
            f"The label {shown(series.name)} must have 2 to {MOST_CLASSES:,} classes, not {len(outputs):,}."
        )
    positions = np.append(np.argsort(np.argsort(outputs)), np.nan)  # a missing label has the code -1
    return Labels(_target(series.name, sorted(outputs)), positions[labels.codes], outputs)
