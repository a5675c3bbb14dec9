"""The fastlinear command. Each subcommand is the function of its own name in the file of its own name."""

from importlib import import_module
from typing import Any

import click

from fastlinear.base.release import VERSION
from fastlinear.cli.process import own_process, plain_failures

COMMANDS = (
    "train",
    "predict",
    "evaluate",
    "inspect",
    "export",
    "online",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand:
            raise click.NoSuchCommand(args[0], possibilities=COMMANDS, ctx=ctx) from None

    def invoke(self, ctx: click.Context) -> Any:
        with plain_failures():
            return super().invoke(ctx)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(VERSION)
def fastlinear() -> None:
    """Train regularised linear models fast, and prove each answer with a duality gap.

    \b
      fastlinear train penguins.csv --target species -o penguins.model
      fastlinear predict penguins.model new.csv -o predictions.csv

    Exit status: 0 done, 2 bad input or usage, 3 the model was saved but is not certified.
    """


def main() -> None:
    with own_process():
        fastlinear(prog_name="fastlinear")
