"""Some rows of a table, as Arrow arrays that remember where they came from."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Protocol, Self

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.base.errors import DataError
from fastlinear.readers.arrow import Cells, from_numpy
from fastlinear.readers.options import ReadOptions

MOST_TABLE_COLUMNS = 100_000


def require_width(count: int, source: str) -> None:
    if count > MOST_TABLE_COLUMNS:
        raise DataError(
            f"{source} has {count:,} columns, and the limit for a table is {MOST_TABLE_COLUMNS:,}. "
            "Pass so many as a matrix, or as LIBSVM text."
        )


@lru_cache(2**16)
def name_key(name: str) -> str:
    """Return what two spellings of a column's name share: all but letter case and spacing."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def shown(text: object, limit: int = 60) -> str:
    """Quote users' text for a message, cut short and with control characters escaped."""
    text = str(text)
    return repr(text if len(text) <= limit else text[: limit - 3] + "...")


def find_column(name: str, columns: Collection[str], source: str, cure: str = "Check the name.") -> str:
    """Return the column of this name, or else the only one that differs from it in case or spacing."""
    name = str(name)
    if name in columns:
        return name
    matches = [column for column in columns if name_key(column) == name_key(name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise DataError(
            f"{source}: {shown(name)} could be {' or '.join(map(shown, matches))}. Spell it exactly."
        )
    listed = ", ".join(shown(column, 30) for column in list(columns)[:20]) + ", ..." * (len(columns) > 20)
    close = difflib.get_close_matches(name, columns, 1, 0.75)
    cure = f"Did you mean {shown(close[0])}?" if close else cure
    raise DataError(f"{source} has no column {shown(name)}. Its columns are {listed}. {cure}")


class Origin(Protocol):
    @property
    def name(self) -> str: ...

    def place(self, row: int) -> str:
        """Word the position of a row, which is counted from 0."""
        ...


@dataclass(frozen=True)
class Named:
    """The origin of rows that have no line numbers."""

    name: str
    first: int = 1

    def place(self, row: int) -> str:
        return f"{self.name}, row {row + self.first}" + ("" if self.first else " (counting from 0)")


@dataclass(eq=False)
class Batch:
    """Rows of one file or frame. Cells of a CSV file are strings, just as written."""

    columns: dict[str, Cells]
    rows: Array  # the position of each row in its file or frame
    origin: Origin
    options: ReadOptions
    typed: bool = True  # False where the format cannot tell the number 1 from the string "1"
    points_in_doubt: bool = False  # then 1.234 may have a thousands mark
    memo: dict[Any, Any] = field(default_factory=dict)  # parsed cells, kept from one pass for the next

    def __len__(self) -> int:
        return self.rows.size

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"memo": {}}

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(name_key(name), []).append(name)
        return names

    def _find(self, name: str) -> str:
        if name in self.columns:
            return name
        return find_column(name, self._by_key.get(name_key(name), self.columns), self.origin.name)

    def column(self, name: str) -> Cells:
        """Return a column's cells, matching its name as `find_column` does."""
        return self.columns[self._find(name)]

    def has(self, name: str) -> bool:
        return name_key(name) in self._by_key

    def require(self, names: Collection[str]) -> None:
        """Make sure that each of these names has a column of its own."""
        users: dict[str, str] = {}
        for name in names:
            if (other := users.setdefault(self._find(name), name)) != name:
                raise DataError(
                    f"{self.origin.name} has one column for both {shown(other)} and {shown(name)}. "
                    "Add the other, spelt exactly."
                )

    def take(self, chosen: Array | slice) -> Self:
        """Return the rows that a slice, a mask or an array of positions picks."""
        if isinstance(chosen, slice):
            columns = {name: cells[chosen] for name, cells in self.columns.items()}
        else:
            positions = from_numpy(np.flatnonzero(chosen) if chosen.dtype == np.bool_ else chosen)
            columns = {name: cells.take(positions) for name, cells in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[chosen], memo={})

    def pieces(self, most_rows: int, most_bytes: int) -> Iterator[Self]:
        """Cut the batch into equal slices of at most so many rows, and about so many bytes in a column."""
        size = max((cells.nbytes for cells in self.columns.values()), default=0)
        count = min(len(self), max(-(-len(self) // most_rows), -(-size // most_bytes)))
        for index in range(count):
            yield self.take(slice(len(self) * index // count, len(self) * (index + 1) // count))

    def remember[T](self, key: Any, parse: Callable[[], T]) -> T:
        if key not in self.memo:
            self.memo[key] = parse()
        return self.memo[key]

    def fault(self, name: str, row: int | np.integer, cause: str) -> DataError:
        """Return an error that names a cell and goes on with `cause`, such as "is not a number"."""
        cell = self.column(name)[int(row)].as_py()
        subject = "the empty cell" if cell is None or cell == "" else shown(cell)
        return DataError(f"{self.origin.place(int(self.rows[row]))}, column {shown(name)}: {subject} {cause}")
