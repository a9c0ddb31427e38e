"""`loopwarden report`"""

import asyncio
import time
from pathlib import Path

import click
import msgspec

from ..client.connection import Connection
from ..schemas.budgets import dollars
from ..schemas.text import from_system, printable
from .options import TimeType, kafka_options
from .reading import print_problem
from .terminal import err, out, print_json_line
from .writing import printing, write_whole

_USUAL_PAGE = Path("report.html")


@click.command("report")
@click.option(
    "--since",
    type=TimeType(),
    default="7d",
    help="From this time on, up to 30 days back: ISO 8601, epoch seconds, or an age.",
)
@click.option(
    "--out",
    "target",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help=f"The page to write.  [default: {_USUAL_PAGE}; with --json, none]",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one line of JSON.")
@click.option(
    "--assume-steps",
    type=click.IntRange(0, 10**6),
    metavar="N",
    help="For the estimate: how many more calls and model turns a killed run would have made.",
)
@kafka_options
@printing()
def command(
    since: float,
    target: Path | None,
    as_json: bool,
    assume_steps: int | None,
    connection: Connection,
) -> None:
    """Report spend, stops, reviews and savings, as a page or as JSON.

    It reads the fleet app's history from Kafka, and changes nothing there.
    """
    now = time.time()
    if since > now:
        raise click.BadParameter("that is in the future", param_hint="--since")
    from ..streams.report.figures import moment, report
    from ..streams.report.page import report_html
    from ..streams.report.reading import read_history

    fleet, gaps = asyncio.run(read_history(connection))
    figures = report(fleet, connection.prefix, since, now, assume_steps)
    figures.notes[:0] = gaps
    for note in figures.notes:
        print_problem("warning", note)
    if as_json:
        print_json_line(msgspec.json.encode(figures))
    else:
        stops, cost = figures.stops, dollars(figures.spend.cost_usd)
        out.print(
            f"Since {moment(figures.since)}: {cost} spent; stops: {stops.enforced:,} enforced, "
            f"{stops.shadow:,} in shadow mode, {stops.wrong:,} marked wrong",
            soft_wrap=True,
        )
    if target or not as_json:
        write_whole(target := target or _USUAL_PAGE, report_html(figures))
        err.print(printable(from_system(f"Wrote {target}")), soft_wrap=True)
