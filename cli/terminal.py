"""How commands print. What an agent wrote is shown as text, never as markup or escapes."""

import sys
import time

from rich.console import Console
from rich.text import Text

from ..schemas.decisions import Decision
from ..schemas.text import printable
from ..schemas.wire import encode

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

ACTION_STYLES = {"continue": "green", "warn": "yellow", "stop": "red", "escalate": "magenta"}


def decision_line(decision: Decision) -> Text:
    """A decision in one line, for a person."""
    succeeded = decision.halts and not decision.is_kill
    label, style = ("done", "green") if succeeded else (decision.action, None)
    return Text.assemble(
        (f"{label.upper():<9}", f"bold {style or ACTION_STYLES[decision.action]}"),
        ("(shadow) " if decision.shadow else "", "dim"),
        (printable(decision.session_id) if decision.scope == "session" else "fleet", "bold"),
        (f" #{decision.seq}" if decision.scope == "session" else "", "dim"),
        (f"  {printable(decision.strategy)}  ", "cyan"),
        printable(decision.reason),
    )


def print_decision(decision: Decision, as_json: bool) -> None:
    if as_json:
        print_json_line(encode(decision))
    else:
        out.print(decision_line(decision), soft_wrap=True)


def print_json_line(line: bytes) -> None:
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()


def ago(moment: float) -> str:
    seconds = max(time.time() - moment, 0)
    units = ((86_400, "d"), (3600, "h"), (60, "min"))
    size, unit = next((each for each in units if seconds >= 2 * each[0]), (1, "s"))
    return f"{seconds // size:.0f} {unit} ago"
