"""The functions that return a DataFrame."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
lazy import pandas as pd

from fastlinear.base.errors import SettingsError
from fastlinear.microsoftml import transforms as columns
from fastlinear.microsoftml.frames import Frame, as_frame, check_output, deliver
from fastlinear.microsoftml.refusals import check_common, refuse_extras
from fastlinear.microsoftml.vectors import Rows, learn
from fastlinear.readers.batch import find_column, shown
from fastlinear.solvers.settings import require_count
lazy from fastlinear.kernels.products import scores

if TYPE_CHECKING:
    from fastlinear.microsoftml.learners import BaseLearner

MOST_SLOTS = 5000


def _outputs(learner: BaseLearner, rows: Rows, n_jobs: int | None) -> Frame:
    model = learner.fitted.model
    found = scores(rows.X, model.coef, model.intercept, n_jobs)
    if learner.method == "regression":
        outputs: dict[str, Any] = {"Score": found[:, 0]}
    elif learner.method == "binary":
        probability = model.probabilities_from(found)[:, 1]
        outputs = {"PredictedLabel": found[:, 0] > 0, "Score": found[:, 0], "Probability": probability}
    else:
        shares = model.probabilities_from(found)
        outputs = {f"Score.{k}": shares[:, position] for k, position in enumerate(learner.class_positions)}
    frame = pd.DataFrame(outputs)
    if not (complete := rows.complete(learner.fitted.vectors.kept)).all():
        frame = frame.astype({"PredictedLabel": "boolean"} if learner.method == "binary" else {})
        frame.loc[~complete] = np.nan
    return frame


def rx_predict(
    model: BaseLearner,
    data: Frame,
    output_data: Any = None,
    write_model_vars: bool = False,
    extra_vars_to_write: Any = None,
    suffix: str | None = None,
    overwrite: bool = False,
    data_threads: int | None = None,
    blocks_per_read: int | None = None,
    report_progress: int | None = None,
    verbose: int = 1,
    compute_context: Any = None,
    **kargs: Any,
) -> Frame:
    """Return the columns asked for, then PredictedLabel, Score and Probability, or Score for regression.

    A row that lacks a number gets missing outputs. `output_data` names a file to write them to as well.
    """
    check_common(locals())
    refuse_extras("rx_predict", kargs)
    if not hasattr(type(model), "fitted"):
        raise SettingsError(
            f"rx_predict needs the result of rx_fast_linear or rx_logistic_regression, not a "
            f"{type(model).__name__}. An ordinary model has its own predict method."
        )
    check_output(output_data, overwrite)
    vectors = model.fitted.vectors
    frame = as_frame(data, model.transform_function)
    rows = vectors.read(frame, data_threads)
    outputs = _outputs(model, rows, data_threads)

    asked = [] if extra_vars_to_write is None else columns.names_in(extra_vars_to_write)
    if write_model_vars:
        asked += [*vectors.featuriser.inputs, *model.vector_names]
    copied: dict[str, Any] = {}
    for name in asked:
        if name in model.vector_names:
            copied[f"{name}."] = vectors.spread(rows, name, MOST_SLOTS)
        if name in frame or not (name in outputs or name in model.vector_names):
            source = find_column(name, frame.columns, "The data")
            copied[source] = frame[source]
    outputs = outputs.add_suffix(suffix or "")
    for name in copied.keys() & set(outputs):
        raise SettingsError(f"The data has its own column {shown(name)}. Pass a suffix for the new one.")
    return deliver(pd.concat([*copied.values(), outputs], axis=1), output_data)


def rx_featurize(
    data: Frame,
    output_data: Any = None,
    overwrite: bool = False,
    data_threads: int | None = None,
    random_seed: int | None = None,
    max_slots: int = MOST_SLOTS,
    ml_transforms: list[Any] | None = None,
    ml_transform_vars: list[str] | None = None,
    row_selection: None = None,
    transforms: None = None,
    transform_objects: None = None,
    transform_function: Callable[..., Frame] | None = None,
    transform_variables: list[str] | None = None,
    transform_packages: None = None,
    transform_environment: None = None,
    blocks_per_read: int | None = None,
    report_progress: int | None = None,
    verbose: int = 1,
    compute_context: Any = None,
) -> Frame:
    """Return the data after the transforms, with a vector's first `max_slots` slots as "<name>.<slot>"."""
    check_common(locals())
    check_output(output_data, overwrite)
    frame = as_frame(data, transform_function)
    pieces = [frame[[]]]
    for name, column in columns.apply(ml_transforms, frame.columns, ml_transform_vars).items():
        if isinstance(column, str):
            pieces.append(frame[[column]])
        else:
            vectors, rows, _ = learn({name: column}, frame, data_threads)
            pieces.append(vectors.spread(rows, name, max_slots))
    return deliver(pd.concat(pieces, axis=1), output_data)


def rx_data_step(input_data: Frame, *, number_rows_read: int = -1, **kargs: Any) -> Frame:
    """Return the first rows, which is what MicrosoftML's examples use revoscalepy's function for."""
    for name in kargs:
        raise SettingsError(
            f"The argument {name!r} of rx_data_step is not supported. Do that step in pandas."
        )
    require_count("number_rows_read", number_rows_read, least=-1)
    return as_frame(input_data).iloc[: None if number_rows_read < 0 else number_rows_read]
