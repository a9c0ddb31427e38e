"""Notices that the policy file has changed."""

import logging
from pathlib import Path

from ...schemas.errors import InvalidPolicy
from ...schemas.policy import Policy, load_policy

log = logging.getLogger(__name__)


class PolicyWatcher:
    """Holds the last good policy that `source`, a file or a preset's name, has given."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._loaded = self._seen = self._read()
        self.policy = load_policy(source)
        self.damaged = False

    def poll(self) -> Policy:
        """Load a change only once two polls agree: a half-written file can be a valid policy."""
        before, self._seen = self._seen, self._read()
        if before == self._seen != self._loaded:
            self._loaded = self._seen
            self._load()
        return self.policy

    def _load(self) -> None:
        try:
            if self._seen == b"":
                raise InvalidPolicy(f"{self._source}: the file is empty")
            self.policy, self.damaged = load_policy(Path(self._source)), False
        except InvalidPolicy as error:
            self.damaged = True
            details = {"policy": self.policy.hash, "cause": str(error)}
            log.error("The policy file is damaged; the old policy stays in force", extra=details)

    def _read(self) -> bytes | None:
        path = Path(self._source)
        try:
            return path.read_bytes() if path.is_file() else None  # a pipe can be read only once
        except OSError:
            return None
