"""A line of CSV for each row of a stream, written as soon as the row has been predicted."""

import csv
import io
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fastlinear.base.arrays import Floats
from fastlinear.base.errors import DataError
from fastlinear.base.wording import printable
lazy from fastlinear.model.output import FORMULA


class LivePredictions:
    """There is no header, so that line n answers row n. `earlier` is a `position` to write on from."""

    def __init__(self, path: str, earlier: Sequence[Any] | None) -> None:
        self.path, self.size = path if path == "-" else str(Path(path).resolve()), 0
        self.file: Any = None  # opened with the first line, so that a run that fails to start erases nothing
        if earlier and earlier[0] == self._name() and Path(path).is_file():
            self.size = earlier[1]
            if Path(path).stat().st_size < self.size:
                raise DataError(
                    f"{path} has lost lines since the last run, so new ones would not match their rows. "
                    "Restore it, or write the remaining predictions to another file."
                )

    def position(self) -> list[Any]:
        return [self._name(), self.size]

    def write(self, numbers: Floats, tags: Sequence[str]) -> None:
        if self.file is None:
            self.file = self._opened()
        if any(tags):
            text = io.StringIO()
            cells = (
                [*(f"{number:.9g}" for number in row), _inert(tag)]
                for row, tag in zip(numbers.tolist(), tags, strict=True)
            )
            csv.writer(text, lineterminator="\n").writerows(row if row[-1] else row[:-1] for row in cells)
            lines = text.getvalue()
        else:
            lines = (
                (",".join(["%.9g"] * numbers.shape[1]) + "\n")
                * len(numbers)
                % tuple(numbers.ravel().tolist())
            )
        try:
            self.size += self.file.write(lines.encode())
            self.file.flush()
        except OSError as error:
            error.filename = "standard output" if self.path == "-" else self.path
            raise

    def close(self) -> None:
        if self.file and self.path != "-":
            with suppress(OSError):  # every line was flushed, so this could only repeat a write's error
                self.file.close()

    def _name(self) -> str:
        return Path(self.path).name  # a model should not disclose its owner's folders

    def _opened(self) -> Any:
        if self.path == "-":
            return sys.stdout.buffer
        if self.size:  # lines after the checkpoint are about to be written again
            os.truncate(self.path, self.size)
        return Path(self.path).open("ab" if self.size else "wb")


def _inert(tag: str) -> str:
    return "'" * bool(re.match(FORMULA, tag)) + printable(tag)
