"""`fastlinear.train`: read the data into a home, then fit whatever home that is."""

import warnings
from collections.abc import Sequence
from typing import Any

from fastlinear.base.errors import DataWarning
from fastlinear.model.model import Model
from fastlinear.training.fitting import fit_model
from fastlinear.training.loading import load_rows
from fastlinear.training.recipe import Recipe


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
    **options: Any,
) -> Model:
    """Train a certified linear model on a table, on LIBSVM or Vowpal Wabbit text, or on a matrix.

    Parameters
    ----------
    data : a path, a glob, a list of those, a pandas, Polars or Arrow table, or a matrix
    target : the column to predict, or a matrix's labels. Without it, a file is sparse text.
    loss : by default logistic for two values or any non-numbers, poisson with an exposure, or else squared.
    l2, l1 : penalties on the mean loss. "auto" for `l2` is scikit-learn's C=1. With `cv`, either may be
        "auto" for a default grid, or a list of values to try.
    cv : choose the penalties by cross-validation with this many folds.
    holdout : keep this fraction of the rows out of training, and put their metrics in `model.held_out`.
    group : a column whose equal values stay on one side of every split.
    time : a column of dates or numbers, so that every split tests on later rows than it trains on.
    probability : for a hinge loss, also learn probabilities by Platt scaling.
    **options
        Roles of columns: `weight`, `offset`, `exposure`, `drop`. With a matrix, the first two are arrays.
        Kinds: `numeric`, `categorical`, `text`, `dates`, `bins`, `crosses`, `char_ngrams`, `case_sensitive`.
        Reading: `header`, `separator`, `quote`, `encoding`, `decimal`, `day_first`, `missing`.
        Vowpal Wabbit text: `bits`, `crosses`.
        The estimators' settings, such as `tol`, `class_weight`, `max_time` and `n_jobs`. For a table,
        `positive` may list columns, and `penalty_factor` may map columns to factors.
    """
    recipe = Recipe.of(target, loss, l2, l1, cv, holdout, group, time, probability, options)
    rows = load_rows(data, recipe)
    for note in rows.notes:
        warnings.warn(note, DataWarning, stacklevel=2)
    return fit_model(rows, recipe)
