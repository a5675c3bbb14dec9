"""Data of each kind into a home in memory. The steps that the other homes share are here too."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError, SettingsError
from fastlinear.base.wording import listed
from fastlinear.blocks.memory import MemoryHome
from fastlinear.blocks.seam import Block, Home
from fastlinear.features.spec import FeatureSpec, Task
from fastlinear.model.inputs import Inputs, PlainInputs, are_paths, files_named, matrix_block, refuse_options
from fastlinear.problem.losses import named_loss
from fastlinear.readers.formats import VowpalWabbit
from fastlinear.readers.options import ReadOptions
from fastlinear.training.recipe import Recipe
from fastlinear.training.splitting import Splitting
lazy from fastlinear.features import cells, dates, inference
lazy from fastlinear.features.featuriser import Featuriser
lazy from fastlinear.features.kind import Tally
lazy from fastlinear.features.plan import learn, make_plan
lazy from fastlinear.features.target import MOST_CLASSES, LabelCounts, Target
lazy from fastlinear.model.table_inputs import TableInputs, unlabelled_note
lazy from fastlinear.readers import batches
lazy from fastlinear.readers.batch import Batch
lazy from fastlinear.readers.sparse_text import SparseText
lazy from fastlinear.readers.tables import Table, open_table

FEW_VALUES = 10  # whole numbers, which may have been meant as classes


@dataclass(frozen=True)
class TrainingRows:
    inputs: Inputs
    classes: Array | None
    home: Home  # of every labelled row, held out or not
    held: Array | None = None  # which rows are kept out of training
    keys: Array | None = None  # each row's group or time
    notes: list[str] = field(default_factory=list)


def is_table(recipe: Recipe) -> bool:
    if not (named := isinstance(recipe.target, str | int)) and recipe.splitting.column is not None:
        raise SettingsError("Only a table has columns to split by. Name its target with target='NAME'.")
    return named


def load_rows(data: Any, recipe: Recipe) -> TrainingRows:
    if is_table(recipe):
        return _table_rows(data, recipe)
    inputs, block = (_text_block if are_paths(data) else open_matrix)(data, recipe)
    classes, y = coded(block.y, recipe.task)
    home = MemoryHome(block._replace(y=y), recipe.settings.n_jobs)
    held = recipe.splitting.held_rows(y, classes is not None, None)
    return TrainingRows(inputs, classes, home, held, notes=doubts(y, classes, recipe))


def open_text(data: Any, recipe: Recipe, n_jobs: int | None) -> SparseText:
    if recipe.target is not None:
        raise SettingsError("For a file, target must be the name of a column.")
    text = SparseText(files_named(data), n_jobs=n_jobs)
    hashed = isinstance(text.format, VowpalWabbit)
    without_target = f"{text.format.name} text, which is what a file is read as without target='NAME'"
    refuse_options({**recipe.features, **recipe.reading}, ("bits", "crosses") * hashed, without_target)
    if hashed:
        text.format = VowpalWabbit(**recipe.features)
    return text


def _text_block(data: Any, recipe: Recipe) -> tuple[PlainInputs, Block]:
    text, files = open_text(data, recipe, recipe.settings.n_jobs), files_named(data)
    block = text.read()
    if _outside_domain(block.y, recipe).any() and all(Path(source).is_file() for source in files):
        for batch in SparseText(files, text.format).batches():  # only now are the lines needed
            refuse_labels(batch, recipe)
    return PlainInputs(block.X.shape[1], text.format), block


def refuse_labels(batch: batches.Batch, recipe: Recipe) -> None:
    for row in np.flatnonzero(_outside_domain(batch.block.y, recipe)).tolist():
        raise DataError(f"{batch.place(row)}: the label {batch.block.y[row]:g} {_domain_fault(recipe)}")


def open_matrix(data: Any, recipe: Recipe) -> tuple[PlainInputs, Block]:
    if recipe.target is None:
        raise SettingsError("Say what to predict: target='NAME' for a table, or target=y for a matrix.")
    refuse_options({**recipe.features, **recipe.reading}, PlainInputs.MATRIX_OPTIONS, "a matrix")
    block = matrix_block(data, recipe.target, **recipe.features)
    return PlainInputs(block.X.shape[1]), block


def coded(labels: Array, task: Task | None) -> tuple[Array | None, Floats]:
    """Return the classes, if the labels are such, and the labels as a Block holds them."""
    numeric = labels.dtype.kind in "biuf"
    if task == "regression" and not numeric:
        raise SettingsError("The target holds labels, but this loss predicts numbers. Try loss='logistic'.")
    classes = None if task == "regression" else np.unique(labels)
    if classes is None or (task is None and numeric and classes.size > 2):
        return None, labels.astype(np.float64, copy=False)
    if classes.size < 2:
        raise DataError(f"The labels hold only one class, {listed(classes)}. Add rows with other labels.")
    fractional = classes.dtype.kind == "f" and not ((classes % 1 == 0) & (abs(classes) < 2**53)).all()
    if classes.size > 2 and (fractional or classes.size > MOST_CLASSES):
        raise DataError(f"The {classes.size:,} different labels look like quantities. Try loss='squared'.")
    y = np.searchsorted(classes, labels).astype(np.float64)
    return classes.astype(np.int64) if classes.dtype.kind == "f" and not fractional else classes, y


def _outside_domain(y: Floats, recipe: Recipe) -> Array:
    """The solver checks this too, but knows no files or lines."""
    if recipe.loss is None or not (loss := named_loss(recipe.loss, power=recipe.settings.power)).log_link:
        return np.zeros(0, np.bool_)
    return y <= 0 if loss.needs_positive_target else y < 0


def _domain_fault(recipe: Recipe) -> str:
    return (
        f"is too low for the {recipe.loss} loss, whose mean is above 0. Correct it, or choose another loss."
    )


def doubts(y: Floats, classes: Array | None, recipe: Recipe) -> list[str]:
    if classes is not None or recipe.task or np.unique(y[:1000]).size > FEW_VALUES:
        return []
    if (values := np.unique(y)).size > FEW_VALUES or (values % 1).any():
        return []
    return [
        f"The target's {values.size} whole values are taken as quantities. "
        "Pass loss='logistic' if they are classes, or loss='squared' to confirm."
    ]


def open_source(data: Any, recipe: Recipe, n_jobs: int | None) -> tuple[Table, FeatureSpec]:
    if "bits" in recipe.features:
        raise SettingsError("bits is for Vowpal Wabbit text. A table's features choose their own width.")
    spec = FeatureSpec(str(recipe.target), recipe.task, **recipe.features)
    return open_table(data, ReadOptions(**recipe.reading), expect=[spec.target], n_jobs=n_jobs), spec


def _table_rows(data: Any, recipe: Recipe) -> TrainingRows:
    table, spec = open_source(data, recipe, recipe.settings.n_jobs)
    featuriser, held, keys = learn_table(table := table.loaded(), spec, recipe.splitting)
    block = featuriser.transform(table, tally=(tally := Tally()))
    refuse_targets(block.y, featuriser, table.batches(), recipe)
    return table_rows(featuriser, tally, block.y, MemoryHome(block, table.n_jobs), held, keys, recipe)


def learn_table(table: Table, spec: FeatureSpec, splitting: Splitting) -> tuple[Featuriser, Any, Any]:
    """Return the featuriser of a loaded table, which rows are held out, and their keys."""
    if not splitting.divides:
        return learn(table, spec), None, None
    # The target is learnt from all rows, but the features only from those that are trained on.
    draft = make_plan(table, spec).draft
    labelled = table.holding(map(draft.labelled, table.batches()))
    target, held, keys = divided(labelled, draft, splitting)
    trained = labelled if held is None else labelled.take(~held)
    return replace(learn(trained, replace(spec, task=target.task)), target=target), held, keys


def divided(labelled: Table, draft: Featuriser, splitting: Splitting) -> tuple[Target, Any, Any]:
    counts, keys = reduce(LabelCounts.merge, map(draft.target.observe, labelled.batches())), None
    target = draft.target.finish(counts, [])
    if splitting.column is not None:
        keys = (_times if splitting.group is None else _groups)(labelled, labelled.find(splitting.column))
    y = np.concatenate([np.array(target.encode(batch)) for batch in labelled.batches()])
    return target, splitting.held_rows(y, bool(target.classes), keys), keys


def refuse_targets(y: Floats, featuriser: Featuriser, rows: Iterable[Batch], recipe: Recipe) -> None:
    if _outside_domain(y, recipe).any():
        for batch in map(featuriser.labelled, rows):
            for row in np.flatnonzero(_outside_domain(featuriser.target.encode(batch), recipe)):
                raise batch.fault(featuriser.target.column, row, _domain_fault(recipe))


def table_rows(
    featuriser: Featuriser, tally: Tally, y: Floats, home: Home, held: Any, keys: Any, recipe: Recipe
) -> TrainingRows:
    """`y` need hold each label only once."""
    classes = featuriser.target.labels() if featuriser.target.classes else None
    notes = [*featuriser.notes, *doubts(y, classes, recipe)]
    notes += [unlabelled_note(tally.unlabelled, featuriser)] * bool(tally.unlabelled)
    return TrainingRows(TableInputs(featuriser, +tally.missing), classes, home, held, keys, notes)


def _groups(table: Table, column: str) -> Array:
    numbers: dict[str, int] = {}

    def numbered(batch: Batch) -> Array:
        labels = cells.labels(batch, column)
        return np.array([numbers.setdefault(key, len(numbers)) for key in labels.keys])[labels.codes]

    return np.concatenate(list(map(numbered, table.batches())))


def _times(table: Table, column: str) -> Floats:
    sample = inference.take_samples(table.batches(), [column])[column]
    feature = inference.infer_feature(sample, FeatureSpec(""), [])

    def read(batch: Batch) -> Floats:
        if isinstance(feature, dates.Date):
            times = dates.seconds(batch, column, feature.day_first)
        else:
            times = cells.numbers(batch, column, cure=", since rows are ordered by dates or numbers")
        if (absent := np.isnan(times)).any():
            raise batch.fault(
                column, int(absent.argmax()), "is no time to order by. Fill it in, or remove the row."
            )
        return times

    return np.concatenate(list(map(read, table.batches())))
