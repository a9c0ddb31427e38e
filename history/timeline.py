"""One session, event by event, with the calls and turns behind each decision marked."""

from collections.abc import Sequence
from typing import Any

import orjson
from msgspec import Struct

from ..detectors.result import EventResult
from ..detectors.state.window import Gain
from ..schemas.decisions import Decision
from ..schemas.errors import LoopwardenError
from ..schemas.events import Event, Hold, ModelTurn, SessionEnd, ToolCall
from ..schemas.policy import Policy
from ..schemas.text import printable
from .readers.content import fields
from .replay import Replay

_PREVIEW = 200  # characters of the arguments, of the output, and of a model's text
_SUGGESTIONS = 5


class TimelineEntry(Struct, kw_only=True):
    seq: int | None  # None for Loopwarden's own events, such as ticks
    type: str
    ts: float | None
    tool: str | None = None
    args: str | None = None
    output: str | None = None
    status: str | None = None
    gain: Gain | None = None  # None for a call of an exempt tool, and for most other events
    progress_rule: str | None = None  # the rule that gave the gain
    failed: bool = False  # by its status or, if it has none, by its reply
    offending: bool = False  # it is evidence for a warning or a stop
    decisions: Sequence[Decision] = ()
    model: str | None = None
    text: str | None = None  # of a model turn; None if it is unknown
    tokens: int = 0  # what it added to the session's totals
    cost_usd: float = 0.0


class Timeline:
    def __init__(self, policy: Policy, session_id: str) -> None:
        self.session_id, self.replay = session_id, Replay(policy)
        self._entries: list[TimelineEntry] = []
        self._by_seq: dict[int, TimelineEntry] = {}  # the latest, if the session has started again
        self._alike: dict[str, None] = {}
        self._others: dict[str, None] = {}

    def judge(
        self, event: Event, at: float | None = None, partition: int = 0
    ) -> Sequence[Decision]:
        if event.session_id != self.session_id and type(event) is not Hold:
            kept = self._alike if self.session_id in event.session_id else self._others
            if len(kept) < _SUGGESTIONS:
                kept[event.session_id] = None
            return ()
        result = self.replay.process(event, at, partition)
        if result.accepted or result.decisions:
            self._add(_entry(event, result))
        return result.decisions

    def _add(self, entry: TimelineEntry) -> None:
        self._entries.append(entry)
        if entry.seq is not None:
            self._by_seq[entry.seq] = entry
        for decision in entry.decisions:
            if decision.action == "warn" or decision.is_kill:
                for seq in self._by_seq.keys() & decision.evidence.seqs:
                    self._by_seq[seq].offending = True

    def entries(self) -> list[TimelineEntry]:
        if not self._entries:
            names = ", ".join(printable(name) for name in self._alike or self._others)
            hint = f"; the sessions include {names}" if names else ""
            raise LoopwardenError(f"there is no session {printable(self.session_id)}{hint}")
        return self._entries


def _entry(event: Event, result: EventResult) -> TimelineEntry:
    kind = str(event.__struct_config__.tag)
    entry = TimelineEntry(seq=result.seq, type=kind, ts=event.ts, decisions=result.decisions)
    if isinstance(event, ToolCall):
        entry.tool, entry.status = event.tool, event.status
        entry.args, entry.output = _preview(event.args), _preview(event.output)
    elif isinstance(event, ModelTurn):
        entry.model, entry.status, entry.text = event.model, event.status, _preview(event.text)
    elif isinstance(event, SessionEnd):
        entry.status, entry.seq = event.outcome, event.seq
    entry.failed = bool(result.call.failed) if result.call else entry.status == "error"
    entry.tokens, entry.cost_usd = result.tokens, result.cost_usd
    if result.progress:
        entry.gain, entry.progress_rule = result.progress.gain, result.progress.name
    return entry


def _preview(value: Any) -> str | None:
    if value is None:
        return None
    parts = fields(value).values() or [value]
    texts = (part if isinstance(part, str) else orjson.dumps(part).decode() for part in parts)
    return printable(" ".join(text[: 4 * _PREVIEW] for text in texts), _PREVIEW)
