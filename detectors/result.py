"""What the core reports about one event."""

from collections.abc import Sequence

from msgspec import Struct

from ..schemas.decisions import Decision
from .classify.facts import CallFacts
from .progress.rules import ProgressRule
from .state.session import Session


class EventResult(Struct, gc=False):
    """Whether an event was accepted, what its call was, and what was decided."""

    session: Session | None = None  # the live state, which later events change; None if it has none
    seq: int | None = None  # the event's number in its run, if it was accepted
    call: CallFacts | None = None  # for an accepted tool call
    progress: ProgressRule | None = None  # the rule that applied to it, unless its tool is exempt
    cost_usd: float = 0.0  # what the event added: a checkpoint leaves out what its calls did
    tokens: int = 0
    decisions: Sequence[Decision] = ()
    run_id: str | None = None  # of the run that accepted it
    follows_a_run: bool = False  # it began a run, after one that is over
    unfed: tuple[str, ...] = ()  # bounds such as `max_cost_usd` that nothing feeds; once in a run

    @property
    def accepted(self) -> bool:
        """False for a duplicate, for one that came too late, and for Loopwarden's own events."""
        return self.seq is not None
