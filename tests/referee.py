"""The objective and its minimum, written without any of the package's code."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, xlogy

SHAPES = {"smoothing": 0.7, "delta": 0.8, "quantile": 0.3, "epsilon": 0.2, "power": 1.4}


def _rounded(excess, width):
    return np.where(excess < width, np.maximum(excess, 0) ** 2 / (2 * width), excess - width / 2)


def _tweedie(y, z, k=SHAPES["power"]):
    return (
        np.exp((2 - k) * z) / (2 - k) + y * np.exp((1 - k) * z) / (k - 1) - y ** (2 - k) / ((k - 1) * (2 - k))
    )


SMOOTH = {
    "logistic": lambda y, z: np.logaddexp(0, -y * z),
    "smoothed_hinge": lambda y, z: _rounded(1 - y * z, SHAPES["smoothing"]),
    "squared_hinge": lambda y, z: np.maximum(1 - y * z, 0) ** 2,
    "squared": lambda y, z: (y - z) ** 2 / 2,
    "huber": lambda y, z: SHAPES["delta"] * _rounded(np.abs(y - z), SHAPES["delta"]),
    "poisson": lambda y, z: np.exp(z) - y * z + xlogy(y, y) - y,
    "tweedie": _tweedie,
}
# Each of these losses is the greatest of a few linear pieces.
PIECES = {
    "hinge": lambda y, z: [0 * z, 1 - y * z],
    "absolute": lambda y, z: [y - z, z - y],
    "quantile": lambda y, z: [SHAPES["quantile"] * (y - z), (SHAPES["quantile"] - 1) * (y - z)],
    "epsilon_insensitive": lambda y, z: [0 * z, y - z - SHAPES["epsilon"], z - y - SHAPES["epsilon"]],
}


def row_loss(name, y, z):
    return SMOOTH[name](y, z) if name in SMOOTH else np.max(PIECES[name](y, z), axis=0)


@dataclass
class Instance:
    loss: str
    X: np.ndarray
    y: np.ndarray  # classes are numbered from 0
    n_classes: int = 0
    weight: np.ndarray | None = None
    offset: np.ndarray | None = None
    settings: dict = field(default_factory=dict)  # l2 and l1 as numbers, and any others

    @property
    def outputs(self):
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def p(self):
        p = np.ones(len(self.y)) if self.weight is None else self.weight
        if (class_weight := self.settings.get("class_weight")) is not None:
            p = p * np.asarray(class_weight)[self.y.astype(int)]
        return p / p.sum()

    @property
    def targets(self):
        if not self.n_classes:
            return self.y[:, None]
        return np.where(self.y[:, None] == (np.arange(self.outputs) if self.outputs > 1 else 1), 1.0, -1.0)

    def scores(self, coef, intercept):
        offset = 0 if self.offset is None else self.offset.reshape(len(self.y), -1)
        return self.X @ coef.T + intercept + offset

    def _penalty(self, coef, sizes):
        factor = self.settings.get("penalty_factor", 1.0)
        return (factor * (self.settings["l2"] / 2 * coef**2 + self.settings["l1"] * sizes)).sum()

    def _mean_loss(self, z):
        if self.loss == "logistic" and self.outputs > 1:
            return self.p @ (logsumexp(z, axis=1) - z[np.arange(len(z)), self.y.astype(int)])
        return self.p @ row_loss(self.loss, self.targets, z).sum(axis=1)

    def objective(self, coef, intercept):
        return self._mean_loss(self.scores(coef, intercept)) + self._penalty(coef, np.abs(coef))

    def optimum(self):
        """By sequential quadratic programming on w = up - down, with a slack for each kinked loss."""
        (n, d), outputs, kinked = self.X.shape, self.outputs, self.loss in PIECES
        size = outputs * d

        def unpack(x):
            up, down = x[: 2 * size].reshape(2, outputs, d)
            return up, down, x[2 * size : 2 * size + outputs], x[2 * size + outputs :].reshape(-1, outputs)

        def value(x):
            up, down, intercept, slack = unpack(x)
            loss = (
                self.p @ slack.sum(axis=1) if kinked else self._mean_loss(self.scores(up - down, intercept))
            )
            return loss + self._penalty(up - down, up + down)

        def above_pieces(x):
            up, down, intercept, slack = unpack(x)
            return (slack - PIECES[self.loss](self.targets, self.scores(up - down, intercept))).ravel()

        positive = np.zeros(d, bool)
        positive[self.settings.get("positive", [])] = True
        bounds = [(0, None)] * size + [(0, 0 if held else None) for held in np.tile(positive, outputs)]
        bounds += [(None, None) if self.settings.get("fit_intercept", True) else (0, 0)] * outputs
        bounds += [(None, None)] * (n * outputs * kinked)
        constraints = [{"type": "ineq", "fun": above_pieces}] * kinked
        options = {"ftol": 1e-13, "maxiter": 500}
        found = minimize(
            value,
            np.zeros(len(bounds)),
            method="SLSQP",
            bounds=bounds,
            constraints=constraints,
            options=options,
        )
        up, down, intercept, _ = unpack(found.x)
        return self.objective(up - down, intercept)
