"""`fastlinear.train`: read the data into a home, then fit whatever home that is."""

import warnings
from collections.abc import Sequence
from typing import Any

from fastlinear.base.archive import FilePath
from fastlinear.base.errors import DataWarning
from fastlinear.model.model import Model
from fastlinear.training.fitting import fit_model
from fastlinear.training.homes import housed
from fastlinear.training.recipe import Recipe
lazy from fastlinear.training.checkpoint import made_folder


def train(
    data: Any,
    target: Any = None,
    *,
    loss: str | None = None,
    l2: float | str | Sequence[float] = "auto",
    l1: float | str | Sequence[float] = 0.0,
    cv: int | None = None,
    holdout: float | None = None,
    group: str | None = None,
    time: str | None = None,
    probability: bool = False,
    memory: str | int | None = None,
    cache: FilePath | None = None,
    checkpoint: FilePath | None = None,
    client: Any = None,
    **options: Any,
) -> Model:
    """Train a certified linear model on a table, on LIBSVM or Vowpal Wabbit text, or on a matrix.

    Parameters
    ----------
    data : a path, a glob, a list of those, a pandas, Polars, Arrow or Dask table, or a matrix
    target : the column to predict, or a matrix's labels. Without it, a file is sparse text.
    loss : by default logistic for two values or any non-numbers, poisson with an exposure, or else squared.
    l2, l1 : penalties on the mean loss. "auto" for `l2` is scikit-learn's C=1. With `cv`, either may be
        "auto" for a default grid, or a list of values to try.
    cv : choose the penalties by cross-validation with this many folds.
    holdout : keep this fraction of the rows out of training, and put their metrics in `model.held_out`.
    group : a column whose equal values stay on one side of every split.
    time : a column of dates or numbers, so that every split tests on later rows than it trains on.
    probability : for a hinge loss, also learn probabilities by Platt scaling.
    memory : such as "500MB", for the whole process. The rows then wait on disk, as they do unasked if a
        file is too large for the memory available.
    cache : a folder in which to keep those rows for the next run.
    checkpoint : a folder in which the fit saves its progress, and from which it goes on.
    client : a Dask Client, a scheduler's address or "local". A Dask frame uses the current client unasked.
    **options
        Roles of columns: `weight`, `offset`, `exposure`, `drop`. With a matrix, the first two are arrays.
        Kinds: `numeric`, `categorical`, `text`, `dates`, `bins`, `crosses`, `char_ngrams`, `case_sensitive`.
        Reading: `header`, `separator`, `quote`, `encoding`, `decimal`, `day_first`, `missing`.
        Vowpal Wabbit text: `bits`, `crosses`.
        The estimators' settings, such as `tol`, `class_weight`, `max_time` and `n_jobs`. For a table,
        `positive` may list columns, and `penalty_factor` may map columns to factors.
    """
    recipe = Recipe.of(target, loss, l2, l1, cv, holdout, group, time, probability, options)
    if checkpoint is not None:
        made_folder(checkpoint)  # a bad name should not wait until the data has been read
    with housed(data, recipe, memory, cache, client) as rows:
        for note in rows.notes:
            warnings.warn(note, DataWarning, stacklevel=2)
        return fit_model(rows, recipe, checkpoint)
