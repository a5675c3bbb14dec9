"""How a model turns what it is given into rows of numbers. This file has the kinds that need no features."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError, SettingsError
from fastlinear.base.wording import listed
from fastlinear.blocks.seam import Block
from fastlinear.kernels.matrix import as_matrix
from fastlinear.readers import arrow
from fastlinear.readers.formats import TextFormat, VowpalWabbit, format_document, format_from
from fastlinear.readers.lines import ByteRange
lazy from fastlinear.readers.batches import Batch
lazy from fastlinear.readers.sparse_text import SparseText
lazy from fastlinear.readers.tables import expand


@dataclass(frozen=True)
class Request:
    """What a caller wants read, besides the features."""

    labelled: bool = False  # then rows have labels and weights, and those without a label are left out
    classes: Array | None = None
    keep: Sequence[str] = ()  # input columns to carry through
    n_jobs: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # how to read the file, or a matrix's companions


class Rows(NamedTuple):
    block: Block
    kept: dict[str, arrow.Cells]


class Inputs(Protocol):
    @property
    def kind(self) -> str: ...

    @property
    def n_features(self) -> int: ...

    def rows(self, data: Any, request: Request) -> Iterator[Rows]:
        """Yield the rows in order, a batch at a time."""
        ...

    def names(self, columns: Array) -> list[str]: ...

    def listed_columns(self, coef: Floats) -> Array:
        """Return the columns that a list of coefficients should have."""
        ...

    def in_user_units(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]: ...

    def summary(self) -> dict[str, Any]: ...

    def document(self) -> dict[str, Any]: ...


def are_paths(data: Any) -> bool:
    items = data if isinstance(data, list | tuple) else [data]
    return bool(items) and all(isinstance(item, str | os.PathLike) for item in items)


def files_named(data: Any) -> list[str]:
    """Expand a path, a glob or a folder, or a list of them."""
    items = data if isinstance(data, list | tuple) else [data]
    return [str(path) for item in items for path in expand(item)]


def refuse_options(options: Mapping[str, Any], allowed: Sequence[str], data: str) -> None:
    for name, value in options.items():
        if name not in allowed:
            option = f"{name}={value!r}" if isinstance(value, str | int | tuple) else name
            raise SettingsError(f"{option} does not apply to {data}. Leave it out.")


@dataclass(frozen=True)
class PlainInputs:
    """Values used as they are: a matrix or, with a `text_format`, also LIBSVM or Vowpal Wabbit files."""

    n_features: int
    text_format: TextFormat | None = None

    MATRIX_OPTIONS: ClassVar = "target", "weight", "offset"

    @property
    def kind(self) -> str:
        return self.text_format.name if self.text_format else "matrix"

    def rows(self, data: Any, request: Request) -> Iterator[Rows]:
        if not (are_paths(data) or isinstance(data, ByteRange)):
            yield Rows(self._matrix_block(data, request), {})
            return
        if self.text_format is None:
            raise DataError("This model was trained on a matrix, so it scores a matrix and not a file.")
        refuse_options(request.options, (), f"{self.kind} text")
        if set(request.keep) - ({"tag"} if isinstance(self.text_format, VowpalWabbit) else set()):
            raise SettingsError(
                f"{self.kind} text has no named columns to keep, but for Vowpal Wabbit's tag."
            )
        sources = data if isinstance(data, ByteRange) else files_named(data)
        text = SparseText(sources, self.text_format, n_jobs=request.n_jobs)
        # Labels are parsed even to predict, or any line of another format would pass for an empty row.
        for batch in text.batches("needed" if request.labelled else "optional"):
            block = batch.block
            if request.labelled and request.classes is not None:
                block = block._replace(y=_positions(block.y, request.classes, batch))
            yield Rows(block, {"tag": arrow.from_strings(batch.tags())} if request.keep else {})

    def _matrix_block(self, data: Any, request: Request) -> Block:
        refuse_options(request.options, self.MATRIX_OPTIONS, "a matrix")
        block = matrix_block(data, **request.options)
        if request.keep:
            raise SettingsError("A matrix has no named columns to keep.")
        if not request.labelled:
            return block
        if "target" not in request.options:
            raise SettingsError("A matrix holds no labels. Pass them as target=y.")
        return block if request.classes is None else block._replace(y=_positions(block.y, request.classes))

    def names(self, columns: Array) -> list[str]:
        return list(map(self.text_format.feature_name if self.text_format else str, columns.tolist()))

    def listed_columns(self, coef: Floats) -> Array:
        return np.flatnonzero(coef.any(axis=0))

    def in_user_units(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        return coef, intercept

    def summary(self) -> dict[str, Any]:
        return {}

    def document(self) -> dict[str, Any]:
        return {
            "n_features": self.n_features,
            "format": self.text_format and format_document(self.text_format),
        }

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> PlainInputs:
        return cls(document["n_features"], document["format"] and format_from(document["format"]))


def matrix_block(data: Any, target: Any = None, weight: Any = None, offset: Any = None) -> Block:
    """Check that a matrix and its companions go together. `y` is left as given."""
    if hasattr(data, "columns") or isinstance(data, Mapping):
        raise DataError("A table's columns have names: train on it with target='NAME'. This needs a matrix.")
    try:
        X = as_matrix(data)
        n_rows, _ = X.shape
        weight, offset = (
            None if given is None else np.asarray(given, np.float64) for given in (weight, offset)
        )
    except (TypeError, ValueError) as error:
        raise DataError(f"Expected a matrix of numbers with two dimensions, or a path ({error}).") from None
    y = np.zeros(n_rows) if target is None else _labels(target)
    for name, values in ("target", y), ("weight", weight), ("offset", offset):
        if values is None:
            continue
        if values.shape != (n_rows,):
            raise DataError(
                f"{name} has shape {values.shape}, but needs one value for each of {n_rows:,} rows."
            )
        if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
            raise DataError(f"{name}, row {finite.argmin()} (counting from 0) is not finite. Drop that row.")
    if weight is not None and (weight < 0).any():
        raise DataError(
            f"weight, row {weight.argmin()} (counting from 0) is negative. Use 0 to leave a row out."
        )
    return Block(X, y, weight, offset)


def _labels(target: Any) -> Array:
    labels = np.asarray(target)
    if labels.dtype == object and len({isinstance(label, str) for label in labels.flat}) == 1:
        labels = np.array(labels.tolist())
    if labels.dtype.kind not in "biufU":
        raise DataError("target must be all numbers or all strings. Drop the rows that have no label.")
    return labels


def _positions(labels: Array, classes: Array, batch: Batch | None = None) -> Floats:
    if (labels.dtype.kind == "U") != (classes.dtype.kind in "OU"):
        raise DataError(f"The labels are not of the type of the model's classes ({listed(classes)}).")
    positions = np.searchsorted(classes[:-1], labels)
    if (unknown := classes[positions] != labels).any():
        row = int(unknown.argmax())
        place = batch.place(row) if batch else f"target, row {row} (counting from 0)"
        label = f"{labels[row]:g}" if batch else labels[row]
        raise DataError(
            f"{place}: the label {label} is not one of the model's classes ({listed(classes)}). "
            "Label the rows as in training."
        )
    return positions.astype(np.float64)
