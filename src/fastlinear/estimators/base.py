"""What every batch estimator does: hand the data to a solver, keep its answer, and score rows."""

from dataclasses import fields
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError
from fastlinear.blocks.memory import MemoryHome
from fastlinear.blocks.seam import Block, Home
from fastlinear.estimators import inputs
from fastlinear.estimators.dask_arrays import housed
from fastlinear.kernels.products import scores
from fastlinear.readers.parts import client_of
from fastlinear.selection.folds import Split
from fastlinear.solvers.fit import Solution, fit
from fastlinear.solvers.settings import Settings

SETTINGS = frozenset(field.name for field in fields(Settings))


class Problem(NamedTuple):
    """The first three are the arguments of a solver."""

    home: Home
    settings: Settings
    n_classes: int
    classes: Array | None

    @property
    def coef_shape(self) -> tuple[int, int]:
        return self.n_classes if self.n_classes > 2 else 1, self.home.n_columns


class LinearModel(BaseEstimator):
    loss: str
    n_jobs: int | None
    warm_start: bool
    coef_: Floats
    intercept_: Any
    _held_out_offset: Floats | None = None  # scorers pass no offset, so cross-validation leaves it here

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Find the coefficients, and prove how close they are to the optimum.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Never changed. C-ordered or CSR floats, bytes and booleans are not copied. A Dask array or
            frame is fitted on the workers of the current Dask client.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), default=None
            Added to each row's score, such as the log of an exposure.

        Returns
        -------
        self
        """
        problem = self._problem(X, y, sample_weight, offset)
        return self._finish(X, problem, fit(*problem[:3], start=self._start(problem)))

    def _problem(self, X: Any, y: Any, sample_weight: Any, offset: Any, **overrides: Any) -> Problem:
        given = {name: value for name, value in vars(self).items() if name in SETTINGS} | overrides
        if given["random_state"] is None or isinstance(given["random_state"], np.random.RandomState):
            given["random_state"] = int(check_random_state(given["random_state"]).randint(2**31 - 1))
        if client := client_of(X):
            label = partial(self._labels, settings=given)
            spread, classes = housed(client, X, y, sample_weight, offset, is_classifier(self), label)
            return Problem(spread, Settings(**given), 0 if classes is None else classes.size, classes)
        rows = inputs.matrix(X)
        n_rows = rows.shape[0]
        weight = inputs.per_row("sample_weight", sample_weight, n_rows)
        classes, labels = self._labels(inputs.target(y, n_rows), weight, given)
        n_classes = 0 if classes is None else classes.size
        offsets = inputs.per_row("offset", offset, n_rows, n_classes if n_classes > 2 else 1)
        home = MemoryHome(Block(rows, labels, weight, offsets), self.n_jobs)
        return Problem(home, Settings(**given), n_classes, classes)

    def _labels(
        self, y: Array, weight: Floats | None, settings: dict[str, Any]
    ) -> tuple[Array | None, Floats]:
        """Return the classes, if any, and y as solvers take it. Settings that name classes are recoded."""
        raise NotImplementedError

    def _start(self, problem: Problem) -> tuple[Floats, Floats] | None:
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        coef = np.atleast_2d(self.coef_)
        return (coef, np.atleast_1d(self.intercept_)) if coef.shape == problem.coef_shape else None

    def _finish(
        self, X: Any, problem: Problem, solution: Solution, splits: list[Split] | None = None
    ) -> Self:
        """Nothing is stored before this, so a fit that fails leaves the last one whole."""
        inputs.match_columns(self, X, reset=True)
        return self._keep(problem, solution)

    def _keep(self, problem: Problem, solution: Solution) -> Self:
        self.coef_, self.intercept_ = solution.coef, solution.intercept
        self.certificate_, self.history_ = solution.certificate, solution.history
        self.n_samples_fit_ = problem.home.n_rows
        self.loss_, self.l2_, self.l1_ = solution.loss, solution.l2, solution.l1
        return self

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _scores(self, X: Any, offset: Any) -> Floats:
        self._require_fitted()
        rows = inputs.matrix(X)
        inputs.match_columns(self, X, reset=False)
        totals = scores(rows, np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_), self.n_jobs)
        offset = self._held_out_offset if offset is None else offset
        if (offsets := inputs.per_row("offset", offset, *totals.shape)) is not None:
            if not np.isfinite(offsets).all():
                row = np.argwhere(~np.isfinite(offsets))[0, 0]
                raise DataError(f"offset holds NaN or infinity at row {row} (counting from 0). Correct it.")
            totals += offsets.reshape(len(totals), -1)
        return totals

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
