"""`loopwarden doctor`"""

import socket
from typing import TYPE_CHECKING, get_args
from urllib.parse import urlsplit

import click
import msgspec
from rich.text import Text

from ..client.connection import Connection
from ..schemas.policy import Policy
from ..schemas.text import printable
from .options import (
    GATEWAY_URL,
    PolicyType,
    TimeType,
    UrlType,
    env_option,
    json_option,
    kafka_options,
)
from .terminal import ago, out, print_json_line

if TYPE_CHECKING:
    from ..streams.doctor import Check

_MOST_SHOWN = 10  # of one subject
_STYLES = {"problem": "bold red", "note": "yellow", "ok": "green"}  # the worst first


@click.command("doctor")
@env_option("--url", type=UrlType(), help=f"A gateway to probe; with `up`, {GATEWAY_URL}.")
@env_option("--token", help="The gateway's. Prefer the variable: flags show in process lists.")
@env_option("--policy", type=PolicyType(), help="Check this policy, and that the workers have it.")
@click.option("--since", type=TimeType(), default="24h", help="Look at what came since then.")
@click.option(
    "--last",
    type=click.IntRange(1),
    default=20_000,
    help="Read at most this many records of each partition.",
)
@click.option(
    "--wait",
    type=click.FloatRange(0.1, 3600),
    default=10.0,
    metavar="SECONDS",
    help="How long to wait for each answer.",
)
@json_option
@kafka_options
def command(
    connection: Connection,
    url: str | None,
    token: str | None,
    policy: Policy | None,
    since: float,
    last: int,
    wait: float,
    as_json: bool,
) -> None:
    """Prove that events are judged, and name what is silently unguarded.

    The probes that it sends raise no alert and count in no total. Exits with 1 if it finds a
    problem.
    """
    import asyncio

    from ..streams.doctor import Target, diagnose

    kafka, url = _addresses(connection, url)
    target = Target(
        connection=kafka,
        url=url,
        token=token,
        policy=policy,
        since=since,
        last=last,
        wait_seconds=wait,
    )
    checks = _in_order(asyncio.run(diagnose(target)))
    if as_json:
        for check in checks:
            print_json_line(msgspec.json.encode(check))
    else:
        _print(checks)
    raise click.exceptions.Exit(any(check.result == "problem" for check in checks))


def _addresses(connection: Connection, url: str | None) -> tuple[Connection | None, str | None]:
    """The default addresses are those of `loopwarden up`, so they are tried only together."""
    if connection != Connection():
        return connection, url
    if url is None:
        default = urlsplit(GATEWAY_URL)
        return connection, GATEWAY_URL if _listens(default.netloc) else None
    from ..streams.web import is_loopback

    is_local = is_loopback(urlsplit(url).hostname or "") and _listens(connection.broker)
    return connection if is_local else None, url


def _listens(address: str) -> bool:
    host, _, port = address.rpartition(":")
    with socket.socket() as link:
        return link.connect_ex((host, int(port))) == 0


def _in_order(checks: "list[Check]") -> "list[Check]":
    from ..streams.doctor.checks import Subject

    subjects, results = get_args(Subject), [*_STYLES]
    return sorted(checks, key=lambda c: (subjects.index(c.subject), results.index(c.result)))


def _print(checks: "list[Check]") -> None:
    for subject in dict.fromkeys(check.subject for check in checks):
        some = [check for check in checks if check.subject == subject]
        for check in some[:_MOST_SHOWN]:
            text = printable(check.text) + (f" ({ago(check.last_at)})" if check.last_at else "")
            label = (f"{check.result:<8}", _STYLES[check.result]), (f"{subject:<9}", "bold")
            out.print(Text.assemble(*label, text), soft_wrap=True)
            if check.advice:
                out.print(f"{'':<17}{check.advice}", style="dim", soft_wrap=True)
        if more := len(some[_MOST_SHOWN:]):
            out.print(f"{'':<17}and {more:,} more; --json lists them all")
