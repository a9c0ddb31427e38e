"""What `gateway` and `proxy` share: who may call them, and what they let into Kafka."""

from typing import Any

import click

from .options import Command, env_option, with_options
from .reading import prices_option

_OPTIONS = (
    env_option("--host", default="127.0.0.1", help="Any address but loopback needs --token."),
    env_option("--token", help="Clients must send it. Prefer the variable: flags are visible."),
    env_option(
        "--max-body-mib",
        type=click.FloatRange(0.001, 1024),
        default=64,
        help="The largest body, counted after decompression.",
    ),
    env_option(
        "--private", is_flag=True, help="Send Kafka only digests of arguments, outputs and replies."
    ),
    env_option(
        "--redact/--no-redact",
        default=True,
        envvar="LOOPWARDEN_REDACT",
        help="Put digests in the place of secrets.",
    ),
    prices_option,
)


def listener_options(command: Command) -> Command:
    return with_options(_OPTIONS, command)


def listener_settings(
    max_body_mib: float, private: bool, redact: bool, prices: str | None, **others: Any
) -> dict[str, Any]:
    """A service's settings, from its flags."""
    from ..client.pricing import Prices
    from ..client.scrub import Scrubber

    return others | {
        "max_body_bytes": int(max_body_mib * 2**20),
        "scrubber": Scrubber(redact=redact, private=private),
        "prices": Prices.load(prices),
    }
