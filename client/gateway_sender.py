"""Sends an emitter's events to the gateway's `POST /v1/events`."""

import time
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager, closing
from typing import Any

from .connection import Connection
from .gateway import Gateway, Unreachable, read_answer
from .problems import Refused
from .sender import Outgoing, Send

ANSWER_SECONDS = 15.0  # the gateway itself waits for Kafka for 5
_AWAY_AFTER_SECONDS = 3.0  # of failures; a shorter spell is worth waiting out at exit
_HEADERS = {"Content-Type": "application/json"}


class GatewaySender:
    """Its requests block the outbox's thread, which has nothing else to do meanwhile."""

    def __init__(self, connection: Connection) -> None:
        self.away = False
        self._gateway = Gateway(connection, ANSWER_SECONDS)
        self._failing_since: float | None = None

    @asynccontextmanager
    async def connected(self, on_wait: Callable[[str], None]) -> AsyncGenerator[Send]:
        with closing(self._gateway):
            yield self._send

    async def _send(self, batch: list[Outgoing]) -> None:
        started = time.monotonic()
        try:
            self._post(batch)
        except Exception as error:
            self._failing_since = self._failing_since or started
            lasting = time.monotonic() - self._failing_since > _AWAY_AFTER_SECONDS
            self.away = lasting or isinstance(error, Unreachable | Refused)
            raise
        self.away, self._failing_since = False, None

    def _post(self, batch: list[Outgoing]) -> None:
        """The gateway takes all of a request or none, so a refusal is narrowed to its cause."""
        if not batch:
            return
        body = b"[%s]" % b",".join(record.value for record in batch)
        response = self._gateway.request("POST", "/v1/events", _HEADERS, body)
        answer = read_answer(response)
        if 200 <= response.status < 300 and response.headers.get_content_type() != "text/html":
            for record in batch:
                record.fate = "sent"
            return
        self._gateway.close()  # it may not have read the whole request
        if response.status not in (400, 413):
            raise self._gateway.error_for(response, answer)
        if faults := _faults(answer, len(batch)):
            for index, fault in faults.items():
                batch[index].fate, batch[index].fault = "invalid", fault
            self._post([record for record in batch if record.fate is None])
        else:
            self._post(batch[: len(batch) // 2])
            self._post(batch[len(batch) // 2 :])


def _faults(answer: dict[str, Any], events: int) -> dict[int, str]:
    """By its index, what is wrong with each event that is known to be at fault."""
    named = {each["index"]: each.get("error") for each in answer.get("invalid", ())}
    causes = named or ({0: answer["error"]} if events == 1 else {})
    return {index: f"the gateway refused it: {cause}" for index, cause in causes.items()}
