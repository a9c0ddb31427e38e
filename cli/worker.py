"""`loopwarden worker`"""

import signal
import sys
from typing import TYPE_CHECKING, Literal

import click

from ..client.connection import Connection
from ..schemas.errors import InvalidPolicy
from .layout import layout_options
from .options import POLICY_HELP, env_option, kafka_options, log_format_option, log_level_option

if TYPE_CHECKING:
    from ..client.topics import Layout


@click.command("worker")
@env_option(
    "--policy", default="default", metavar="FILE", help=f"{POLICY_HELP} Reloaded when it changes."
)
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    envvar="LOOPWARDEN_WORKER_PORT",
    show_envvar=True,
    help="Serve /metrics, /healthz and /readyz on this port.",
)
@env_option("--host", default="127.0.0.1", help="The address that --port binds to.")
@click.option(
    "--totals/--no-totals",
    default=True,
    envvar="LOOPWARDEN_TOTALS",
    show_envvar=True,
    help="Report totals and patterns, which `loopwarden fleet` needs.",
)
@env_option(
    "--checkpoint-seconds",
    type=click.FloatRange(0.1, 3600),
    default=5.0,
    help="How often to save state and commit offsets.",
)
@env_option(
    "--session-timeout",
    type=click.FloatRange(3, 1800),
    default=10.0,
    help="Seconds before the others take over from a worker that has died.",
)
@env_option(
    "--stall-seconds",
    type=click.FloatRange(5, 86_400),
    default=120.0,
    help="Exit after this long without progress, unless Kafka is away.",
)
@log_level_option
@log_format_option
@layout_options
@kafka_options
def command(
    connection: Connection,
    layout: "Layout",
    policy: str,
    port: int | None,
    host: str,
    totals: bool,
    log_level: str,
    log_format: Literal["text", "json"] | None,
    **timings: float,
) -> None:
    """Judge events and publish decisions; start more to scale out.

    Creates the topics that are missing, and waits for Kafka if it is not there yet.
    """
    signal.signal(signal.SIGTERM, lambda _number, _frame: sys.exit(0))  # Faust imports slowly
    from ..streams import logs
    from ..streams.faust_adapter import Settings, serve
    from ..streams.worker.reloading import PolicyWatcher
    from ..streams.worker.service import run_worker

    try:
        policies = PolicyWatcher(policy)
    except InvalidPolicy as error:
        raise click.BadParameter(str(error), param_hint="'--policy'") from None
    logs.configure(log_level, log_format)
    settings = Settings(replication=layout.replication, **timings)
    address = (host, port) if port else None
    serve(run_worker(connection, policies, layout, settings, address, totals))
