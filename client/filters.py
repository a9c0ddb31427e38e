"""Picks decisions by agent and by session."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from ..schemas.decisions import Decision


class DecisionFilter:
    """Takes names or globs, or None for all. Decisions about the whole fleet always pass."""

    def __init__(
        self, agents: str | Iterable[str] | None, sessions: str | Iterable[str] | None
    ) -> None:
        self._agents, self._sessions = _globs(agents), _globs(sessions)

    def __call__(self, decision: Decision) -> bool:
        return decision.scope == "fleet" or (
            _matches(decision.agent or "", self._agents)
            and _matches(decision.session_id, self._sessions)
        )


def _globs(names: str | Iterable[str] | None) -> tuple[str, ...] | None:
    return None if names is None else (names,) if isinstance(names, str) else tuple(names)


def _matches(name: str, globs: tuple[str, ...] | None) -> bool:
    return globs is None or name in globs or any(fnmatchcase(name, glob) for glob in globs)
