"""Finds the run of a graph, and the run that it is nested in: as a subgraph, or in a tool."""

import threading
import uuid
from typing import Any

from langchain_core.runnables import RunnableConfig
from xxhash import xxh32_hexdigest

from ..recent_dict import RecentDict
from .langchain_messages import is_from_a_person, messages_in
from .langchain_unwatched import adapter_reports
from .runs import BaseSupervisor, Run, child_of, enclosing_run

Graph = tuple[object, str, str]  # the outermost invocation, the thread, and the graph's namespace

_runs = RecentDict[Graph, Run](4096)
_lock = threading.Lock()


def session_id_for(state: Any, thread: object, key: str = "messages") -> str:
    """A session id for a graph that does not say where its runs begin."""
    messages = messages_in(state, key)
    asked = [*filter(is_from_a_person, messages)] or messages[:1]
    if not asked:
        return str(thread or uuid.uuid4().hex)
    asked[-1].id = asked[-1].id or uuid.uuid4().hex
    return f"{thread}/{asked[-1].id}" if thread else asked[-1].id


def run_of_graph(supervisor: BaseSupervisor, state: Any, config: RunnableConfig, key: str) -> Run:
    """A subgraph that shares the messages is part of the outer run, if that has its supervisor.

    A graph in a tool is always a child, even if it was handed its parent's messages. A stop holds
    for the rest of the invocation, so that no retry or parallel node begins the run again.
    """
    settings, parent = config.get("configurable", {}), parent_for(config)
    session_id = session_id_for(state, settings.get("thread_id"), key)
    if parent and parent.family.uses(session_id):
        if parent is enclosing_run() and not adapter_reports.get():  # so this is a tool's scope
            session_id += _suffix(parent.session_id, [*settings.get("checkpoint_map", ())])
        elif parent.supervisor is supervisor:
            return noted_in(config, parent)
        else:
            session_id += _suffix(id(supervisor))
    for run in _noted(_graphs(config)[:1]):
        if run.supervisor is supervisor and run.session_id == session_id and run.own_stop:
            return run
    with child_of(parent):
        return noted_in(config, supervisor.run(session_id))


def noted_in(config: RunnableConfig, run: Run) -> Run:
    """Note that this is the run of the graph at hand, for its subgraphs to find."""
    with _lock:
        _runs.update(dict.fromkeys(_graphs(config)[:1], run))
    return run


def parent_for(config: RunnableConfig) -> Run | None:
    """The nearer of the run that has the scope, and the run of an outer graph."""
    outer = _noted(_graphs(config)[1:])
    found = [run for run in (enclosing_run(), *outer) if run and run.family.takes_children]
    return max(found, key=lambda run: len(run.family.ancestors), default=None)


def invocation_of(config: RunnableConfig) -> object:
    """The same for all nodes and subgraphs of one invocation. None outside a graph."""
    return getattr(config.get("configurable", {}).get("__pregel_runtime"), "control", None)


def _noted(graphs: list[Graph]) -> list[Run]:
    with _lock:
        return [_runs[graph] for graph in graphs if graph in _runs]


def _graphs(config: RunnableConfig) -> list[Graph]:
    """The graph at hand, and then those around it."""
    settings, invocation = config.get("configurable", {}), invocation_of(config)
    namespaces = [*settings.get("checkpoint_map", ())] if invocation else []
    return [(invocation, str(settings.get("thread_id")), name) for name in reversed(namespaces)]


def _suffix(*parts: object) -> str:
    return f"/{xxh32_hexdigest(repr(parts).encode())}"
