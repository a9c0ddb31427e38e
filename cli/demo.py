"""`loopwarden demo`"""

import math
import os
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from .local import Steps, interrupt_on_signals, notice, until_signalled
from .options import json_option
from .terminal import out

if TYPE_CHECKING:
    from ..streams.stack import Stack

UNATTENDED_SECONDS = 45.0  # long enough for the outage to come and go


@click.command("demo")
@click.option(
    "--duration",
    type=click.FloatRange(min=0, min_open=True),
    metavar="S",
    help="Seconds from the fleet's start. By default until Ctrl-C on a terminal, and "
    f"{UNATTENDED_SECONDS:g} elsewhere or with --json.",
)
@json_option
def command(duration: float | None, as_json: bool) -> None:
    """Watch simulated agents get stuck and be killed, on real Kafka.

    Starts what `up` starts, with data that is thrown away afterwards. With --json, prints the
    decisions and each session_end.
    """
    if duration and math.isnan(duration):
        raise click.BadParameter("expected a number of seconds", param_hint="'--duration'")
    # Settings meant for real agents, such as where alerts go, must not apply to simulated ones.
    env = {name: value for name, value in os.environ.items() if not name.startswith("LOOPWARDEN_")}
    with until_signalled(), TemporaryDirectory(prefix="loopwarden-") as data, Steps() as steps:
        from ..streams.stack import Stack

        with Stack(Path(data), env=env, on_progress=steps, on_notice=notice) as stack:
            steps.done()
            notice(f"Dashboard {stack.dashboard_url}, Kafka {stack.connection.broker}")
            summary = _perform(stack, duration, as_json)
        notice(summary)
        notice("Next: `loopwarden replay FILE` on your own transcripts, or `loopwarden up`.")


def _perform(stack: "Stack", duration: float | None, as_json: bool) -> str:
    from rich.live import Live

    from ..streams.demo.board import Board
    from ..streams.demo.cast import CAST
    from ..streams.demo.show import show
    from .demo_screen import JsonLines, PlainLines, Screen, summary
    from .running import run_until_signalled

    board = Board(CAST)
    with ExitStack() as display:
        if out.file.isatty() and out.is_interactive and not as_json:
            live = display.enter_context(Live(console=out, screen=True, auto_refresh=False))
            audience, usual = Screen(board, live, stack.dashboard_url), math.inf
        else:
            audience, usual = JsonLines() if as_json else PlainLines(board), UNATTENDED_SECONDS
        seconds = duration or usual
        run_until_signalled(show(stack.connection, board, audience, seconds, stack.supervise))
        interrupt_on_signals()  # the event loop took its handlers with it
    return summary(board)
