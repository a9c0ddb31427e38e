"""What `worker`, `proxy`, `gateway` and `fleet` share."""

import functools
import signal
import sys
from typing import Any

import click

from ..streams import logs
from .options import Command, env_option, kafka_options, with_options
from .topic_options import topic_options

_OPTIONS = (
    env_option(
        "--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info"
    ),
    env_option(
        "--log-format",
        type=click.Choice(["text", "json"]),
        help="By default, text on a terminal and JSON elsewhere.",
    ),
    topic_options,
    kafka_options,
)


def service_options(command: Command) -> Command:
    """Set up logging from its flags, and pass the command a `connection` and a `layout`."""

    @functools.wraps(command)
    def with_logs(log_level: str, log_format: logs.Format | None, **rest: Any) -> Any:
        signal.signal(signal.SIGTERM, lambda _, __: sys.exit(0))  # the command imports slowly
        logs.configure(log_level, log_format)
        return command(**rest)

    return with_options(_OPTIONS, with_logs)
