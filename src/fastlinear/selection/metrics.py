"""Weighted measures of predictions. A class label is its position among the sorted classes.

`weight` is None or one non-negative number for each row, and a weight of k counts as k copies of the row.
"""

import numpy as np

from fastlinear.base.arrays import Array, Floats

LEAST_PROBABILITY = float(np.finfo(np.float64).eps)  # so that one sure mistake leaves the mean finite


def mean(values: Array, weight: Floats | None = None) -> float:
    if weight is None:
        return float(np.mean(values, dtype=np.float64))
    return float(np.dot(np.where(weight > 0, values, 0.0), weight) / weight.sum())


def accuracy(y: Array, predicted: Array, weight: Floats | None = None) -> float:
    return mean(y == predicted, weight)


def log_loss(y: Array, probabilities: Floats, weight: Floats | None = None) -> float:
    """`probabilities` is rows x classes or, for two classes, one number a row: that of class 1."""
    if probabilities.ndim == 1:
        given = np.where(y > 0, probabilities, 1 - probabilities)
    else:
        given = probabilities[np.arange(y.size), y.astype(np.intp)]
    return -mean(np.log(np.maximum(given, LEAST_PROBABILITY)), weight)


def precision_recall_f1(y: Array, predicted: Array, n_classes: int, weight: Floats | None = None) -> Floats:
    """Return those three for each class, as 3 x classes. One whose denominator is empty is 0."""
    y, predicted = y.astype(np.intp), predicted.astype(np.intp)
    hits = np.bincount(y, (y == predicted) * (1.0 if weight is None else weight), n_classes)
    called, present = (np.bincount(labels, weight, n_classes) for labels in (predicted, y))
    totals = np.array([called, present, (called + present) / 2])
    return np.divide(hits, totals, out=np.zeros(totals.shape), where=totals > 0)


def _passed(y: Array, scores: Floats, weight: Floats | None) -> tuple[Floats, Floats]:
    """Return the weights of class 0 and of class 1 at or above each distinct score, starting from none."""
    order = np.argsort(scores)[::-1]
    ranked = scores[order]
    ends = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))
    positive, each = y[order] > 0, 1.0 if weight is None else weight[order]
    false, true = (np.append(0.0, np.cumsum(side * each)[ends]) for side in (~positive, positive))
    return false, true


def roc_curve(y: Array, scores: Floats, weight: Floats | None = None) -> tuple[Floats, Floats]:
    """Return false and true positive rates from (0, 0) to (1, 1). A rate is NaN if its class is absent."""
    false, true = _passed(y, scores, weight)
    with np.errstate(invalid="ignore"):
        return false / false[-1], true / true[-1]


def auc(y: Array, scores: Floats, weight: Floats | None = None) -> float:
    """Return the chance that class 1 outscores class 0, ties counting half, or NaN if either is absent.

    With rows x classes scores, return the mean over the classes present of each against the rest.
    """
    if scores.ndim == 2:
        areas = np.array([auc(y == label, column, weight) for label, column in enumerate(scores.T)])
        return np.nan if np.isnan(areas).all() else float(np.nanmean(areas))
    false, true = roc_curve(y, scores, weight)
    return float(np.trapezoid(true, false))


def rmse(y: Floats, predicted: Floats, weight: Floats | None = None) -> float:
    return mean(np.square(y - predicted), weight) ** 0.5


def mae(y: Floats, predicted: Floats, weight: Floats | None = None) -> float:
    return mean(np.abs(y - predicted), weight)


def r2(y: Floats, predicted: Floats, weight: Floats | None = None) -> float:
    """Return the share of the variance that is explained, or NaN if `y` is constant."""
    variance = mean(np.square(y - mean(y, weight)), weight)
    return 1 - rmse(y, predicted, weight) ** 2 / variance if variance > 0 else np.nan


def pinball(y: Floats, predicted: Floats, quantile: float, weight: Floats | None = None) -> float:
    residual = y - predicted
    return mean(np.maximum(quantile * residual, (quantile - 1) * residual), weight)


def deviance(y: Floats, predicted: Floats, power: float, weight: Floats | None = None) -> float:
    """Return the mean Tweedie deviance: power 0 is the squared error, 1 is Poisson's and 2 is gamma's."""
    if power == 0:
        return mean(np.square(y - predicted), weight)
    with np.errstate(divide="ignore", invalid="ignore"):
        if power == 1:
            half = np.where(y > 0, y * np.log(y / predicted), 0.0) - y + predicted
        elif power == 2:
            half = np.log(predicted / y) + y / predicted - 1
        else:
            low, high = 1 - power, 2 - power
            observed = np.where(y > 0, y**high / (low * high) - y * predicted**low / low, 0.0)
            half = observed + predicted**high / high
    return 2 * mean(half, weight)


def calibration(
    y: Array, predicted: Floats, weight: Floats | None = None, bins: int = 10
) -> tuple[Floats, Floats]:
    """Return the mean prediction and the mean of `y` in groups of about equal weight, lowest first."""
    weight = np.ones(y.size) if weight is None else weight
    edges = np.quantile(predicted, np.arange(1, bins) / bins, weights=weight, method="inverted_cdf")
    group = np.searchsorted(edges, predicted)
    total, expected, observed = (np.bincount(group, weight * values) for values in (1.0, predicted, y))
    filled = total > 0
    return expected[filled] / total[filled], observed[filled] / total[filled]
