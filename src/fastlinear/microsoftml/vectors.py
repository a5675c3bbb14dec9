"""Vector columns that have learnt from the data: their matrix, and the names of their slots."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy.sparse import csr_array

from fastlinear.base.ahead import ahead
from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError
from fastlinear.base.threads import thread_count
from fastlinear.features import cells
from fastlinear.features.categories import Category
from fastlinear.features.featuriser import Featuriser
from fastlinear.features.kind import Feature, Tally
from fastlinear.features.numbers import Number
from fastlinear.features.target import Target
from fastlinear.features.text import DictionaryText, Text
from fastlinear.kernels.matrix import Dense, Matrix
from fastlinear.microsoftml.frames import Frame, as_table, holds_numbers
from fastlinear.microsoftml.transforms import Part, Vector, one_hot
from fastlinear.readers.batch import find_column, shown
from fastlinear.readers.tables import Table
lazy from fastlinear.features.scaling import Ranges, column_ranges, scaled

NO_TARGET = Target("", "float", "regression")


@dataclass(frozen=True)
class Rows:
    X: Matrix  # unscaled, with 0 for a missing number
    holes: dict[int, Floats]  # each column that lacks numbers, with NaN there

    def complete(self, kept: Array) -> Array:
        """Return which rows have a number in all the slots that are kept."""
        complete = np.ones(self.X.shape[0], np.bool_)
        for column, numbers in self.holes.items():
            complete &= ~(kept[column] & np.isnan(numbers))
        return complete


@dataclass(frozen=True)
class Vectors:
    """The parts of some vectors lie side by side in one matrix. `count_select` masks its columns."""

    parts: Sequence[tuple[str, Part]]  # each with its vector's name
    featuriser: Featuriser
    kept: Array

    def read(self, frame: Frame, n_jobs: int | None) -> Rows:
        sources = [find_column(name, frame.columns, "The data") for name in self.featuriser.inputs]
        for feature in self.featuriser.features:
            if isinstance(feature, Number):
                _require_numbers(frame[find_column(feature.column, frame.columns, "The data")], "Convert it.")
        return _rows(self.featuriser, as_table(frame, sources, n_jobs))

    def slot_names(self, columns: Array) -> Iterator[tuple[str, str | None]]:
        """Yield the vector and the name, if it has one, of each of these columns."""
        firsts = self.featuriser.firsts
        owners = np.searchsorted(firsts, columns, "right") - 1
        for owner, column in zip(owners.tolist(), columns.tolist(), strict=True):
            vector, part = self.parts[owner]
            name = _slot_name(part.feature, column - firsts[owner])
            yield vector, name and part.prefix + name

    def spread(self, rows: Rows, name: str, most: int) -> Frame:
        """Return the first `most` slots of a vector, or all for 0 or less, as columns "<name>.<slot>"."""
        owned = np.repeat([vector == name for vector, _ in self.parts], np.diff(self.featuriser.firsts))
        columns = np.flatnonzero(owned & self.kept)[: most if most > 0 else None]
        X = scaled(rows.X, np.arange(rows.X.shape[0]), columns, np.ones(self.kept.size), ones=False)
        values = X.values.copy() if isinstance(X, Dense) else csr_array(X[:3], X.shape).toarray()
        for column in rows.holes.keys() & set(columns.tolist()):
            values[:, np.searchsorted(columns, column)] = rows.holes[column]
        slots = [slot or place for place, (_, slot) in enumerate(self.slot_names(columns))]
        return pd.DataFrame(values, columns=[f"{name}.{slot}" for slot in slots], copy=False)


def _slot_name(feature: Feature, place: int) -> str | None:
    match feature:
        case Number():
            return feature.column
        case Category():
            return feature.levels[place]
        case DictionaryText() if feature.characters:
            return "|".join(feature.terms[place][1:]).replace(" ", "<\N{SYMBOL FOR SPACE}>")
        case DictionaryText():
            return feature.terms[place].replace(" ", "|")
    return None


def _rows(featuriser: Featuriser, table: Table) -> Rows:
    X = featuriser.transform(table, labelled=False, tally=(tally := Tally())).X
    holes = {
        first: np.concatenate([cells.numbers(batch, feature.column) for batch in table.batches()])
        for feature, first in zip(featuriser.features, featuriser.firsts, strict=False)
        if isinstance(feature, Number) and tally.missing[feature.label]
    }
    return Rows(X, holes)


def _typed(part: Part, frame: Frame) -> Part:
    """Settle what a column stands for that no transform has converted."""
    if not isinstance(part.feature, Number):
        return part
    series = frame[name := part.feature.column]
    if isinstance(series.dtype, pd.CategoricalDtype):
        return replace(part, feature=one_hot(name, series.cat.categories), normalised=True)
    ways = f"categorical(cols={shown(name)}) or featurize_text(cols={shown(name)})"
    _require_numbers(series, f"Convert it, or add {ways} to ml_transforms.")
    return part


def _require_numbers(series: Any, cure: str) -> None:
    if not holds_numbers(series) and series.notna().any():
        raise DataError(f"Column {shown(series.name)} holds {series.dtype} values, not numbers. {cure}")


def _finished(part: Part, statistics: Any, frame: Frame) -> Feature:
    feature = part.feature.finish(statistics, [])
    if isinstance(feature, Category):
        levels = list(filter(None, feature.levels))[: min(part.limits, default=None)]
        if part.by_value:
            are_numbers = holds_numbers(frame[feature.column]) and not set(levels) & cells.TRUTHS.keys()
            levels.sort(key=float if are_numbers else str)
        return replace(feature, levels=levels)
    if isinstance(feature, DictionaryText) and feature.width > min(part.limits, default=feature.width):
        met: Counter[int] = Counter()
        kept = []
        for term in feature.terms:
            length = len(term) - 1 if feature.characters else term.count(" ") + 1
            met[length] += 1
            kept.append(met[length] <= part.limits[min(length, len(part.limits)) - 1])
        weights = None if feature.weights is None else feature.weights[kept]
        return replace(feature, terms=list(compress(feature.terms, kept)), weights=weights)
    return feature


def _learnt(parts: Sequence[Part], table: Table, frame: Frame) -> list[Part]:
    """Transforms learn from every row, also from those that training will skip."""
    learning = {
        place: part for place, part in enumerate(parts) if not isinstance(part.feature, Number | Text)
    }

    def observe(batch: Any) -> dict[int, Any]:
        return {place: part.feature.observe(batch) for place, part in learning.items()}

    with closing(
        ahead((batch for batch in table.batches()), observe, thread_count(table.n_jobs))
    ) as observed:
        statistics = next(observed)
        for later in observed:
            statistics = {place: earlier.merge(later[place]) for place, earlier in statistics.items()}
    return [
        replace(part, feature=_finished(part, statistics[place], frame)) if place in learning else part
        for place, part in enumerate(parts)
    ]


def learn(vectors: Mapping[str, Vector], frame: Frame, n_jobs: int | None) -> tuple[Vectors, Rows, Ranges]:
    if not len(frame):
        raise DataError("The data has no rows. Check how it was loaded.")
    names = [name for name, vector in vectors.items() for _ in vector]
    parts = [_typed(part, frame) for vector in vectors.values() for part in vector]
    table = as_table(frame, [part.feature.column for part in parts], n_jobs)
    parts = _learnt(parts, table, frame)
    featuriser = Featuriser(NO_TARGET, [part.feature for part in parts], missing=[])
    rows = _rows(featuriser, table)
    ranges = column_ranges(rows.X)
    for column, numbers in rows.holes.items():
        ranges.lows[column], ranges.highs[column] = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    kept = ranges.rows >= np.repeat([part.least_rows for part in parts], np.diff(featuriser.firsts))
    return Vectors(list(zip(names, parts, strict=True)), featuriser, kept), rows, ranges
