"""The inputs of a model that was trained on a table."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise, starmap
from pathlib import Path
from typing import Any

import numpy as np

from fastlinear.base.ahead import ahead
from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError, DataWarning
from fastlinear.base.threads import thread_count
from fastlinear.base.wording import counted, listed
from fastlinear.features import document
from fastlinear.features.categories import Category, HashedCategory
from fastlinear.features.dates import Date
from fastlinear.features.featuriser import Featuriser
from fastlinear.features.kind import Feature, Tally
from fastlinear.features.numbers import Bins, Number
from fastlinear.features.text import Text
from fastlinear.model.inputs import Request, Rows, refuse_options
from fastlinear.readers.batch import Batch, shown
from fastlinear.readers.options import ReadOptions
from fastlinear.readers.tables import open_table

READ_OPTIONS = tuple(option.name for option in fields(ReadOptions))
EVERY_COLUMN = "*"


@dataclass(frozen=True)
class TableInputs:
    featuriser: Featuriser
    missing: Mapping[str, int] = field(default_factory=dict)  # cells in training, by feature

    @property
    def kind(self) -> str:
        return "table"

    @property
    def n_features(self) -> int:
        return self.featuriser.n_columns

    def rows(self, data: Any, request: Request) -> Iterator[Rows]:
        refuse_options(request.options, READ_OPTIONS, "scoring a table")
        featuriser = self.featuriser
        needed = [*featuriser.inputs, *[featuriser.target.column] * request.labelled]
        table = open_table(data, ReadOptions(**request.options), expect=needed, n_jobs=request.n_jobs)
        for name in needed:
            table.find(name)
        keep = table.columns if EVERY_COLUMN in request.keep else list(map(table.find, request.keep))

        def transform(batch: Batch) -> tuple[Rows, Tally]:
            try:
                block = featuriser.transform(batch, labelled=request.labelled, tally=(tally := Tally()))
            except DataError as error:  # a column's kind is settled, so another one is no cure
                raise DataError(re.sub(r", or pass categorical=.*", ".", str(error))) from None
            return Rows(block, {name: batch.column(name) for name in keep}), tally

        total, batches = Tally(), (batch for batch in table.batches())
        with closing(ahead(batches, transform, thread_count(request.n_jobs))) as transformed:
            for rows, tally in transformed:
                total.merge(tally)
                yield rows
        for note in *table.notes, *self._surprises(total):
            warnings.warn(note, DataWarning, skip_file_prefixes=(str(Path(__file__).parent),))

    def _surprises(self, tally: Tally) -> Iterator[str]:
        """Word what the scored rows held and the training rows did not."""

        def by_column(counts: Mapping[str, int]) -> str:
            return listed(f"{count:,} in {shown(name, 40)}" for name, count in counts.items())

        if tally.unlabelled:
            yield unlabelled_note(tally.unlabelled, self.featuriser)
        if unseen := +tally.unseen:
            yield f"Categories not seen in training contribute nothing: {by_column(unseen)}."
        complete = [feature.label for feature in self.featuriser.features if _was_complete(feature)]
        if holes := {name: tally.missing[name] for name in complete if tally.missing[name]}:
            yield f"Values are missing where training had none, and contribute nothing: {by_column(holes)}."

    def spans(self) -> Iterator[tuple[Feature, slice]]:
        """Yield each feature with its columns of the matrix."""
        return zip(self.featuriser.features, starmap(slice, pairwise(self.featuriser.firsts)), strict=True)

    def names(self, columns: Array) -> list[str]:
        names = np.empty(columns.size, object)
        owners = np.searchsorted(self.featuriser.firsts, columns, "right") - 1
        for owner in np.unique(owners).tolist():
            owned = owners == owner
            names[owned] = _names_at(
                self.featuriser.features[owner], columns[owned] - self.featuriser.firsts[owner]
            )
        return names.tolist()

    def listed_columns(self, coef: Floats) -> Array:
        wanted = coef.any(axis=0)
        for feature, span in self.spans():
            wanted[span] |= not isinstance(feature, Text | HashedCategory)
        return np.flatnonzero(wanted)

    def in_user_units(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        return self.featuriser.in_user_units(coef, intercept)

    def summary(self) -> dict[str, Any]:
        featuriser = self.featuriser
        columns = [
            {"name": feature.label, "kind": feature.describe(), "missing": self.missing.get(feature.label, 0)}
            for feature in featuriser.features
        ]
        roles = {role: getattr(featuriser, role) for role in ("weight", "offset", "exposure")}
        return {"target": featuriser.target.column, **roles, "columns": columns}

    def document(self) -> dict[str, Any]:
        features, arrays = document.to_document(self.featuriser)
        return {"featuriser": features, "arrays": arrays, "missing": self.missing}

    @classmethod
    def from_document(cls, stored: dict[str, Any]) -> TableInputs:
        return cls(document.from_document(stored["featuriser"], stored["arrays"]), {**stored["missing"]})


def unlabelled_note(count: int, featuriser: Featuriser) -> str:
    return f"Left out {counted(count, 'row')} with no value in the target {shown(featuriser.target.column)}."


def _was_complete(feature: Feature) -> bool:
    if isinstance(feature, Category):
        return "" not in feature.levels
    return isinstance(feature, Number | Bins | Date) and not feature.indicator


def _names_at(feature: Feature, places: Array) -> list[str]:
    """Name some columns of a feature. A hashed one has too many to spell out all for the sake of a few."""
    if not isinstance(feature, Text | HashedCategory):
        return list(map(feature.names().__getitem__, places.tolist()))
    chosen = replace(feature, slots=places if feature.slots is None else feature.slots[places])
    if isinstance(chosen, Text) and chosen.terms is not None:
        edges, text = np.append(0, np.flatnonzero(chosen.terms == 0) + 1), chosen.terms.tobytes()
        spans = map(slice, edges[places].tolist(), edges[places + 1].tolist(), strict=True)
        chosen.terms = np.frombuffer(b"".join(map(text.__getitem__, spans)), np.uint8)
    return chosen.names()
