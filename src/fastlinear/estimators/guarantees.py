"""The steps that SDCA's theorems promise on a user's data."""

from typing import Any

from fastlinear.estimators.classifier import FastLinearClassifier
from fastlinear.estimators.regressor import FastLinearRegressor
from fastlinear.problem.losses import named_loss
from fastlinear.solvers.guarantee import Guarantee, guarantee


def sdca_guarantee(
    X: Any,
    y: Any,
    gap: float = 1e-3,
    *,
    loss: str = "logistic",
    theorem: str = "auto",
    output: str = "auto",
    sgd: str = "never",
    sample_weight: Any = None,
    offset: Any = None,
    **settings: Any,
) -> Guarantee:
    """Check the SDCA paper's assumptions, rescale where they fail, and count the steps that it promises.

    Parameters
    ----------
    X, y, sample_weight, offset
        The training data, as for an estimator's `fit`. The problem has no intercept.
    gap : float, default=1e-3
        The expected duality gap to reach, in the units of the objective. It is not a share, as `tol` is.
    loss : str, default="logistic"
        Any loss but Poisson's, Tweedie's and softmax.
    theorem : {"auto", "smooth", "lipschitz"}, default="auto"
        "auto" takes the theorem for smooth losses where it applies.
    output : {"auto", "last", "average", "random"}, default="auto"
        "auto" is the last iterate, or the average under the Lipschitz theorem, which does not cover that.
    sgd : {"never", "first_pass"}, default="never"
        Whether the first pass is the modified SGD's.
    **settings
        The rest of the problem, by the estimators' names: `l2`, `smoothing` and so on.

    Returns
    -------
    Guarantee
        `steps`, a `solver` that takes them, the assumptions that `failed`, and the scales that mend them.

    Examples
    --------
    >>> promise = sdca_guarantee([[2.0], [-1.0]], [1, 0], gap=0.01, loss="hinge", l2=0.5)
    >>> promise.steps, promise.row_scale, promise.failed
    (4002, 2.0, ("every row's norm is at most 1",))
    """
    estimator = FastLinearClassifier if named_loss(loss).classifies else FastLinearRegressor
    settings.setdefault("fit_intercept", False)
    problem = estimator().set_params(loss=loss, **settings)._problem(X, y, sample_weight, offset)
    return guarantee(problem.home, problem.settings, problem.n_classes, gap, theorem, output, sgd)
