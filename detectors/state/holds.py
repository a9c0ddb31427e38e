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
    until: dict[str, float] = {}  # "pause", "cap", "outage TOOL" or "failures TOOL"
    permits: tuple[str, ...] = ()  # the sessions that the cap lets be stopped

    def apply(self, hold: Hold, at: float | None = None) -> None:
        now = (hold.ts if at is None else at) or 0.0
        if hold.tool is None:
            name, names = hold.kind, (hold.kind,)
        else:
            any_call, failures = names = _outage_names(hold.tool[:TOOL_CHARS])
            name = failures if hold.failures_only else any_call
        self.until = {held: t for held, t in self.until.items() if t > now and held not in names}
        if hold.kind == "cap":
            self.permits = hold.permits
        if hold.active and (hold.tool is None or len(self.until) < _MAX_HOLDS):
            self.until[name] = now + (hold.seconds or _FOREVER)

    def active(self, name: str, at: float | None) -> bool:
        return self.until.get(name, 0.0) > (at or 0.0)

    def outage_behind(self, window: Window, at: float | None) -> bool:
        """Whether a recent call that made no progress went to a tool that is down."""
        for call in recent_without_progress(window):
            any_call, failures = _outage_names(call.tool)
            if self.active(any_call, at) or (call.failed and self.active(failures, at)):
                return True
        return False

    def dump(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def load(cls, data: bytes) -> Self:
        return unpack(data, cls)


def _outage_names(tool: str) -> tuple[str, str]:
    """Of the hold on all loops that use the tool, and of that on its failed calls alone."""
    return f"outage {tool}", f"failures {tool}"
