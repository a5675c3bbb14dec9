"""Learn a featuriser from a table.

    featuriser = learn(table, FeatureSpec(target="income"))

Where rows are spread over files or workers, take the steps of `learn` apart:

    plan = make_plan(table, spec)  # reads the first rows
    statistics = reduce(merge, map(plan.observe, batches))  # anywhere, but merged in the order of the rows
    featuriser = plan.finish(statistics)
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

lazy import pyarrow as pa

from fastlinear.base.ahead import ahead
from fastlinear.base.errors import DataError, SettingsError
from fastlinear.base.threads import thread_count
from fastlinear.features import inference
from fastlinear.features.categories import Category, HashedCategory
from fastlinear.features.dates import PERIODS, Date
from fastlinear.features.featuriser import Featuriser
from fastlinear.features.kind import Feature
from fastlinear.features.numbers import Bins, Number
from fastlinear.features.spec import FeatureSpec
from fastlinear.features.target import LabelCounts
from fastlinear.features.text import Text
from fastlinear.readers.batch import Batch, shown
from fastlinear.readers.tables import Table


@dataclass
class Statistics:
    rows: int  # that have a target
    parts: list[Any]  # the target's, then each feature's; none while there are no rows


def merge(earlier: Statistics, later: Statistics) -> Statistics:
    """Return the statistics of both. Neither may be used afterwards."""
    if not (earlier.rows and later.rows):
        return earlier if earlier.rows else later
    parts = [first.merge(second) for first, second in zip(earlier.parts, later.parts, strict=True)]
    return Statistics(earlier.rows + later.rows, parts)


@dataclass(frozen=True)
class Plan:
    """A featuriser that has its kinds, but has yet to learn from the rows."""

    draft: Featuriser

    def observe(self, batch: Batch) -> Statistics:
        batch = self.draft.labelled(batch)
        if not len(batch):
            return Statistics(0, [])
        learners: list[Any] = [self.draft.target, *self.draft.features]
        return Statistics(len(batch), [learner.observe(batch) for learner in learners])

    def finish(self, statistics: Statistics) -> Featuriser:
        draft, notes = self.draft, list(self.draft.notes)
        if not statistics.rows:
            raise DataError(
                f"No row has a value in the target column {shown(draft.target.column)}. Fill it in."
            )
        labels, *parts = statistics.parts
        target = draft.target.finish(labels, notes)
        features = [feature.finish(part, notes) for feature, part in zip(draft.features, parts, strict=True)]
        if not any(feature.width for feature in features):
            raise DataError(f"No word or value of {shown(features[0].label)} is in two rows. Add more rows.")
        return replace(draft, target=target, features=features, notes=notes)

    def without_a_pass(self, labels: LabelCounts, bits: int = 18) -> Featuriser:
        """Return a featuriser for a stream: numbers as they are, and 2**bits columns for a category or text.

        `labels` comes from `draft.target.observe` on labelled rows that show every class.
        """
        notes = list(self.draft.notes)
        features = [_for_stream(feature, bits) for feature in self.draft.features]
        return replace(
            self.draft, target=self.draft.target.finish(labels, notes), features=features, notes=notes
        )


def _for_stream(feature: Feature, bits: int) -> Feature:
    match feature:
        case Number():
            return replace(feature, standardise=False, indicator=True)
        case Date():
            return replace(
                feature, centre=20_000.0, scale=3652.5, periods=[*range(len(PERIODS))], indicator=True
            )
        case Category():
            return HashedCategory(feature.column, feature.crossed, bits, least_rows=0)
        case Text():
            return replace(feature, bits=bits, least_rows=0, idf=None)
    raise SettingsError(f"{feature.label!r} cannot be {feature.kind} in a stream, which is read only once.")


def _roles(table: Table, spec: FeatureSpec) -> dict[str, str]:
    """Return the option that names each column, by the table's spelling of it."""
    single = {option: getattr(spec, option) for option in ("target", "weight", "offset", "exposure")}
    named = [(option, name) for option, name in single.items() if name is not None]
    for option in "drop", "numeric", "categorical", "text", "dates", "bins":
        named += [(option, name) for name in getattr(spec, option)]
    roles: dict[str, str] = {}
    for option, name in named:
        earlier = roles.setdefault(column := table.find(name), option)
        if earlier in ("weight", "offset", "exposure") and option != "target":
            roles[column] = option  # such a column can be a feature too, on request
        elif earlier != option and (earlier, option) != ("target", "categorical"):
            raise SettingsError(
                f"Column {shown(column)} is given as both {earlier} and {option}. Choose one."
            )
    return roles


def _chosen_feature(role: str, sample: inference.Sample, spec: FeatureSpec, bins: int) -> Feature | None:
    match role:
        case "numeric":
            return Number(sample.column, unit=inference.unit_of(sample.values()))
        case "bins":
            return Bins(sample.column, bins, inference.unit_of(sample.values()))
        case "dates":
            return inference.date_feature(sample)
        case "categorical":
            return Category(sample.column)
        case "text":
            return Text(sample.column, characters=spec.char_ngrams)
    return None


def _features(
    table: Table,
    spec: FeatureSpec,
    roles: dict[str, str],
    samples: dict[str, inference.Sample],
    notes: list[str],
) -> Iterator[Feature | None]:
    bins = {table.find(name): count for name, count in spec.bins.items()}
    for column in table.columns:
        sample = samples.get(column) or inference.Sample(column)
        if column in roles:
            yield _chosen_feature(roles[column], sample, spec, bins.get(column, 0))
        else:
            yield inference.infer_feature(sample, spec, notes)
    for cross in spec.crosses:
        first, *others = columns = list(map(table.find, cross))
        if table.find(spec.target) in columns:
            raise SettingsError(f"The cross {cross!r} holds the target, which would give the answer away.")
        yield Category(first, others)


def make_plan(table: Table, spec: FeatureSpec) -> Plan:
    """Match the names in `spec` to the table, and infer the other columns' kinds from its first rows."""
    roles, notes, own_markers = _roles(table, spec), list(table.notes), table.options.missing is not None
    unsampled = "weight", "offset", "exposure", "drop", "categorical", "text"
    columns = [column for column in table.columns if roles.get(column) not in unsampled]
    target_column = table.find(spec.target)
    samples = inference.take_samples(table.batches(), columns if spec.features is None else [target_column])
    if not samples[target_column].size:
        raise DataError(f"{table.name} has no rows with a value in the target column {shown(target_column)}.")
    as_labels = target_column in map(table.find, spec.categorical)
    target = inference.infer_target(samples[target_column], spec, as_labels, own_markers)

    features = list(spec.features or ())
    if spec.features is None:
        for feature in filter(None, _features(table, spec, roles, samples, notes)):
            if isinstance(feature, Category):
                feature.case_sensitive, feature.na_may_be_missing = spec.case_sensitive, not own_markers
            elif isinstance(feature, Date) and table.options.day_first is not None:
                feature.day_first = table.options.day_first
            features.append(feature)
    if not features:
        raise DataError(f"{table.name} has no columns to learn from but the target. Check the separator.")
    weight, offset, exposure = (
        name and table.find(name) for name in (spec.weight, spec.offset, spec.exposure)
    )
    missing = None if table.options.missing is None else list(table.options.missing)
    decimal_comma = samples[target_column].decimal_comma
    return Plan(Featuriser(target, features, weight, offset, exposure, missing, notes, decimal_comma))


def learn(table: Table, spec: FeatureSpec) -> Featuriser:
    """Learn a featuriser. A loaded table keeps its parsed cells for `transform`; any other is streamed."""
    plan, batches = make_plan(table, spec), (batch for batch in table.batches())
    with closing(ahead(batches, plan.observe, thread_count(table.n_jobs))) as observed:
        featuriser = plan.finish(reduce(merge, observed, Statistics(0, [])))
    pa.default_memory_pool().release_unused()  # or it would lie idle beside the matrix
    return featuriser
