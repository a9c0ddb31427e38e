"""The core's entry point: admits an event to its session, and hands on those that need judging."""

from collections.abc import Sequence

from ..schemas.decisions import Decision
from ..schemas.events import Event, Family, Pardon, Resume, SessionEnd, SessionStart, Tick, ToolCall
from ..schemas.policy import Policy
from . import contracts, duplicates, limits
from .holds import Holds
from .judgement import Judgement
from .progress import observe
from .session import Session


def judge(
    policy: Policy,
    session: Session,
    event: Event,
    at: float | None = None,
    holds: Holds | None = None,
) -> Sequence[Decision]:
    """Fold an event into its session, and return the decisions that it causes.

    `at` is the log's own time for the event; in a file, `ts` stands in for it.
    """
    at = event.ts if at is None else at
    if type(event) is not ToolCall:
        return _judge_other(Judgement(policy, session, event, at, holds))
    if not _admit(session, event, at):
        return ()
    rules = policy.rules(event.agent or session.agent, event.tool)
    general = rules if event.agent == session.agent else policy.rules(session.agent, None)
    meter = session.meter
    meter.calls += 1
    meter.open_cost_usd += event.cost_usd or 0.0
    meter.open_tokens += event.tokens or 0
    session.turn_calls += 1
    call = None if rules.exempt else observe(session.memory, event, session.last_seq, rules)
    standing = session.enforced
    if (
        (call is None or (call.gain != "nothing" and call.state is None))
        and standing.level == "continue"
        and not standing.hits
        and session.shadow is None
        and not limits.any_near(session, general)
    ):
        return ()  # most calls end here
    judgement = Judgement(policy, session, event, at, holds)
    judgement.on_call(rules)
    return judgement.decisions


def _judge_other(judgement: Judgement) -> list[Decision]:
    session, event = judgement.session, judgement.event
    if isinstance(event, SessionStart) and event.contract:
        contracts.check(event.contract)
    if isinstance(event, Tick | Family):
        if session.position and not session.ended:
            judgement.on_news(event)
    elif _admit(session, event, judgement.at):
        judgement.on_own(event)
    return judgement.decisions


def _admit(session: Session, event: Event, at: float | None) -> bool:
    """Note an event of the session's own. False if it has been seen before."""
    if (mark := duplicates.mark_of(event)) is not None:
        if session.marks.rfind(mark) >= 0:
            return False
        session.marks = duplicates.remember(session.marks, mark)
    if session.ended and not isinstance(event, Resume | Pardon | SessionEnd):
        session.start_afresh()
    seq = session.position if event.seq is None else event.seq
    if seq <= session.last_seq and event.seq is not None:
        session.run += 1  # keeps the ids of its decisions apart from those of the last time
    session.last_seq, session.last_at, session.ended = seq, at, False
    session.position += 1
    session.agent = session.agent or event.agent
    session.parent = session.parent or event.parent_session_id
    session.labels = event.labels or session.labels
    meter = session.meter
    if meter.zero_at is None and at is not None:
        meter.zero_at = at - meter.seconds
    if event.ts is not None and not session.enforced.halted:
        meter.advance(event.ts)
    return True
