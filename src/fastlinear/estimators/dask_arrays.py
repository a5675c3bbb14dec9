"""Dask arrays and frames in the estimators: fitted on the current client's workers, and scored lazily."""

import copy
from collections.abc import Callable
from functools import partial, wraps
from itertools import accumulate
from typing import Any

import numpy as np
lazy import dask
lazy import dask.array as da

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError
from fastlinear.blocks.seam import Block
from fastlinear.estimators import inputs
from fastlinear.readers.parts import is_lazy
lazy from fastlinear.blocks.cluster import Cluster
lazy from fastlinear.blocks.dask import DaskHome

type Labeller = Callable[[Array, Floats | None], tuple[Array | None, Floats]]


def _array(values: Any) -> Any:
    """Return a Dask array whose chunks have known sizes."""
    if not isinstance(values, da.Array):
        return values.to_dask_array(lengths=True)
    return values.copy().compute_chunk_sizes() if np.isnan(values.shape).any() else values


def _rows(X: Any) -> Any:
    if (X := _array(X)).ndim != 2 or 0 in X.shape:
        raise DataError(f"X must have rows and columns, but its shape is {X.shape}. Reshape it.")
    return X.rechunk((tuple(filter(None, X.chunks[0])), -1))


def _beside(X: Any, name: str, values: Any) -> Any:
    """Return a value for each row, in the chunks of X's rows."""
    values = _array(values) if is_lazy(values) else np.asarray(values)
    if not values.ndim:
        return da.full(len(X), values, chunks=X.chunks[:1])
    if len(values) != len(X):
        raise DataError(f"{name} has {len(values):,} rows, but X has {len(X):,}. Give one for each row.")
    chunks = X.chunks[0], *[-1] * (values.ndim - 1)
    return values.rechunk(chunks) if is_lazy(values) else da.from_array(values, chunks, name=False)


def housed(
    client: Any, X: Any, y: Any, weight: Any, offset: Any, classifies: bool, label: Labeller
) -> tuple[DaskHome, Array | None]:
    """Return the rows' home and the classes. `label` codes y, and is given each distinct label."""
    cluster, X = Cluster(client), _rows(X)
    cluster.workers()
    if y is None:
        inputs.target(y, len(X))
    columns = [
        [None] * X.numblocks[0] if values is None else _beside(X, name, values).to_delayed().ravel()
        for name, values in {"y": y, "sample_weight": weight, "offset": offset}.items()
    ]
    parts = zip(X.to_delayed().ravel(), *columns, accumulate(X.chunks[0], initial=0), strict=False)
    raw = cluster.compute([dask.delayed(_uncoded)(*part) for part in parts])
    distinct = codes = classes = None
    if classifies:
        found = cluster.results([cluster.submit(_distinct, block) for block in raw])
        labels, weights = map(np.concatenate, zip(*found, strict=True))
        # Each twice, to pass for labels and not for a quantity.
        classes, codes = label(np.repeat(labels, 2), np.repeat(weights, 2))
        distinct, firsts = np.unique(labels, return_index=True)
        codes = codes[2 * firsts]
    outputs = len(classes) if classes is not None and len(classes) > 2 else 1
    blocks = [cluster.submit(_coded, block, distinct, codes, outputs) for block in raw]
    return DaskHome.of(cluster, blocks), classes


def _uncoded(X: Any, y: Any, weight: Any, offset: Any, first_row: int) -> Block:
    rows = inputs.matrix(X)
    weight = inputs.per_row("sample_weight", weight, rows.shape[0])
    return Block(rows, inputs.target(y, rows.shape[0]), weight, offset, first_row=first_row)


def _distinct(block: Block) -> tuple[Array, Floats]:
    y = block.y
    try:
        if (absent := y != y).any():
            raise DataError(f"y, row {block.first_row + absent.argmax()} (counting from 0): NaN is no label.")
        labels = np.unique(y)
    except TypeError:
        raise DataError(
            "y mixes labels of several types. Drop rows with no label, and use one type."
        ) from None
    weighted = labels if block.weight is None else np.unique(y[block.weight != 0])
    return labels, np.isin(labels, weighted).astype(np.float64)


def _coded(block: Block, distinct: Array | None, codes: Floats, outputs: int) -> Block:
    y = inputs.numbers("y", block.y) if distinct is None else codes[np.searchsorted(distinct, block.y)]
    return block._replace(y=y, offset=inputs.per_row("offset", block.offset, y.size, outputs))


def chunkwise[F: Callable[..., Any]](method: F) -> F:
    """Make a scoring method answer a Dask array or frame with a Dask array."""

    @wraps(method)
    def scoring(self: Any, X: Any, offset: Any = None) -> Any:
        if not is_lazy(X):
            return method(self, X, offset)
        self._require_fitted()
        inputs.match_columns(self, X, reset=False)
        model, X = copy.copy(self), _rows(X)
        vars(model).pop("feature_names_in_", None)
        model.n_jobs = 1  # chunks are the parallelism
        one = method(model, np.zeros((1, X.shape[1])))
        arguments = [X, "ij"]
        if offset is not None:
            arguments += [offset := _beside(X, "offset", offset), "il"[: offset.ndim]]
        return da.blockwise(
            partial(_score, model, method.__name__),
            "ik"[: one.ndim],
            *arguments,
            new_axes={"k": one.shape[1]} if one.ndim > 1 else None,
            concatenate=True,
            meta=np.empty((0,) * one.ndim, one.dtype),
        )

    return scoring  # type: ignore[return-value]


def _score(model: Any, method: str, X: Any, offset: Any = None) -> Array:
    return getattr(model, method)(X, offset)
