"""What the user says about a table's columns. All else is inferred."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from fastlinear.base.errors import SettingsError
lazy from fastlinear.features.kind import Feature

type Task = Literal["classification", "regression"]
type Names = Sequence[str]


def _names(names: Names | str | None) -> tuple[str, ...]:
    return () if names is None else (str(names),) if isinstance(names, str | int) else tuple(map(str, names))


@dataclass(frozen=True)
class FeatureSpec:
    """Roles and kinds of columns. Where several names are taken, so is a single one."""

    target: str
    task: Task | None = None  # None: two values or any non-numbers mean classes
    weight: str | None = None
    offset: str | None = None
    exposure: str | None = None  # its logarithm is added to the offset
    drop: Names = ()
    numeric: Names = ()
    categorical: Names = ()
    text: Names = ()
    dates: Names = ()
    bins: Mapping[str, int] = field(default_factory=dict)  # column -> number of quantile bins
    crosses: Sequence[Names] = ()  # each is two or more columns, whose combinations become categories
    char_ngrams: int = 0  # text also gets runs of this many characters
    case_sensitive: bool = False  # never take "PARIS" for "Paris"
    features: Sequence[Feature] | None = None  # exactly these kinds, with nothing inferred

    def __post_init__(self) -> None:
        for option in "drop", "numeric", "categorical", "text", "dates":
            object.__setattr__(self, option, _names(getattr(self, option)))
        object.__setattr__(self, "crosses", tuple(map(_names, self.crosses or ())))
        if not isinstance(self.bins or {}, Mapping):
            raise SettingsError(f"bins must map columns to counts, such as {{'age': 10}}, not {self.bins!r}.")
        object.__setattr__(self, "bins", dict(self.bins or {}))
        for column, count in self.bins.items():
            if count not in range(2, 1001):
                raise SettingsError(f"bins for {column!r} must be from 2 to 1000, not {count!r}.")
        for cross in self.crosses:
            if len(cross) < 2:
                raise SettingsError(f"A cross takes two or more columns, such as ('a', 'b'), not {cross!r}.")
        if self.char_ngrams not in range(9):
            raise SettingsError(f"char_ngrams must be from 0 to 8, not {self.char_ngrams!r}.")
        if self.task not in (None, "classification", "regression"):
            raise SettingsError(f"task must be 'classification' or 'regression', not {self.task!r}.")
