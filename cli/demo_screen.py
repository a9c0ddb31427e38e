"""How the demo looks: a live screen, plain lines, or JSON."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.live import Live
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from ..schemas.decisions import Decision
from ..schemas.events import SessionEnd
from ..schemas.text import printable
from ..schemas.wire import encode
from ..streams.demo.state import AgentRow, DemoState, Mark
from .terminal import decision_line, out, print_decision, print_json_line

MARKS: dict[Mark, tuple[str, str]] = {
    "ok": ("•", "green"),
    "error": ("×", "dim"),
    "warn": ("!", "bold yellow"),
    "stop": ("■", "bold red"),
}
_OTHER_COLUMNS = 67  # the width of all but the calls


class JsonLines:
    def decision(self, decision: Decision, is_notable: bool) -> None:
        print_decision(decision, as_json=True)

    def session_end(self, event: SessionEnd) -> None:
        print_json_line(encode(event))

    def frame(self, seconds: float) -> None:
        pass


class PlainLines:
    """For a pipe or a log: what happens, in order."""

    def __init__(self, state: DemoState) -> None:
        self._state = state
        self._seconds = 0.0

    def decision(self, decision: Decision, is_notable: bool) -> None:
        if is_notable:
            self._print(decision_line(decision))

    def session_end(self, event: SessionEnd) -> None:
        row = self._state.row_of(event.session_id)
        if row and (event.outcome == "stopped" or not row.is_group):
            label = "KILLED" if event.outcome == "stopped" else "FINISHED"
            self._print(Text(f"{label:<9}{printable(event.session_id)}  ({row.agent.does})"))

    def frame(self, seconds: float) -> None:
        self._seconds = seconds

    def _print(self, line: Text) -> None:
        out.print(Text.assemble(f"{_clock(self._seconds)}  ", line), soft_wrap=True)


class Screen:
    """For a terminal: a row for each agent, and the latest decisions below."""

    def __init__(self, state: DemoState, live: Live, dashboard_url: str) -> None:
        self._state, self._live, self._dashboard_url = state, live, dashboard_url

    def decision(self, decision: Decision, is_notable: bool) -> None:
        pass

    def session_end(self, event: SessionEnd) -> None:
        pass

    def frame(self, seconds: float) -> None:
        state = self._state
        width, height = out.size
        room = max(height - len(state.rows) - 6, 1)
        parts: Sequence[RenderableType] = (
            _line(self._title(seconds)),
            _line(Text.assemble("Dashboard ", (self._dashboard_url, "cyan"), "   Ctrl-C quits")),
            Rule(Text("Healthy: they repeat, but get somewhere"), align="left", style="dim"),
            _table(state, width, stuck=False),
            Rule(Text("Stuck: they would go on for ever"), align="left", style="dim"),
            _table(state, width, stuck=True),
            Rule(Text("Decisions on the control topic"), align="left", style="dim"),
            *(_line(decision_line(decision)) for decision in list(state.feed)[-room:]),
            *[Text()] * (room - len(state.feed)),
            _line(_legend()),
        )
        self._live.update(Group(*parts), refresh=True)

    def _title(self, seconds: float) -> Text:
        state = self._state
        return Text.assemble(
            ("Loopwarden demo", "bold"),
            f"   {_clock(seconds)}   {state.calls:,} calls   ",
            (f"{state.ended('success'):,} finished   ", "green"),
            (f"{state.ended('stopped'):,} killed", "red"),
        )


def summary(state: DemoState) -> str:
    return (
        f"{state.calls:,} calls. Stuck sessions killed: {state.ended('stopped', stuck=True):,}. "
        f"Healthy ones killed: {state.ended('stopped', stuck=False):,}; "
        f"finished: {state.ended('success'):,}."
    )


def _table(state: DemoState, width: int, stuck: bool) -> Table:
    calls = min(max(width - _OTHER_COLUMNS, 4), 40)
    table = Table.grid(padding=(0, 1))
    for size, style in ((12, "bold"), (26, ""), (calls, ""), (26, "")):
        table.add_column(width=size, style=style, no_wrap=True)
    for row in state.rows.values():
        if row.agent.stuck == stuck:
            name = f"{row.agent.name} ×{row.agent.copies}" if row.is_group else row.session_id
            marks = Text.assemble(*(MARKS[mark] for mark in list(row.marks)[-calls:]))
            status = _group_status(state, row) if row.is_group else _status(row)
            table.add_row(printable(name or row.agent.name), row.agent.does, marks, status)
    return table


def _status(row: AgentRow) -> Text:
    decision = row.decision
    if row.outcome == "success":
        return Text("finished", "bold green")
    if decision is None:
        return Text("working", "dim")
    if decision.halts:
        verb = "killed" if row.outcome == "stopped" else "killing"
        return Text(f"{verb}: {printable(decision.strategy)}", "bold red")
    if decision.action == "warn":
        return Text(f"warned: {printable(decision.strategy)}", "yellow")
    return Text("recovered", "green")


def _group_status(state: DemoState, row: AgentRow) -> Text:
    if state.outage and state.outage.action == "escalate":
        killed = row.outcomes["stopped"]
        return Text(f"outage: 1 alert, {killed} killed", "bold magenta")
    if row.failing:
        return Text(f"{len(row.failing)} failing", "yellow")
    return Text("recovered", "green") if state.outage else Text("working", "dim")


def _legend() -> Text:
    meanings = zip(MARKS.values(), ("call", "failed call", "warning", "stop"), strict=True)
    return Text("   ").join(Text.assemble(mark, (f" {word}", "dim")) for mark, word in meanings)


def _line(text: Text) -> Text:
    text.no_wrap, text.overflow = True, "ellipsis"
    return text


def _clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"
