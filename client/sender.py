"""What an emitter's outbox asks of the way out, be that Kafka or the gateway."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Literal, Protocol


@dataclass(slots=True)
class Outgoing:
    """An encoded event. Until it has a `fate`, it is sent again."""

    key: bytes
    value: bytes
    tries: int = 0
    fate: Literal["sent", "dropped", "invalid"] | None = None
    fault: str = ""  # of one that is invalid


Send = Callable[[list[Outgoing]], Awaitable[None]]


class Sender(Protocol):
    @property
    def away(self) -> bool:
        """Whether it is known to be of no use to wait for it."""
        ...

    def connected(self, on_wait: Callable[[str], None]) -> AbstractAsyncContextManager[Send]:
        """Gives a function that sends a batch. After any error, the outbox connects again."""
        ...
