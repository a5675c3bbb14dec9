"""The online learners, with scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from fastlinear.base.arrays import Array, Floats
from fastlinear.estimators.online_base import OnlineModel
from fastlinear.problem.objective import mean_response

SIDES = np.array([-1.0, 1.0])  # 1 - p would round a small probability of the first class to 0
SHARED = """\
l2, l1 : float, default=0.0
    Penalties `l2 / 2 * |w|^2 + l1 * |w|_1` on the mean loss, as in batch training.
fit_intercept : bool, default=True
rule : "adaptive", DualAveraging or ProjectedGradient, default="adaptive"
    The adaptive rule needs no learning rate and no scaled columns.
batch_size : int or "auto", default="auto"
    Rows that are predicted with the same weights and then learnt together. "auto" is half the cube
    root of the rows seen. A batch may span calls.
n_workers : int, default=1
    Threads that share each batch, if it is large enough to repay them.
sync : {"minibatch", "none"}, default="minibatch"
    With "none", workers take the rows in turn and never communicate, and `coef_` is their mean.
latency : int, default=0
    Rows after each batch that are predicted but not learnt, as if its sum were crossing a network.
average : bool, default=False
    Make `coef_` the mean of the weights so far, which suits stochastic optimisation.

Attributes
----------
coef_, intercept_ : ndarray
    Shaped as scikit-learn's. They are worked out when they are read.
progressive_loss_ : float
    The mean loss of the predictions made before each row was learnt.
n_samples_seen_ : int"""


def _documented[T](estimator: type[T]) -> type[T]:
    estimator.__doc__ = (estimator.__doc__ or "").replace("{SHARED}", SHARED)
    return estimator


def _has_probabilities(model: OnlineClassifier) -> bool:
    if model.loss != "logistic":
        raise AttributeError(f'The {model.loss} loss gives no probabilities. Use loss="logistic".')
    return True


@_documented
class OnlineClassifier(ClassifierMixin, OnlineModel):
    """A linear classifier that predicts each row of a stream and then learns from it.

    The result does not depend on how the stream is cut into calls, and survives pickling exactly.

    Parameters
    ----------
    loss : {"logistic", "hinge", "smoothed_hinge", "squared_hinge"}, default="logistic"
        With three or more classes, logistic is softmax and the hinges are one against the rest.
    smoothing : float, default=1.0
        Width of the margin over which the smoothed hinge is quadratic.
    {SHARED}

    Examples
    --------
    >>> learner = OnlineClassifier()
    >>> for _ in range(20):
    ...     _ = learner.partial_fit([[1, 0], [0, 1]], ["no", "yes"], classes=["no", "yes"])
    >>> learner.predict([[0, 1]]).tolist()
    ['yes']
    """

    def __init__(
        self,
        loss: str = "logistic",
        *,
        l2: float = 0.0,
        l1: float = 0.0,
        fit_intercept: bool = True,
        rule: Any = "adaptive",
        batch_size: int | str = "auto",
        n_workers: int = 1,
        sync: str = "minibatch",
        latency: int = 0,
        average: bool = False,
        smoothing: float = 1.0,
    ) -> None:
        self.loss = loss
        self.l2 = l2
        self.l1 = l1
        self.fit_intercept = fit_intercept
        self.rule = rule
        self.batch_size = batch_size
        self.n_workers = n_workers
        self.sync = sync
        self.latency = latency
        self.average = average
        self.smoothing = smoothing

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """Learn from these rows, in order. The first call needs `classes`, unless its `y` holds them all."""
        self._learn(X, y, classes, sample_weight, offset)
        return self

    def predict_then_learn(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> Floats:
        """Do `partial_fit`, and return each row's `predict_proba` from just before it was learnt.

        For a hinge loss it is the row's `decision_function`.
        """
        scores = self._learn(X, y, classes, sample_weight, offset)
        return self._probabilities(scores) if self.loss == "logistic" else _narrowed(scores)

    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """Return a score for each row or, with three or more classes, for each row and class."""
        return _narrowed(self._scores(X, offset))

    def predict(self, X: Any, offset: Any = None) -> Array:
        """Return the label with the highest score in each row."""
        scores = self.decision_function(X, offset)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """Return each row's probability of each of `classes_`."""
        return self._probabilities(self._scores(X, offset))

    def _probabilities(self, scores: Floats) -> Floats:
        if scores.shape[1] > 1:
            return mean_response(self._learner.loss, scores)
        return mean_response(self._learner.loss, (scores * SIDES).ravel()).reshape(-1, 2)


def _narrowed(scores: Floats) -> Floats:
    return scores[:, 0] if scores.shape[1] == 1 else scores


@_documented
class OnlineRegressor(RegressorMixin, OnlineModel):
    """A linear regressor that predicts each row of a stream and then learns from it.

    The result does not depend on how the stream is cut into calls, and survives pickling exactly.

    Parameters
    ----------
    loss : str, default="squared"
        One of "squared", "huber", "absolute", "quantile", "epsilon_insensitive", "poisson" and
        "tweedie". The last two have a log link: they predict exp(score).
    power : float, default=1.5
        Of the Tweedie loss, from 1 (Poisson) to 2 (gamma).
    delta, epsilon : float, default=1.0 and 0.0
        Of the Huber and epsilon-insensitive losses, in the units of y.
    quantile : float, default=0.5
    {SHARED}

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2000, 2))
    >>> OnlineRegressor().partial_fit(X, X @ [3, -1]).coef_.round(2)
    array([ 3., -1.])
    """

    def __init__(
        self,
        loss: str = "squared",
        *,
        l2: float = 0.0,
        l1: float = 0.0,
        fit_intercept: bool = True,
        rule: Any = "adaptive",
        batch_size: int | str = "auto",
        n_workers: int = 1,
        sync: str = "minibatch",
        latency: int = 0,
        average: bool = False,
        power: float = 1.5,
        delta: float = 1.0,
        quantile: float = 0.5,
        epsilon: float = 0.0,
    ) -> None:
        self.loss = loss
        self.l2 = l2
        self.l1 = l1
        self.fit_intercept = fit_intercept
        self.rule = rule
        self.batch_size = batch_size
        self.n_workers = n_workers
        self.sync = sync
        self.latency = latency
        self.average = average
        self.power = power
        self.delta = delta
        self.quantile = quantile
        self.epsilon = epsilon

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Learn from these rows, in order."""
        self._learn(X, y, None, sample_weight, offset)
        return self

    def predict_then_learn(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Floats:
        """Do `partial_fit`, and return each row's prediction from just before it was learnt."""
        scores = self._learn(X, y, None, sample_weight, offset)
        return mean_response(self._learner.loss, scores[:, 0])

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """Return each row's score or, with a log link, its exponential."""
        scores = self._scores(X, offset)
        return mean_response(self._learner.loss, scores[:, 0])
