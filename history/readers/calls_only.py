"""A transcript without its model turns, for programs that expect tokens and cost on calls."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from cachetools import LRUCache
from msgspec.structs import replace

from ...schemas.events import MAX_COUNT, MAX_USD, Event, ModelTurn, SessionEnd, ToolCall, UserTurn
from .content import REMEMBERED

_OPEN_SESSIONS = 1000
_MOST_HELD = 512  # events of one session


@dataclass
class _Session:
    left_out: int = 0
    tokens: int = 0  # of the turns since its last call
    cost_usd: float = 0.0
    held: list[Event] = field(default_factory=list[Event])  # its last call, and what came after

    def take(self, event: Event) -> Iterator[Event]:
        if type(event) is ModelTurn:
            self.left_out += 1
            self.tokens += event.total_tokens or 0
            self.cost_usd += event.cost_usd or 0.0
            return
        if event.seq is not None:
            event = replace(event, seq=event.seq - self.left_out)
        if type(event) is ToolCall:
            yield from self.held
            self.held = [self._charged(event)]
        else:
            self.held.append(event)
            if type(event) is SessionEnd or len(self.held) > _MOST_HELD:
                yield from self.flush()

    def flush(self) -> Iterator[Event]:
        held, self.held = self.held, []
        return (self._charged(event) if type(event) is ToolCall else event for event in held)

    def _charged(self, call: ToolCall) -> ToolCall:
        tokens, cost = (call.tokens or 0) + self.tokens, (call.cost_usd or 0.0) + self.cost_usd
        self.tokens, self.cost_usd = 0, 0.0
        return replace(
            call, tokens=min(tokens, MAX_COUNT) or None, cost_usd=min(cost, MAX_USD) or None
        )


def user_turns_between_calls(events: Iterable[Event]) -> Iterator[Event]:
    """Without the other user turns, which change no decision on calls."""
    latest = LRUCache[str, Event | None](REMEMBERED)  # of each session with a call: a turn since
    for event in events:
        if type(event) is not UserTurn:
            if type(event) is ToolCall:
                yield from filter(None, [latest.get(event.session_id)])
                latest[event.session_id] = None
            yield event
        elif event.session_id in latest:
            latest[event.session_id] = event


def calls_only(events: Iterable[Event]) -> Iterator[Event]:
    """What a turn spent goes to the next call, or else to the last. `seq` has no gaps."""
    sessions: dict[str, _Session] = {}
    try:
        for event in events:
            session = sessions.pop(event.session_id, None) or _Session()
            sessions[event.session_id] = session
            yield from session.take(event)
            if len(sessions) > _OPEN_SESSIONS:
                yield from sessions.pop(next(iter(sessions))).flush()
    except Exception:  # what was read before the damage is still of use
        yield from (event for session in sessions.values() for event in session.flush())
        raise
    yield from (event for session in sessions.values() for event in session.flush())
