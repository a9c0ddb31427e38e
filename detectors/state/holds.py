"""The fleet-wide holds in force on one partition of the log."""

from typing import Literal, Self

import msgspec
from msgspec import Struct

from ...schemas.events import Hold
from .stored import unpack
from .window import TOOL_CHARS, Window, recent_without_progress

_FOREVER = float("inf")
_MAX_HOLDS = 1000


class Holds(Struct, array_like=True):
    """When each hold lapses, by the log's time."""

    version: Literal[1] = 1
    until: dict[str, float] = {}  # "pause", "cap" or "outage TOOL"
    permits: tuple[str, ...] = ()  # the sessions that the cap lets be stopped

    def apply(self, hold: Hold, at: float | None = None) -> None:
        now = (hold.ts if at is None else at) or 0.0
        name = hold.kind if hold.tool is None else f"outage {hold.tool[:TOOL_CHARS]}"
        self.until = {held: end for held, end in self.until.items() if end > now and held != name}
        if hold.kind == "cap":
            self.permits = hold.permits
        if hold.active and (hold.tool is None or len(self.until) < _MAX_HOLDS):
            self.until[name] = now + (hold.seconds or _FOREVER)

    def active(self, name: str, at: float | None) -> bool:
        return self.until.get(name, 0.0) > (at or 0.0)

    def outage_behind(self, window: Window, at: float | None) -> bool:
        """Whether a recent call that made no progress went to a tool that is down."""
        calls = recent_without_progress(window)
        return any(self.active(f"outage {call.tool}", at) for call in calls)

    def dump(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def load(cls, data: bytes) -> Self:
        return unpack(data, cls)
