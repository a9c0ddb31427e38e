"""The pure core: a policy, a session's state and an event give decisions.

Nothing here does I/O, reads a clock, draws a random number or calls `hash()`, so the worker,
replay, tuning and the in-process guards all decide alike.
"""

from .holds import Holds
from .judge import judge
from .session import Session
from .timers import expires_at, fresh_if_expired, next_deadline
from .warden import Warden

__all__ = ["Holds", "Session", "Warden", "expires_at", "fresh_if_expired", "judge", "next_deadline"]
