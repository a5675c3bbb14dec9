"""Rows in any home into a Model."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from fastlinear.base.archive import FilePath
from fastlinear.base.arrays import Array
from fastlinear.base.errors import SettingsError
from fastlinear.base.wording import listed
from fastlinear.model.inputs import Inputs
from fastlinear.model.model import Model
from fastlinear.solvers.fit import Solution
from fastlinear.solvers.settings import Settings
from fastlinear.training.loading import TrainingRows
from fastlinear.training.recipe import Recipe
from fastlinear.training.used_columns import fit_used_columns
lazy from fastlinear.model.evaluation import Scored, measure
lazy from fastlinear.model.table_inputs import EVERY_COLUMN, TableInputs
lazy from fastlinear.readers.batch import find_column
lazy from fastlinear.selection.cross_validation import cross_validate
lazy from fastlinear.selection.held_out import scored_rows
lazy from fastlinear.selection.platt import platt_scaling
lazy from fastlinear.training.checkpoint import checkpointed

RECORDED = "tol", "fit_intercept", "class_weight", "max_passes", "max_time", "random_state"


def fit_model(rows: TrainingRows, recipe: Recipe, checkpoint: FilePath | None = None) -> Model:
    settings, splitting = _settings(rows, recipe), recipe.splitting
    n_classes = 0 if rows.classes is None else len(rows.classes)
    calibrated = recipe.probability and settings.loss != "logistic"
    home, held_out = (rows.home, None) if rows.held is None else splitting.sides(rows.home, rows.held)
    if splitting.cv or calibrated:
        home, splits = splitting.folded(home, n_classes > 0, rows.keys, rows.held)
    elif splitting.column is not None and held_out is None:
        raise SettingsError("A column to split by does nothing alone. Also pass holdout=0.2 or cv=5.")

    cv, search = None, {"cv": splitting.cv, **recipe.candidates}
    with (
        nullcontext()
        if checkpoint is None
        else checkpointed(home, settings, n_classes, checkpoint, search) as saved
    ):
        if splitting.cv:
            solution, curve = cross_validate(
                home, settings, n_classes, splits, journal=saved, **recipe.candidates
            )
            points = {"l2": curve.l2, "l1": curve.l1, "loss": curve.mean, "error": curve.standard_error}
            cv = {name: values.tolist() for name, values in points.items()}
        else:
            solution = saved.fit(settings) if saved else fit_used_columns(home, settings, n_classes)

    model = replace(
        solved_model(rows.inputs, rows.classes, solution, settings),
        rows=home.n_rows - (0 if rows.held is None else int(rows.held.sum())),
        cv=cv,
        platt=np.array(platt_scaling(home, settings, n_classes, solution, splits)) if calibrated else None,
        notes=rows.notes,
    )
    if held_out is None:
        return model
    return replace(model, held_out=measure(model, Scored(*scored_rows(held_out, solution)).checked()))


def solved_model(inputs: Inputs, classes: Array | None, solution: Solution, settings: Settings) -> Model:
    recorded = {name: getattr(settings, name) for name in RECORDED}
    recorded["solver"] = settings.solver if isinstance(settings.solver, str) else asdict(settings.solver)
    return Model(
        inputs,
        solution.coef,
        solution.intercept,
        solution.loss.name,
        solution.loss.parameters,
        classes,
        settings={"l2": solution.l2, "l1": solution.l1} | recorded,
        certificate=solution.certificate,
        history=list(map(asdict, solution.history)),
    )


def _settings(rows: TrainingRows, recipe: Recipe) -> Settings:
    """Settle the loss, and what was given by the names of classes or columns."""
    chosen = dict(recipe.by_name)
    if rows.classes is None and ("class_weight" in chosen or recipe.probability):
        raise SettingsError(
            "Class weights and probabilities need classes, but the target is taken as a quantity. "
            "Pass loss='logistic' if it holds classes."
        )
    if rows.classes is not None and isinstance(weights := chosen.get("class_weight"), Mapping):
        chosen["class_weight"] = _by_class(weights, rows.classes)
    if isinstance(factors := chosen.get("penalty_factor"), Mapping):
        chosen["penalty_factor"] = _by_column(factors, rows.inputs, 1.0)
    names = [names] if isinstance(names := chosen.get("positive"), str) else names
    if isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names):
        chosen["positive"] = EVERY_COLUMN in names or _by_column(
            dict.fromkeys(names, True), rows.inputs, False
        )
    loss = recipe.loss or ("squared" if rows.classes is None else "logistic")
    return replace(recipe.settings, loss=loss, **chosen)


def _by_class(weights: Mapping[Any, float], classes: Array) -> list[float]:
    """A class may be named as it is or as it is printed, which is all that a command line can do."""
    labels = classes.tolist()
    places = {key: place for place, label in enumerate(labels) for key in (f"+{label}", str(label), label)}
    found = [1.0] * len(labels)
    for label, weight in weights.items():
        if label not in places:
            raise SettingsError(f"A class weight names {label!r}, but the classes are {listed(labels)}.")
        found[places[label]] = weight
    return found


def _by_column(values: Mapping[str, Any], inputs: Inputs, usual: float | bool) -> Array:
    if not isinstance(inputs, TableInputs):
        raise SettingsError(f"Only a table has named columns, such as {next(iter(values), '')!r}.")
    found = np.full(inputs.n_features, usual)
    spans = {feature.label: span for feature, span in inputs.spans()}
    for name, value in values.items():
        found[spans[find_column(name, spans, "The model")]] = value
    return found
