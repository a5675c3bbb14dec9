"""Find the table in the first lines of a delimited file: its separator, quoting, header and decimal mark.

DuckDB's own sniffer is not asked, because it passes over rows that do not fit its guess.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from fastlinear.base.errors import DataError
from fastlinear.readers.batch import name_key, require_width, shown
from fastlinear.readers.options import ReadOptions

SEPARATORS = ",\t;|"
SAMPLE_ROWS = 200
LONGEST_LINE = 2**24
SENTENCE_WORDS = 6

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
# Numbers that can be read in one way only: 1,234 and 1.234 are in neither.
_DECIMAL_COMMA = re.compile(r"[-+]?((0|\d{4,}),\d+|\d+,(\d\d?|\d{4,})|\d{1,3}([.\s]\d{3})+,\d+)")
_DECIMAL_POINT = re.compile(r"[-+]?((0|\d{4,})\.\d+|\d+\.(\d\d?|\d{4,})|\d{1,3}(,\d{3})+(\.\d+|,\d{3}))")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_HUNDREDS = re.compile(r"[-+]?[1-9]\d{1,2}")

type Record = tuple[int, list[str]]  # the lines before a row, and its cells


@dataclass(frozen=True)
class Layout:
    separator: str
    quote: str
    names: tuple[str, ...]
    skip: int  # lines above the table
    first_row: tuple[str, ...]
    has_header: bool
    titles: tuple[str, ...]  # the lines above the table that are not empty
    decimal: str | None
    points_in_doubt: bool  # there is no sign of the decimal mark, but some that 1.234 is above a thousand
    padded: bool  # spaces stand between separators and quotes


class BrokenQuoteError(Exception):
    """Its argument is the number of lines before the row."""


def records(lines: Iterable[str], separator: str, quote: str, one_column: bool = False) -> Iterator[Record]:
    """Yield the rows that are not blank. With `one_column`, a pair of quotes is a row."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    quoting: Any = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    reader = csv.reader(
        lines,
        delimiter=separator,
        quotechar=quote or None,
        quoting=quoting,
        skipinitialspace=True,
        strict=True,
    )
    before = 0
    try:
        for cells in reader:
            if any(map(str.strip, cells)) or (one_column and cells):
                yield before, cells
            before = reader.line_num
    except csv.Error:
        raise BrokenQuoteError(before) from None


def _sample(lines: list[str], separator: str, quote: str, most: int) -> tuple[list[Record], bool]:
    """Return the first rows, and whether a quote out of place cut them short."""
    rows: list[Record] = []
    remaining = iter(lines)
    try:
        rows.extend(islice(records(remaining, separator, quote), most))
    except BrokenQuoteError:
        return rows, next(remaining, None) is not None  # the lines may just end within a cell
    return rows, False


def _usual_width(rows: list[Record]) -> tuple[int, int]:
    """Return the commonest number of cells, and how many rows have it."""
    widths = Counter(len(cells) for _, cells in rows)
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def _tab_quote(lines: list[str]) -> str:
    """Tab-separated files often hold quotes as plain text, where honouring them would swallow rows."""
    quoted, broken = _sample(lines, "\t", '"', len(lines))
    plain, _ = _sample(lines, "\t", "", len(lines))
    every_line_fits = _usual_width(plain)[1] == len(plain) > len(quoted)
    return "" if broken or every_line_fits or quoted == plain else '"'


def _header_position(rows: list[Record], expected: set[str]) -> int | None:
    """Return the row near the top that holds the most of the expected names."""
    width, _ = _usual_width(rows)
    found = [
        (len(expected.intersection(map(name_key, cells))), len(cells) == width, -position)
        for position, (_, cells) in enumerate(rows[:30] if width < 100 else rows[:5])
    ]
    names, _, position = max(found, default=(0, False, 0))
    if not names:
        return None
    top = -position
    if top > _first_full_row(rows):
        # Below a full row, a name that comes again and again is a value, such as a class.
        repeats = sum(not expected.isdisjoint(map(name_key, cells)) for _, cells in rows[top + 1 :])
        return top if repeats < 2 else None
    return top


def _choose_separator(lines: list[str], options: ReadOptions, expected: set[str]) -> str:
    def merit(separator: str) -> tuple[bool, bool, float, int]:
        rows, broken = _sample(lines, separator, '"' if options.quote is None else options.quote, SAMPLE_ROWS)
        if broken and separator == "\t":
            rows, _ = _sample(lines, separator, "", SAMPLE_ROWS)
        width, count = _usual_width(rows)
        if (header := _header_position(rows, expected)) is not None:
            width, rows = len(rows[header][1]), rows[header:]
            count = sum(len(cells) == width for _, cells in rows)
        share = count / max(len(rows), 1)
        return header is not None, width > 1 and share >= 0.5, share, width

    return max((mark for mark in SEPARATORS if mark == "," or any(mark in line for line in lines)), key=merit)


def _first_full_row(rows: list[Record]) -> int:
    """Pass over titles, which fill fewer cells than the table does."""
    width, _ = _usual_width(rows)
    filled = [sum(map(bool, cells)) if len(cells) == width else 0 for _, cells in rows]
    return next((position for position, count in enumerate(filled) if 2 * count > max(filled)), 0)


def _decimal_mark(rows: list[Record], separator: str) -> str | None:
    cells = {cell for _, cells in rows for cell in cells if len(cell) < 30 and ("," in cell or "." in cell)}
    comma = any(map(_DECIMAL_COMMA.fullmatch, cells))
    if comma == any(map(_DECIMAL_POINT.fullmatch, cells)):
        return None
    # Between commas, "1,2" is as likely to be a list.
    return "." if not comma else "," if separator != "," else None


def _mixes_thousands(rows: list[Record]) -> bool:
    """Tell whether a column holds both 950 and 1.250, and no point that is not followed by three digits."""
    for column in zip(*(cells for _, cells in rows), strict=False):
        pointed = {cell.strip() for cell in column if "." in cell}
        if pointed and all(map(_THOUSANDS.fullmatch, pointed)) and any(map(_HUNDREDS.fullmatch, column)):
            return True
    return False


def _refuse_data_as_header(rows: list[Record], expected: set[str], source: str) -> None:
    """In a file without a header, naming the first row's class as the target would lose that row."""
    (before, header), *body = rows
    if any(cell.count(" ") + 1 >= SENTENCE_WORDS or _DECIMAL_POINT.fullmatch(cell) for cell in header):
        for place, name in enumerate(header):
            repeats = (cells[place : place + 1] == [name] for _, cells in body)
            if name_key(name) in expected and sum(repeats) > 1 and len(expected) == 1:
                raise DataError(
                    f"{source}, line {before + 1} looks like data, as {shown(name)} is a value further down "
                    f"too. Pass target='column{place}', or header=True if that line is the header."
                )


def _names(cells: list[str], source: str) -> tuple[str, ...]:
    names = tuple(cell.strip() or f"column{index}" for index, cell in enumerate(cells))
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise DataError(
            f"{source}: the header names {count} columns {shown(name)}. "
            "Rename them, or pass header=False if that line is data."
        )
    return names


def find_layout(lines: list[str], options: ReadOptions, expect: Collection[str], source: str) -> Layout:
    """Work out the layout from a file's first lines. `expect` holds names that its header should have."""
    expected = set(map(name_key, expect)) if options.header is not False else set()
    separator = options.separator or _choose_separator(lines, options, expected)
    quote = options.quote
    if quote is None:
        quote = _tab_quote(lines) if separator == "\t" else '"'
    rows, _ = _sample(lines, separator, quote, SAMPLE_ROWS)
    if not rows:
        cause = "opens a quote that it never closes" if quote and quote in "".join(lines) else "is empty"
        raise DataError(f"{source} {cause}. Export the table again.")

    require_width(max(len(cells) for _, cells in rows), source)
    top, header = _header_position(rows, expected), options.header is not False
    if top is None:
        top = _first_full_row(rows)
        if options.header is None:
            by_position = any(re.fullmatch(r"column\d+", name) for name in expected)
            numbers = sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in rows[top][1])
            header = not by_position and 2 * numbers <= len(rows[top][1])
        if not header:  # a sparse first row is still a row
            top = next(index for index, (_, cells) in enumerate(rows) if len(cells) == len(rows[top][1]))
    elif options.header is None:
        _refuse_data_as_header(rows[top:], expected, source)
    before, cells = rows[top]
    decimal = options.decimal or _decimal_mark(rows[top:], separator)
    return Layout(
        separator,
        quote,
        names=_names(cells if header else [""] * len(cells), source),
        skip=before,
        first_row=tuple(map(str.strip, cells)),
        has_header=header,
        titles=tuple(lines[line].strip() for line, _ in rows[:top]),
        decimal=decimal,
        points_in_doubt=not decimal and separator != "," and _mixes_thousands(rows[top + header :]),
        padded=bool(quote) and _is_padded(lines, separator, quote),
    )


def _is_padded(lines: list[str], separator: str, quote: str) -> bool:
    text = "".join(lines[:SAMPLE_ROWS])
    return text.count(f"{separator} {quote}") > text.count(separator + quote) + text.count(f"\n{quote}")
