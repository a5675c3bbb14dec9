"""The classifier, with scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from fastlinear.base.arrays import Array, Floats
from fastlinear.estimators import labels
from fastlinear.estimators.base import LinearModel, Problem
from fastlinear.estimators.dask_arrays import chunkwise
from fastlinear.estimators.parameters import documented
from fastlinear.problem.objective import mean_response
from fastlinear.selection.folds import Split
from fastlinear.selection.platt import platt_scaling
from fastlinear.solvers.fit import Solution
from fastlinear.solvers.settings import require_choice


def _has_probabilities(model: Classifier) -> bool:
    if model.loss != "logistic" and not model.probability:
        raise AttributeError(f"The {model.loss} loss gives no probabilities. Fit with probability=True.")
    return True


class Classifier(ClassifierMixin, LinearModel):
    probability: bool

    @chunkwise
    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """Return a score for each row or, with three or more classes, for each row and class."""
        scores = self._scores(X, offset)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @chunkwise
    def predict(self, X: Any, offset: Any = None) -> Array:
        """Return the label with the highest score in each row."""
        scores = self.decision_function(X, offset)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    @available_if(_has_probabilities)
    @chunkwise
    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """Return each row's probability of each of `classes_`."""
        scores = self._scores(X, offset)
        if self.platt_ is not None:
            return self.platt_.probabilities(scores)
        if self.loss_.name != "logistic":
            raise NotFittedError("This model was fitted without probability=True. Fit it again.")
        if scores.shape[1] == 1:  # 1 - p would round a small probability of the first class to 0
            return mean_response(self.loss_, np.hstack([-scores, scores]).reshape(-1)).reshape(-1, 2)
        return mean_response(self.loss_, scores)

    @available_if(_has_probabilities)
    @chunkwise
    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """Return the natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset))

    def _labels(self, y: Array, weight: Floats | None, settings: dict[str, Any]) -> tuple[Array, Floats]:
        require_choice("probability", self.probability, [True, False])
        classes, codes = labels.encode(y, weight)
        settings["class_weight"] = labels.class_weights(settings["class_weight"], classes)
        return classes, codes

    def _finish(
        self, X: Any, problem: Problem, solution: Solution, splits: list[Split] | None = None
    ) -> Self:
        platt = self._platt(problem, solution, splits)
        super()._finish(X, problem, solution)
        self.platt_ = platt
        return self

    def _platt(self, problem: Problem, solution: Solution, splits: list[Split] | None) -> Any:
        if self.loss == "logistic" or not self.probability:
            return None
        return platt_scaling(*problem[:3], solution, splits)

    def _keep(self, problem: Problem, solution: Solution) -> Self:
        assert problem.classes is not None
        self.classes_: Array = problem.classes
        self.platt_ = None
        return super()._keep(problem, solution)


@documented
class FastLinearClassifier(Classifier):
    """Logistic regression and linear support vector machines, certified by a duality gap.

    Minimises the weighted mean loss plus `l2 / 2 * |w|^2 + l1 * |w|_1`, for the columns as given.

    Parameters
    ----------
    {CLASSIFIER_LOSS}
    {PENALTY}
    {SOLVER}

    Attributes
    ----------
    {CLASSIFIER_FIT}
    {FIT}

    Examples
    --------
    >>> X = [[0.0], [1.0], [2.0], [3.0]]
    >>> model = FastLinearClassifier().fit(X, ["no", "no", "yes", "yes"])
    >>> model.predict([[2.5]]).tolist(), model.certificate_.converged
    (['yes'], True)
    """

    def __init__(
        self,
        loss: str = "logistic",
        *,
        smoothing: float = 1.0,
        class_weight: Any = None,
        probability: bool = False,
        l2: float | str = "auto",
        l1: float = 0.0,
        warm_start: bool = False,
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
        self.l2 = l2
        self.l1 = l1
        self.warm_start = warm_start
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
