"""What a table's contents cannot tell about how to read it."""

import codecs
from dataclasses import dataclass

from fastlinear.base.errors import SettingsError


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. None means that the file decides."""

    header: bool | None = None  # without one, columns are named column0, column1, ...
    separator: str | None = None
    quote: str | None = None  # "" where quotes are plain text
    encoding: str = "utf-8"
    decimal: str | None = None  # "." or ","; the other one may then mark thousands
    day_first: bool | None = None  # whether 01/02/2024 is in February
    missing: tuple[str, ...] | None = None  # replaces the usual markers; an empty cell is always missing

    def __post_init__(self) -> None:
        if self.separator in ("\\t", "tab"):
            object.__setattr__(self, "separator", "\t")
        if self.missing is not None:
            markers = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
            object.__setattr__(self, "missing", tuple(str(marker).strip() for marker in markers))
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '\r\n\0"'):
            raise SettingsError(f"separator must be one character, such as ';', not {self.separator!r}.")
        if self.quote not in (None, "", '"', "'"):
            raise SettingsError(f"quote must be a quotation mark, or '' for none, not {self.quote!r}.")
        if self.decimal not in (None, ".", ","):
            raise SettingsError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except LookupError:
            raise SettingsError(f"encoding {self.encoding!r} is unknown. Try 'cp1252' or 'utf-16'.") from None
