"""Recognises an event that has been sent before: by its `id`, or by its `seq` and content."""

import msgspec
from xxhash import xxh3_64_digest

from ...schemas.events import ORIGIN_PREFIX, Checkpoint, Event

REMEMBERED = 128
_MARK = 8  # bytes
_encode = msgspec.msgpack.Encoder(order="deterministic").encode


def identity(event: Event) -> bytes:
    """A digest of the event's `id` or, if it has none, of its content.

    The `id` that a worker gives to an event it republishes is left out, so that the copy causes
    the same decisions as the original would have.
    """
    if event.id is not None:
        if not event.id.startswith(ORIGIN_PREFIX):
            return xxh3_64_digest(event.id.encode())
        event = msgspec.structs.replace(event, id=None)
    return xxh3_64_digest(_encode(event))


def mark_of(event: Event) -> bytes | None:
    """Eight bytes that a second copy of the event would share.

    None if it has no `id` or number, since two such events may rightly be the same. The last byte
    says whether the mark holds beyond its run (`!`) or not (`?`).
    """
    numbered = event.seq is not None or (type(event) is Checkpoint and event.iteration is not None)
    if event.id is not None and not numbered:
        return xxh3_64_digest(event.id.encode())[1:] + b"!"
    if not numbered:
        return None
    return identity(event)[1:] + (b"!" if event.id or event.ts is not None else b"?")


def remember(marks: bytes, mark: bytes) -> bytes:
    return marks[-(REMEMBERED - 1) * _MARK :] + mark


def beyond_the_run(marks: bytes) -> bytes:
    """The marks to keep when a run ends. With no `id` or `ts`, the next may look the same."""
    each = (marks[start : start + _MARK] for start in range(0, len(marks), _MARK))
    return b"".join(mark for mark in each if mark.endswith(b"!"))
