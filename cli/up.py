"""`loopwarden up`"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..client.connection import Connection
from ..client.pricing import Prices
from .local import StartupProgress, check_forever, data_dir_option, notice, until_signalled
from .options import (
    GATEWAY_URL,
    PORT,
    PolicyType,
    env_option,
    reloaded_policy_option,
    upstream_option,
)
from .reading import prices_option

if TYPE_CHECKING:
    from ..streams.stack import Stack


@click.command("up")
@upstream_option(required=False)
@data_dir_option
@reloaded_policy_option
@prices_option
@env_option("--prefix", default=Connection.prefix, help="Names the topics and groups.")
@click.option("--port", "kafka", type=PORT, help="Kafka's port; 9092 if that is free.")
@click.option("--gateway-port", "gateway", type=PORT, help="4318 if that is free.")
@click.option("--dashboard-port", "dashboard", type=PORT, help="8321 if that is free.")
@click.option("--proxy-port", "proxy", type=PORT, help="4319 if that is free.")
def command(
    upstream: str | None,
    data_dir: Path,
    policy: str,
    prices: str | None,
    prefix: str,
    **ports: int | None,
) -> None:
    """Run everything on this machine, for your own agents.

    Starts Apache Kafka, a worker, the gateway and the fleet app with its dashboard, all on
    loopback, and with --upstream the model proxy. Events, sessions and decisions are kept
    between runs.
    """
    if ports["proxy"] and not upstream:
        raise click.UsageError("--proxy-port needs --upstream")
    PolicyType().convert(policy, None, None)  # a mistake should not have to wait for Kafka
    Prices.load(prices)
    with until_signalled(), StartupProgress() as progress:
        from ..streams.stack import Ports, Stack

        with Stack(
            data_dir,
            ports=Ports(**ports),
            prefix=prefix,
            policy=policy,
            upstream=upstream,
            env=os.environ | ({"LOOPWARDEN_PRICES": prices} if prices else {}),
            on_progress=progress,
            on_notice=notice,
        ) as stack:
            progress.done()
            notice(_directions(stack))
            check_forever(stack.supervise)


def _directions(stack: "Stack") -> str:
    settings = (
        ("BROKER", stack.connection.broker, Connection.broker),
        ("PREFIX", stack.connection.prefix, Connection.prefix),
        ("URL", stack.gateway_url, GATEWAY_URL),
    )
    unusual = [f"LOOPWARDEN_{name}={value}" for name, value, usual in settings if value != usual]
    export = f"  export {' '.join(unusual)}\n" if unusual else ""
    proxy = (
        stack.proxy_url and f"  Proxy      {stack.proxy_url}  (in place of the upstream's URL)\n"
    )
    return f"""\
Loopwarden is up. Ctrl-C stops it.

{proxy or ""}\
  Dashboard  {stack.dashboard_url}
  Gateway    {stack.gateway_url}  (JSON events, OTLP traces and CLI hooks)
  Kafka      {stack.connection.broker}
  Data, logs {stack.data_dir}

In another terminal:

{export}\
  loopwarden watch        # follow the decisions
  loopwarden send FILE    # publish events or a transcript
  loopwarden doctor       # find what is not guarded
"""
