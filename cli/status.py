"""`loopwarden status`"""

import time
from typing import TYPE_CHECKING

import click
import msgspec
from rich.table import Table

from ..client.connection import Connection
from ..schemas.text import printable
from .options import json_option, kafka_options
from .terminal import out, print_json_line

if TYPE_CHECKING:
    from ..streams.status import AgentCalls, Status

_MOST_SOURCES = 30


@click.command("status")
@click.option(
    "--last",
    type=click.IntRange(1),
    default=2000,
    help="Count the calls among this many records at the end of each partition.",
)
@json_option
@kafka_options
def command(connection: Connection, last: int, as_json: bool) -> None:
    """Show workers, lag, dead letters and what each agent sends.

    Calls with no arguments cannot be compared, and calls with no session id are rejected.
    """
    import asyncio

    from ..streams.status import read_status

    status = asyncio.run(read_status(connection, last))
    if as_json:
        print_json_line(msgspec.json.encode(status))
        return
    out.print(_summary(status), "")
    out.print(_sources(status.sources) if status.sources else "No calls yet.")
    if (more := len(status.sources) - _MOST_SOURCES) > 0:
        out.print(f"and {more:,} more; --json lists them all")


def _summary(status: "Status") -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_row("Workers", str(status.workers or "none: start one with `loopwarden worker`"))
    worst = max(status.partitions, key=lambda each: each.lag)
    most = f", most in partition {worst.partition} ({worst.lag:,})" if worst.lag else ""
    table.add_row("Lag", f"{status.lag:,} since the last checkpoint{most}")
    table.add_row("Dead letters", f"{status.dead_letters:,}")
    for reason, count in status.dead_letter_reasons.items():
        table.add_row("", f"{count} × {printable(reason)}")
    return table


def _sources(sources: "list[AgentCalls]") -> Table:
    table = Table("Agent", box=None, pad_edge=False)
    for title in ("Calls", "No arguments", "No session id", "Last call"):
        table.add_column(title, justify="right", no_wrap=True)
    for each in sources[:_MOST_SOURCES]:
        shares = (_share(count, each.calls) for count in (each.no_args, each.no_session_id))
        table.add_row(printable(each.source), f"{each.calls:,}", *shares, _ago(each.last_at))
    return table


def _share(part: int, whole: int) -> str:
    return "<1%" if 0 < part < whole / 100 else f"{part / whole:.0%}"


def _ago(moment: float) -> str:
    seconds = max(time.time() - moment, 0)
    units = ((86_400, "d"), (3600, "h"), (60, "min"))
    size, unit = next((each for each in units if seconds >= 2 * each[0]), (1, "s"))
    return f"{seconds // size:.0f} {unit} ago"
