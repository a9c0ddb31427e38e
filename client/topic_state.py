"""Asks Kafka how topics are, without creating any."""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false, reportPrivateUsage=false

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from aiokafka import AIOKafkaConsumer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAuthorizationFailedError, UnknownTopicOrPartitionError

from .metadata import metadata_request

Config = Mapping[str, str]


@dataclass(frozen=True)
class TopicState:
    denied: bool  # the login has no right on it, so Kafka does not say whether it exists
    missing: bool
    partitions: int
    copies: int  # of the partition that has the fewest
    has_leaders: bool


async def read_states(
    client: AIOKafkaAdminClient | AIOKafkaConsumer, topics: Iterable[str]
) -> dict[str, TopicState]:
    inner: Any = client._client
    answer = (await inner.send(inner.get_random_node(), metadata_request([*topics]))).to_object()
    return {topic["topic"]: _state(topic) for topic in answer["topics"]}


def _state(topic: Any) -> TopicState:
    partitions = topic["partitions"]
    return TopicState(
        denied=topic["error_code"] == TopicAuthorizationFailedError.errno,
        missing=topic["error_code"] == UnknownTopicOrPartitionError.errno,
        partitions=len(partitions),
        copies=min((len(each["replicas"]) for each in partitions), default=0),
        has_leaders=bool(partitions) and all(each["leader"] >= 0 for each in partitions),
    )


async def live_brokers(client: AIOKafkaAdminClient) -> list[int]:
    answer = cast(Any, await client._send_request(metadata_request([])))
    return [broker[0] for broker in answer.brokers]


async def topic_configs(client: AIOKafkaAdminClient, topics: Iterable[str]) -> dict[str, Config]:
    """A topic's settings are empty if the login may not read them."""
    return await _configs(client, ConfigResourceType.TOPIC, topics)


async def broker_config(client: AIOKafkaAdminClient, broker: int) -> Config:
    """Empty if the login may not read it."""
    return (await _configs(client, ConfigResourceType.BROKER, [str(broker)])).get(str(broker), {})


async def _configs(
    client: AIOKafkaAdminClient, kind: ConfigResourceType, names: Iterable[str]
) -> dict[str, Config]:
    answers: Any = await client.describe_configs([ConfigResource(kind, name) for name in names])
    return {
        name: {entry[0]: entry[1] for entry in entries if entry[1] is not None}
        for answer in answers
        for _, _, _, name, entries in answer.resources
    }
