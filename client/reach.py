"""Finds a broker that answers, or says why there is none."""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false

import asyncio
import random
import ssl
import time
from collections.abc import Callable
from typing import Any

from aiokafka.conn import create_conn
from aiokafka.errors import (
    IllegalSaslStateError,
    KafkaError,
    SaslAuthenticationFailed,
    UnsupportedSaslMechanismError,
)

from ..schemas.errors import LoopwardenError
from .connection import Connection
from .metadata import metadata_request
from .problems import Refused

PATIENCE_SECONDS = 10.0  # to wait for a Kafka that is not there yet
_ANSWER_SECONDS = 5
_NEXT_BROKER_SECONDS = 0.25


class KafkaUnavailable(LoopwardenError):
    """Kafka does not answer. Trying again later may help."""


class NoAnswer(KafkaUnavailable):
    """None of the connection's addresses answers."""

    def __init__(self, connection: Connection, cause: str) -> None:
        super().__init__(
            f"cannot reach Kafka at {connection.broker}: {cause}. "
            "Check --broker, or start one with `loopwarden up`"
        )
        self.cause = cause


async def wait_for_kafka(
    connection: Connection,
    seconds: float | None = PATIENCE_SECONDS,
    on_wait: Callable[[str], None] = lambda cause: None,
) -> None:
    """Return once Kafka answers. Raise after `seconds`, or at once if it refuses us."""
    started = time.monotonic()
    while True:
        try:
            await fetch_metadata(connection, [])
            return
        except NoAnswer as error:
            if seconds is not None and time.monotonic() - started >= seconds:
                raise
            on_wait(error.cause)
        await asyncio.sleep(0.5)


async def fetch_metadata(connection: Connection, topics: list[str] | None, **options: Any) -> Any:
    """The first answer from the connection's addresses. None stands for all topics.

    A hung broker accepts connections and then says nothing, so the next address is tried without
    waiting for the last to fail.
    """
    options = connection.client_options() | options
    untried: list[str] = options.pop("bootstrap_servers")
    random.shuffle(untried)
    asking = set[asyncio.Task[Any]]()
    try:
        while True:
            if untried:
                asking.add(asyncio.create_task(_ask(connection, untried.pop(), topics, options)))
            done, asking = await asyncio.wait(
                asking,
                timeout=_NEXT_BROKER_SECONDS if untried else None,
                return_when=asyncio.FIRST_COMPLETED,
            )
            for task in sorted(done, key=lambda task: task.exception() is not None):
                if not (isinstance(task.exception(), NoAnswer) and (untried or asking)):
                    return task.result()
    finally:
        for task in asking:
            task.cancel()
        await asyncio.gather(*asking, return_exceptions=True)


async def _ask(
    connection: Connection, address: str, topics: list[str] | None, options: dict[str, Any]
) -> Any:
    """Connect by hand, since aiokafka's clients report every failure as 'unable to bootstrap'."""
    host, _, port = address.rpartition(":")
    try:
        link = await create_conn(
            host.strip("[]"), port, request_timeout_ms=1000 * _ANSWER_SECONDS, **options
        )
        try:
            metadata: Any = await link.send(metadata_request(topics))
        finally:
            link.close()
        if metadata.brokers:
            return metadata
        cause = "it knows of no broker that is ready"
    except Refused:
        raise
    except (
        SaslAuthenticationFailed,
        UnsupportedSaslMechanismError,
        IllegalSaslStateError,
    ) as error:
        raise Refused(f"Kafka at {address} refused the SASL login: {error}") from None
    except ssl.SSLError as error:
        raise Refused(f"TLS with Kafka at {address} failed: {error}") from None
    except ConnectionRefusedError:
        cause = "connection refused"
    except (KafkaError, ConnectionResetError):
        cause = "it closed the connection (do the TLS and SASL settings match the listener?)"
    except OSError as error:
        cause = error.strerror or str(error) or f"no answer in {_ANSWER_SECONDS} s"
    raise NoAnswer(connection, cause)
