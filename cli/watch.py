"""`loopwarden watch`"""

from collections.abc import Callable

import click

from ..client.connection import Connection
from ..schemas.decisions import Decision
from .options import TEXT, json_option, kafka_options
from .terminal import err, print_decision


@click.command("watch")
@click.option(
    "--from-beginning", is_flag=True, help="Start with the decisions that Kafka has kept."
)
@click.option("--shadow", is_flag=True, help="Follow the decisions made in shadow mode instead.")
@click.option(
    "--agent", "agents", type=TEXT, multiple=True, metavar="GLOB", help="Only these agents."
)
@click.option(
    "--session", "sessions", type=TEXT, multiple=True, metavar="GLOB", help="Only these sessions."
)
@json_option
@kafka_options
def command(
    from_beginning: bool,
    shadow: bool,
    agents: tuple[str, ...],
    sessions: tuple[str, ...],
    as_json: bool,
    connection: Connection,
) -> None:
    """Follow the decisions as they are made, each once."""
    from ..client.filters import DecisionFilter
    from .signals import run_until_signalled

    wanted = DecisionFilter(agents or None, sessions or None)
    run_until_signalled(_watch(connection, from_beginning, shadow, wanted, as_json))


async def _watch(
    connection: Connection,
    from_beginning: bool,
    shadow: bool,
    wanted: Callable[[Decision], bool],
    as_json: bool,
) -> None:
    from contextlib import aclosing

    from ..client.control import follow

    topic = connection.topics.shadow if shadow else connection.topics.control
    said: set[str] = set()

    def say(message: str) -> None:
        if message not in said:
            said.add(message)
            err.print(message, style="dim", soft_wrap=True)

    decisions = follow(
        connection,
        from_beginning=from_beginning,
        shadow=shadow,
        on_live=lambda: say(f"Watching {topic}; Ctrl-C ends it"),
        on_wait=lambda cause: say(f"Waiting for Kafka at {connection.broker}: {cause}"),
    )
    async with aclosing(decisions):
        async for received in decisions:
            if wanted(received.decision):
                print_decision(received.decision, as_json)
