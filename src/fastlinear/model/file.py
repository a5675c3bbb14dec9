"""The model file, as docs/model-format.md describes it."""

from dataclasses import astuple
from typing import Any

import numpy as np

from fastlinear.base.archive import FilePath, read_archive, reporting_damage, write_archive
from fastlinear.base.arrays import Floats
from fastlinear.kernels.matrix import MOST_COLUMNS
from fastlinear.problem.certificate import Certificate
lazy from fastlinear.kernels.matrix import MOST_WEIGHTS
lazy from fastlinear.model.inputs import PlainInputs
lazy from fastlinear.model.model import Model
lazy from fastlinear.model.table_inputs import TableInputs
lazy from fastlinear.problem.losses import named_loss

KIND = "model"
SUMMARISED = "loss", "loss_parameters", "rows", "settings", "cv", "held_out", "notes"


def save(model: Model, path: FilePath) -> None:
    used = np.flatnonzero(model.coef.any(axis=0))
    # Most of a hashed model's columns are never met.
    columns = used.astype(np.int32) if 2 * used.size < model.coef.shape[1] else None
    content = {
        "summary": model.summary,
        "inputs": model.inputs.document(),
        "coef": model.coef if columns is None else model.coef[:, columns],
        "columns": columns,
        "intercept": model.intercept,
        "platt": model.platt,
        "history": model.history,
        "learner_state": model.learner_state,
    }
    write_archive(path, KIND, content)


def load(path: FilePath) -> Model:
    """Open a saved model. No code in the file can run, and a damaged or newer one raises ModelFileError."""
    content = read_archive(path, KIND)
    with reporting_damage(path, KIND):
        summary = content["summary"]
        inputs = (TableInputs if summary["input"] == "table" else PlainInputs).from_document(
            content["inputs"]
        )
        labels = summary["classes"]
        model = Model(
            inputs,
            _coef(content, inputs.n_features),
            content["intercept"],
            classes=labels and np.array(labels, object if isinstance(labels[0], str) else None),
            certificate=summary["certificate"] and Certificate(**summary["certificate"]),
            **{name: summary[name] for name in SUMMARISED},
            **{name: content[name] for name in ("history", "platt", "learner_state")},
        )
        _check(model)
        _check_report(model)
    return model


def read_summary(path: FilePath) -> dict[str, Any]:
    """Return `load(path).summary` without loading what scoring needs."""
    content = read_archive(path, KIND)
    with reporting_damage(path, KIND):
        return dict(content["summary"])


def _coef(content: dict[str, Any], n_features: int) -> Floats:
    if content["columns"] is None:
        return content["coef"]
    if n_features > MOST_COLUMNS or len(content["coef"]) * n_features > MOST_WEIGHTS:
        raise ValueError(f"it claims {len(content['coef']):,} x {n_features:,} weights")
    coef = np.zeros((len(content["coef"]), n_features))
    coef[:, content["columns"]] = content["coef"]
    return coef


def _check(model: Model) -> None:
    """Kernels do not check bounds, so nothing reaches them from a file whose parts disagree."""
    labels = [] if model.classes is None else model.classes.tolist()
    n_classes = len(labels)
    outputs = n_classes if n_classes > 2 else 1
    fitting = model.coef.shape == (outputs, model.inputs.n_features) and model.intercept.shape == (outputs,)
    if not fitting or (model.platt is not None and model.platt.shape != (2, outputs)):
        raise ValueError("its weights do not fit its features and classes")
    for weights in model.coef, model.intercept, *[model.platt] * (model.platt is not None):
        if weights is None or weights.dtype != np.float64 or not np.isfinite(weights).all():
            raise ValueError("its weights are not finite numbers")
    if len(set(labels)) != n_classes:
        raise ValueError("its classes are not distinct labels")
    if isinstance(model.inputs, PlainInputs):
        text, width = model.inputs.text_format, model.coef.shape[1]
        if text and not (text.n_columns in (None, width) and getattr(text, "base", 0) in (None, 0, 1)):
            raise ValueError("its weights do not fit its format")
    elif isinstance(model.inputs, TableInputs) and model.inputs.featuriser.target.classes != labels:
        raise ValueError("its target does not fit its classes")
    if named_loss(model.loss, **model.loss_parameters).classifies != (n_classes > 1):
        raise ValueError("its loss does not fit its classes")


def _check_report(model: Model) -> None:
    numbers = [model.rows, *(astuple(model.certificate) if model.certificate else ())]
    if not all(isinstance(number, int | float) for number in numbers):
        raise ValueError("its count of rows or its certificate is not numbers")
