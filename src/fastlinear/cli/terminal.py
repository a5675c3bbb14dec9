"""Results go to standard output and everything else to standard error. Users' text stays text in both."""

import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
lazy import ast
lazy import json
lazy import shlex

import click
lazy from numba.core import event
lazy from rich.cells import cell_len

from fastlinear.base.wording import printable

COLOURS = frozendict(Error="red", Warning="yellow")
ARGUMENT = re.compile(r"""(?<![\w'"])(\w+)=(\[.*?\]|\(.*?\)|'.*?'|True|False|\d+(?:\.\d+)?)""")


def tell(message: object, *, label: str = "") -> None:
    """Write a note, warning or error to standard error."""
    prefix = click.style(f"{label}: ", COLOURS[label], bold=True) if label else ""
    lines = "\n  ".join(map(printable, _in_options(str(message)).split("\n")))
    click.echo(prefix + lines, sys.stderr)  # looked up now, since a progress bar stands in for it


def _in_options(message: str) -> str:
    """Respell the Python arguments in a message, such as decimal=',', as this command's options."""
    context = click.get_current_context(silent=True)
    if context is None:
        return message
    command = context.command
    if isinstance(command, click.Group) and context.invoked_subcommand:
        command = command.get_command(context, context.invoked_subcommand) or command
    options = {option.name: option for option in command.params if isinstance(option, click.Option)}

    def respell(match: re.Match[str]) -> str:
        if (option := options.get(match[1])) is None:
            return match[0]
        try:
            value = ast.literal_eval(match[2])
        except ValueError, SyntaxError:
            return match[0]
        if isinstance(value, bool):
            return (option.opts if value else option.secondary_opts or option.opts)[-1]
        items = value if isinstance(value, list | tuple) else [value]
        return " ".join(f"{option.opts[-1]} {shlex.quote(str(item))}" for item in items)

    if (subject := re.match(r"\w+(?= must |, unless)", message)) and subject[0] in options:
        message = options[subject[0]].opts[-1] + message[subject.end() :]
    return ARGUMENT.sub(respell, message)


def show_json(fields: Mapping[str, Any]) -> None:
    """Print one object of strict JSON, in which a number that is not finite is null."""
    plain = json.loads(json.dumps(fields, default=str), parse_constant=lambda _: None)
    click.echo(json.dumps(plain))


def show_fields(fields: Mapping[str, object], *, after_blank: bool = False) -> None:
    """Print names and values, a pair to a line."""
    click.echo(nl=after_blank)
    width = max(map(len, fields))
    for name, value in fields.items():
        click.echo(f"{click.style(name.ljust(width), bold=True)}  {printable(_cell(value))}")


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, after_blank: bool = False) -> None:
    """Print aligned columns. Lines are never wrapped, so they can be searched."""
    if not (rows := list(rows)):
        return
    numeric = [isinstance(value, int | float) for value in rows[0]]
    lines = [[printable(_cell(value), 70) for value in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    click.echo(nl=after_blank)
    for index, line in enumerate(lines):
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        cells = (
            gap + cell if right else cell + gap for cell, gap, right in zip(line, gaps, numeric, strict=True)
        )
        click.secho("  ".join(cells).rstrip(), bold=index == 0)


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "undefined" if math.isnan(value) else f"{value:.6g}"
    return f"{value:,}" if type(value) is int else value


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """Explain the wait, once, if a kernel turns out not to be in the disk cache."""

    class Announcer(event.Listener):
        told = False

        def on_start(self, compilation: Any) -> None:
            if not self.told:
                self.told = True
                if compilation.data["dispatcher"].stats.cache_path:
                    tell("Compiling kernels for this machine. Later runs reuse them and start at once.")
                else:
                    tell("Compiling kernels. To keep them, set NUMBA_CACHE_DIR to a writable folder.")

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield
