"""The columns of a file of predictions, or of coefficients."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from fastlinear.base.arrays import Array, Floats
from fastlinear.model.explanation import INTERCEPT, contributions, ranked, unused_name
from fastlinear.model.inputs import Rows
from fastlinear.readers import arrow

if TYPE_CHECKING:
    from fastlinear.model.model import Model


def record_batches(
    model: Model, batches: Iterable[tuple[Rows, Floats]], explain: int
) -> Iterator[pa.RecordBatch]:
    """Yield the kept columns, the prediction, probabilities or scores, and any reasons."""
    empty = True
    for rows, scores in batches:
        empty = False
        ours = _predicted(model, scores) | (_reasons(model, rows, scores, explain) if explain else {})
        kept = {unused_name(name, ours): cells for name, cells in rows.kept.items()}
        yield _joined(kept | ours)
    if empty:
        yield _joined(_predicted(model, np.empty((0, len(model.coef)))))


def coefficient_table(model: Model) -> pa.RecordBatch:
    outputs, columns, names, values = ranked(model, None)
    table = {
        "feature": arrow.from_strings([INTERCEPT] * len(model.coef) + names),
        "coefficient": arrow.from_numpy(np.append(model.in_user_units[1], values)),
        "scaled": arrow.from_numpy(np.append(model.intercept, model.coef[outputs, columns])),
    }
    if model.classes is not None and len(model.coef) > 1:
        table = {"class": cells_of(np.append(model.classes, model.classes[outputs]))} | table
    return _joined(table)


def _joined(columns: dict[str, arrow.Cells]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def _predicted(model: Model, scores: Floats) -> dict[str, arrow.Cells]:
    if model.classes is None:
        return {"prediction": arrow.from_numpy(model.predictions_from(scores))}
    if model.gives_probabilities:
        names, numbers = [f"probability_{label}" for label in model.classes], model.probabilities_from(scores)
    else:
        names = [f"score_{label}" for label in model.classes] if len(model.coef) > 1 else ["score"]
        numbers = scores
    labels = cells_of(model.classes).take(arrow.from_numpy(model.positions_from(scores)))
    return {"prediction": labels} | dict(zip(names, map(arrow.from_numpy, numbers.T), strict=True))


def cells_of(values: Array) -> arrow.Cells:
    if values.dtype == np.bool_:
        return arrow.from_numpy(values.view(np.uint8)).cast(pa.bool_())
    if values.dtype.kind in "iuf":
        return arrow.from_numpy(values)
    return arrow.from_strings(list(map(str, values)))


def _reasons(model: Model, rows: Rows, scores: Floats, count: int) -> dict[str, arrow.Cells]:
    names, places, sizes = contributions(model, rows.block.X, scores, count)
    reasons, columns = arrow.from_strings(["", *names]), {}
    for rank in range(places.shape[1]):
        columns[f"reason_{rank + 1}"] = reasons.take(arrow.from_numpy(places[:, rank] + 1))
        columns[f"contribution_{rank + 1}"] = arrow.from_numpy(sizes[:, rank])
    return columns
