"""Estimators that choose their own penalty, with scikit-learn's splitters and scorers."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, indexable

from fastlinear.base.arrays import Array
from fastlinear.base.errors import SettingsError
from fastlinear.blocks.memory import MemoryHome
from fastlinear.blocks.seam import Block
from fastlinear.estimators import inputs
from fastlinear.estimators.base import LinearModel, Problem
from fastlinear.estimators.classifier import Classifier
from fastlinear.estimators.parameters import documented
from fastlinear.estimators.regressor import Regressor
from fastlinear.selection.cross_validation import Criterion, cross_validate
from fastlinear.selection.folds import AtRows, RandomFolds, Split, k_fold
from fastlinear.selection.grid import Candidates
from fastlinear.solvers.fit import Solution


class Searching(LinearModel):
    cv: Any
    l2: Candidates
    l1: Candidates
    n_penalties: int
    scoring: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None) -> Self:
        """Choose the penalty by cross-validation, then fit all rows with it.

        Parameters
        ----------
        X, y, sample_weight, offset
            As for the estimator without cross-validation. Folds share X and do not copy it.
        groups : array-like of shape (n_samples,), default=None
            For a splitter such as GroupKFold.

        Returns
        -------
        self
        """
        problem = self._problem(X, y, sample_weight, offset, l2="auto", l1=0.0)
        if isinstance(home := problem.home, MemoryHome):
            splits, scored = self._splits(X, np.asarray(y).reshape(-1), groups, problem, home.block)
        elif isinstance(self.cv, int) and self.scoring is None:
            folds = RandomFolds(self.cv, problem.settings.random_state, stratified=problem.n_classes > 0)
            problem, splits, scored = problem._replace(home=home.view(folds)), k_fold(self.cv), None
        else:
            raise SettingsError("With Dask arrays, cv must be a number of folds and scoring must be None.")
        solution, curve = cross_validate(
            *problem[:3], splits, l2=self.l2, l1=self.l1, n_penalties=self.n_penalties, criterion=scored
        )
        self._finish(X, problem, solution, splits)
        self.cv_curve_ = curve
        return self

    def _splits(
        self, X: Any, y: Array, groups: Any, problem: Problem, block: Block
    ) -> tuple[list[Split], Any]:
        labels = block.y if isinstance(self.cv, int) else y  # codes are quicker to stratify
        splitter = check_cv(self.cv, labels, classifier=problem.n_classes > 0)
        try:
            pairs = [[_positions(side, y.size) for side in two] for two in splitter.split(X, labels, groups)]
        except TypeError as error:
            raise SettingsError(
                f"cv must be a number, a splitter or (train, test) pairs: {error}."
            ) from error
        tests = [test for _, test in pairs]
        scored = None if self.scoring is None else self._criterion(X, y, problem, block, tests)
        return [Split(AtRows(train), AtRows(test)) for train, test in pairs], scored

    def _criterion(
        self, X: Any, y: Array, problem: Problem, block: Block, held_out: list[Array]
    ) -> Criterion:
        if not (isinstance(self.scoring, str) or callable(self.scoring)):
            raise SettingsError(f"scoring must be one scorer or its name, not {self.scoring!r}.")
        scorer = check_scoring(self, self.scoring)
        X = np.asarray(X) if isinstance(X, list) else indexable(X)[0]

        def minus_score(index: int, solution: Solution) -> float:
            rows, weights = held_out[index], {}
            if block.weight is not None:
                rows = rows[block.weight[rows] > 0]
                weights = {"sample_weight": block.weight[rows]}
            model = copy.copy(self)._keep(problem, solution)
            model._held_out_offset = None if block.offset is None else block.offset[rows]
            inputs.match_columns(model, X, reset=True)
            return -float(scorer(model, _safe_indexing(X, rows), y[rows], **weights))

        return minus_score


def _positions(side: Any, n_rows: int) -> Array:
    """Return one side of a split, given as indices or as a mask, as positions from 0."""
    side = np.asarray(side)
    if side.dtype == bool and side.shape == (n_rows,):
        return np.flatnonzero(side)
    if (
        side.ndim != 1
        or side.dtype.kind not in "iu"
        or not side.size
        or side.max() >= n_rows
        or side.min() < 0
    ):
        raise SettingsError(f"Each side of a split in cv must list one or more rows from 0 to {n_rows - 1}.")
    return side.astype(np.int32 if n_rows < 2**31 else np.int64)


@documented
class FastLinearClassifierCV(Searching, Classifier):
    """FastLinearClassifier, with its penalty chosen by cross-validation along a warm-started path.

    Parameters
    ----------
    {CLASSIFIER_LOSS}
    {SEARCH}
    {SOLVER}

    Attributes
    ----------
    {SEARCH_FIT}
    {CLASSIFIER_FIT}
    {FIT}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> model = FastLinearClassifierCV(l2=[10, 0.001]).fit(*load_iris(return_X_y=True))
    >>> model.l2_
    0.001
    """

    def __init__(
        self,
        loss: str = "logistic",
        *,
        smoothing: float = 1.0,
        class_weight: Any = None,
        probability: bool = False,
        cv: Any = 5,
        l2: Candidates = "auto",
        l1: Candidates = 0.0,
        n_penalties: int = 20,
        scoring: Any = None,
        penalty_factor: Any = None,
        positive: Any = False,
        fit_intercept: bool = True,
        tol: float = 1e-4,
        solver: Any = "auto",
        max_passes: int | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.loss = loss
        self.smoothing = smoothing
        self.class_weight = class_weight
        self.probability = probability
        self.cv = cv
        self.l2 = l2
        self.l1 = l1
        self.n_penalties = n_penalties
        self.scoring = scoring
        self.penalty_factor = penalty_factor
        self.positive = positive
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.solver = solver
        self.max_passes = max_passes
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose


@documented
class FastLinearRegressorCV(Searching, Regressor):
    """FastLinearRegressor, with its penalty chosen by cross-validation along a warm-started path.

    Parameters
    ----------
    {REGRESSOR_LOSS}
    {SEARCH}
    {SOLVER}

    Attributes
    ----------
    {SEARCH_FIT}
    {REGRESSOR_FIT}
    {FIT}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> lasso = FastLinearRegressorCV(l2=0, l1="auto").fit(*load_diabetes(return_X_y=True))
    >>> lasso.l1_ > 0
    True
    """

    def __init__(
        self,
        loss: str = "squared",
        *,
        power: float = 1.5,
        delta: float | str = "auto",
        quantile: float = 0.5,
        epsilon: float | str = "auto",
        cv: Any = 5,
        l2: Candidates = "auto",
        l1: Candidates = 0.0,
        n_penalties: int = 20,
        scoring: Any = None,
        penalty_factor: Any = None,
        positive: Any = False,
        fit_intercept: bool = True,
        tol: float = 1e-4,
        solver: Any = "auto",
        max_passes: int | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.loss = loss
        self.power = power
        self.delta = delta
        self.quantile = quantile
        self.epsilon = epsilon
        self.cv = cv
        self.l2 = l2
        self.l1 = l1
        self.n_penalties = n_penalties
        self.scoring = scoring
        self.penalty_factor = penalty_factor
        self.positive = positive
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.solver = solver
        self.max_passes = max_passes
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
