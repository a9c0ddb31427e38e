"""LangChain models that a watched run's tool asks, with no adapter of their own.

A request that answers the calls of an earlier reply shows an agent, which becomes a child. Any
other is a bare request. Only its spend counts, since a classifier may rightly repeat itself.
"""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, cast
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tracers.context import register_configure_hook

from .langchain_messages import Counted, counted_in_family, note_counted, spend_of
from .runs import Run, child_of, enclosing_run

adapter_reports = ContextVar("loopwarden_adapter_reports", default=False)


@contextmanager
def reporting_replies(by_adapter: bool) -> Generator[None]:
    """Say whether an adapter reports the replies to the requests that are made inside."""
    token = adapter_reports.set(by_adapter)
    try:
        yield
    finally:
        adapter_reports.reset(token)


def add_to_config(config: RunnableConfig, run: Run) -> None:
    """A tool may hand its `config` to a thread, which no scope reaches."""
    if isinstance(manager := config.get("callbacks"), BaseCallbackManager):
        config["callbacks"] = manager = manager.copy()
        for handler in [h for h in manager.handlers if isinstance(h, _UnwatchedRequests)]:
            manager.remove_handler(handler)
        manager.add_handler(_UnwatchedRequests(run))


class _UnwatchedRequests(BaseCallbackHandler):
    raise_error = run_inline = True

    def __init__(self, run: Run) -> None:
        self._run = run
        self._requests: dict[UUID, tuple[Counted, object]] = {}  # each with its model's name

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **more: Any
    ) -> None:
        if not adapter_reports.get():
            parent = enclosing_run() or self._run
            asker = _agent_behind(parent, messages[0]) or Counted(
                parent.family.child_for_a_bare_request(partial(_start_child, parent)), "nobody"
            )
            asker.run.check()
            metadata: dict[str, object] = more.get("metadata") or {}
            self._requests[run_id] = asker, metadata.get("ls_model_name")

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **more: Any) -> None:
        asker, model = self._requests.pop(run_id, (None, None))
        replies = [getattr(each, "message", None) for row in response.generations for each in row]
        if asker is None or not replies or not isinstance(reply := replies[0], AIMessage):
            return
        spend = spend_of(reply, model)
        spend["output_tokens"] = spend["output_tokens"] or None  # zero would mean an empty reply
        asker.run.model_turn(**spend)
        note_counted(reply, Counted(asker.run, asker.watched_by))
        if reply.tool_calls:
            asker.run.check()  # raised here, a stop keeps the calls out of the history
        elif asker.watched_by == "callback":
            asker.run.end()

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **more: Any) -> None:
        self._requests.pop(run_id, None)


def _start_child(parent: Run) -> Run:
    with child_of(parent):
        return parent.supervisor.start()


def _agent_behind(parent: Run, messages: Sequence[BaseMessage]) -> Counted | None:
    """The child whose last calls the request answers. They are reported, unless it does that."""
    reply = next((each for each in reversed(messages) if isinstance(each, AIMessage)), None)
    if reply is None or not reply.tool_calls:
        return None
    counted = counted_in_family(parent, reply)
    if counted is None or counted.run in (parent, *parent.family.ancestors):
        return None
    if counted.watched_by == "nobody":
        counted = Counted(_start_child(parent), "callback")
        note_counted(reply, counted)
    if counted.watched_by == "callback" and not counted.has_results:  # a retry asks again
        counted.has_results = True
        _record_calls(counted.run, reply, messages)
    return counted


def _record_calls(run: Run, reply: AIMessage, messages: Sequence[BaseMessage]) -> None:
    results = {each.tool_call_id: each for each in messages if isinstance(each, ToolMessage)}
    for call in reply.tool_calls:
        result = results.get(call["id"] or "")
        failed = result and result.status == "error"
        run.record(call["name"], call["args"], result and result.content, failed)


class _HandlerInScope:
    """Stands for the context variable from which LangChain takes a callback for each call."""

    def get(self) -> _UnwatchedRequests | None:
        run = enclosing_run()
        return run and _UnwatchedRequests(run)


register_configure_hook(cast(Any, _HandlerInScope()), True, _UnwatchedRequests)
