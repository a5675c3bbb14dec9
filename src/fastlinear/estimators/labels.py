"""Class labels of any type, as positions among the sorted classes."""

import warnings
from typing import Any

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError, DataWarning, SettingsError

GLIMPSE = 1024  # rows that show whether the two-class shortcut is worth a try


def encode(y: Array, weight: Floats | None = None) -> tuple[Array, Floats]:
    """Return the sorted classes and each row's position among them, without sorting the rows.

    A class whose rows all have weight 0 is left out, just as if they had been removed.

    >>> encode(np.array(["no", "yes", "no"]))[1]
    array([0., 1., 0.])
    """
    try:
        classes, codes = _two_classes(y) or _whole_numbers(y) or _any_classes(y)
        _check(classes, y)
    except TypeError:
        kinds = " and ".join(sorted({type(label).__name__ for label in y}))
        raise DataError(
            f"y mixes labels of type {kinds}. Drop rows with no label, and use one type."
        ) from None
    if weight is not None and classes.size > 2:
        kept = np.bincount(codes.astype(np.intp), weight != 0) > 0
        if 2 <= kept.sum() < classes.size:
            classes, codes = classes[kept], (np.cumsum(kept) - 1.0).clip(0)[codes.astype(np.intp)]
    return classes, codes


def _two_classes(y: Array) -> tuple[Array, Floats] | None:
    classes = np.unique(y[:: 1 + y.size // GLIMPSE])
    if classes.size != 2:
        return None
    second = y == classes[1]
    if np.count_nonzero(second) + np.count_nonzero(y == classes[0]) != y.size:
        return None
    return classes, second.astype(np.float64)


def _whole_numbers(y: Array) -> tuple[Array, Floats] | None:
    if y.dtype.kind not in "iuf":
        return None
    least, most = y.min().item(), y.max().item()
    if not (most - least < y.size + GLIMPSE and -(2**53) < least <= most < 2**53):
        return None
    steps = y.astype(np.intp, copy=False)
    if y.dtype.kind == "f" and (steps != y).any():
        return None
    if least:
        steps = steps - int(least)
    present = np.zeros(int(most - least) + 1, bool)
    present[steps] = True
    codes = steps.astype(np.float64) if present.all() else (np.cumsum(present) - 1.0)[steps]
    return (np.flatnonzero(present) + int(least)).astype(y.dtype), codes


def _any_classes(y: Array) -> tuple[Array, Floats]:
    if y.dtype != object:
        classes = np.unique(y)
        return classes, np.searchsorted(classes, y).astype(np.float64)
    place = {label: index for index, label in enumerate(sorted(set(y)))}
    return np.fromiter(place, object), np.fromiter(map(place.__getitem__, y), np.float64, y.size)


def _check(classes: Array, y: Array) -> None:
    if classes.dtype.kind == "c":
        raise DataError("Complex data not supported: y must hold class labels.")
    for label in classes.tolist():
        if label is None or label != label or label in (np.inf, -np.inf):
            row = np.argmax(y == label if label == label and y.dtype.kind not in "mM" else y != y)
            raise DataError(f"y, row {row} (counting from 0): {label} is no label. Drop NaN and infinity.")
        if isinstance(label, float) and not label.is_integer():
            raise DataError(
                f"Unknown label type: y holds continuous values such as {label}. "
                "Use FastLinearRegressor, or turn them into whole numbers or strings."
            )
    if classes.size < 2:
        raise DataError(f"y holds only one class, {classes.tolist()[0]!r}. A classifier needs two or more.")
    if y.size > 20 and classes.size > y.size / 2:
        message = f"y has {classes.size} classes in {y.size} rows. If it is a quantity, use a regressor."
        warnings.warn(message, DataWarning, stacklevel=5)


def class_weights(class_weight: Any, classes: Array) -> Any:
    """Return a weight for each class in order, given a mapping from labels. Other values pass through."""
    if not hasattr(class_weight, "items"):
        return class_weight
    class_weight = dict(class_weight.items())  # a pandas Series is keyed by label too
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a class, so a stray key is an error only where it may be a misspelling.
    if unknown and not all(label in class_weight for label in labels):
        raise SettingsError(f"class_weight names {unknown}, but the classes in y are {labels}.")
    return tuple(class_weight.get(label, 1.0) for label in labels)
