"""Decide what each column holds, from the first rows of a table."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
lazy import pyarrow as pa

from fastlinear.base.errors import SettingsError
from fastlinear.features import cells, dates, spellings
from fastlinear.features.categories import Category, identifier_note
from fastlinear.features.kind import Feature
from fastlinear.features.numbers import Boolean, Number
from fastlinear.features.spec import FeatureSpec
from fastlinear.features.target import Target
from fastlinear.features.text import Text
from fastlinear.readers import arrow
from fastlinear.readers.batch import Batch, shown

SAMPLE_CELLS = 1000  # that are not missing, for each column

_WITH_UNIT = re.compile(
    r"[-+(]?(?P<before>[$€£¥₹]|[A-Z]{3} )? ?[-+]?\d[\d,.]*\)?(?P<after> ?[%$€£¥₹]| [^\s\d]\S{0,7}|(?<=\.\d)[^\W\d]{1,3}"
    r"|(?<=\.\d\d)[^\W\d]{1,3})?"
)


@dataclass
class Sample:
    """The first cells of a column that hold something."""

    column: str
    stored: str = (
        ""  # what the cells' type says, if anything: "bool", "int", "float", "date", "category" or "str"
    )
    decimal: str | None = None
    size: int = 0
    counts: Counter[str] = field(default_factory=Counter)  # of strings
    numbers: list[float] = field(default_factory=list)  # if the cells are stored or plainly spelt as numbers

    def add(self, batch: Batch) -> None:
        start = 0
        while start < len(batch) and self.size < SAMPLE_CELLS:
            step = max(SAMPLE_CELLS, start)
            one = Batch(
                {self.column: batch.column(self.column)}, batch.rows, batch.origin, batch.options, batch.typed
            )
            self._add_part(one.take(slice(start, start + step)))
            start += step

    def _add_part(self, part: Batch) -> None:
        found, wanted = part.column(self.column), SAMPLE_CELLS - self.size
        if found.null_count == len(found):
            return
        if not self.size:
            self.stored, self.decimal = _stored_as(found) if part.typed else "", part.options.decimal
        if self.stored in ("int", "float") and cells.holds_numbers(found):
            numbers = cells.floats(found)
            self.numbers += numbers[~np.isnan(numbers)][:wanted].tolist()
            self.size = len(self.numbers)
            return
        keys, codes = cells.labels(part, self.column)
        filled = np.array([bool(key) and key != "NA" for key in keys])
        last = np.searchsorted(np.cumsum(filled[codes]), wanted)
        self.counts.update(filter(None, map(keys.__getitem__, codes[: last + 1].tolist())))
        self.size = self.counts.total() - self.counts["NA"]

    def values(self) -> dict[str, int]:
        """Count the strings that would not be missing in a column of numbers."""
        return {text: count for text, count in self.counts.items() if text.lower() not in cells.NO_NUMBER}


def _stored_as(found: arrow.Cells) -> str:
    if pa.types.is_dictionary(found.type):
        return "category"
    if pa.types.is_date(found.type) or pa.types.is_timestamp(found.type):
        return "date"
    if pa.types.is_boolean(found.type):
        return "bool"
    return "int" if pa.types.is_integer(found.type) else "float" if cells.holds_numbers(found) else "str"


def take_samples(batches: Iterable[Batch], columns: Iterable[str]) -> dict[str, Sample]:
    """Read on until every column has shown enough of itself."""
    samples = {column: Sample(column) for column in columns}
    for batch in batches:
        for sample in samples.values():
            sample.add(batch)
        if all(sample.size >= SAMPLE_CELLS for sample in samples.values()):
            break
    return samples


def _is_number(text: str) -> bool:
    if cells.PLAIN_NUMBER.fullmatch(text):
        return True
    if len(text) > 40 or text[0].isalpha():
        return text.lower() in ("inf", "infinity")
    return any(cells.read_number(text, mark) is not None for mark in ".,") or text.lower() == "-inf"


def _is_date(text: str) -> bool:
    return len(text) < 50 and dates.readings(text) != dates.Readings()


def unit_of(values: dict[str, int]) -> str:
    """Return the currency sign or unit that most of the numbers carry."""
    units: Counter[str] = Counter()
    for text, count in values.items():
        if match := _WITH_UNIT.fullmatch(text):
            units[(match["before"] or match["after"] or "").strip()] += count
    del units[""]
    return next((unit for unit, count in units.most_common(1) if 2 * count > sum(values.values())), "")


def _share(values: dict[str, int], strays: list[str]) -> float:
    return 1 - sum(map(values.__getitem__, strays)) / sum(values.values())


def _is_meant(values: dict[str, int], strays: list[str]) -> bool:
    """Tell whether cells that do not fit a kind are so few that they must be mistakes."""
    share = _share(values, strays)
    return share >= 0.8 or (share >= 0.5 and len(strays) <= 3)


def _numbers_unit(sample: Sample, notes: list[str]) -> str | None:
    """Return the unit of a column of numbers, "" if it has none, or None if it holds something else."""
    if not (values := sample.values()):
        return None
    strays, unit = [text for text in values if not _is_number(text)], ""
    if strays and (unit := unit_of(values)):
        strays = [text for text in strays if not _is_number(text.replace(unit, "", 1).strip() or text)]
    name = shown(sample.column)
    if not _is_meant(values, strays):
        if _share(values, strays) >= 0.25:
            notes.append(
                f"Column {name} mixes numbers with labels such as {shown(strays[0])}, so all are labels."
            )
        return None
    padded = [text for text in values if len(text) > 1 and text[0] == "0" and text.isdigit()]
    if padded and all(text.isalnum() for text in values) and max(map(len, padded)) > 2:
        notes.append(
            f"Column {name} holds codes with leading zeros, such as {shown(padded[0])}, so they are labels."
        )
        return None
    return unit


def _are_truths(sample: Sample) -> bool:
    words = {text.lower() for text in sample.values()}
    return sample.stored == "bool" or (bool(words) and words <= {"true", "false"})


def _is_text(counts: Counter[str]) -> bool:
    """Text has several words, or many characters of a script without spaces, and seldom repeats."""
    if len(counts) < 0.2 * counts.total() and len(counts) < 50:
        return False
    words = sum(text.count(" ") + 1 if text.isascii() else _word_count(text) for text in counts) / len(counts)
    return words >= 5 or (words >= 2.5 and len(counts) > 0.5 * counts.total())


def _word_count(text: str) -> float:
    return (
        text.count(" ")
        + 1
        + len(re.findall("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]", text)) / 2
    )


def _counts_rows(sample: Sample) -> bool:
    """Tell whether a column of numbers is a row number or a key."""
    texts = list(sample.counts)
    if sample.size < 20 or not all(map(str.isdecimal, texts)):
        return False
    numbers = np.array(sample.numbers or list(map(float, texts)))
    if np.unique(numbers).size < sample.size or (numbers % 1).any():
        return False
    named = re.search(r"(?i:(^|[\W_])(id|key|index|no)$|^id[\W_])|^ID|[a-z]I[dD]$", sample.column)
    return bool(named) or np.ptp(numbers) < 1.5 * numbers.size


def date_feature(sample: Sample) -> dates.Date:
    return dates.Date(sample.column, dates.order_shown(list(sample.counts)))


def infer_feature(sample: Sample, spec: FeatureSpec, notes: list[str]) -> Feature | None:
    column = sample.column
    if not sample.size:
        notes.append(f"Column {shown(column)} is empty, so it is left out.")
        return None
    if sample.stored == "date":
        return dates.Date(column)
    if _are_truths(sample):
        return Boolean(column)
    if sample.stored != "category":
        if (unit := "" if sample.numbers else _numbers_unit(sample, notes)) is not None:
            notes += [identifier_note(column)] * bool(_counts_rows(sample))
            return Number(column, unit=unit)
        values = sample.values()
        if values and _is_meant(values, [text for text in values if not _is_date(text)]):
            return date_feature(sample)
        if _is_text(sample.counts):
            return Text(column, characters=spec.char_ngrams)
    return Category(column)


def infer_target(sample: Sample, spec: FeatureSpec, own_markers: bool, notes: list[str]) -> Target:
    """`own_markers` tells that the user has said what stands for a missing value."""
    column, values, task = sample.column, sample.values(), spec.task
    if sample.stored in ("int", "float", "bool"):
        return Target(column, sample.stored, task)  # type: ignore[arg-type]
    if _are_truths(sample) and (not sample.stored or task == "regression"):
        return Target(column, "bool", task)
    unit = _numbers_unit(sample, [])
    if task == "regression":
        if unit is None and values and not any(map(_is_number, values)):
            raise SettingsError(
                f"The target {shown(column)} holds labels such as {shown(next(iter(values)))}, but this loss "
                "predicts numbers. Choose a loss for classes, such as loss='logistic'."
            )
        return Target(column, "float", task, unit or "")
    if unit is not None:
        if task is None and len(values) > 2:
            return Target(column, "int", task, unit)
        # Strings that are classes stay strings, as do numbers among other labels.
        if not unit and sample.stored in ("", "category") and all(map(_is_number, values)):
            return Target(column, "int", task)
    labels = sample.counts.keys() - {"NA"}
    common = sample.counts["NA"] >= 0.2 * sample.counts.total() and not labels & cells.TRUTHS.keys()
    na_is_class = own_markers or spellings.are_codes(labels) or len(labels) < 2 or common
    return Target(column, "str", task, na_is_class=na_is_class, case_sensitive=spec.case_sensitive)
