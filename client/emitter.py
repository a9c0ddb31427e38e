"""Sends an agent's events to Kafka or the gateway, and never makes the agent wait or fail.

The agent's thread only writes the event as JSON and leaves it in a buffer. An output that is text
cannot change, so it is not even copied. Validating, pricing, scrubbing and sending happen on a
thread of the emitter's own.
"""

import asyncio
import itertools
import time
import uuid
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from msgspec.structs import asdict

from ..schemas.bounds import Bounds, Contract
from ..schemas.errors import LoopwardenError
from ..schemas.events import Event, Labels
from . import own_runs
from .connection import Connection, connection_from
from .forks import keep_inherited, reset_after_fork
from .outbox import EmitterOutbox, Settings, Stats
from .pricing import Prices, prices_from
from .recent_dict import RecentDict
from .scrub import Scrubber
from .snapshot import snapshot

Fields = Mapping[str, Any]

# Unpickled emitters by their origin, so that all the tasks of a pool's worker share one connection.
_copies = RecentDict[str, "BaseEmitter"](64)


class BaseEmitter:
    """What `Emitter` and `AsyncEmitter` share. Any thread may use one, and so may a child process.

    `agent` and `labels` go on events that have none. Up to `max_events` events and `max_bytes`
    wait to be sent. At exit, they get `exit_timeout` seconds, unless Kafka or the gateway is known
    to be away. `prices`, or a file of them, gives model turns their cost.
    """

    def __init__(
        self,
        connection: Connection | None = None,
        *,
        broker: str | None = None,
        prefix: str | None = None,
        url: str | None = None,
        token: str | None = None,
        agent: str | None = None,
        labels: Labels | None = None,
        scrubber: Scrubber | None = None,
        prices: Prices | str | Path | None = None,
        max_events: int = 10_000,
        max_bytes: int = 32 * 2**20,
        exit_timeout: float = 5.0,
    ) -> None:
        if min(max_events, max_bytes) < 1:
            raise LoopwardenError("`max_events` and `max_bytes` must be at least 1")
        connection = connection_from(connection, broker=broker, prefix=prefix, url=url, token=token)
        limits = max_events, max_bytes, exit_timeout
        settings = Settings(connection, scrubber or Scrubber(), prices_from(prices), *limits)
        self._begin(settings, _given(agent=agent, labels=labels))

    def emit(self, event: Event | Fields) -> bool:
        """Copy an event to the buffer. False if it is known at once that it will not be sent.

        It gets a `ts` if it has none, and an `id` if it has neither that nor a `seq`.
        """
        try:
            if isinstance(event, Event):
                event = _given(type=event.__struct_config__.tag, **asdict(event))
            fields = {**self._defaults, **event}
            if fields.get("ts") is None:
                fields["ts"] = time.time()
            if fields.get("seq") is None and fields.get("id") is None:
                fields["id"] = f"{self._origin}-{next(self._numbers)}"
            text = fields.pop("output") if type(fields.get("output")) is str else None
            return self._outbox.put(snapshot(fields), text)
        except Exception as error:
            self._outbox.reject(error)
            return False

    def session(
        self,
        session_id: str | None = None,
        *,
        agent: str | None = None,
        parent_session_id: str | None = None,
        labels: Labels | None = None,
    ) -> "SessionEmitter":
        """One run of one agent. Without an id it gets a fresh one."""
        fields = _given(agent=agent, parent_session_id=parent_session_id, labels=labels)
        return SessionEmitter(self, str(session_id or uuid.uuid4()), fields)

    @property
    def stats(self) -> Stats:
        return self._outbox.stats

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process has the same settings, and a buffer of its own."""
        return self._copy, (self._origin, self._settings, self._defaults)

    @classmethod
    def _copy(cls, origin: str, settings: Settings, defaults: Fields) -> "BaseEmitter":
        copy = _copies.get(origin)
        if copy is None or copy._outbox.closed:
            copy = _copies[origin] = cls.__new__(cls)
            copy._begin(settings, defaults)
        return copy

    def _begin(self, settings: Settings, defaults: Fields) -> None:
        self.connection, self._settings, self._defaults = settings.connection, settings, defaults
        self._outbox = EmitterOutbox(settings)
        self._origin, self._numbers = uuid.uuid4().hex[:16], itertools.count()
        weakref.finalize(self, self._outbox.abandon).atexit = False
        reset_after_fork(self._after_fork)

    def _after_fork(self) -> None:
        """Start afresh in the child; the parent sends the events that were waiting."""
        keep_inherited(self._outbox)
        self._begin(self._settings, self._defaults)


class Emitter(BaseEmitter):
    def flush(self, timeout: float = 10.0) -> bool:
        """Wait until no event emitted so far is pending. False if the time ran out."""
        return self._outbox.flush(timeout)

    def close(self, timeout: float | None = None) -> None:
        """Flush, as at exit unless `timeout` is given, and drop what is left."""
        self._outbox.close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncEmitter(BaseEmitter):
    """Emitting never waits, so only `flush` and `close` are awaited."""

    async def flush(self, timeout: float = 10.0) -> bool:
        return await asyncio.to_thread(self._outbox.flush, timeout)

    async def close(self, timeout: float | None = None) -> None:
        await asyncio.to_thread(self._outbox.close, timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()


class SessionEmitter:
    """Emits the events of one session, numbered from 0. Further `fields` go on the event.

    Each event has the `run_id` of the run under way. After `end`, another begins.
    """

    def __init__(self, emitter: BaseEmitter, session_id: str, fields: Fields) -> None:
        self.session_id = session_id
        self.started_at = time.time()
        self.last_seq = -1
        self._emitter, self._fields = emitter, {"session_id": session_id, **fields}
        self._run_id = own_runs.begin(self.started_at)
        self._numbers = itertools.count()

    def tool_call(
        self,
        tool: str,
        args: object = None,
        output: object = None,
        *,
        status: Literal["ok", "error"] | None = None,
        **fields: Any,
    ) -> bool:
        """An exception as the output means that the call failed."""
        if status is None and isinstance(output, BaseException):
            status = "error"
        return self._emit(tool=tool, args=args, output=output, status=status, **fields)

    def model_turn(
        self, text: object = None, *, status: Literal["ok", "error"] | None = None, **fields: Any
    ) -> bool:
        """A model's reply, before the calls that it asks for. An exception is its failure."""
        if status is None and isinstance(text, BaseException):
            status = "error"
        return self._emit(type="model_turn", text=text, status=status, **fields)

    def user_turn(self, **fields: Any) -> bool:
        return self._emit(type="user_turn", **fields)

    def start(
        self,
        bounds: Bounds | Fields | None = None,
        contract: Contract | Fields | None = None,
        **fields: Any,
    ) -> bool:
        return self._emit(type="session_start", bounds=bounds, contract=contract, **fields)

    def checkpoint(self, **fields: Any) -> bool:
        return self._emit(type="checkpoint", **fields)

    def resume(self, bounds: Bounds | Fields | None = None, **fields: Any) -> bool:
        return self._emit(type="resume", bounds=bounds, **fields)

    def end(
        self, outcome: Literal["success", "failure", "stopped"] | None = None, **fields: Any
    ) -> bool:
        taken = self._emit(type="session_end", outcome=outcome, **fields)
        own_runs.end(self._run_id)
        self._run_id = own_runs.begin(time.time())
        return taken

    def _emit(self, /, **fields: Any) -> bool:
        self.last_seq = seq = next(self._numbers)
        return self._emitter.emit({**self._fields, "seq": seq, "run_id": self._run_id, **fields})


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
