"""The ids that a request gives: in our own headers, or as some client sends them anyway."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from ...history.readers.api_bodies import stored_conversation
from ...history.readers.content import Record, arguments, fields
from ...schemas.text import from_system

_SESSION_HEADERS = (
    *("X-Claude-Code-Session-Id", "X-Session-Id", "X-Session-Affinity", "Session-Id", "Session_Id"),
    *("X-LiteLLM-Session-Id", "X-LiteLLM-Trace-Id"),
)
_PARENT_HEADERS = ("X-Codex-Parent-Thread-Id", "X-Parent-Session-Id")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PRODUCT = re.compile(r"[\w.-]+")
_CLIS = {"claude-cli": "claude-code", "codex": "codex", "geminicli": "gemini"}  # as for hooks
_LONGEST = 200  # characters; a child's id adds to its parent's


class Ids(NamedTuple):
    session: str | None = None
    parent: str | None = None
    agent: str | None = None
    is_chosen: bool = False  # the session's id, by the user


def ids_of(headers: Mapping[str, str], body: Record, usual_agent: str | None) -> Ids:
    chosen = _first([headers.get("X-Loopwarden-Session")])
    parent = _first([headers.get("X-Loopwarden-Parent")])
    agent = _first([headers.get("X-Loopwarden-Agent"), usual_agent, _client_name(headers)])
    if chosen:
        return Ids(chosen, parent, agent, is_chosen=True)
    session = _first(_session_ids(headers, body))
    if session and (subagent := _first([headers.get("X-Claude-Code-Agent-Id")])):
        return Ids(f"{session}/{subagent}", session, agent)
    parent = parent or _first(map(headers.get, _PARENT_HEADERS))
    return Ids(session, None if parent == session else parent, agent)


def _session_ids(headers: Mapping[str, str], body: Record) -> Iterable[object]:
    metadata, codex = fields(body.get("metadata")), fields(body.get("client_metadata"))
    user = metadata.get("user_id")  # Claude Code's has JSON in it, or else ends with the session
    yield codex.get("thread_id") or codex.get("session_id")
    yield from map(headers.get, _SESSION_HEADERS)
    yield fields(arguments(user)).get("session_id") or str(user).partition("_session_")[2]
    yield metadata.get("session_id") or body.get("litellm_session_id")
    yield stored_conversation(body)
    # Most programs share one cache key among all their conversations, and give it a plain name.
    if _UUID.fullmatch(cache_key := str(body.get("prompt_cache_key"))):
        yield cache_key


def _client_name(headers: Mapping[str, str]) -> str | None:
    """
    >>> [_client_name({"User-Agent": name}) for name in ("codex_exec/0.1", "OpenAI/Python 3")]
    ['codex', 'openai']
    """
    product = _PRODUCT.match(headers.get("User-Agent", "").lower())
    return product and next((_CLIS[n] for n in _CLIS if product[0].startswith(n)), product[0])


def _first(candidates: Iterable[object]) -> str | None:
    name = next((from_system(each) for each in candidates if each and type(each) is str), None)
    if name and len(name) > _LONGEST:
        return f"{name[: _LONGEST - 17]}-{xxh3_64_hexdigest(name.encode())}"
    return name
