"""Which partition of the events topic a session lives in.

A session is judged in one place: the partition that murmur2 gives its id. A worker republishes an
event that lies anywhere else, or under another key, and only that copy is judged.
"""

from functools import lru_cache

from aiokafka.partitioner import murmur2  # pyright: ignore[reportUnknownVariableType]

from ..schemas.events import Event, Hold


def partition_of(key: bytes, partitions: int) -> int:
    """The partition that Kafka's Java client gives `key`.

    >>> partition_of(b"run-7", 8)
    4
    """
    return _hash(key) % partitions


def belongs(event: Event, key: bytes | None, partition: int, partitions: int) -> bool:
    """Whether a record is in the right partition, under the right key. A hold always is."""
    if type(event) is Hold:
        return True
    own_key = event.session_id.encode()
    return key == own_key and partition_of(own_key, partitions) == partition


@lru_cache(maxsize=2**14)  # murmur2 in Python takes longer than parsing the event
def _hash(key: bytes) -> int:
    return murmur2(key) & 0x7FFFFFFF
