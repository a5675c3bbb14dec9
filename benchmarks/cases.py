"""The problems that are raced, and the objective that judges every entrant."""

from collections.abc import Callable
from dataclasses import dataclass, field

import datasets
import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, xlogy

Array = NDArray[np.float64]
Fit = tuple[Array, Array | float]


def huber(z: Array, y: Array, delta: float) -> Array:
    inner = np.minimum(np.abs(y - z), delta)
    return inner * (np.abs(y - z) - inner / 2)


def tweedie(z: Array, y: Array, power: float) -> Array:
    low, high = 1 - power, 2 - power
    return np.exp(high * z) / high - y * np.exp(low * z) / low + y**high / (low * high)


CLASS_LOSSES = "logistic", "hinge", "squared_hinge", "softmax"
ROW_LOSSES: dict[str, Callable[..., Array]] = {
    "logistic": lambda z, y: np.logaddexp(0, -y * z),
    "hinge": lambda z, y: np.maximum(0, 1 - y * z),
    "squared_hinge": lambda z, y: np.maximum(0, 1 - y * z) ** 2,
    "softmax": lambda z, y: logsumexp(z, axis=1) - z[np.arange(len(y)), y.astype(int)],
    "squared": lambda z, y: (z - y) ** 2 / 2,
    "poisson": lambda z, y: np.exp(z) - y * z + xlogy(y, y) - y,
    "quantile": lambda z, y, quantile: np.maximum(quantile * (y - z), (quantile - 1) * (y - z)),
    "epsilon_insensitive": lambda z, y, epsilon: np.maximum(0, np.abs(y - z) - epsilon),
    "huber": huber,
    "tweedie": tweedie,
}


@dataclass(frozen=True)
class Case:
    """Minimise mean loss + penalty / (C * rows), with the intercept unpenalised.

    The penalty is l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2. `optimum` is the least value of that
    objective, from solves to a far tighter tolerance than the race's.
    """

    name: str
    load: Callable[[], datasets.Dataset]
    loss: str
    C: float
    optimum: float
    intercept: bool = True
    l1_ratio: float = 0.0
    shape: dict[str, float] = field(default_factory=dict)  # the loss's own parameter, if it has one

    def objective(self, data: datasets.Dataset, fit: Fit) -> float:
        X, y = data
        coef, intercept = np.asarray(fit[0], float), np.ravel(fit[1])
        scores = X @ (coef.T if self.loss == "softmax" else coef.ravel()) + intercept
        penalty = self.l1_ratio * np.abs(coef).sum() + (1 - self.l1_ratio) * (coef**2).sum() / 2
        return float(ROW_LOSSES[self.loss](scores, y, **self.shape).mean() + penalty / (self.C * len(y)))


CASES = [
    Case("reviews-logistic", datasets.reviews, "logistic", 10, 0.17576850152),
    Case("reviews-hinge", datasets.reviews, "hinge", 1, 0.23279190031, intercept=False),
    Case("reviews-lasso", datasets.reviews, "logistic", 2, 0.36055329904, intercept=False, l1_ratio=1),
    Case("news-squared-hinge", datasets.news_computers, "squared_hinge", 1, 0.065502823489, intercept=False),
    Case("news-softmax", datasets.news, "softmax", 10, 0.29289384747),
    Case("clicks-logistic", datasets.clicks, "logistic", 1, 0.49912252917, intercept=False),
    Case("flights-logistic", datasets.flights_late, "logistic", 1, 0.44249914377),
    Case("flights-ridge", datasets.flights, "squared", 1, 764.18263038),
    Case("flights-poisson", datasets.flights_counts, "poisson", 1, 1.4512242882),
    Case("protein-logistic", datasets.protein, "logistic", 1, 0.010421080573),
    Case("fashion-logistic", datasets.fashion_shirts, "logistic", 1, 0.17225965347),
    Case("fashion-hinge", datasets.fashion_shirts, "hinge", 0.1, 0.17546010877, intercept=False),
    Case("fashion-softmax", datasets.fashion, "softmax", 0.1, 0.39131783231),
]
