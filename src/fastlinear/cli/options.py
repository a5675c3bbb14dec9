"""Options that several commands share. An option that is not given stays out of the call that it is for."""

from collections.abc import Callable, Mapping
from typing import Any

import click

type Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, (), {})}


class Sectioned(click.Command):
    """A command whose help lists its options under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def section(title: str, *options: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        together(*options)(function)
        for parameter in function.__click_params__[-len(options) :]:
            parameter.section = title
        return function

    return decorate


def column(*names: str, help: str, multiple: bool = False) -> Decorator:
    return click.option(*names, metavar="COL", multiple=multiple, help=help)


def number(*names: str, help: str) -> Decorator:
    return click.option(*names, type=float, metavar="X", help=help)


def crosses(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> tuple[Any, ...]:
    """Read A,B as columns, and anything else as the letters of two namespaces."""
    return tuple(tuple(text.split(",")) if "," in text else text for text in texts)


model_argument = click.argument("model_path", metavar="MODEL", type=click.Path(exists=True, dir_okay=False))
data_argument = click.argument("data", nargs=-1, required=True, type=click.Path(readable=False))
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
threads_option = click.option(
    "--threads", "n_jobs", type=int, metavar="N", help="[default: the usable cores]"
)

cluster_option = click.option(
    "--cluster", "client", metavar="local|ADDRESS", help="Work on this Dask cluster, or on one started here."
)

reading_options = section(
    "Reading a table, where the file cannot tell",
    click.option(
        "--header/--no-header", default=None, help="Without a header, columns are column0, column1, ..."
    ),
    click.option("--separator", metavar="CHAR", help="Such as ';' or tab."),
    click.option("--quote", metavar="CHAR", help="'' if quotes are plain text."),
    click.option("--encoding", metavar="NAME", help="Such as cp1252 or utf-16.  [default: utf-8]"),
    click.option("--decimal", metavar="MARK", help="'.' or ','."),
    click.option("--day-first/--month-first", default=None, help="How to read 01/02/2024."),
    click.option(
        "--missing", multiple=True, metavar="TEXT", help="Replaces the usual markers, such as NA and ?."
    ),
)
