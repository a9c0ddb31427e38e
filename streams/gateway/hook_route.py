"""`POST /v1/hooks/{cli}`: reports what the CLI did, and answers with the decisions in force.

No answer waits for a worker. The decision on a call is given at a later hook, after the model's
next turn. When Kafka is away the call goes unreported and the agent carries on.
"""

import asyncio
import logging
import time
from typing import Any

import msgspec
from aiohttp import web
from cachetools import FIFOCache
from msgspec.structs import replace

from ...client.kafka import KafkaUnavailable
from ...history.readers.replies import name_of
from ...schemas.decisions import Decision
from ...schemas.errors import InvalidEvent
from ...schemas.events import SessionEnd
from ...schemas.wire import event_from
from ..web import Refusal, json_response
from .bodies import KAFKA_TIMEOUT, in_thread_if_large, parse_json, read_body
from .feed import DecisionFeed
from .hooks import DIALECTS
from .hooks.dialect import Answer, Dialect, HookCall, HookKind, Payload, context
from .publisher import EncodedEvent, Publisher

log = logging.getLogger(__name__)

_WAIT_SECONDS = 0.02  # for Kafka; an event that takes longer is still sent
_REMEMBERED = 50_000  # ids of calls, and of decisions
_DENIED = "Denied by Loopwarden"

Fields = dict[str, Any]


class Hooks:
    def __init__(self, publisher: Publisher, feed: DecisionFeed) -> None:
        self._publisher, self._feed = publisher, feed
        self._reported = FIFOCache[tuple[str, str], None](_REMEMBERED)
        self._shown_to_model = FIFOCache[str, None](_REMEMBERED)  # ids of decisions
        self._deliveries = set[asyncio.Task[None]]()

    async def post(self, request: web.Request) -> web.Response:
        dialect = DIALECTS.get(name := request.match_info["cli"])
        if dialect is None:
            raise Refusal(404, f"no hooks for {name!r:.80}; expected one of {', '.join(DIALECTS)}")
        body = await read_body(request)
        payload = await in_thread_if_large(body, lambda: _payload(body))
        kind = dialect.hook_kinds.get(payload.hook_event_name)
        if kind is None:
            return json_response({})
        stop = self._stop(payload)
        events = self._events(dialect, kind, payload, stop)
        common = _identity(payload) | {"agent": request.query.get("agent") or dialect.name}
        await self._report(await in_thread_if_large(body, lambda: self._encode(events, common)))
        if kind == "prompt":
            self._feed.user_turn(common["session_id"])
        elif kind == "end":
            self._feed.end_run(SessionEnd(session_id=common["session_id"]))
        else:
            return json_response(self._answer(dialect, kind, payload, stop))
        return json_response({})

    def _stop(self, payload: Payload) -> Decision | None:
        """What halts the session or, for a subagent, its parent. It has the stop's own reason."""
        own = self._feed.check_in(_identity(payload)["session_id"])
        parent = self._feed.check_in(payload.session_id)
        for in_force in (own, parent):
            if in_force and in_force[-1].halts:
                return replace(in_force[-1], reason=in_force[0].reason)
        return None

    def _events(
        self, dialect: Dialect, kind: HookKind, payload: Payload, stop: Decision | None
    ) -> list[Fields]:
        match kind:
            case "prompt":
                return [{"type": "user_turn"}]
            case "reply":
                text, model = payload.last_assistant_message, name_of(payload.model)
                return [{"type": "model_turn", "text": text, "model": model}]
            case "end":
                killed = stop is not None and stop.is_kill
                return [{"type": "session_end", "outcome": "stopped" if killed else None}]
            case "before_call":  # a denied call gets no later hook, and a denied loop must count
                return [self._call(payload, payload, _DENIED, True)] if stop else []
            case "after_call":
                return [self._call(payload, payload, *dialect.result(payload))]
            case "after_batch":
                return [
                    self._call(payload, call, call.tool_response, None)
                    for call in payload.tool_calls
                    if call.tool_use_id
                    and (payload.session_id, call.tool_use_id) not in self._reported
                ]

    def _call(self, payload: Payload, call: HookCall, output: Any, failed: bool | None) -> Fields:
        if call.tool_use_id:
            self._reported[payload.session_id[:512], call.tool_use_id[:512]] = None
        return {
            "id": call.tool_use_id or None,
            "tool": call.tool_name,
            "args": _without_description(call.tool_input),
            "output": output,
            "status": {True: "error", False: "ok", None: None}[failed],
        }

    def _encode(self, events: list[Fields], common: Fields) -> list[EncodedEvent]:
        common = common | {"ts": time.time()}
        try:
            return [self._publisher.prepare(event_from(common | fields)) for fields in events]
        except InvalidEvent as error:
            raise Refusal(400, f"the hook's payload makes no valid event: {error}") from None

    async def _report(self, encoded: list[EncodedEvent]) -> None:
        if encoded:
            delivery = asyncio.create_task(self._deliver(encoded))
            self._deliveries.add(delivery)
            delivery.add_done_callback(self._deliveries.discard)
            await asyncio.wait([delivery], timeout=_WAIT_SECONDS)

    async def _deliver(self, encoded: list[EncodedEvent]) -> None:
        try:
            await self._publisher.publish(encoded, KAFKA_TIMEOUT)
        except (KafkaUnavailable, Refusal) as error:
            log.warning("A hook's event may be lost", extra={"why": str(error)})

    def _answer(
        self, dialect: Dialect, kind: HookKind, payload: Payload, stop: Decision | None
    ) -> Answer:
        """`{}` if all is well: an explicit "allow" would skip the CLI's own permission prompt."""
        hook = payload.hook_event_name
        if stop and (answer := dialect.halt(hook, stop)):
            return answer
        in_force = self._feed.check_in(_identity(payload)["session_id"])
        latest = in_force[-1] if in_force else None
        if latest and kind in dialect.takes_context_at and latest.id not in self._shown_to_model:
            self._shown_to_model[latest.id] = None
            return context(hook, latest)
        return {}


def _payload(body: bytes) -> Payload:
    try:
        return msgspec.convert(parse_json(body), Payload)
    except msgspec.ValidationError as error:
        raise Refusal(400, f"not a hook's payload: {error!s:.300}") from None


def _identity(payload: Payload) -> Fields:
    """A subagent has calls and loops of its own, so it is a session of its own."""
    if not payload.agent_id:
        return {"session_id": payload.session_id}
    own = f"{payload.session_id}/{payload.agent_id}"
    return {"session_id": own, "parent_session_id": payload.session_id}


def _without_description(args: Any) -> Any:
    """The model describes a shell command in new words each time."""
    named: Fields = args
    if type(args) is dict and "command" in named:
        return {name: value for name, value in named.items() if name != "description"}
    return named
