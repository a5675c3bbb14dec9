"""The regressor, with scikit-learn's interface."""

from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from fastlinear.base.arrays import Array, Floats
from fastlinear.estimators import inputs
from fastlinear.estimators.base import LinearModel, Problem
from fastlinear.estimators.dask_arrays import chunkwise
from fastlinear.estimators.parameters import documented
from fastlinear.problem.losses import LOSSES, named_loss
from fastlinear.problem.objective import mean_response
from fastlinear.solvers.fit import Solution

LOG_LINKED = [name for name in LOSSES if named_loss(name).log_link]


class Regressor(RegressorMixin, LinearModel):
    @chunkwise
    def predict(self, X: Any, offset: Any = None) -> Floats:
        """Return each row's score or, for the Poisson and Tweedie losses, its exponential."""
        scores = self._scores(X, offset)
        return mean_response(self.loss_, scores).reshape(-1)

    def _labels(self, y: Array, weight: Floats | None, settings: dict[str, Any]) -> tuple[None, Floats]:
        return None, inputs.numbers("y", y)

    def _keep(self, problem: Problem, solution: Solution) -> Self:
        super()._keep(problem, solution)
        self.coef_, self.intercept_ = solution.coef[0], float(solution.intercept[0])
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss in LOG_LINKED
        return tags


@documented
class FastLinearRegressor(Regressor):
    """Ridge, lasso, robust, quantile and count regression, certified by a duality gap.

    Minimises the weighted mean loss plus `l2 / 2 * |w|^2 + l1 * |w|_1`, for the columns as given.

    Parameters
    ----------
    {REGRESSOR_LOSS}
    {PENALTY}
    {SOLVER}

    Attributes
    ----------
    {REGRESSOR_FIT}
    {FIT}

    Examples
    --------
    >>> X = [[0.0], [1.0], [2.0], [3.0]]
    >>> FastLinearRegressor(l2=0).fit(X, [1, 3, 5, 7]).predict([[10]]).round(6)
    array([21.])
    """

    def __init__(
        self,
        loss: str = "squared",
        *,
        power: float = 1.5,
        delta: float | str = "auto",
        quantile: float = 0.5,
        epsilon: float | str = "auto",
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
        self.power = power
        self.delta = delta
        self.quantile = quantile
        self.epsilon = epsilon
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
