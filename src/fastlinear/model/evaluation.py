"""Each task's usual metrics, from the scores of labelled rows."""

from typing import TYPE_CHECKING, Any, NamedTuple

from fastlinear.base.arrays import Floats
from fastlinear.base.errors import DataError
from fastlinear.selection import metrics

if TYPE_CHECKING:
    from fastlinear.model.model import Model


class Scored(NamedTuple):
    y: Floats  # a class is its position among the model's classes
    scores: Floats  # rows x outputs
    weight: Floats

    def checked(self) -> Scored:
        if not self.weight.any():
            raise DataError("No row to evaluate has a label and a weight above 0. Check those columns.")
        return self

    def ranking(self, model: Model) -> Floats:
        """Return what orders rows for ROC: one number a row for two classes, or else one for each class."""
        if self.scores.shape[1] == 1:
            return self.scores[:, 0]
        return model.probabilities_from(self.scores) if model.gives_probabilities else self.scores


def measure(model: Model, scored: Scored) -> dict[str, Any]:
    task = _for_numbers if model.classes is None else _for_classes
    return {"rows": scored.y.size, **task(model, scored)}


def _for_classes(model: Model, scored: Scored) -> dict[str, float | None]:
    y, scores, weight = scored
    called, n_classes = model.positions_from(scores), max(2, scores.shape[1])
    by_class = metrics.precision_recall_f1(y, called, n_classes, weight)
    met = [k for k in range(n_classes) if k in y or k in called] if n_classes > 2 else [1]
    precision, recall, f1 = by_class[:, met].mean(axis=1).tolist()
    probabilities = model.probabilities_from(scores) if model.gives_probabilities else None
    return {
        "log_loss": None if probabilities is None else metrics.log_loss(y, probabilities, weight),
        "accuracy": metrics.accuracy(y, called, weight),
        "auc": metrics.auc(y, scored.ranking(model), weight),
        "precision": precision,
        "recall": recall,
        "f1": f1,
    }


def _for_numbers(model: Model, scored: Scored) -> dict[str, float | None]:
    y, scores, weight = scored
    predicted = model.predictions_from(scores)
    power = model.loss_parameters.get("power", 1 if model.loss == "poisson" else 0)
    found: dict[str, float | None] = {
        "rmse": metrics.rmse(y, predicted, weight),
        "mae": metrics.mae(y, predicted, weight),
        "deviance": metrics.deviance(y, predicted, power, weight),
        "r2": metrics.r2(y, predicted, weight),
    }
    if model.loss == "quantile":
        found["pinball"] = metrics.pinball(y, predicted, model.loss_parameters["quantile"], weight)
        found["coverage"] = metrics.mean(y <= predicted, weight)
    return found
