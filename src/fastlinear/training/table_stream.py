"""A table as a stream: hashed and unstandardised, since it is read only once."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from fastlinear.base.errors import DataError, SettingsError
from fastlinear.blocks.seam import Block
from fastlinear.features.categories import HashedCategory
from fastlinear.features.featuriser import Featuriser
from fastlinear.features.kind import Tally
from fastlinear.features.plan import make_plan
from fastlinear.features.spec import FeatureSpec
from fastlinear.features.target import LabelCounts
from fastlinear.model.inputs import Inputs
from fastlinear.model.table_inputs import TableInputs
from fastlinear.readers.batch import Batch, shown
from fastlinear.readers.delimited import DelimitedFile
from fastlinear.readers.formats import VowpalWabbit
from fastlinear.readers.options import ReadOptions
from fastlinear.readers.tables import Table, open_table
from fastlinear.training.streams import Piece, Stream

KINDS = {"categorical": "category", "numeric": "number", "text": "text"}  # by option
TABLE_BITS = 18  # for each column of categories or text


class TableStream(Stream):
    """The first batch decides the columns' kinds, and the classes unless they are given."""

    def open(
        self,
        files: list[str],
        known: TableInputs | None,
        classes: Sequence[str],
        n_jobs: int | None,
        options: Mapping[str, Any],
    ) -> None:
        reading = {field.name: options[field.name] for field in fields(ReadOptions) if field.name in options}
        columns = {name: value for name, value in options.items() if name not in reading}
        expect = [*known.featuriser.inputs, known.featuriser.target.column] if known else [columns["target"]]
        table = open_table(files, ReadOptions(**reading), expect=expect, n_jobs=n_jobs)
        for source in table.sources:
            if self.skip and isinstance(source, DelimitedFile):
                source.on_misfit = lambda complaint: self._refuse(complaint, 1)
        self.batches, self.missing = table.batches(), Counter(known.missing if known else {})
        if known:
            self.featuriser = known.featuriser
            if table.find(columns.get("target", expect[-1])) != table.find(expect[-1]):
                raise SettingsError(f"The model predicts {shown(expect[-1])}. Leave out --target.")
            if changed := [name for name in columns if not self._agrees(name, columns[name], table.find)]:
                option = changed[0].removesuffix("es")
                raise SettingsError(
                    f"The model reads its columns otherwise than --{option} asks. Leave it out."
                )
            return
        first = [batch for batch in [next(self.batches, None)] if batch]
        self.batches = chain(first, self.batches)
        self.featuriser = self._featuriser(table.holding(first), classes, columns)
        self.classes = self.featuriser.target.labels() if self.loss.classifies else None

    def _agrees(self, option: str, value: Any, find: Callable[[str], str]) -> bool:
        """Tell whether a resumed model already does what an option about columns asks."""
        features = self.featuriser.features
        kinds = {frozenset(map(find, feature.inputs)): feature.kind for feature in features}
        match option:
            case "weight" | "offset" | "exposure":
                return bool(column := getattr(self.featuriser, option)) and find(column) == find(value)
            case "drop":
                return set(map(str.casefold, value)).isdisjoint(map(str.casefold, self.featuriser.inputs))
            case "crosses":
                return all(frozenset(map(find, cross)) in kinds for cross in value)
            case "bits":
                return all(getattr(feature, "bits", value) == value for feature in features)
            case "categorical" | "numeric" | "text":
                return all(KINDS[option] in kinds.get(frozenset([find(name)]), "") for name in value)
        return True

    def _featuriser(self, head: Table, classes: Sequence[str], columns: dict[str, Any]) -> Featuriser:
        bits = VowpalWabbit(columns.pop("bits", TABLE_BITS)).bits
        task: Any = "classification" if self.loss.classifies else "regression"
        plan = make_plan(head, FeatureSpec(task=task, **columns))
        target, counts = plan.draft.target, LabelCounts(Counter())
        if classes:
            if not all(label.lstrip("+-").replace(".", "", 1).isdecimal() for label in classes):
                target.label_type = "str"
            counts = LabelCounts(Counter(map(str if target.label_type == "str" else float, classes)))
        elif self.loss.classifies:
            for batch in head.batches():
                for labelled in _sound_parts(batch, plan.draft.labelled, lambda error: None):
                    counts.merge(target.observe(labelled[1]))
            found = counts.counts
            if found is None or len(found) < 2 or (len(found) > 2 and target.label_type != "str"):
                raise DataError(
                    f"The first rows do not show what the classes of {shown(target.column)} are. Name them "
                    "all with --classes, or predict numbers with --loss squared."
                )
        return plan.without_a_pass(counts, bits)

    def pieces(self, on_idle: Callable[[], None]) -> Generator[Piece]:
        for batch in self.batches:
            batch.require([*self.featuriser.inputs, self.featuriser.target.column])
            for part, block in _sound_parts(batch, self._block, lambda error: self._refuse(str(error), 1)):
                yield from self._screened(Piece(block, partial(_table_place, part)), [])

    def _block(self, batch: Batch) -> Block:
        block = self.featuriser.transform(batch, tally=(tally := Tally()))
        if tally.unlabelled:
            present = np.isin(batch.rows, self.featuriser.labelled(batch).rows)
            y, weight = np.full(len(batch), np.nan), np.ones(len(batch))
            y[present], weight[present] = block.y, 1.0 if block.weight is None else block.weight
            block = self.featuriser.transform(batch, labelled=False)._replace(y=y, weight=weight)
        self.missing += tally.missing
        for feature in self.featuriser.features:
            if isinstance(feature, HashedCategory):
                feature.remember(batch)
        return block

    def inputs(self, n_columns: int) -> Inputs:
        return TableInputs(self.featuriser, self.missing)


def _table_place(batch: Batch, row: int) -> str:
    return batch.origin.place(int(batch.rows[row]))


def _sound_parts[T](
    batch: Batch, read: Callable[[Batch], T], refuse: Callable[[DataError], None]
) -> Iterator[tuple[Batch, T]]:
    """Read a batch in runs of rows, halving it around each row that has a bad cell."""
    try:
        result = read(batch)
    except DataError as error:
        if len(batch) == 1:
            refuse(error)
            return
    else:
        yield batch, result
        return
    for half in slice(len(batch) // 2), slice(len(batch) // 2, None):
        yield from _sound_parts(batch.take(half), read, refuse)
