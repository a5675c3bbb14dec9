"""Read cells as numbers or as labels, whichever way they were typed or stored."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError
from fastlinear.readers import arrow
from fastlinear.readers.batch import Batch, shown
from fastlinear.readers.options import ReadOptions

LARGEST_NUMBER = 1e150  # its square is finite
SPREADSHEET_ERRORS = "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"
# "NA" is not among these: it is also Namibia and North America, so each column of labels decides.
MARKERS = frozenset(
    ["", "?", "n/a", "N/A", "N/a", "#n/a", "NaN", "nan", "NULL", "null", "<NA>", r"\N"]
).union(SPREADSHEET_ERRORS)
NO_NUMBER = frozenset(map(str.lower, MARKERS | {"NA", "n.a.", "none", "NaT", "-", "."}))
SCALES = frozenset(["%", "k", "K", "m", "M", "B", "mn", "bn", "thousand", "million", "billion"])
TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}

_PLAIN = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
PLAIN_NUMBER = re.compile(_PLAIN)
_GROUPED = r"[-+]?[1-9]\d{{0,2}}([{0} '\u2019]\d{{3}})+(\{1}\d*)?"
_THOUSANDS = r"^\D*[1-9]\d{0,2}\.\d{3}\D*$"
_TWO_READINGS = "has a comma or point that may mark decimals or thousands. Pass decimal=',' or decimal='.'."
_UNTIDY = r"[^ -~]|^ | $|  |\.0+$"


def markers(options: ReadOptions) -> frozenset[str]:
    """Return the labels that stand for a missing value."""
    return MARKERS if options.missing is None else frozenset(["", *options.missing])


def lacks_number(text: str, options: ReadOptions) -> bool:
    """Tell whether a cell that should hold a number or a date stands for a missing one."""
    text = text.strip()
    return text.lower() in NO_NUMBER if options.missing is None else not text or text in options.missing


def read_number(text: str, decimal: str | None) -> float | None:
    """Return the number that the text spells, or None if it spells none or could spell two.

    >>> read_number("(1,234.50)", None), read_number("1,234", None), read_number("1,234", ",")
    (-1234.5, None, 1.234)
    """
    text = unicodedata.normalize("NFKC", text).strip().replace("\u2212", "-")
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    if decimal is None and re.fullmatch(r"[-+]?\d+,\d{3}", text):
        return None
    point, thousands = (",", ".") if decimal == "," else (".", ",")
    if re.fullmatch(_GROUPED.format(thousands, point), text):
        text = re.sub(f"[{thousands} '\u2019]", "", text)
    if thousands in text or not re.fullmatch(_PLAIN, text := text.replace(point, ".")):
        return None
    return float(text)


def stored(batch: Batch, name: str) -> arrow.Cells:
    """Return a column's cells as plain values."""
    cells = batch.column(name)
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_nested(cells.type):
        raise DataError(
            f"{batch.origin.name}: column {shown(name)} holds lists or records. Flatten it, or drop it."
        )
    return cells


def strings(batch: Batch, name: str) -> arrow.Cells:
    return _as_strings(stored(batch, name), batch, name)


def _as_strings(cells: arrow.Cells, batch: Batch, name: str) -> arrow.Cells:
    try:
        return cells if arrow.is_string(cells) else cells.cast(pa.large_string())
    except pa.ArrowException:
        raise DataError(
            f"{batch.origin.name}: column {shown(name)} holds {cells.type}, which is not numbers or text. "
            "Convert it, or drop it."
        ) from None


def encode(cells: arrow.Cells) -> tuple[arrow.Cells, Array]:
    """Return the distinct values in the order met, a null among them, and each cell's place there."""
    encoded = cells.dictionary_encode(null_encoding="encode")
    return encoded.dictionary, arrow.values(encoded.indices, np.int32)


def floats(cells: arrow.Cells) -> Floats:
    """Cast cells to floats, with NaN for nulls."""
    if pa.types.is_duration(cells.type):
        return floats(cells.view(pa.int64())) / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[cells.type.unit]
    numbers = arrow.values(cells.cast(pa.float64(), safe=False), np.float64)
    return np.where(arrow.present(cells), numbers, np.nan) if cells.null_count else numbers


def read_each(
    batch: Batch,
    name: str,
    texts: arrow.Cells,
    rows: Array,
    read: Callable[[str], float | None],
    cause: Callable[[str], str],
) -> Floats:
    """Read the texts at these rows in Python, each spelling once. `read` gives None for a wrong one."""
    spellings, codes = encode(texts.take(arrow.from_numpy(rows)))
    numbers = np.full(len(spellings), np.nan)
    for index, text in enumerate(spellings.to_pylist()):
        if text is not None and not lacks_number(text, batch.options):
            if (number := read(text)) is None:
                raise batch.fault(name, rows[np.argmax(codes == index)], cause(text))
            numbers[index] = number
    return numbers[codes]


def _spelt_numbers(batch: Batch, name: str, unit: str, cure: str) -> Floats:
    cells, decimal = strings(batch, name), batch.options.decimal
    if batch.points_in_doubt and decimal is None:
        for row in np.flatnonzero(arrow.flags(pc.match_substring_regex(cells, _THOUSANDS)))[:1]:
            raise batch.fault(name, row, _TWO_READINGS)
    if decimal != ",":
        with suppress(pa.ArrowInvalid):
            floats(cells[:256])  # a failing cast is slow, so fail early
            return floats(cells)
    cells = pc.ascii_trim_whitespace(cells)
    plain = _PLAIN.replace(r"\.", ",") if decimal == "," else _PLAIN
    easy = arrow.flags(pc.match_substring_regex(cells, f"^{plain}$"))
    cells = cells.take(arrow.from_numpy(np.flatnonzero(easy)))
    numbers = np.empty(len(batch))
    numbers[easy] = floats(pc.replace_substring(cells, ",", ".") if decimal == "," else cells)

    def read(text: str) -> float | None:
        return read_number(text.replace(unit, "", 1), decimal)

    def cause(text: str) -> str:
        if any(read_number(text.replace(unit, "", 1), mark) is not None for mark in ".,"):
            return _TWO_READINGS
        return f"is not a number. Correct the cell{cure}."

    numbers[~easy] = read_each(batch, name, strings(batch, name), np.flatnonzero(~easy), read, cause)
    if unit in SCALES and not np.isnan(numbers[~easy]).all():
        for row in np.flatnonzero(easy & (numbers != 0))[:1]:
            raise batch.fault(name, row, f"lacks the {unit} that other cells have. Write them all one way.")
    return numbers


def numbers(batch: Batch, name: str, unit: str = "", cure: str = "") -> Floats:
    """Return a column as finite floats, with NaN where it is missing. `unit` may stand beside each."""

    def parse() -> Floats:
        cells = stored(batch, name)
        found = floats(cells) if holds_numbers(cells) else _spelt_numbers(batch, name, unit, cure)
        for marker in batch.options.missing or ():
            if (number := read_number(marker, batch.options.decimal)) is not None:
                found = np.where(found == number, np.nan, found)
        if (huge := np.abs(found) > LARGEST_NUMBER).any():
            cause = f"is infinite or beyond {LARGEST_NUMBER:g}. Correct the cell, or leave it empty."
            raise batch.fault(name, huge.argmax(), cause)
        return found

    return batch.remember(("numbers", name), parse)


def holds_numbers(cells: arrow.Cells) -> bool:
    types = pa.types
    tests = types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_duration
    return any(test(cells.type) for test in tests)


def truths(batch: Batch, name: str, cure: str = "") -> Floats:
    """Return a column of true and false as 1 and 0, with NaN where it is missing."""

    def read(text: str) -> float | None:
        number = TRUTHS.get(tidy(text).lower(), read_number(text, None))
        return number if number in (0, 1) else None

    def parse() -> Floats:
        if pa.types.is_boolean((cells := stored(batch, name)).type):
            return floats(cells)
        cause = f"is neither true nor false. Correct the cell{cure}."
        return read_each(batch, name, strings(batch, name), np.arange(len(batch)), read, lambda _: cause)

    return batch.remember(("truths", name), parse)


def tidy(label: str) -> str:
    """Remove what makes no difference: spacing, the form of accents, and the ".0" of a whole number."""
    label = " ".join(unicodedata.normalize("NFC", label).strip("\0\ufeff").split())
    return whole[1] if (whole := re.fullmatch(r"(-?\d+)\.0+", label)) else label


def _without_exponent(number: str) -> str:
    return str(int(float(number))) if "e+" in number else number


class Labels(NamedTuple):
    """Row i has the label keys[codes[i]], where "" is a missing one. A key may be there twice."""

    keys: list[str]
    codes: Array

    def counts(self) -> list[int]:
        return np.bincount(self.codes, minlength=len(self.keys)).tolist()


def labels(batch: Batch, name: str) -> Labels:
    """Return a column as tidy strings, in the order met. Numbers are spelt as a CSV file would."""

    def parse() -> Labels:
        cells = batch.column(name)
        if pa.types.is_dictionary(cells.type):
            used, codes = encode(cells.indices)
            distinct = cells.dictionary.take(used)
        else:
            cells = stored(batch, name)
            is_typed = holds_numbers(cells) or pa.types.is_timestamp(cells.type)
            distinct, codes = encode(cells if is_typed else strings(batch, name))
        spelt = _as_strings(distinct, batch, name)
        keys = spelt.to_pylist()
        if pa.types.is_floating(distinct.type):
            keys = [None if key in (None, "nan") else _without_exponent(key) for key in keys]
        elif pa.types.is_timestamp(distinct.type):
            keys = [key and re.sub(r"( 00:00:00)?(\.0+)?$", "", key, count=1) for key in keys]
        for index in np.flatnonzero(arrow.flags(pc.match_substring_regex(spelt, _UNTIDY))).tolist():
            keys[index] = tidy(keys[index])
        missing = markers(batch.options) | {None}
        return Labels(
            keys if missing.isdisjoint(keys) else ["" if key in missing else key for key in keys], codes
        )

    return batch.remember(("labels", name), parse)
