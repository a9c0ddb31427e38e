"""Judges one event of a session whose state the caller keeps."""

from collections.abc import Sequence

from ..schemas.decisions import Decision
from ..schemas.events import Event, Hold
from ..schemas.policy import Policy
from .state.holds import Holds
from .state.session import Session
from .transitions import apply


def judge(
    policy: Policy,
    session: Session,
    event: Event,
    at: float | None = None,
    holds: Holds | None = None,
) -> Sequence[Decision]:
    """Apply an event to `session`, or a hold to `holds`, and return the decisions that it causes.

    `at` is the log's time for the event. The session does not expire: see `fresh_if_expired`.
    """
    if type(event) is Hold:
        if holds is not None:
            holds.apply(event, at)
        return ()
    return apply(policy, session, event, at, holds).decisions
