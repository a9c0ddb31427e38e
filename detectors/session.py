"""Everything that is remembered about one session. Its size does not grow with the session."""

from typing import Literal, Self, TypeVar

import msgspec
from msgspec import Struct, field

from ..schemas.bounds import Bounds, Contract
from ..schemas.decisions import Action
from ..schemas.errors import LoopwardenError
from ..schemas.events import Labels
from .bounds import Usage
from .findings import Call
from .ladder import Standing
from .memory import Memory
from .meter import Meter

Stored = TypeVar("Stored", bound=Struct)


class Session(Struct, array_like=True, gc=False):
    """A stored format: add fields at the end only, with defaults, here and in what it holds."""

    version: Literal[1] = 1
    run: int = 0  # how often the session has started again
    position: int = 0  # events accepted in this run
    last_seq: int = -1
    last_at: float | None = None  # the log's time of the last event that was not a tick
    ticked_at: float = 0.0
    marks: bytes = b""  # of the last events, to know one that is sent twice
    ended: bool = False
    agent: str | None = None
    parent: str | None = None
    labels: Labels | None = None
    memory: Memory = field(default_factory=Memory)
    turn_calls: int = 0  # since a person last spoke
    meter: Meter = field(default_factory=Meter)
    declared: Bounds | None = None
    granted: Bounds | None = None  # the bounds as `resume` has extended them
    contract: Contract | None = None
    enforced: Standing = field(default_factory=Standing)
    shadow: Standing | None = None

    @property
    def level(self) -> Action:
        return self.enforced.level

    @property
    def usage(self) -> Usage:
        return self.meter.usage

    @property
    def window(self) -> list[Call]:
        return self.memory.window

    def standing(self, shadow: bool) -> Standing:
        if not shadow:
            return self.enforced
        if self.shadow is None:
            self.shadow = Standing()
        return self.shadow

    def start_afresh(self) -> None:
        """Forget the last run, but for what keeps the next one's events and decisions apart."""
        fresh = Session(run=self.run, last_at=self.last_at, marks=self.marks)
        for name in self.__struct_fields__:
            setattr(self, name, getattr(fresh, name))

    def dump(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def load(cls, data: bytes) -> Self:
        return unpack(data, cls)


def unpack(data: bytes, kind: type[Stored]) -> Stored:
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise LoopwardenError(
            f"stored state is damaged, or from a later release than this one (format 1): {error}"
        ) from None
