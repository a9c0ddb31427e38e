"""What `stop` and `pardon` share: send an operator's command, and show what came of it."""

import uuid

import click

from ..client.connection import Connection
from ..schemas.decisions import Action
from ..schemas.text import printable
from ..schemas.wire import event_from
from .options import TEXT, Command, json_option, kafka_options, with_options
from .terminal import err, print_decision

_OPTIONS = (
    click.argument("session", type=TEXT),
    click.option("--reason", type=TEXT, help="Why; it goes into the decision."),
    click.option(
        "--wait",
        type=click.FloatRange(0, 3600),
        default=3.0,
        metavar="SECONDS",
        help="How long to wait for the decision.",
    ),
    json_option,
    kafka_options,
)


def operator_options(command: Command) -> Command:
    return with_options(_OPTIONS, command)


def send_command(
    kind: str,
    expected: Action,
    otherwise: str,
    *,
    session: str,
    reason: str | None,
    wait: float,
    as_json: bool,
    connection: Connection,
) -> None:
    """`otherwise` says why a worker might decide nothing."""
    import asyncio

    from ..client.operator_commands import publish_and_wait

    event = {"type": kind, "session_id": session, "id": uuid.uuid4().hex, "reason": reason}
    decision = asyncio.run(publish_and_wait(connection, event_from(event), expected, wait))
    err.print(
        f"Sent a {kind} for {printable(session)} to {connection.topics.events}", soft_wrap=True
    )
    if decision:
        print_decision(decision, as_json)
        if decision.seq == 0 and decision.agent is None:
            err.print("No run with this id was under way; is it spelt right?", style="yellow")
    elif wait:
        cause = f"{otherwise}, or no worker has read it yet"
        err.print(f"No decision in {wait:g} s: {cause}", style="yellow", soft_wrap=True)
