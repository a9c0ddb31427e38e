"""Kafka's Metadata request, with topics' ids and leaders' epochs.

An id tells a topic from an earlier one of the same name, and an epoch tells a partition's leader
from an earlier one. aiokafka stops at version 5 of the request, and both are in version 10.
"""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false, reportPrivateUsage=false

from io import BytesIO
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.protocol.abstract import AbstractType
from aiokafka.protocol.api import (
    Request,
    RequestHeader_v2,
    RequestStruct,
    Response,
    ResponseHeader_v1,
)
from aiokafka.protocol.metadata import MetadataRequest, MetadataRequestStruct, MetadataResponse_v5
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Schema,
    UnsignedVarInt32,
)

_NO_ID, _NO_LEADER = bytes(16), -1
_TEXT = CompactString("utf-8")


def metadata_request(topics: list[str] | None) -> Request[Any]:
    """None stands for all topics. Unlike aiokafka's, it does not make a broker create any."""
    return _MetadataRequest(topics)


async def topic_id(consumer: AIOKafkaConsumer, topic: str) -> bytes | None:
    """None if there is no such topic, or the broker is older than Kafka 2.8 and has no ids."""
    client: Any = consumer._client
    answer = await client.send(client.get_random_node(), metadata_request([topic]))
    return answer.topic_ids.get(topic) if isinstance(answer, _Metadata) else None


class Leaders:
    """The latest leader that a client has heard of, for each partition.

    A broker that wakes from a hang still names itself as the leader. A client that believed it
    would be told that its offset is past the end, or that its records are out of order.
    """

    def __init__(self) -> None:
        self._latest: dict[tuple[bytes, int], tuple[int, int]] = {}  # an epoch and its leader

    def correct(self, answer: Any) -> None:
        """Note the answer's leaders, and replace those that are out of date."""
        if not isinstance(answer, _Metadata):
            return
        listed = {broker[0] for broker in answer.brokers}
        for _, topic, _, partitions in answer.topics:
            for index, (error, number, leader, *copies) in enumerate(partitions):
                epoch = answer.leader_epochs[topic, number]
                if topic not in answer.topic_ids or epoch < 0:  # the broker does not keep them
                    continue
                key = answer.topic_ids[topic], number
                latest_epoch, latest = self._latest.get(key, (epoch, leader))
                if epoch >= latest_epoch:
                    self._latest[key] = epoch, leader
                else:
                    leader = latest if latest in listed else _NO_LEADER
                    partitions[index] = error, number, leader, *copies


class _Metadata(MetadataResponse_v5):
    """An answer of version 10, in the shape that aiokafka reads."""

    brokers: list[Any]
    topics: list[Any]
    topic_ids: dict[str, bytes]
    leader_epochs: dict[tuple[str, int], int]


class _Uuid(AbstractType[bytes]):
    @classmethod
    def encode(cls, value: bytes) -> bytes:
        return value

    @classmethod
    def decode(cls, data: BytesIO) -> bytes:
        return data.read(len(_NO_ID))


class _Tags(AbstractType[None]):
    """Optional fields, which we neither send nor read. aiokafka 0.15 has no type for them."""

    @classmethod
    def encode(cls, value: None) -> bytes:
        return UnsignedVarInt32.encode(0)

    @classmethod
    def decode(cls, data: BytesIO) -> None:
        for _ in range(UnsignedVarInt32.decode(data)):
            _, size = UnsignedVarInt32.decode(data), UnsignedVarInt32.decode(data)
            data.read(size)


_TAGS = "tags", _Tags


class _Response(Response):
    API_KEY, API_VERSION = 3, 10  # pyright: ignore[reportAssignmentType, reportIncompatibleMethodOverride]
    _BROKER = Schema(("id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS)
    _PARTITION = Schema(
        ("error", Int16),
        *((name, Int32) for name in ("partition", "leader", "leader_epoch")),
        *((name, CompactArray(Int32)) for name in ("replicas", "in_sync", "offline")),
        _TAGS,
    )
    _TOPIC = Schema(
        *(("error", Int16), ("name", _TEXT), ("id", _Uuid), ("is_internal", Boolean)),
        *(("partitions", CompactArray(_PARTITION)), ("operations", Int32), _TAGS),
    )
    SCHEMA = Schema(
        *(("throttle_ms", Int32), ("brokers", CompactArray(_BROKER)), ("cluster", _TEXT)),
        *(("controller", Int32), ("topics", CompactArray(_TOPIC))),
    )

    @classmethod
    def decode(cls, data: Any) -> Any:
        fields: Any = cls.SCHEMA.decode(data)
        throttle, brokers, cluster, controller, topics = fields
        answer = _Metadata(throttle, [each[:-1] for each in brokers], cluster, controller, [])
        answer.topic_ids, answer.leader_epochs = {}, {}
        for error, topic, found, is_internal, partitions, *_ in topics:
            if not error and found != _NO_ID:
                answer.topic_ids[topic] = found
            answer.leader_epochs |= {(topic, each[1]): each[3] for each in partitions}
            without_epochs = [each[:3] + each[4:-1] for each in partitions]
            answer.topics.append((error, topic, is_internal, without_epochs))
        return answer


class _Request(RequestStruct):
    API_KEY, API_VERSION = 3, 10
    RESPONSE_TYPE = _Response
    SCHEMA = Schema(
        ("topics", CompactArray(("id", _Uuid), ("name", _TEXT), _TAGS)),
        *((flag, Boolean) for flag in ("create", "cluster_operations", "topic_operations")),
        _TAGS,
    )

    def build_request_header(self, correlation_id: int, client_id: str) -> RequestHeader_v2:
        return RequestHeader_v2(self, correlation_id, client_id)

    def parse_response_header(self, read_buffer: BytesIO | bytes) -> ResponseHeader_v1:
        return ResponseHeader_v1.decode(read_buffer)


class _MetadataRequest(Request[MetadataRequestStruct | _Request]):
    API_KEY = 3

    def __init__(self, topics: list[str] | None) -> None:
        self._topics = topics

    def build(self, request_struct_class: Any) -> Any:
        if request_struct_class is not _Request:
            older = MetadataRequest(self._topics, allow_auto_topic_creation=False)
            return older.build(request_struct_class)
        topics = self._topics and [(_NO_ID, topic, None) for topic in self._topics]
        return _Request(topics, False, False, False, None)
