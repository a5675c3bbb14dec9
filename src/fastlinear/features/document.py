"""A featuriser as a JSON document and named arrays. Loading checks every field, and runs no code."""

import math
from collections.abc import Mapping
from dataclasses import fields
from types import UnionType
from typing import Any, Literal, TypeAliasType, get_args, get_origin

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.base.errors import ModelFileError
from fastlinear.features.categories import Category, HashedCategory
from fastlinear.features.dates import Date
from fastlinear.features.featuriser import Featuriser
from fastlinear.features.kind import Feature
from fastlinear.features.numbers import Bins, Boolean, Number
from fastlinear.features.target import Target
from fastlinear.features.text import DictionaryText, Text

KINDS = {
    kind.kind: kind for kind in (Number, Boolean, Bins, Date, Category, HashedCategory, Text, DictionaryText)
}


def to_document(featuriser: Featuriser) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the document, and the arrays that it names, such as "feature3_slots"."""
    arrays = {}

    def plain(item: Any, prefix: str = "") -> dict[str, Any]:
        document = {field.name: getattr(item, field.name) for field in fields(item)}
        for name, value in document.items():
            if isinstance(value, np.ndarray):
                document[name] = prefix + name
                arrays[prefix + name] = value
        return document

    features = [
        {"kind": feature.kind} | plain(feature, f"feature{index}_")
        for index, feature in enumerate(featuriser.features)
    ]
    document = plain(featuriser) | {"target": plain(featuriser.target), "features": features}
    del document["notes"]  # they are about one training run, and name its files
    return document, arrays


def _conforms(value: Any, annotation: Any) -> bool:
    if annotation is Array:
        return isinstance(value, np.ndarray) and value.ndim == 1 and bool(np.isfinite(value).all())
    if isinstance(annotation, TypeAliasType):
        return _conforms(value, annotation.__value__)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return value in arguments
    if origin is UnionType:
        return any(_conforms(value, argument) for argument in arguments)
    if origin in (list, dict):
        items = value.values() if isinstance(value, dict) else value
        if arguments[-1] is str:  # these can be long
            return isinstance(value, origin) and set(map(type, items)) <= {str}
        return isinstance(value, origin) and all(_conforms(item, arguments[-1]) for item in items)
    if annotation is float:
        return isinstance(value, int | float) and math.isfinite(value)
    return isinstance(value, annotation)


def _build[T](kind: type[T], document: Mapping[str, Any], arrays: Mapping[str, Array]) -> T:
    annotations = {field.name: field.type for field in fields(kind)}  # type: ignore[arg-type]
    given = dict(document)
    for name, value in document.items():
        if Array in get_args(annotations[name]) and value is not None:
            given[name] = arrays[value]
        if not _conforms(given[name], annotations[name]):
            raise ValueError(f"{name} is not as it should be")
    item = kind(**given)
    if isinstance(item, Feature | Target) and not item.is_sound():
        raise ValueError(f"the fields of column {item.column!r} do not agree")
    return item


def from_document(document: Mapping[str, Any], arrays: Mapping[str, Array]) -> Featuriser:
    try:
        parts: dict[str, Any] = {"target": _build(Target, document["target"], arrays), "features": []}
        for feature in map(dict, document["features"]):
            parts["features"].append(_build(KINDS[feature.pop("kind")], feature, arrays))
        if not parts["features"]:
            raise ValueError("there are none")
        return _build(Featuriser, {**document, **parts}, arrays)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ModelFileError(
            f"The model's features are damaged ({error!r}). Copy or train it again."
        ) from None
