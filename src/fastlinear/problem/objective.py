"""Losses and predictions of whole arrays of scores, for Python."""

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.kernels.compile import kernel
from fastlinear.kernels.matrix import frozen
from fastlinear.problem.calculus import value
from fastlinear.problem.losses import Form, Logistic, Loss
from fastlinear.problem.softmax import softmax_rows


def row_losses(loss: Loss, y: Floats, scores: Floats) -> Floats:
    """Return each row's loss. Classes are numbered from 0, and `scores` is rows x outputs.

    For three classes or more it is softmax, or the sum over classes of a one-against-rest hinge.
    """
    scores = np.require(scores, np.float64, ["C", "W"]).reshape(len(y), -1 if len(y) else 1)
    outputs, losses = scores.shape[1], np.zeros(len(y))
    if outputs > 1 and isinstance(loss.form, Logistic):
        softmax_rows(np.array(y, np.float64), scores, np.empty_like(scores), losses)
        return losses
    for k in range(outputs):
        target = np.where(y == (k if outputs > 1 else 1), 1.0, -1.0) if loss.classifies else y
        add_values(loss.form, frozen(target, np.float64), frozen(scores[:, k]), losses)
    return losses


def mean_response(loss: Loss, scores: Floats) -> Floats:
    """Return, in the shape of `scores`, means for a log link, probabilities for logistic, else the scores.

    With one output, the probability is the second class's.
    """
    with np.errstate(over="ignore"):
        if loss.log_link:
            return np.exp(scores)
        if not isinstance(loss.form, Logistic):
            return scores
        if scores.ndim == 1 or scores.shape[1] == 1:
            return 1.0 / (1.0 + np.exp(-scores))
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


@kernel
def add_values(form: Form, y: Floats, z: Floats, out: Floats) -> None:
    for i in range(y.size):
        out[i] += value(form, y[i], z[i])
