"""What each type of event does to a session."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from ..schemas.events import (
    Checkpoint,
    Event,
    Family,
    ModelTurn,
    Pardon,
    Resume,
    SessionEnd,
    SessionStart,
    Stop,
    Tick,
    ToolCall,
    UserTurn,
)
from ..schemas.policy import Policy
from . import contracts, handlers, lifecycle
from .decisions import Context
from .result import EventResult
from .state.holds import Holds
from .state.session import Session


class Transition(Struct, frozen=True):
    handler: Callable[[Context, Any], None]
    # Whether it begins a new run if the last one is over. Otherwise it is about that last one.
    starts_run: bool = False
    # Loopwarden sends it: it gets no `seq`, keeps no session from expiring, and is ignored unless
    # a run is under way.
    internal: bool = False
    # Whether it was meant for a run that is over, and is to be ignored.
    is_late: Callable[[Context], bool] | None = None
    # Raises InvalidEvent before the session is changed.
    validate: Callable[[Any], None] | None = None


TRANSITIONS: dict[type[Event], Transition] = {
    ToolCall: Transition(handlers.judge_call, starts_run=True),
    ModelTurn: Transition(handlers.judge_turn, starts_run=True),
    UserTurn: Transition(handlers.forget_loop_evidence, starts_run=True),
    SessionStart: Transition(handlers.declare_limits, starts_run=True, validate=contracts.validate),
    Checkpoint: Transition(handlers.judge_iteration, starts_run=True),
    Stop: Transition(handlers.stop, is_late=lifecycle.stop_is_late),
    Resume: Transition(handlers.lift_and_extend_bounds),
    Pardon: Transition(handlers.lift_and_allow_repeats),
    SessionEnd: Transition(handlers.end_run, is_late=lifecycle.names_an_earlier_run),
    Tick: Transition(handlers.check_deadlines, internal=True),
    Family: Transition(handlers.add_descendants_usage, internal=True),
    Event: Transition(handlers.do_nothing, starts_run=True),  # a caller's own subclass
}


def apply(
    policy: Policy, session: Session, event: Event, at: float | None, holds: Holds | None
) -> EventResult:
    """Apply an event to its session; the caller handles holds. `ts` stands in for `at`."""
    transition = TRANSITIONS.get(type(event)) or transition_of(event)
    result = EventResult(session)
    context = Context(policy, session, event, event.ts if at is None else at, holds, result)
    if transition.validate:
        transition.validate(event)
    if transition.internal:
        if not session.position or session.ended or lifecycle.names_an_earlier_run(context):
            return result
    elif not session.receive(event) or (transition.is_late and transition.is_late(context)):
        return result
    else:
        lifecycle.join_run(context, at, transition.starts_run)
    transition.handler(context, event)
    return result


def transition_of(event: Event) -> Transition:
    """The row for the event's class, or else for its nearest base class."""
    return next(TRANSITIONS[kind] for kind in type(event).__mro__ if kind in TRANSITIONS)
