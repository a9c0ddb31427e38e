"""The pure core: a policy, a session's state and an event give decisions.

Nothing here reads a clock, draws a random number, calls `hash()` or does I/O while it judges, so
the worker, replay, tuning and the in-process guards all decide alike. Start with `processor.py`;
`docs/architecture.md` follows one event through the folders.
"""

from .judge import judge
from .state.holds import Holds
from .state.session import Session
from .timers import expires_at, fresh_if_expired, next_deadline
from .warden import Warden

__all__ = ["Holds", "Session", "Warden", "expires_at", "fresh_if_expired", "judge", "next_deadline"]
