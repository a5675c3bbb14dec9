"""Coefficients by name and in the user's units, and what moved each row's score."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.kernels.matrix import Dense, Matrix
from fastlinear.solvers.settings import require_count
lazy from fastlinear.kernels.products import checked

if TYPE_CHECKING:
    from fastlinear.model.model import Model

INTERCEPT = "(intercept)"


def ranked(model: Model, count: int | None) -> tuple[Array, Array, list[str], Floats]:
    """Return the outputs, columns, names and values of coefficients, the largest on scaled features first."""
    columns = model.inputs.listed_columns(model.coef)
    sizes = np.abs(model.coef[:, columns]).ravel()
    places = np.arange(sizes.size)
    if count is not None and 0 < count < sizes.size:
        places = np.flatnonzero(sizes >= np.partition(sizes, -count)[-count])
    outputs, places = np.divmod(
        places[np.argsort(-sizes[places], kind="stable")[:count]], max(1, columns.size)
    )
    columns = columns[places]
    return outputs, columns, model.inputs.names(columns), model.in_user_units[0][outputs, columns]


def largest(model: Model, count: int | None) -> list[dict[str, Any]]:
    require_count("The number of coefficients", count or 0, least=0)
    outputs, columns, names, values = ranked(model, count)
    rows = [
        {"feature": name, "coefficient": value, "scaled": scaled}
        for name, value, scaled in zip(
            names, values.tolist(), model.coef[outputs, columns].tolist(), strict=True
        )
    ]
    if model.classes is None or len(model.coef) == 1:
        return rows
    return [{"class": label} | row for label, row in zip(model.classes[outputs].tolist(), rows, strict=True)]


def coefficients(model: Model) -> dict[Any, Any]:
    outputs, _, names, values = ranked(model, None)
    found = [{INTERCEPT: intercept} for intercept in model.in_user_units[1].tolist()]
    for output, name, value in zip(outputs.tolist(), names, values.tolist(), strict=True):
        found[output][unused_name(name, found[output])] = value
    if model.classes is None or len(found) == 1:
        return found[0]
    return dict(zip(model.classes.tolist(), found, strict=True))


def unused_name(name: str, taken: Any) -> str:
    """Number a name that is taken, as when a table has both a column "a=b" and a column "a" that holds b."""
    unused, count = name, 1
    while unused in taken:
        unused = f"{name} ({(count := count + 1)})"
    return unused


def contributions(model: Model, X: Matrix, scores: Floats, top: int) -> tuple[list[str], Array, Floats]:
    """Return names, and as rows x `top` the place in them and the size of each row's largest contributions.

    A row that has fewer ends in places of -1.
    """
    require_count("The number of contributions", top)
    X = checked(X)
    n_rows, width = X.shape
    counts = np.full(n_rows, width) if isinstance(X, Dense) else np.diff(X.indptr)
    rows = np.repeat(np.arange(n_rows), counts)
    used = slice(None) if isinstance(X, Dense) else slice(X.indptr[0], X.indptr[-1])
    columns = np.tile(np.arange(width), n_rows) if isinstance(X, Dense) else X.indices[used]
    sizes = X.values.ravel()[used] * model.coef[scores.argmax(axis=1)[rows], columns]
    order = np.lexsort((-np.abs(sizes), rows))
    ranks = np.arange(rows.size) - np.repeat(np.cumsum(counts) - counts, counts)
    chosen = (ranks < top) & (sizes[order] != 0)
    named, places = np.unique(columns[order[chosen]], return_inverse=True)
    top = min(top, width)
    all_places, all_sizes = np.full((n_rows, top), -1), np.zeros((n_rows, top))
    all_places[rows[chosen], ranks[chosen]] = places
    all_sizes[rows[chosen], ranks[chosen]] = sizes[order[chosen]]
    return model.inputs.names(named), all_places, all_sizes


def by_name(model: Model, X: Matrix, scores: Floats, top: int) -> list[dict[str, float]]:
    names, places, sizes = contributions(model, X, scores, top)
    return [
        {names[place]: size for place, size in zip(*row, strict=True) if place >= 0}
        for row in zip(places.tolist(), sizes.tolist(), strict=True)
    ]
