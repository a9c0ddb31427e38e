"""One session, event by event, with the calls behind each decision marked."""

from collections.abc import Sequence
from typing import Any

import orjson
from msgspec import Struct

from ..schemas.decisions import Decision
from ..schemas.errors import LoopwardenError
from ..schemas.events import Event, Family, Hold, SessionEnd, Tick, ToolCall
from ..schemas.policy import Policy
from ..schemas.text import printable
from .readers.content import fields
from .replay import Replay

_PREVIEW = 200  # characters of the arguments, and of the output
_SUGGESTIONS = 5


class Moment(Struct, kw_only=True):
    seq: int | None  # None for the product's own events, such as ticks
    type: str
    ts: float | None
    tool: str | None = None
    args: str | None = None
    output: str | None = None
    status: str | None = None
    offending: bool = False  # it is evidence for a warning or a stop
    decisions: Sequence[Decision] = ()


class Timeline:
    def __init__(self, policy: Policy, session_id: str) -> None:
        self.session_id, self.replay = session_id, Replay(policy)
        self._moments: list[Moment] = []
        self._by_seq: dict[int, Moment] = {}  # the latest, if the session has started again
        self._alike: dict[str, None] = {}
        self._others: dict[str, None] = {}

    def judge(
        self, event: Event, at: float | None = None, partition: int = 0
    ) -> Sequence[Decision]:
        if type(event) is Hold:
            return self.replay.judge(event, at, partition)
        if event.session_id != self.session_id:
            kept = self._alike if self.session_id in event.session_id else self._others
            if len(kept) < _SUGGESTIONS:
                kept[event.session_id] = None
            return ()
        before = self._standing()
        decisions = self.replay.judge(event, at, partition)
        if (
            standing := self._standing()
        ) != before or decisions:  # else a duplicate, or a mere tick
            own = not isinstance(event, Tick | Family | SessionEnd)
            self._add(_moment(event, standing[0] if own else event.seq, decisions))
        return decisions

    def _standing(self) -> tuple[int, ...]:
        session = self.replay.session(self.session_id)
        return (session.last_seq, session.position, session.run) if session else ()

    def _add(self, moment: Moment) -> None:
        self._moments.append(moment)
        if moment.seq is not None:
            self._by_seq[moment.seq] = moment
        for decision in moment.decisions:
            if decision.action == "warn" or decision.is_kill:
                for seq in self._by_seq.keys() & decision.evidence.seqs:
                    self._by_seq[seq].offending = True

    def moments(self) -> list[Moment]:
        if not self._moments:
            names = ", ".join(printable(name) for name in self._alike or self._others)
            hint = f"; the sessions include {names}" if names else ""
            raise LoopwardenError(f"there is no session {printable(self.session_id)}{hint}")
        return self._moments


def _moment(event: Event, seq: int | None, decisions: Sequence[Decision]) -> Moment:
    kind = str(event.__struct_config__.tag)
    moment = Moment(seq=seq, type=kind, ts=event.ts, decisions=decisions)
    if isinstance(event, ToolCall):
        moment.tool, moment.status = event.tool, event.status
        moment.args, moment.output = _preview(event.args), _preview(event.output)
    elif isinstance(event, SessionEnd):
        moment.status = event.outcome
    return moment


def _preview(value: Any) -> str | None:
    if value is None:
        return None
    parts = fields(value).values() or [value]
    texts = (part if isinstance(part, str) else orjson.dumps(part).decode() for part in parts)
    return printable(" ".join(text[: 4 * _PREVIEW] for text in texts), _PREVIEW)
