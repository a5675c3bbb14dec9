"""A certificate for coefficients that came from anywhere."""

from typing import Any

import numpy as np

from fastlinear.base.errors import DataError
from fastlinear.estimators import inputs
from fastlinear.estimators.classifier import FastLinearClassifier
from fastlinear.estimators.regressor import FastLinearRegressor
from fastlinear.problem.certificate import Certificate
from fastlinear.problem.losses import named_loss
from fastlinear.solvers import fit


def certify(
    X: Any,
    y: Any,
    coef: Any,
    intercept: Any = None,
    *,
    loss: str = "logistic",
    sample_weight: Any = None,
    offset: Any = None,
    **settings: Any,
) -> Certificate:
    """Bound how far a linear model is from the optimum of a stated problem.

    Parameters
    ----------
    X, y, sample_weight, offset
        The training data, as for an estimator's `fit`.
    coef : array-like of shape (n_features,), (1, n_features) or (n_classes, n_features)
        As scikit-learn stores it: classes sorted, and for two of them the score of the second.
    intercept : float or array-like of shape (n_classes,), default=None
        None means that the problem has no intercept, unless `fit_intercept` says otherwise.
    loss : str, default="logistic"
        Any loss of FastLinearClassifier or FastLinearRegressor.
    **settings
        The rest of the problem, by that estimator's names and with its defaults: `l2`, `l1`, `tol` and so on.

    Returns
    -------
    Certificate
        `primal` is the model's objective, and the optimum is at least `dual`.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0]], [0.0, 1.0, 3.0]
    >>> certify(X, y, [1.5], -1 / 6, loss="squared", l2=0).converged
    True
    >>> certify(X, y, [1.0], 0.0, loss="squared", l2=0).converged
    False
    """
    estimator = FastLinearClassifier if named_loss(loss).classifies else FastLinearRegressor
    settings.setdefault("fit_intercept", intercept is not None)
    problem = estimator().set_params(loss=loss, **settings)._problem(X, y, sample_weight, offset)
    shape = problem.coef_shape
    weights = np.atleast_2d(inputs.numbers("coef", coef))
    levels = inputs.numbers("intercept", 0.0 if intercept is None else intercept).reshape(-1)
    if weights.shape != shape or levels.size not in (1, shape[0]):
        raise DataError(
            f"This problem needs coef of shape {shape} and {shape[0]} intercept(s), "
            f"not {weights.shape} and {levels.size}."
        )
    if not (np.isfinite(weights).all() and np.isfinite(levels).all()):
        raise DataError("coef or intercept holds NaN or infinity, so the model has no objective to bound.")
    return fit.certify(
        problem.home, problem.settings, problem.n_classes, weights, np.resize(levels, shape[0])
    )
