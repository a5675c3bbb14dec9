"""Decide what each column holds, from the first rows of a table."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from fastlinear.base.arrays import Floats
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

FEW_VALUES = 20
ANSWERS = frozenset([*cells.TRUTHS, *"yntf01"])
FIRST_SERIAL, LAST_SERIAL = 40_179, 49_310  # the years 2010 to 2034, as a spreadsheet numbers their days

_WITH_UNIT = re.compile(
    r"[-+(]?(?P<before>[$€£¥₹]|[A-Z]{3} )? ?[-+]?\d[\d,.]*\)?"
    r"(?P<after> ?[%$€£¥₹]| [^\s\d]\S{0,7}|(?:(?<=\.\d)|(?<=\.\d\d))[^\W\d]{1,3})?"
)
# A few of these are labels, as 3G and 10th are. Many with the same letters are measurements.
_WHOLE_WITH_UNIT = re.compile(r"[-+]?\d[\d,.]*(?P<after>[a-z]{1,3}|[KMGT]B?|B|°[CF]?)")


@dataclass
class Sample:
    """The first cells of a column that hold something."""

    column: str
    stored: str = ""  # "bool", "int", "float", "date" or "str", if the cells have a type
    is_categorical: bool = False  # by its type
    decimal_comma: bool = False  # in its table
    size: int = 0
    counts: Counter[str] = field(default_factory=Counter)  # of strings
    numbers: Floats = field(default_factory=lambda: np.empty(0))  # instead, while all cells are plain numbers

    def add(self, batch: Batch) -> None:
        self.decimal_comma |= batch.options.decimal == ","
        start, alone = 0, replace(batch, columns={self.column: batch.column(self.column)})
        while start < len(batch) and self.size < SAMPLE_CELLS:
            self._add_part(alone.take(slice(start, start := start + max(SAMPLE_CELLS, start))))

    def _add_part(self, part: Batch) -> None:
        found, wanted = part.column(self.column), SAMPLE_CELLS - self.size
        if found.null_count == len(found):
            return
        if not self.size and part.typed:
            self.is_categorical = pa.types.is_dictionary(found.type)
            self.stored = _stored_as(found.dictionary if self.is_categorical else found)
        if not self.counts and (numbers := _plain_numbers(found)) is not None:
            self.numbers = np.append(self.numbers, numbers[~np.isnan(numbers)][:wanted])
            self.size = self.numbers.size
            return
        self.counts, self.numbers = self.spelt(), np.empty(0)
        keys, codes = cells.labels(part, self.column)
        filled = np.array([key not in ("", "NA") for key in keys])
        last = np.searchsorted(np.cumsum(filled[codes]), wanted)
        self.counts.update(filter(None, map(keys.__getitem__, codes[: last + 1].tolist())))
        self.size = self.counts.total() - self.counts["NA"]

    def spelt(self) -> Counter[str]:
        return self.counts or Counter(repr(number).removesuffix(".0") for number in self.numbers.tolist())

    def values(self) -> dict[str, int]:
        """Count the strings that would not be missing in a column of numbers."""
        return {text: count for text, count in self.spelt().items() if text.lower() not in cells.NO_NUMBER}


def _plain_numbers(found: arrow.Cells) -> Floats | None:
    if cells.holds_numbers(found) and not pa.types.is_boolean(found.type):
        return cells.floats(found)
    if arrow.is_string(found):
        with suppress(pa.ArrowInvalid):
            numbers = cells.floats(found)
            return None if arrow.flags(pc.match_substring_regex(found, r"^0\d")).any() else numbers
    return None


def _stored_as(found: arrow.Cells) -> str:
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
        elif len(values) > FEW_VALUES and (match := _WHOLE_WITH_UNIT.fullmatch(text)):
            units[match["after"]] += count
    del units[""]
    return next((unit for unit, count in units.most_common(1) if 2 * count > sum(values.values())), "")


def _share(values: dict[str, int], strays: list[str]) -> float:
    return 1 - sum(map(values.__getitem__, strays)) / sum(values.values())


def _is_meant(values: dict[str, int], strays: list[str]) -> bool:
    """Tell whether cells that do not fit a kind are so few that they must be mistakes."""
    share = _share(values, strays)
    return share >= 0.8 or (share >= 0.5 and len(strays) <= 3)


def _numbers_unit(sample: Sample) -> str | None:
    """Return the unit of a column of numbers, "" if it has none, or None if it holds something else."""
    if sample.numbers.size:
        return ""
    if not (values := sample.values()):
        return None
    strays, unit = [text for text in values if not _is_number(text)], ""
    if strays and (unit := unit_of(values)):
        strays = [text for text in strays if not _is_number(text.replace(unit, "", 1).strip() or text)]
        if strays and len(values) <= FEW_VALUES:  # such as "1 year", "2 years" and "10+ years"
            return None
    is_padded = any(len(text) > 2 and text[0] == "0" and text.isdigit() for text in values)
    return unit if _is_meant(values, strays) and not (is_padded and all(map(str.isalnum, values))) else None


def _are_truths(sample: Sample) -> bool:
    words = {text.lower() for text in sample.counts} - cells.NO_NUMBER
    return sample.stored == "bool" or (bool(words) and words <= {"true", "false"})


def _is_text(counts: Counter[str]) -> bool:
    """The fewer words the cells have, the more varied they must be to be text."""
    words = sum(text.count(" ") + 1 if text.isascii() else _word_count(text) for text in counts) / len(counts)
    variety = len(counts) / counts.total()
    if words >= 4:
        return words >= 8 or variety > 0.2 or len(counts) >= 50
    return words >= 2 and variety > 0.5 and len(counts) > FEW_VALUES


def _word_count(text: str) -> float:
    return (
        text.count(" ")
        + 1
        + len(re.findall("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]", text)) / 2
    )


def _number_notes(sample: Sample) -> Iterator[str]:
    numbers, name = sample.numbers, sample.column
    if not numbers.size or np.isinf(numbers).any():
        return
    named_date = re.search(r"(?i:(^|[\W_])date)|[a-z]Date", name) and numbers.min() > 20_000
    like_serials = numbers.size >= FEW_VALUES and FIRST_SERIAL <= numbers.min() < numbers.max() <= LAST_SERIAL
    if named_date or like_serials:
        yield f"Column {shown(name)} is read as numbers. If they are dates, write them like 2024-01-31."
    elif numbers.size >= FEW_VALUES and np.unique(numbers).size == numbers.size and not (numbers % 1).any():
        named = re.search(r"(?i:(^|[\W_])(id|key|index|no)$|^id[\W_])|^ID|[a-z]I[dD]$", name)
        if named or np.ptp(numbers) < 1.5 * numbers.size:
            yield identifier_note(name)


def _label_notes(sample: Sample, values: dict[str, int], kind: str) -> Iterator[str]:
    """Never let numbers become labels unremarked."""
    patterns = (_WITH_UNIT, _WHOLE_WITH_UNIT) if len(values) > FEW_VALUES else (_WITH_UNIT,)
    others = [text for text in values if not (_is_number(text) or any(p.fullmatch(text) for p in patterns))]
    if values and (_share(values, others) >= 0.25 or len(values) >= 4 * max(len(others), 1)):
        example = next((text for text in values if not _is_number(text)), min(values))
        yield (
            f"Column {shown(sample.column)} is read as {kind}, because cells such as {shown(example)} are "
            "not plain numbers. Correct them if it should hold numbers."
        )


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
    if sample.is_categorical:
        return Category(column)
    if (unit := _numbers_unit(sample)) is not None:
        notes += _number_notes(sample)
        return Number(column, unit=unit)
    values = sample.values()
    if values and _is_meant(values, [text for text in values if not _is_date(text)]):
        return date_feature(sample)
    if _is_text(sample.counts):
        notes += _label_notes(sample, values, "text")
        return Text(column, characters=spec.char_ngrams)
    notes += _label_notes(sample, values, "labels")
    return Category(column)


def infer_target(sample: Sample, spec: FeatureSpec, as_labels: bool, own_markers: bool) -> Target:
    """The user may have said that the column holds labels, and what stands for a missing value."""
    column, values = sample.column, sample.values()
    task = spec.task or ("classification" if as_labels else None)
    if sample.stored in ("int", "float", "bool"):
        return Target(column, sample.stored, task)  # type: ignore[arg-type]
    if _are_truths(sample) and (task == "regression" or not (sample.stored or as_labels)):
        return Target(column, "bool", task)
    unit = None if as_labels else _numbers_unit(sample)
    if task == "regression":
        if unit is None and values and not any(map(_is_number, values)):
            raise SettingsError(
                f"The target {shown(column)} holds labels such as {shown(next(iter(values)))}, but this loss "
                "predicts numbers. Choose a loss for classes, such as loss='logistic'."
            )
        return Target(column, "float", task, unit or "")
    if unit is not None:
        is_quantity = task is None and len(values) > (FEW_VALUES if unit else 2)
        # Classes that are stored as strings stay strings. So do two such as "0" and "1+".
        is_number = not (unit or sample.stored) and (len(values) > 2 or all(map(_is_number, values)))
        if is_quantity or is_number:
            return Target(column, "int", task, unit)
    counts = sample.spelt()
    labels = counts.keys() - {"NA"}
    are_answers = all(label.lower() in ANSWERS for label in labels)
    is_common = counts["NA"] >= 0.2 * counts.total() and not are_answers
    na_is_class = own_markers or spellings.are_codes(labels) or len(labels) < 2 or is_common
    return Target(column, "str", task, na_is_class=na_is_class, case_sensitive=spec.case_sensitive)
