"""How the features of sparse text map to columns. A model stores one of these. Nothing here loads numba."""

import re
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from fastlinear.base.errors import SettingsError

MOST_BITS = 28


@dataclass(frozen=True)
class Libsvm:
    """Index i is column i - base. Indices outside the columns are features that the model never saw.

    While `base` is None, an index is its own column. While `n_columns` is None, no index is too high.
    """

    name: ClassVar[str] = "LIBSVM"
    base: int | None = None
    n_columns: int | None = None

    def settled(self, lowest: int, highest: int) -> Libsvm:
        """Fill in what is open from the lowest and highest index of the training data."""
        base = min(lowest, 1) if self.base is None else self.base
        return Libsvm(base, max(highest + 1 - base, 0) if self.n_columns is None else self.n_columns)

    def feature_name(self, column: int) -> str:
        return str(column + (self.base or 0))


@dataclass(frozen=True)
class VowpalWabbit:
    """Names are hashed to 2**bits columns. A cross is the first letters of two namespaces, or : for any."""

    name: ClassVar[str] = "Vowpal Wabbit"
    bits: int = 20
    crosses: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "crosses", tuple(sorted(set(self.crosses))))
        if not isinstance(self.bits, int) or not 1 <= self.bits <= MOST_BITS:
            raise SettingsError(f"bits must be a whole number from 1 to {MOST_BITS}, not {self.bits!r}.")
        for cross in self.crosses:
            if len(cross) != 2:
                raise SettingsError(
                    f"A cross is the first letters of two namespaces, such as 'ua', not {cross!r}."
                )

    @property
    def n_columns(self) -> int:
        return 2**self.bits

    def feature_name(self, column: int) -> str:
        return f"hash {column}"


type TextFormat = Libsvm | VowpalWabbit


def format_document(text_format: TextFormat) -> dict[str, Any]:
    return {"name": text_format.name, **asdict(text_format)}


def format_from(document: dict[str, Any]) -> TextFormat:
    kind: Any = {Libsvm.name: Libsvm, VowpalWabbit.name: VowpalWabbit}[document["name"]]
    return kind(**{key: value for key, value in document.items() if key != "name"})


def format_of(text: bytes) -> TextFormat | None:
    """Tell the formats apart by the first line that has a bar or a colon outside a comment."""
    found = re.search(rb"(?:^|[\r\n])[^#|:\r\n]*+(?:(:[^#|\r\n]*+\||\|)|:)", text)
    return None if not found else VowpalWabbit() if found[1] else Libsvm()
