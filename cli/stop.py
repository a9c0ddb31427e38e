"""`loopwarden stop`"""

from typing import Any

import click

from .operator_commands import operator_options, send_command
from .terminal import err


@click.command("stop")
@operator_options
def command(**options: Any) -> None:
    """Stop a session by hand, until it is pardoned."""
    decision = send_command("stop", "stop", "the session was already stopped", **options)
    if decision and decision.seq == 0 and decision.agent is None:
        err.print("No run with this id was under way; is it spelt right?", style="yellow")
