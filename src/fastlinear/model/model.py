"""A trained model: how to read its inputs, its weights, and what is known about its fit."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fastlinear.base.archive import FilePath
from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import SettingsError
from fastlinear.base.wording import counted, listed, printable
from fastlinear.model.inputs import Inputs, Request, Rows
from fastlinear.problem.certificate import Certificate
from fastlinear.readers.parts import client_of
lazy from fastlinear.kernels.products import scores
lazy from fastlinear.model import explanation, export, file, on_cluster, output, plots, predictions
lazy from fastlinear.model.destinations import check_destination
lazy from fastlinear.model.evaluation import Scored, measure
lazy from fastlinear.problem.losses import named_loss
lazy from fastlinear.problem.objective import mean_response
lazy from fastlinear.selection.platt import Platt

SUMMARISED_COEFFICIENTS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `fastlinear.train` and `fastlinear.load` return.

    Each method that takes `data` takes what `train` does, and matches a table's columns by name. Its
    `options` are `n_jobs`, `client`, and for a table the ways to read it, such as `decimal=","`. With a
    matrix they are `offset` and, to evaluate it, `target` and `weight`.
    """

    inputs: Inputs
    coef: Floats  # outputs x features, for the features as scaled; one output unless there are 3+ classes
    intercept: Floats
    loss: str
    loss_parameters: dict[str, float] = field(default_factory=dict)
    classes: Array | None = None  # sorted; None for regression
    rows: int = 0  # trained on
    settings: dict[str, Any] = field(default_factory=dict)  # with l2 and l1 as they were resolved
    certificate: Certificate | None = None  # an online model has none
    history: list[dict[str, Any]] = field(default_factory=list)  # solver, passes, seconds, primal, dual, gap
    cv: dict[str, list[float]] | None = None  # l2, l1, and the held-out loss with its standard error
    held_out: dict[str, Any] | None = None  # metrics of the rows kept out of training
    platt: Floats | None = None  # slopes and intercepts that turn hinge scores into probabilities
    notes: list[str] = field(default_factory=list)  # what training found in the data
    learner_state: dict[str, Any] | None = None  # all else that an online learner needs to resume exactly

    def predict(self, data: Any, **options: Any) -> Array:
        """Return each row's label, with the type that it had in training, or its predicted number."""
        return self.predictions_from(self._scores(data, options))

    def predict_proba(self, data: Any, **options: Any) -> Floats:
        """Return rows x classes probabilities, in the order of `classes`."""
        if not self.gives_probabilities:
            cure = "Use predict." if self.classes is None else "Train it with probability=True."
            raise SettingsError(f"A model with {self.loss} loss gives no probabilities. {cure}")
        return self.probabilities_from(self._scores(data, options))

    def decision_function(self, data: Any, **options: Any) -> Floats:
        """Return x.w + b + offset for each row or, with three or more classes, for each row and class."""
        found = self._scores(data, options)
        return found[:, 0] if len(self.coef) == 1 else found

    def write_predictions(
        self, data: Any, path: FilePath, *, keep: Sequence[str] = (), explain: int = 0, **options: Any
    ) -> int:
        """Stream a CSV or Parquet row to `path` for each input row, in order, and return how many.

        `keep` names input columns to copy, and `explain` adds that many of each row's largest contributions.
        """
        check_destination(path, data, stream=True)
        batches = self.scored_batches(
            data, options, explain > 0, keep=[keep] if isinstance(keep, str) else keep
        )
        return output.write_rows(predictions.record_batches(self, batches, explain), path)

    def evaluate(self, data: Any, *, plot: FilePath | None = None, **options: Any) -> dict[str, Any]:
        """Return the task's usual metrics, weighted as in training. `plot` names a picture to write."""
        if plot is not None:
            plots.check_picture(plot, data)
        scored = self._labelled_scores(data, options)
        if plot is not None:
            plots.save_figure(plots.quality_figure(self, scored), plot)
        return measure(self, scored)

    def coefficients(self) -> dict[Any, Any]:
        """Return {name: coefficient} in the data's own units: "(intercept)", then the most influential first.

        With three or more classes, return one such dict for each class.
        """
        return explanation.coefficients(self)

    def largest(self, count: int | None = SUMMARISED_COEFFICIENTS) -> list[dict[str, Any]]:
        """Return the most influential coefficients, each with `feature`, `coefficient` and `scaled`."""
        return explanation.largest(self, count)

    def explain(self, data: Any, top: int = 5, **options: Any) -> list[dict[str, float]]:
        """Return, for each row, the `top` features that move its score most, and by how much.

        With three or more classes, the score is that of the predicted class.
        """
        batches = self.scored_batches(data, options, with_features=True)
        return [row for rows, found in batches for row in explanation.by_name(self, rows.block.X, found, top)]

    def plot(self, data: Any = None, **options: Any) -> Any:
        """Return a matplotlib Figure of the fit or, given labelled data, of the predictions' quality."""
        if data is None:
            return plots.fit_figure(self)
        return plots.quality_figure(self, self._labelled_scores(data, options))

    def save(self, path: FilePath) -> None:
        """Write the model to exactly this path. An earlier file there is replaced only by a whole new one."""
        file.save(self, path)

    def export(self, path: FilePath) -> None:
        """Write an ONNX graph that takes the table's columns and gives this model's predictions."""
        export.write_onnx(self, path)

    @property
    def gives_probabilities(self) -> bool:
        return self.loss == "logistic" or self.platt is not None

    def positions_from(self, found: Floats) -> Array:
        return (found[:, 0] > 0).astype(np.intp) if len(self.coef) == 1 else found.argmax(axis=1)

    def predictions_from(self, found: Floats) -> Array:
        if self.classes is None:
            return mean_response(named_loss(self.loss, **self.loss_parameters), found[:, 0])
        return self.classes.take(self.positions_from(found))

    def probabilities_from(self, found: Floats) -> Floats:
        if self.platt is not None:
            return Platt(*self.platt).probabilities(found)
        if len(self.coef) > 1:
            return mean_response(named_loss(self.loss), found)
        return np.hstack([mean_response(named_loss(self.loss), side) for side in (-found, found)])

    @cached_property
    def in_user_units(self) -> tuple[Floats, Floats]:
        """`coef` and `intercept` for numbers as they stand in the data."""
        return self.inputs.in_user_units(self.coef, self.intercept)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `fastlinear inspect --json` prints."""
        return {
            "task": "regression" if self.classes is None else "classification",
            "input": self.inputs.kind,
            "loss": self.loss,
            "loss_parameters": self.loss_parameters,
            "classes": None if self.classes is None else self.classes.tolist(),
            "rows": self.rows,
            "features": self.inputs.n_features,
            "nonzero": int(np.count_nonzero(self.coef.any(axis=0))),
            **self.inputs.summary(),
            "settings": self.settings,
            "certificate": self.certificate and asdict(self.certificate),
            "cv": self.cv,
            "held_out": self.held_out,
            "notes": self.notes,
            "intercept": self.in_user_units[1].tolist(),
            "largest": self.largest(),
        }

    def __repr__(self) -> str:
        summary = self.summary
        subject = printable(summary.get("target", f"{self.inputs.kind} labels"))
        classes = "" if self.classes is None else f" ({listed(self.classes)})"
        lines = [
            f"fastlinear model of {subject}{classes}, {self.loss} loss",
            f"{counted(self.rows, 'row')}, {counted(self.inputs.n_features, 'feature')}",
        ]
        if self.certificate:
            verdict = "certified" if self.certificate.converged else "NOT certified"
            lines[1] += f", {verdict}: relative gap {self.certificate.relative_gap:.2g}"
        for row in summary["largest"][:5]:
            towards = f" for {row['class']}" if "class" in row else ""
            lines.append(f"{row['coefficient']:+11.4g}  {printable(row['feature'] + towards, 80)}")
        return "\n  ".join(lines)

    def scored_batches(
        self, data: Any, options: dict[str, Any], with_features: bool = False, **wanted: Any
    ) -> Iterator[tuple[Rows, Floats]]:
        """Yield the rows in order with their scores. A cluster sends back X only `with_features`."""
        given = {name: value for name, value in options.items() if value is not None}
        if client := given.pop("client", None) or client_of(data):
            wanted["with_features"] = with_features
            yield from on_cluster.scored_batches(self, data, client, given, wanted)
            return
        request = Request(classes=self.classes, n_jobs=given.pop("n_jobs", None), options=given, **wanted)
        for rows in self.inputs.rows(data, request):
            found = scores(rows.block.X, self.coef, self.intercept, request.n_jobs)
            yield rows, found if rows.block.offset is None else found + rows.block.offset[:, None]

    def _scores(self, data: Any, options: dict[str, Any]) -> Floats:
        pieces = [found for _, found in self.scored_batches(data, options)]
        return np.concatenate([np.empty((0, len(self.coef))), *pieces])

    def _labelled_scores(self, data: Any, options: dict[str, Any]) -> Scored:
        pieces = [
            (rows.block.y, found, np.ones(len(found)) if rows.block.weight is None else rows.block.weight)
            for rows, found in self.scored_batches(data, options, labelled=True)
        ]
        pieces = pieces or [(np.empty(0), np.empty((0, len(self.coef))), np.empty(0))]
        return Scored(*map(np.concatenate, zip(*pieces, strict=True))).checked()
