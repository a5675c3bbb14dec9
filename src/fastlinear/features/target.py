"""The column to predict."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError
from fastlinear.features import cells, spellings
from fastlinear.features.numbers import as_category
from fastlinear.features.spec import Task
from fastlinear.readers.batch import Batch, shown

MOST_CLASSES = 10_000
ENOUGH_ROWS = 50  # for a class with one row to look like a slip


@dataclass
class LabelCounts:
    counts: Counter[str | float] | None  # None once there are too many

    def merge(self, later: Self) -> Self:
        if self.counts is not None and later.counts is not None:
            self.counts.update(later.counts)
            if len(self.counts) <= MOST_CLASSES:
                return self
        self.counts = None
        return self


@dataclass(eq=False)
class Target:
    """After `finish`, `classes` is sorted, or empty for regression. Of two, the second is positive."""

    column: str
    label_type: Literal["int", "float", "bool", "str"]
    task: Task | None = None
    unit: str = ""
    na_is_class: bool = False
    case_sensitive: bool = False
    classes: list[bool | int | float | str] = field(default_factory=list)
    slips: dict[str, str] = field(default_factory=dict)  # other spellings of classes, met in training

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def positive(self) -> bool | int | float | str | None:
        return self.classes[1] if self.n_classes == 2 else None

    def labels(self) -> Array:
        """Return the classes as an array of their own type, to be indexed by position."""
        return np.array(self.classes, object if self.label_type == "str" else None)

    def _numbers(self, batch: Batch) -> Floats:
        cure = "" if self.task == "regression" or self.classes else as_category(self.column)
        if self.label_type == "bool":
            return cells.truths(batch, self.column, cure)
        return cells.numbers(batch, self.column, self.unit, cure)

    def is_present(self, batch: Batch) -> Array:
        """Return which rows have a target."""
        if self.label_type != "str":
            return ~np.isnan(self._numbers(batch))
        keys, codes = cells.labels(batch, self.column)
        absent = ("",) if self.na_is_class else ("", "NA")
        return np.array([key not in absent for key in keys], np.bool_)[codes]

    def observe(self, batch: Batch) -> LabelCounts:
        counts: Counter[str | float] = Counter()
        if self.label_type == "str":
            labels = cells.labels(batch, self.column)
            for key, count in zip(labels.keys, labels.counts(), strict=True):
                counts[key] += count
        elif self.task != "regression":
            distinct, repeats = np.unique(self._numbers(batch), return_counts=True)
            if distinct.size > MOST_CLASSES:
                return LabelCounts(None)
            counts.update(dict(zip(distinct.tolist(), repeats.tolist(), strict=True)))
        return LabelCounts(counts)

    def finish(self, statistics: LabelCounts, notes: list[str]) -> Self:
        counts, name = statistics.counts, shown(self.column)
        many = counts is None or len(counts) > 2
        if self.task == "regression" or (self.task is None and self.label_type != "str" and many):
            return replace(self, task="regression")
        if counts is None or len(counts) > MOST_CLASSES:
            raise DataError(
                f"The target {name} has over {MOST_CLASSES:,} classes. "
                "Choose another column, or a loss for numbers."
            )
        label_type, slips = self.label_type, {}
        classes: list[bool | int | float | str]
        if label_type == "str":
            spelt = {str(label): count for label, count in counts.items()}
            slips = {} if self.case_sensitive else spellings.slips(spelt, self.column, notes)
            classes = [*sorted(spelt.keys() - slips.keys())]
        else:
            numbers = sorted(map(float, counts))
            if label_type == "int" and max(map(abs, numbers)) >= 2**53:
                raise DataError(
                    f"The classes of {name} are too long to stay exact as numbers. "
                    f"Store them as strings, or for a CSV file pass categorical=[{self.column!r}]."
                )
            if label_type == "int" and not all(map(float.is_integer, numbers)):
                label_type = "float"
            classes = list(map({"int": int, "float": float, "bool": bool}[label_type], numbers))
        if "NA" in classes and len(classes) > 2 and not spellings.are_codes(list(map(str, classes))):
            notes.append(f"'NA' is taken for a class of {name}. If it means no value, pass missing=['NA'].")
        if len(classes) < 2:
            raise DataError(
                f"The target {name} is {shown(classes[0])} in every row that has one. Add rows with other "
                "values, or pass missing=[''] if a marker such as 'null' is a class."
            )
        if label_type == "str" and counts.total() >= ENOUGH_ROWS:
            for label in [label for label in classes if counts[label] == 1][:1]:
                notes.append(f"Only one row of {name} is {shown(label)}. Correct it, unless that is a class.")
        return replace(self, task="classification", label_type=label_type, classes=classes, slips=slips)

    @cached_property
    def _positions(self) -> tuple[dict[str, int], dict[str, int]]:
        names = list(map(str, self.classes))
        exact = {name: position for position, name in enumerate(names)}
        loose = {} if self.case_sensitive else spellings.by_folding(names)
        return exact | {slip: exact[usual] for slip, usual in self.slips.items()}, loose

    def encode(self, batch: Batch) -> Floats:
        """Return the numbers, or the position of each row's class. Every row must have a target."""
        if not self.classes:
            return self._numbers(batch)
        if self.label_type == "str":
            (exact, loose), (keys, codes) = self._positions, cells.labels(batch, self.column)
            found = [exact[key] if key in exact else loose.get(spellings.folded(key), -1) for key in keys]
            positions: Array = np.array(found, np.float64)[codes]
            unknown = positions < 0
        else:
            numbers, classes = self._numbers(batch), np.array(self.classes, np.float64)
            positions = np.searchsorted(classes[:-1], numbers)
            unknown = classes[positions] != numbers
        if unknown.any():
            known = ", ".join(map(shown, self.classes[:10])) + ", ..." * (self.n_classes > 10)
            cause = (
                f"is not one of the model's classes ({known}). Correct the cell, or train with that class."
            )
            raise batch.fault(self.column, unknown.argmax(), cause)
        return positions.astype(np.float64, copy=False)

    def is_sound(self) -> bool:
        if self.task == "regression":
            return not self.classes and self.label_type != "str"
        of_its_type = all(type(label).__name__ == self.label_type for label in self.classes)
        of_its_type &= set(self.slips.values()) <= set(self.classes)
        return of_its_type and self.n_classes > 1 and self.classes == sorted(set(self.classes))
