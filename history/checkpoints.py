"""A session's checkpoints, read back from the events topic."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from ..client.connection import Connection
from ..client.kafka import Record, read_range
from ..detectors import Session, lifecycle
from ..schemas.errors import InvalidEvent, LoopwardenError
from ..schemas.events import Checkpoint, Event, SessionEnd
from ..schemas.wire import decode_event


async def checkpoints_of(connection: Connection, session_id: str) -> list[Checkpoint]:
    """In order, and each once. Nothing is published and no worker is disturbed."""
    topic, key = connection.topics.events, session_id.encode()
    events: list[Event] = []
    known = False
    async for batch in read_range(connection, topic):
        for event in _decoded(record for record in batch if record.key == key):
            known = True
            if isinstance(event, Checkpoint | SessionEnd):
                events.append(event)
    if not known:
        raise LoopwardenError(f"{topic} holds no event of the session {session_id!r}")
    return list(_distinct(events))


def _decoded(records: Iterable[Record]) -> Iterator[Event]:
    for record in records:
        with suppress(InvalidEvent):  # the worker has put it in the dead-letter topic
            yield decode_event(record.value)


def _distinct(events: Iterable[Event]) -> Iterator[Checkpoint]:
    session = Session()
    for event in events:
        if session.receive(event):
            if isinstance(event, Checkpoint):
                yield event
            else:
                lifecycle.end_run(session)
