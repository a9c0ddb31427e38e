"""The options of commands that create topics."""

import functools
from typing import Any

import click

from .options import Command, env_option, with_options

_OPTIONS = (
    env_option(
        "--partitions", type=click.IntRange(1, 10_000), help="Of the events topic; 8 if it is new."
    ),
    env_option(
        "--replication", type=click.IntRange(1, 100), help="For new topics, up to 3 by default."
    ),
    env_option(
        "--retention-hours",
        type=click.FloatRange(0.01, 1e6),
        help="How long Kafka keeps events and decisions; 168 for new topics.",
    ),
)


def topic_options(command: Command) -> Command:
    """Add the topic flags, and pass them to the command as one `layout`."""

    @functools.wraps(command)
    def with_layout(
        partitions: int | None, replication: int | None, retention_hours: float | None, **rest: Any
    ) -> Any:
        from ..client.topics import Layout

        return command(layout=Layout(partitions, replication, retention_hours), **rest)

    return with_options(_OPTIONS, with_layout)
