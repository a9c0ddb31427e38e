"""The entry point. A command's module is imported only when that command is used."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from ..schemas.errors import LoopwardenError
from .help import with_tidy_help

# Each name is a module of this package that defines `command`.
COMMANDS = {
    "Try it": ("demo", "up"),
    "Past runs": ("replay", "convert", "tune", "estimate", "patterns"),
    "Services": ("broker", "worker", "proxy", "gateway", "fleet"),
    "Operate": (
        *("send", "watch", "status", "doctor", "report", "stop", "pardon"),
        *("budget", "enforcement", "policy", "hooks", "topics"),
    ),
    "Bounded loops": ("run", "resume", "checkpoints"),
}


class _Commands(click.Group):
    def main(self, *arguments: Any, **settings: Any) -> Any:
        """Output is UTF-8 in every locale, as the files are."""
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="surrogateescape")
        return super().main(*arguments, **settings)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in COMMANDS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return with_tidy_help(import_module(f".{cmd_name}", __package__).command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in COMMANDS.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            rows = [(f"{n:<11}", c.get_short_help_str(200)) for n, c in commands.items() if c]
            with formatter.section(title):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except LoopwardenError as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="loopwarden")
def main() -> None:
    """Watch AI agents from outside, and stop the ones that are stuck in a loop.

    New here? Try `loopwarden demo`, or `loopwarden replay FILE` on a transcript of your own.
    """
