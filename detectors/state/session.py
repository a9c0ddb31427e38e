"""Everything that is remembered about one session. Its size does not grow with the session."""

from typing import Any, Literal, Self

import msgspec
from msgspec import Struct, field

from ...schemas.bounds import Bounds, Contract
from ...schemas.decisions import Action
from ...schemas.events import MAX_LABELS, PROXY_LABEL, Event, Labels
from . import duplicates
from .memory import Memory
from .meter import Meter, Usage
from .resends import Resends
from .runs import Runs
from .stored import unpack
from .window import Call


class LadderState(Struct, array_like=True, gc=False):
    """A session's level under the enforced rules, or under those in shadow mode."""

    level: Action = "continue"
    strategy: str = ""  # the rule that set the level
    hits: int = 0
    calls_after_stop: int = 0
    reason: str = ""  # of an operator's stop, for later runs; under a shared budget, the agent
    turn_hits: int = 0  # those of `hits` that model turns brought

    @property
    def ignored(self) -> int:
        """The released name of `calls_after_stop`."""
        return self.calls_after_stop

    @property
    def halted(self) -> bool:
        return self.level in ("stop", "escalate")

    @property
    def succeeded(self) -> bool:
        """Whether it was stopped for meeting its contract. Nothing lifts or escalates that."""
        return self.halted and self.strategy == "contract_met"

    @property
    def killed(self) -> bool:
        return self.halted and not self.succeeded

    @property
    def until_pardoned(self) -> bool:
        """Whether an operator has stopped it, which holds for later runs too."""
        return self.halted and self.strategy == "operator"


class Session(Struct, array_like=True, gc=False):
    version: Literal[1] = 1
    run: int = 0  # how often it has ended or counted `seq` anew, which keeps decision ids apart
    position: int = 0  # events accepted in this run
    last_seq: int = -1
    last_at: float | None = None  # the log's time of the last accepted event
    ticked_at: float = 0.0
    marks: bytes = b""  # digests of the last events, to recognise one that is sent twice
    ended: bool = False
    agent: str | None = None
    parent: str | None = None
    labels: Labels | None = None
    memory: Memory = field(default_factory=Memory)
    turn_calls: int = 0  # calls since a person last spoke
    meter: Meter = field(default_factory=Meter)
    declared: Bounds | None = None
    granted: Bounds | None = None  # the bounds as `resume` has extended them
    contract: Contract | None = None
    enforced: LadderState = field(default_factory=LadderState)
    shadow: LadderState | None = None
    rule_states: dict[str, Any] = {}  # by the name of the rule: see `Rule.state_in`
    runs: Runs = field(default_factory=Runs)
    resends: Resends = field(default_factory=Resends)
    awaits_call: bool = False  # there has been a model turn since the last call or checkpoint

    @property
    def level(self) -> Action:
        return self.enforced.level

    @property
    def usage(self) -> Usage:
        return self.meter.usage

    @property
    def window(self) -> list[Call]:
        return self.memory.window

    @property
    def is_proxied(self) -> bool:
        """If so, a stop blocks its model, and the calls of the last reply may still come."""
        return PROXY_LABEL in (self.labels or ())

    def standing(self, shadow: bool) -> LadderState:
        """The state of one ladder. That of the shadow ladder is created on first use."""
        if not shadow:
            return self.enforced
        if self.shadow is None:
            self.shadow = LadderState()
        return self.shadow

    def ladders(self) -> list[tuple[LadderState, bool]]:
        """The state of each ladder in use, and whether that is the shadow ladder."""
        enforced = (self.enforced, False)
        return [enforced] if self.shadow is None else [enforced, (self.shadow, True)]

    def receive(self, event: Event) -> bool:
        """Remember that the event has come. False for a duplicate."""
        if (mark := duplicates.mark_of(event)) is None:
            return True
        if self.marks.rfind(mark) >= 0:
            return False
        if (arrival := self.resends.add(event, mark)) == "duplicate":
            return False
        self.marks = duplicates.remember(self.marks, mark)
        if arrival == "rewound":
            self.forget_evidence()
        elif arrival == "unproven":
            self.memory.forget_outputs()
        return True

    def accept(self, event: Event, logged_at: float | None) -> None:
        """Give an event its place in the run. In a file, `logged_at` is None."""
        at = event.ts if logged_at is None else logged_at
        seq = self.position if event.seq is None else event.seq
        if seq <= self.last_seq and event.seq is not None:
            self.run += 1
        self.last_seq, self.last_at, self.runs.expired = seq, at, False
        self.position += 1
        if not self.agent:
            self.agent = event.agent
        if event.parent_session_id and not self.parent:
            self.parent = event.parent_session_id
        if event.labels and event.labels != self.labels:
            merged = (self.labels or {}) | event.labels
            self.labels = merged if len(merged) <= MAX_LABELS else event.labels

    def run_clocks(self, event: Event, logged_at: float | None) -> None:
        """Count the time up to an agent's event that has just been accepted."""
        meter = self.meter
        if meter.zero_at is None and self.last_at is not None:
            meter.zero_at = self.last_at - meter.seconds
        if event.ts is not None and not self.enforced.halted:
            meter.advance(event.ts, logged_at)

    def forget_evidence(self) -> None:
        """Forget what the rules have seen of its calls. Its usage and its level stay."""
        self.memory.forget()
        self.turn_calls, self.awaits_call, self.rule_states = 0, False, {}

    def without_its_run(self) -> "Session":
        """What outlasts a run: what tells it from the next, and what is needed to lift its stop."""
        return Session(
            run=self.run,
            last_at=self.last_at,
            marks=self.marks,
            ended=True,
            agent=self.agent,
            parent=self.parent,
            labels=self.labels,
            memory=Memory(cited=self.memory.cited),
            enforced=self.enforced,
            shadow=self.shadow,
            runs=self.runs,
            resends=self.resends,
        )

    def forget_run(self) -> None:
        rest = self.without_its_run()
        for name in self.__struct_fields__:
            setattr(self, name, getattr(rest, name))

    def start_afresh(self) -> None:
        """Forget the last run and its level, but not what tells it from the next one."""
        self.forget_run()
        self.ended, self.enforced, self.shadow = False, LadderState(), None
        self.agent = self.parent = self.labels = None

    def dump(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def load(cls, data: bytes) -> Self:
        return unpack(data, cls)
