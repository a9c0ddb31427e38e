"""What a rule declares. `CONTRIBUTING.md` has the steps for adding one."""

from collections.abc import Sequence
from typing import ClassVar, Self, TypeVar

import msgspec
from msgspec import Struct

from ...schemas.decisions import Action
from ...schemas.rules import Rules, RuleSettings
from ..classify.facts import CallFacts
from ..progress.rules import ProgressRule
from ..state.session import Session
from .findings import Hit, Proposal, StrategyLabel

State = TypeVar("State", bound=Struct)


class Rule(RuleSettings, frozen=True):
    """A rule's fields are its settings, and its docstring describes its table in a policy."""

    name: ClassVar[str]  # of its table in a policy
    labels: ClassVar[dict[str, StrategyLabel]]  # for each `strategy` that its decisions can carry
    lifted_by_user_turn: ClassVar[bool] = False
    cleared_by_any_event: ClassVar[bool] = False  # a warning ends even if loop hits remain

    @classmethod
    def of(cls, settings: Rules) -> Self:
        """The rule as a policy sets it."""
        table = getattr(settings, cls.name, None)
        fields = {} if table is None else msgspec.structs.asdict(table)
        return cls(**fields | {"shadow": settings.shadow or fields.get("shadow", False)})

    @property
    def is_active(self) -> bool:
        """Whether it could ever fire with these settings. If not, it is never run."""
        return self.enabled

    def observe(self, session: Session, call: CallFacts) -> None:
        """Update the rule's state. It is called for every call, before any rule judges it."""

    def state_in(self, session: Session, kind: type[State]) -> State:
        """The rule's own state, to read or to change in place. Keep it small and bounded.

        It is stored with the session, and starts again as `kind()` with each run, and when a
        person speaks, pardons or resumes.
        """
        state = session.rule_states.get(self.name)
        if not isinstance(state, kind):  # there is none yet, or it was loaded as plain values
            state = kind() if state is None else msgspec.convert(state, kind)
            session.rule_states[self.name] = state
        return state


class LoopRule(Rule, frozen=True):
    """Looks for repetition. Each hit moves the session up the ladder.

    It runs only on a call that gained nothing. Its `name` is also its strategy.
    """

    lifted_by_user_turn = True
    reads_state: ClassVar[bool] = False  # it also runs on any other call that has a `state`

    def detect(self, session: Session, settings: Rules) -> Hit | None:
        """Judge the last call of `session.window`."""
        raise NotImplementedError

    def explain(self, hit: Hit) -> tuple[str, str]:
        """The reason, for an operator, and the advice, for the model."""
        raise NotImplementedError


class TurnRule(Rule, frozen=True):
    """Fires on one kind of model turn that gains nothing. Its hits join those of the loop rules.

    Its `name` is also its strategy.
    """

    lifted_by_user_turn = True
    fires_on: ClassVar[ProgressRule]
    least_hits: ClassVar[int] = 1

    def describe(self, quote: str) -> tuple[str, str]:
        """The reason, for an operator, and the advice, for the model. `quote` is from the turn."""
        raise NotImplementedError


class LimitRule(Rule, frozen=True):
    """Counts something for the session as a whole, and proposes a level directly."""

    def check(self, session: Session, tick: float | None) -> Sequence[Proposal]:
        """Runs after each call, model turn, checkpoint, `session_start`, family total and tick.

        `tick` is the log's time if the event is a tick.
        """
        raise NotImplementedError

    def deadlines(self, session: Session) -> Sequence[tuple[float, Action]]:
        """The times of the log at which it needs a tick, each with what it would then propose."""
        return ()
