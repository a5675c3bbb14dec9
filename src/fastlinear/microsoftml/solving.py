"""MicrosoftML's objectives, posed to our solver. With scaled features z and scores s = w.z + b:

rx_fast_linear, binary      mean loss + l2_weight ((|w|^2 + b^2) / 2 + l1_weight (|w|_1 + |b|))
rx_fast_linear, regression  mean (s - y)^2 + l2_weight (|w|^2 / 2 + l1_weight |w|_1)
rx_logistic_regression      (sum of log losses + l2_weight |w|^2 / 2 + l1_weight |w|_1) / rows
"""

from dataclasses import dataclass, replace

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError
from fastlinear.blocks.memory import MemoryHome
from fastlinear.blocks.seam import Block
from fastlinear.features.numbers import Number
from fastlinear.features.target import Target
from fastlinear.kernels.matrix import Matrix
from fastlinear.microsoftml.vectors import Vectors
from fastlinear.model.model import Model
from fastlinear.model.table_inputs import TableInputs
from fastlinear.solvers.settings import Settings
lazy from fastlinear.features.scaling import scaled
lazy from fastlinear.kernels.products import scores
lazy from fastlinear.selection.held_out import Scored
lazy from fastlinear.selection.platt import fit_sigmoids
lazy from fastlinear.solvers.fit import fit
lazy from fastlinear.training.fitting import solved_model


def automatic_l2(method: str, rows: int) -> float:
    """The published rule, as it stands for two threads and no `max_iterations`."""
    if method == "regression":
        return 1e-2 if rows < 200 else 1e-4 if rows > 10_000 else 1e-3
    passes = 3 * max(1, 500_000 // rows)
    return max(1e-6, 20 / (2 * max(2, passes // 4) * rows))


def automatic_l1(slots: int) -> float:
    return 0.0 if slots < 100 else 0.25 if slots < 1000 else 0.5 if slots < 10_000 else 1.0


@dataclass(frozen=True)
class Examples:
    """What to train on. A column with an infinite scale takes no part."""

    X: Matrix
    scales: Floats
    rows: Array
    y: Floats  # of those rows


@dataclass(frozen=True)
class Fitted:
    vectors: Vectors
    scales: Floats
    weights: Floats  # outputs x slots, for the scaled features
    model: Model  # the same weights for the slots as they are, which scores the matrix of `vectors`

    def ordinary(self) -> Model:
        """Return the model with its numbers scaled, so that it ranks coefficients by their influence."""
        assert isinstance(self.model.inputs, TableInputs)
        featuriser, coef = self.model.inputs.featuriser, self.model.coef.copy()
        features = list(featuriser.features)
        for place, (feature, first) in enumerate(zip(features, featuriser.firsts, strict=False)):
            if isinstance(feature, Number) and np.isfinite(self.scales[first]):
                features[place] = replace(feature, scale=float(self.scales[first]))
                coef[:, first] = self.weights[:, first]
        return replace(self.model, inputs=TableInputs(replace(featuriser, features=features)), coef=coef)


def solve(vectors: Vectors, examples: Examples, target: Target, settings: Settings) -> Fitted:
    """Without `settings.fit_intercept` the bias is still fitted, as the weight of a column of ones."""
    columns, y = np.flatnonzero(np.isfinite(examples.scales)), examples.y
    if not columns.size:
        raise DataError("No feature varies from row to row, so there is nothing to learn from. Add others.")
    Z = scaled(examples.X, examples.rows, columns, examples.scales, ones=not settings.fit_intercept)
    solution = fit(MemoryHome(Block(Z, y), settings.n_jobs), settings, target.n_classes)

    weights = np.zeros((len(solution.coef), examples.scales.size))
    weights[:, columns] = solution.coef[:, : columns.size]
    platt = None
    if target.classes and settings.loss != "logistic":
        found = scores(Z, solution.coef, solution.intercept, settings.n_jobs)
        platt = np.array(fit_sigmoids(Scored(y, found, np.ones(y.size)), settings.n_jobs))
    inputs = TableInputs(replace(vectors.featuriser, target=target))
    model = replace(
        solved_model(inputs, target.labels() if target.classes else None, solution, settings),
        coef=weights / examples.scales,
        intercept=solution.intercept if settings.fit_intercept else solution.coef[:, -1].copy(),
        rows=y.size,
        platt=platt,
    )
    return Fitted(vectors, examples.scales, weights, model)
