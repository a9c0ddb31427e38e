"""The replies that later requests may continue, each with its session.

A reply *waits* until a request brings its results, or a person's answer. It is then *answered*, and
any request that brings them again is a resend.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Literal

import orjson
from cachetools import FIFOCache, LRUCache
from msgspec import Struct
from msgspec.structs import replace

from ...history.readers.api_message import Call

HEARTBEAT_SECONDS = 5.0
MOST_SESSIONS = 20_000

_SHARING_SECONDS = 0.15  # the longest wait for a link to reach another proxy
_PEER_LAG_SECONDS = 0.01
_WAITING_BYTES, _ANSWERED_BYTES = 64 * 2**20, 16 * 2**20
_ENTRY_BYTES = 600
_MOST_ALIKE = 1000  # replies with one key


class Traits(Struct, frozen=True, array_like=True):
    """What each reply hands on to the next of its conversation. The numbers are digests."""

    system_prompt: int
    first_prompt: int
    has_tools: bool
    last_prompt: int = 0
    has_worked: bool = False  # there has been a call since the last prompt


class Link(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A stored format. Of the conversation it holds only digests, and scrubbed calls."""

    v: Literal[1]
    id: str
    session_id: str
    parent: str | None = None
    keys: tuple[int, ...]  # see keys.py
    traits: Traits
    call_count: int = 0
    calls: tuple[Call, ...] = ()  # only if the next request may leave them out
    is_summary: bool = False
    waits: bool = True
    answer: int | None = None  # once it is answered: a digest of the prompt, or 0 if none came


class _Index:
    """Links by their keys. The keys that have gone unused the longest are forgotten."""

    def __init__(self, most_bytes: int) -> None:
        self._by_key = LRUCache[int, dict[str, Link]](most_bytes, _size_of)

    def latest(self, key: int) -> Link | None:
        return next(reversed(self._by_key.get(key, {}).values()), None)

    def holds(self, link: Link) -> bool:
        return any(link.id in self._by_key.get(key, ()) for key in link.keys)

    def add(self, link: Link) -> None:
        for key in link.keys:
            alike = self._by_key.pop(key, {})
            alike[link.id] = link
            if len(alike) > _MOST_ALIKE:
                del alike[next(iter(alike))]
            with suppress(ValueError):  # it is larger than the whole cache
                self._by_key[key] = alike

    def remove(self, link: Link) -> None:
        for key in link.keys:
            alike = self._by_key.pop(key, {})
            alike.pop(link.id, None)
            if alike:
                self._by_key[key] = alike


def _size_of(alike: dict[str, Link]) -> int:
    calls = (call.args for link in alike.values() for call in link.calls)
    return _ENTRY_BYTES * len(alike) + sum(len(orjson.dumps(args)) for args in calls)


class Links:
    """`share` passes each link that is made here on to the other proxies."""

    def __init__(self, share: Callable[[Link], None] = lambda link: None) -> None:
        self.peer_heard_at = 0.0
        self._share = share
        self._waiting, self._answered = _Index(_WAITING_BYTES), _Index(_ANSWERED_BYTES)
        self._leads = LRUCache[str, Link](MOST_SESSIONS)
        self._last_arrivals = FIFOCache[str, None](_MOST_ALIKE)
        self._arrived = asyncio.Event()

    @property
    def has_peers(self) -> bool:
        return time.time() - self.peer_heard_at < 3 * HEARTBEAT_SECONDS

    def waiting(self, keys: Iterable[int]) -> Link | None:
        return next(filter(None, map(self._waiting.latest, keys)), None)

    def find(self, keys: Iterable[int]) -> Link | None:
        """Of replies that are alike, as when two agents have the same history, one that waits."""
        found = (self._waiting.latest(key) or self._answered.latest(key) for key in keys)
        return next(filter(None, found), None)

    def lead_of(self, session_id: str) -> Link | None:
        """The last reply to the session's main agent, which is the first to have made a call."""
        return self._leads.get(session_id)

    def add(self, link: Link) -> None:
        self._keep(link)
        self._share(link)

    def receive(self, link: Link) -> None:
        """From the topic, which brings back this proxy's own links too."""
        self._keep(link)
        self._last_arrivals[link.id] = None
        self._arrived.set()

    async def wait_for(self, keys: list[int]) -> None:
        await self._wait_until(lambda: self.find(keys))

    async def wait_until_shared(self, link: Link) -> None:
        """When it has come back from the topic, it is about to reach the other proxies too."""
        await self._wait_until(lambda: link.id in self._last_arrivals)
        await asyncio.sleep(_PEER_LAG_SECONDS)

    async def _wait_until(self, condition: Callable[[], object]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_SHARING_SECONDS):
                while not condition():
                    self._arrived.clear()
                    await self._arrived.wait()

    def _keep(self, link: Link) -> None:
        """It may come twice, and after the copy that says it is answered."""
        if not link.waits:
            self._waiting.remove(link)
            self._answered.add(link)
        elif not (self._answered.holds(link) or self._waiting.holds(link)):
            self._waiting.add(link)
            if _takes_the_lead(link, self._leads.get(link.session_id)):
                self._leads[link.session_id] = replace(link, keys=(), calls=())


def _takes_the_lead(link: Link, lead: Link | None) -> bool:
    """Another conversation does not while the lead's call is under way: it may be that call's."""
    if lead is None:
        return link.call_count > 0
    ours, theirs = link.traits, lead.traits
    is_its_turn = ours.first_prompt == theirs.first_prompt or not lead.call_count
    is_work = ours.has_tools or link.is_summary
    return ours.system_prompt == theirs.system_prompt and is_its_turn and is_work
