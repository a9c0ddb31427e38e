"""`loopwarden demo`"""

import math
import os
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from .local import StartupProgress, interrupt_on_signals, notice, until_signalled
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
    with (
        until_signalled(),
        TemporaryDirectory(prefix="loopwarden-") as data,
        StartupProgress() as progress,
    ):
        from ..streams.stack import Stack

        with Stack(Path(data), env=env, on_progress=progress, on_notice=notice) as stack:
            progress.done()
            notice(f"Dashboard {stack.dashboard_url}, Kafka {stack.connection.broker}")
            summary = _run_on(stack, duration, as_json)
        notice(summary)
        notice("Next: `loopwarden replay FILE` on your own transcripts, or `loopwarden up`.")


def _run_on(stack: "Stack", duration: float | None, as_json: bool) -> str:
    from rich.live import Live

    from ..streams.demo.agents import AGENTS
    from ..streams.demo.run import run_demo
    from ..streams.demo.state import DemoState
    from .demo_screen import JsonLines, PlainLines, Screen, summary
    from .signals import run_until_signalled

    state = DemoState(AGENTS)
    with ExitStack() as cleanup:
        if out.file.isatty() and out.is_interactive and not as_json:
            live = cleanup.enter_context(Live(console=out, screen=True, auto_refresh=False))
            display, usual = Screen(state, live, stack.dashboard_url), math.inf
        else:
            display, usual = JsonLines() if as_json else PlainLines(state), UNATTENDED_SECONDS
        seconds = duration or usual
        run_until_signalled(run_demo(stack.connection, state, display, seconds, stack.supervise))
        interrupt_on_signals()  # closing the event loop removed the signal handlers
    return summary(state)
