"""The events of one request and its reply."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from ...client.scrub import Scrubber
from ...history.readers.api_bodies import response_of
from ...history.readers.api_message import Call, Message, Result, as_one_reply
from ...history.readers.content import Record, clipped
from ...history.readers.replies import Usage, name_of
from ...schemas.events import PROXY_LABEL, ToolCall
from ...schemas.wire import event_from
from ..gateway.publisher import EncodedEvent, Publisher
from .links import Link
from .model_request import ModelRequest
from .outbox import Outbox
from .thread import Thread
from .threads import Threads

log = logging.getLogger(__name__)

_BYTES_PER_TOKEN = 4
_CONTENT = ("args", "output", "text")
_TICK = 1e-6  # seconds between parallel calls, whose times must differ to show them as new


@dataclass(frozen=True)
class Reporting:
    """What all exchanges share."""

    threads: Threads
    publisher: Publisher
    outbox: Outbox
    scrubber: Scrubber
    events_topic: str


class Exchange:
    def __init__(self, request: ModelRequest, thread: Thread, reporting: Reporting) -> None:
        self.request, self.thread = request, thread
        self.cost_usd = 0.0  # if the upstream says so in a header
        self._reporting = reporting
        self._unshared: Link | None = None
        self._has_a_reply = False

    def report_calls(self, calls: Iterable[tuple[Call, Result]]) -> None:
        now = time.time()
        for number, (call, result) in enumerate(calls):
            made = {"id": call.id, "tool": name_of(call.tool) or "unknown", "args": call.args}
            answer = {"output": result.output, "status": result.status, "ts": now + number * _TICK}
            self._report(made | answer)

    def report_user_turn(self) -> None:
        self._report({"type": "user_turn"})

    def report_failure(self, text: str, usage: Usage | None = None) -> None:
        turn = {"type": "model_turn", "status": "error", "text": text, "model": self.request.model}
        self._report(turn | (usage or Usage()).event_fields())

    def report_reply(self, body: Record, is_whole: bool, is_degenerate: bool = False) -> Usage:
        response = response_of(body)
        if response is None:
            raise ValueError("it is not a reply of a model")
        reply = as_one_reply(response.messages)
        if reply.error:
            self.report_failure(self.request.secrets.error_text(body, None), reply.usage)
        if reply.error or (is_whole and not response.messages):  # it is made in the background
            return reply.usage
        self._link(reply, response.id)
        self._has_a_reply = is_whole or is_degenerate
        is_judged = is_degenerate or (is_whole and (reply.calls or not self.thread.is_side_request))
        text, usage = reply.text.whole() if is_judged else None, self._usage_of(reply, is_whole)
        model = name_of(response.model) or self.request.model
        self._report({"type": "model_turn", "model": model, "text": text} | usage.event_fields())
        run_by_the_provider = {str(result.call_id): result for result in reply.results}
        calls = ((call, run_by_the_provider.get(str(call.id))) for call in reply.calls)
        self.report_calls((call, result) for call, result in calls if result)
        return usage

    def report_stop(self, body: Record) -> None:
        """Our own reply is no model turn. Asking again for the same work does not lift its stop."""
        self._has_a_reply = True
        self.thread.traits = replace(self.thread.traits, has_worked=False)
        if response := response_of(body):
            self._link(as_one_reply(response.messages), response.id)

    def end(self) -> None:
        if not self._has_a_reply:
            self._reporting.threads.expect_a_retry(self.thread)

    @property
    def has_peers(self) -> bool:
        return self._reporting.threads.links.has_peers

    @property
    def is_unshared(self) -> bool:
        """Whether the next request could reach another proxy before this reply's link does."""
        return self._unshared is not None

    async def wait_until_shared(self) -> None:
        if link := self._unshared:
            self._unshared = None
            await self._reporting.threads.links.wait_until_shared(link)

    def _link(self, reply: Message, response_id: object) -> None:
        """Let the next request find this one's session."""
        request, stored_as, calls = self.request, list[object](), list[Call]()
        if request.is_stored:
            stored_as += filter(None, (response_id, request.conversation_id))
            calls += map(self._scrubbed, reply.calls)
        self._unshared = self._reporting.threads.add_reply(self.thread, reply, stored_as, calls)

    def _usage_of(self, reply: Message, is_whole: bool) -> Usage:
        """A stream may give no tokens, or be cut short before it gives those of its output."""
        usage = replace(reply.usage, cost_usd=reply.usage.cost_usd or self.cost_usd)
        is_counted = usage.input or usage.output or usage.other
        if is_counted and is_whole:
            return usage
        written = len(reply.text.whole() or "") + sum(len(str(call.args)) for call in reply.calls)
        output = max(usage.output, written // _BYTES_PER_TOKEN)
        if is_counted:
            return replace(usage, output=output)
        _warn_of_estimates(self.request.model)
        return replace(usage, input=self.request.text_bytes // _BYTES_PER_TOKEN, output=output)

    def _scrubbed(self, call: Call) -> Call:
        args = self.request.secrets.removed_from(call.args)
        event = ToolCall(session_id="none", tool=str(call.tool), args=args)
        return call._replace(args=self._reporting.scrubber.event(event).args)

    def _report(self, own: dict[str, Any]) -> None:
        """An opening that gets no reply has no session yet, and so no events."""
        thread, request, publisher = self.thread, self.request, self._reporting.publisher
        names = {"session_id": thread.session_id, "parent_session_id": thread.parent}
        usual = {"agent": request.ids.agent, "labels": {PROXY_LABEL: True}, "ts": time.time()}

        def encode() -> EncodedEvent:
            content = own.keys() & _CONTENT
            safe = {name: clipped(request.secrets.removed_from(own[name])) for name in content}
            return publisher.prepare(event_from(names | usual | own | safe))

        if thread.session_id:
            self._reporting.outbox.add(encode, self._reporting.events_topic)


@lru_cache(maxsize=1000)
def _warn_of_estimates(model: str | None) -> None:
    log.warning("A reply gave no tokens, so they are estimated by size", extra={"model": model})
