"""Logs what goes wrong, without flooding the log during an outage."""

import logging
import time

from ..schemas.errors import LoopwardenError
from ..schemas.text import printable

_EVERY_SECONDS = 60.0


class Refused(LoopwardenError):
    """Kafka or the gateway cannot be used until a setting is changed."""


class ProblemLog:
    """Logs each kind of problem at most once a minute."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._logged_at: dict[str, float] = {}

    def report(self, kind: str, message: str, level: int = logging.WARNING) -> None:
        now = time.monotonic()
        if now - self._logged_at.get(kind, -_EVERY_SECONDS) >= _EVERY_SECONDS:
            self._logged_at[kind] = now
            self._log.log(level, "Loopwarden: %s", printable(message, 500))

    def report_outage(self, waiting: str, cause: str | Exception) -> None:
        """A refusal is an error of its own kind, since waiting will not end it."""
        if isinstance(cause, Refused):
            self.report("refused", f"agents are NOT GUARDED: {cause}", logging.ERROR)
        else:
            self.report("away", f"{waiting}: {str(cause) or 'no answer'}")
