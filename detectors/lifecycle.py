"""How a run begins and ends, and what outlasts it. `docs/runs.md` has the rules in a table."""

from copy import copy

from ..schemas.events import Event, SessionStart, Stop
from .decisions import Context, decide
from .rules.findings import Finding
from .state import duplicates
from .state.resends import Resends
from .state.session import LadderState, Session

_JUST_ENDED_SECONDS = 60.0  # for so long, an operator may not have seen that a run has ended
_OPERATOR_STOP = "Stopped by an operator"


def join_run(context: Context, logged_at: float | None, starts_run: bool) -> None:
    """Accept the event into the session's latest run, or into a new one if that is over."""
    session, event, result = context.session, context.event, context.result
    runs, left_over = session.runs, ()
    if session.ended and starts_run:
        left_over = _begin_next_run(context)
    elif runs.current is None:
        runs.begin(event.run_id)
    elif session.enforced.level == "escalate" and starts_run and _has_restarted(session, event):
        # The new process never heard the stop. Another escalation will tell it.
        session.enforced.level, session.enforced.calls_after_stop = "stop", 0
    session.accept(event, logged_at)
    if starts_run:
        session.run_clocks(event, logged_at)
        runs.last_sent = event.run_id or runs.last_sent
    result.seq, result.run_id = session.last_seq, runs.current
    for state, shadow in left_over:
        if state.until_pardoned:
            order_stop(context, state.strategy, state.reason or _OPERATOR_STOP)
        elif state.level != "continue":
            news = Finding(state.strategy, 1.0, "A new run has begun", "Carry on.")
            decide(context, "continue", news, shadow)


def _has_restarted(session: Session, event: Event) -> bool:
    if event.seq is not None:
        return event.seq <= 1 and event.seq < session.last_seq
    return type(event) is SessionStart or event.run_id not in (None, session.runs.last_sent)


def _begin_next_run(context: Context) -> list[tuple[LadderState, bool]]:
    """Returns the ladders of the run before, whose levels subscribers still hold."""
    session, event = context.session, context.event
    ladders = session.ladders()
    has_own_bounds = isinstance(event, SessionStart) and event.bounds
    if session.runs.lifted_by == "resume" or (session.runs.lifted_by and not has_own_bounds):
        session.ended, session.agent = False, event.agent or session.agent
        session.meter.restart_clocks(context.at)
    else:
        pardoned = session.memory.pardoned if session.runs.lifted_by else []
        session.start_afresh()
        session.memory.pardoned = pardoned
    session.runs.begin(event.run_id)
    context.result.follows_a_run = True
    return ladders


def order_stop(context: Context, strategy: str, reason: str) -> None:
    """Stop the session for a cause outside it: an operator, or its parent's stop."""
    decide(context, "stop", Finding(strategy, 1.0, reason, f"{reason}. Make no more calls."))
    state = context.session.enforced
    state.reason, state.calls_after_stop = reason, 0


def end_run(session: Session) -> None:
    """Its level stands. A run that was killed keeps its usage too, since it may be resumed."""
    session.run += 1
    session.marks = duplicates.beyond_the_run(session.marks)
    session.resends.first_mark = b""
    if session.enforced.killed:
        session.memory.forget_outputs()
    elif not session.ended:
        session.forget_run()
    session.ended = True


def remnant_of(session: Session) -> Session:
    """What is kept of a session that has expired. The session itself is not changed."""
    rest = session.without_its_run()
    rest.run += not session.ended
    rest.marks, rest.resends = b"", Resends()
    rest.enforced, rest.shadow, rest.runs = copy(rest.enforced), copy(rest.shadow), copy(rest.runs)
    rest.runs.expired, rest.runs.decided, rest.runs.lifted_by = True, True, None
    return rest


def names_an_earlier_run(context: Context) -> bool:
    return context.session.runs.is_earlier(context.event.run_id)


def stop_is_late(context: Context) -> bool:
    """Whether it was meant for a run that is over. An operator may also mean the runs to come."""
    if names_an_earlier_run(context):
        return True
    session, event = context.session, context.event
    if session.ended and isinstance(event, Stop) and event.by == "operator":
        by_itself = not (session.enforced.killed or session.runs.lifted_by or session.runs.expired)
        since_end = context.at - session.last_at if context.at and session.last_at else 0.0
        return by_itself and since_end < _JUST_ENDED_SECONDS
    return session.ended
