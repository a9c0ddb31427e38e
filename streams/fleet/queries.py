"""The dashboard's GET routes under /api. Each gives a JSON value."""

import shlex
import time
from collections.abc import Awaitable, Callable, Collection
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from ...client.connection import Connection
from ...history.sparing import StoppedRun
from ..stats.summaries import SessionSummary
from ..web import Refusal
from . import timeline
from .dead_letters import read_page
from .event_reader import EventReader, logged
from .evidence import evidence_of
from .model import Fleet
from .savings import savings
from .stops import StopRecord
from .suggestions import Suggestions
from .totals import HISTORY_SECONDS, range_start
from .views import SPANS, overview, sessions, stops, totals

_Offset = Annotated[int, Meta(ge=0, le=2**62)]
_EXAMPLE = '{"session_id": "hello", "agent": "me", "tool": "bash", "args": "ls", "output": "a.py"}'

Answer = TypeVar("Answer")


class Query(stops.Filter, frozen=True):
    """The parameters of all the routes."""

    id: str = ""
    span: int | None = None
    by: str = "agent"
    sort: str | None = None
    offset: _Offset = 0
    before: _Offset = 0

    def seconds(self, usual: int = SPANS[0]) -> int:
        return _one_of("span", usual if self.span is None else self.span, SPANS)

    def first(self, usual: int = SPANS[0]) -> int:
        now = time.time()
        return range_start(now - self.seconds(usual), now)

    def order(self, orders: Collection[str], usual: str) -> str:
        return _one_of("sort", self.sort or usual, orders)


Route = Callable[[Fleet, Query], Awaitable[Any]]


def query_of(parameters: dict[str, str]) -> Query:
    """An empty parameter counts as absent."""
    try:
        return msgspec.convert({k: v for k, v in parameters.items() if v}, Query, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(400, f"the query is not valid: {error!s:.300}") from None


class Queries:
    def __init__(self, connection: Connection, health: Callable[[], timeline.Json | None]) -> None:
        self._connection, self._health = connection, health
        self._events, self.suggestions = EventReader(connection), Suggestions(connection)
        self.routes: dict[str, Route] = {
            "overview": self._overview,
            "minutes": _at_once(lambda fleet, _: totals.minutes(fleet)),
            "totals": _at_once(_totals),
            "savings": _at_once(_savings),
            "stuck": _at_once(_stuck),
            "search": _at_once(_search),
            "children": _at_once(lambda fleet, q: sessions.children(fleet, q.id, q.offset)),
            "session": self._session,
            "earlier": self._earlier,
            "event": self._event,
            "kills": _at_once(_kills),
            "shadow": _at_once(lambda fleet, query: stops.shadow_decisions(fleet, query.offset)),
            "stops": _at_once(_stops),
            "stop": _at_once(_stop),
            "suggestion": self._suggestion,
            "dead-letters": lambda _, query: read_page(connection, query.offset),
        }

    async def _overview(self, fleet: Fleet, query: Query) -> Any:
        return overview(fleet, time.time(), query.seconds()) | {
            "prefix": self._connection.prefix,
            "welcome_command": welcome_command(self._connection),
            "health": self._health(),
        }

    async def _session(self, fleet: Fleet, query: Query) -> Any:
        session = _session_named(fleet, query.id)
        answer, decisions = sessions.with_runs(fleet, session), fleet.sessions.decisions(session)
        positions = session.positions
        events = await self._events.events(session.partition, [*positions])
        steps = timeline.steps(events, positions, decisions)
        return answer | {"steps": steps, "earlier": max(session.events - len(events), 0)}

    async def _earlier(self, fleet: Fleet, query: Query) -> Any:
        session = _session_named(fleet, query.id)
        events, before = await self._events.before(session, query.before)
        steps = timeline.event_steps(events, session.positions, fleet.sessions.decisions(session))
        return {"steps": steps, "before": before}

    async def _event(self, fleet: Fleet, query: Query) -> Any:
        session = _session_named(fleet, query.id)
        for record in [r async for r in self._events.records(session.partition, [query.offset])]:
            if record.key == query.id.encode() and (event := logged(record, chars=None)):
                decisions = fleet.sessions.decisions(session)
                return timeline.event_steps([event], session.positions, decisions)[0]
        raise Refusal(404, "The log has no such event of this session, or has it no longer.")

    async def _suggestion(self, fleet: Fleet, query: Query) -> Any:
        stop = stop_named(fleet, query.id)
        if fleet.settings is None:
            return {"state": "failed", "error": "No worker has reported its policy yet."}
        decision = stop.decision
        run = StoppedRun(
            decision_id=decision.id,
            session_id=stop.session_id,
            strategy=decision.strategy,
            shadow=decision.shadow,
            partition=stop.partition,
            began_at=stop.began_at,
            stopped_at=decision.at,
            last_at=max(stop.last_at, decision.at),
            first_offset=stop.first_offset,
            end_offset=stop.end_offset,
        )
        return self.suggestions.get(run, fleet.settings.policy)


def welcome_command(connection: Connection) -> str:
    """Sends a first event. It has every flag that is needed, and no secret."""
    usual, flags = Connection(), list[str]()
    for name in ("broker", "prefix", "tls", "sasl_mechanism"):
        if (value := getattr(connection, name)) != getattr(usual, name):
            flags += [f"--{name.replace('_', '-')}", *([] if value is True else [value])]
    return f"echo '{_EXAMPLE}' | {shlex.join(['loopwarden', 'send', *flags, '-'])}"


def stop_named(fleet: Fleet, decision_id: str) -> StopRecord:
    if stop := fleet.stops.by_id.get(decision_id):
        return stop
    raise Refusal(404, "No stop has this id, or it is too long ago.")


def _session_named(fleet: Fleet, session_id: str) -> SessionSummary:
    if session := fleet.sessions.by_id.get(session_id):
        return session
    raise Refusal(404, "No such session has been seen, or it is too long ago.")


def _totals(fleet: Fleet, query: Query) -> Any:
    by, parts = _one_of("by", query.by, totals.GROUPS), fleet.totals.parts_since(query.first())
    sort = query.order(totals.ORDERS, "no_args" if by == "no_args" else "cost_usd")
    return totals.grouped(parts, by, sort, query.offset)


def _savings(fleet: Fleet, query: Query) -> Any:
    return msgspec.to_builtins(savings(fleet.stops.since(query.first()), time.time()))


def _stuck(fleet: Fleet, query: Query) -> Any:
    return sessions.stuck(fleet, time.time(), query.order(sessions.ORDERS, "worst"), query.offset)


def _search(fleet: Fleet, query: Query) -> Any:
    return sessions.search(fleet, query.q, query.order(sessions.ORDERS, "last_at"), query.offset)


def _kills(fleet: Fleet, query: Query) -> Any:
    return stops.kills(fleet, time.time(), query.order(stops.ORDERS, "unconfirmed"), query.offset)


def _stops(fleet: Fleet, query: Query) -> Any:
    for name, choices in stops.CHOICES.items():
        _one_of(name, getattr(query, name), ("any", *choices))
    sort = query.order(stops.ORDERS, "at")
    return stops.queue(fleet, query.first(HISTORY_SECONDS), query, sort, query.offset)


def _stop(fleet: Fleet, query: Query) -> Any:
    stop = stop_named(fleet, query.id)
    return {
        "stop": stops.shown(fleet, stop),
        "evidence": evidence_of(stop),
        "session_known": stop.session_id in fleet.sessions.by_id,
    }


def _at_once(view: Callable[[Fleet, Query], Any]) -> Route:
    async def route(fleet: Fleet, query: Query) -> Any:
        return view(fleet, query)

    return route


def _one_of(name: str, value: Answer, choices: Collection[Answer]) -> Answer:
    if value not in choices:
        raise Refusal(400, f"`{name}` must be one of {', '.join(map(str, choices))}")
    return value
