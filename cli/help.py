"""`--help` with a command's own options first, and Kafka's set apart."""

import re
from functools import partial

import click

from ..client.connection import KAFKA_SETTINGS

_KAFKA_TITLE = "Kafka (each also as a variable, such as LOOPWARDEN_BROKER)"


def with_tidy_help(command: click.Command) -> click.Command:
    if isinstance(command, click.Group):
        for each in command.commands.values():
            with_tidy_help(each)
    else:
        command.format_options = partial(_format_options, command)
    return command


def _format_options(
    command: click.Command, ctx: click.Context, formatter: click.HelpFormatter
) -> None:
    options = [each for each in command.get_params(ctx) if isinstance(each, click.Option)]
    kafka = [each for each in options if each.name in KAFKA_SETTINGS]
    if len(kafka) < len(KAFKA_SETTINGS):
        kafka = []
    own = [each for each in options if each not in kafka]
    for title, group in ("Options", own), (_KAFKA_TITLE, kafka):
        if rows := [row for each in group if (row := _row(each, ctx, variable=group is own))]:
            with formatter.section(title):
                formatter.write_dl(rows, col_max=24)


def _row(option: click.Option, ctx: click.Context, variable: bool) -> tuple[str, str] | None:
    """An option's line of help. It leaves out a number's range, which the error message gives."""
    if (record := option.get_help_record(ctx)) is None:
        return None
    extra = option.get_help_extra(ctx)
    notes = [f"default: {extra['default']}"] if "default" in extra else []
    notes += ["required"] if option.required else []
    notes += extra.get("envvars", ()) if variable else ()
    text = f"{option.help or ''} [{'; '.join(notes)}]" if notes else option.help or ""
    return re.sub(r"\w+ RANGE$", "N", record[0]), text.strip()
