"""A session's last events and decisions in order, with its repeated calls and replies marked.

The fleet app never sees events. A summary has the offsets of its last ones, and they are read
from the log when someone asks.
"""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import msgspec
import orjson
from aiokafka import AIOKafkaConsumer, TopicPartition
from cachetools import LRUCache
from xxhash import xxh3_64_intdigest

from ...client.connection import Connection
from ...client.kafka import consumer
from ...detectors.classify.facts import classify
from ...detectors.text.values import as_bytes, is_unknown
from ...schemas.errors import InvalidEvent
from ...schemas.events import Checkpoint, Event, ModelTurn, ToolCall
from ...schemas.wire import decode_event
from ..stats.reports import SessionSummary
from .views import Json, decision_fields

TEXT_CHARS = 600
_REMEMBERED = 5000  # events
_COMMON_FIELDS = {"type", *Event.__struct_fields__}


class Logged(NamedTuple):
    """As much of an event as is shown."""

    offset: int
    at: float
    seq: int | None
    call: tuple[str, int] | None  # the tool and a hash of its arguments; for a reply, of its text
    shown: Json

    @classmethod
    def of(cls, offset: int, at: float, event: Event) -> Self:
        call = None
        if isinstance(event, ToolCall) and not is_unknown(event.args):
            call = event.tool, xxh3_64_intdigest(as_bytes(event.args) or b"")
        elif isinstance(event, ModelTurn) and event.text and not is_unknown(event.text):
            call = "", xxh3_64_intdigest(as_bytes(event.text) or b"")
        return cls(offset, at, event.seq, call, _described(event))


class EventReader:
    """Reads single events of the events topic, and remembers the latest that were asked for."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._known = LRUCache[tuple[int, int], Logged | None](_REMEMBERED)
        self._reading = asyncio.Lock()

    async def events(self, partition: int, offsets: Sequence[int]) -> list[Logged]:
        """The events at these offsets that the log still holds."""
        async with self._reading:
            keys = [(partition, each) for each in offsets]
            found = {key: self._known[key] for key in keys if key in self._known}  # now the newest
            if missing := [key[1] for key in keys if key not in found]:
                options = {"max_partition_fetch_bytes": 2**16, "fetch_max_wait_ms": 20}
                async with consumer(self._connection, **options) as kafka:
                    await self._read(kafka, partition, missing)
            return [event for key in keys if (event := self._known.get(key))]

    async def _read(self, kafka: AIOKafkaConsumer, number: int, offsets: list[int]) -> None:
        partition = TopicPartition(self._connection.topics.events, number)
        kafka.assign([partition])
        start = (await kafka.beginning_offsets([partition]))[partition]
        batch: dict[int, Any] = {}
        for offset in offsets:
            if offset >= start and offset not in batch:
                kafka.seek(partition, offset)
                fetched = await kafka.getmany(timeout_ms=5000)
                if not fetched:
                    raise TimeoutError
                batch = {record.offset: record for record in fetched[partition]}
            self._known[number, offset] = _logged(batch[offset]) if offset in batch else None


def steps(session: SessionSummary, events: Sequence[Logged]) -> list[Json]:
    """`events` are those at `session.offsets` that the log still holds."""
    offsets = session.offsets
    positions = {
        offset: index for index, offset in enumerate(offsets, session.events - len(offsets))
    }
    evidence = _evidence(session)
    seen: Counter[tuple[str, int]] = Counter()
    found: list[tuple[int, Json]] = []
    for offset, at, sent_seq, call, shown in events:
        seq = positions[offset] if sent_seq is None else sent_seq
        step = {"offset": offset, "at": at, "seq": seq, **shown}
        step["evidence"] = ("tool" in shown or "model" in shown) and evidence.get(seq, -1) >= offset
        if call:
            seen[call] += 1
            step["times"] = seen[call]
        found.append((offset, step))
    found += [(decision.offset, decision_fields(decision)) for decision in session.decisions]
    return [step for _, step in sorted(found, key=lambda item: item[0])]


def _logged(record: Any) -> Logged | None:
    with suppress(InvalidEvent):
        return Logged.of(record.offset, record.timestamp / 1000, decode_event(record.value))


def _evidence(session: SessionSummary) -> dict[int, int]:
    """The seqs that a decision cites, each with that decision's offset."""
    against = (
        r for r in session.decisions if r.action != "continue" and r.at >= session.restarted_at
    )
    return {seq: decision.offset for decision in against for seq in decision.seqs}


def _described(event: Event) -> Json:
    if isinstance(event, ToolCall):
        return {
            "tool": event.tool,
            "text": "(no arguments sent)" if event.args is None else _text(event.args),
            "result": _text(event.output) if event.output is not None else event.status,
            "failed": classify(event).failed,
        }
    if isinstance(event, ModelTurn):
        return {
            "type": "model_turn",
            "model": event.model,
            "tokens": event.total_tokens,
            "cost_usd": event.cost_usd,
            "result": None if event.text is None else _text(event.text),
            "failed": event.status == "error",
        }
    fields: dict[str, Any] = msgspec.to_builtins(event)
    result = fields.pop("output", None)
    own = {name: value for name, value in fields.items() if name not in _COMMON_FIELDS}
    return {
        "type": fields["type"],
        "text": _text(", ".join(f"{name}: {_text(value)}" for name, value in own.items())),
        "result": None if result is None else _text(result),
        "failed": isinstance(event, Checkpoint) and event.ok is False,
    }


def _text(value: object) -> str:
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    return text if len(text) <= TEXT_CHARS else f"{text[:TEXT_CHARS]}…"
