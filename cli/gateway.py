"""`loopwarden gateway`"""

from typing import TYPE_CHECKING

import click

from ..client.connection import Connection
from ..schemas.policy import Policy
from .options import PORT, PolicyType, env_option
from .reading import prices_option
from .service_options import service_options

if TYPE_CHECKING:
    from ..client.topics import Layout


@click.command("gateway")
@env_option("--port", type=PORT, default=4318, envvar="LOOPWARDEN_GATEWAY_PORT")
@env_option("--host", default="127.0.0.1", help="Any address but loopback needs --token.")
@env_option("--token", help="The bearer token. Prefer the variable: flags show in process lists.")
@env_option(
    "--max-body-mib",
    type=click.FloatRange(0.001, 1024),
    default=64,
    help="The largest body, counted after decompression.",
)
@env_option(
    "--private", is_flag=True, help="Send Kafka only digests of arguments, outputs and replies."
)
@env_option(
    "--redact/--no-redact",
    default=True,
    envvar="LOOPWARDEN_REDACT",
    help="Put digests in the place of secrets.",
)
@env_option(
    "--policy",
    type=PolicyType(),
    default="default",
    help="The workers' policy. Only its `idle_seconds` matters here.",
)
@prices_option
@service_options
def command(
    connection: Connection,
    layout: "Layout",
    port: int,
    host: str,
    token: str | None,
    max_body_mib: float,
    private: bool,
    redact: bool,
    policy: Policy,
    prices: str | None,
) -> None:
    """Take events, OpenTelemetry spans and CLI hooks over HTTP.

    \b
    POST /v1/events      an event, an array of them, or JSON Lines
    POST /v1/traces      OTLP/HTTP, in protobuf or JSON
    POST /v1/hooks/CLI   claude-code, codex or gemini; see `loopwarden hooks`
    GET  /v1/decisions   server-sent events
    GET  /healthz        200 while Kafka is there
    """
    from ..client.pricing import Prices
    from ..client.scrub import Scrubber
    from ..streams.gateway.service import GatewaySettings, run_gateway
    from .signals import run_until_signalled

    settings = GatewaySettings(
        host=host,
        port=port,
        token=token,
        max_body_bytes=int(max_body_mib * 2**20),
        idle_seconds=policy.idle_seconds,
        scrubber=Scrubber(redact=redact, private=private),
        layout=layout,
        prices=Prices.load(prices),
    )
    run_until_signalled(run_gateway(connection, settings))
