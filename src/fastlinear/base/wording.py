"""Users' text and our numbers, made fit to show."""

import re
from collections.abc import Iterable

# Control characters, and the marks that reorder a line. A terminal would obey them.
_COMMANDS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object, longest: int | None = None) -> str:
    r"""Return one line that a terminal will only display, shortened in the middle to `longest` characters.

    >>> printable("\x1b[2Jage")
    '\\x1b[2Jage'
    """
    line = _COMMANDS.sub(lambda match: ascii(match[0])[1:-1], str(text))
    if longest is None or len(line) <= longest:
        return line
    return f"{line[: longest // 2]}…{line[-((longest - 1) // 2) :]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[object], most: int = 8) -> str:
    """Join the first few items with commas, and count the rest."""
    items = list(items)
    shown = ", ".join(printable(item, 60) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
