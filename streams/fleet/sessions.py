"""The latest summary of every session that the fleet app knows."""

from cachetools import FIFOCache

from ..stats.reports import DecisionSummary, SessionSummary

LIVE_SECONDS = 300  # a session that has not ended is live for this long after its last event
KEEP_SECONDS = 6 * 3600
KEEP_ENDED_SECONDS = 3600
MAX_ROWS = 500_000
MAX_RECENT = 500


class SessionIndex:
    def __init__(self) -> None:
        self.by_id: dict[str, SessionSummary] = {}
        self.flagged: dict[str, SessionSummary] = {}  # running, with hits or a decision in force
        self.children: dict[str, set[str]] = {}
        # The latest decisions of each kind by their ids, each with its session's id.
        self.kills = FIFOCache[str, tuple[str, DecisionSummary]](MAX_RECENT)
        self.shadow = FIFOCache[str, tuple[str, DecisionSummary]](MAX_RECENT)

    def fold(self, session: SessionSummary) -> bool:
        """Keep a summary, unless a later version of it is already here."""
        name = session.session_id
        old = self.by_id.get(name)
        if old is not None and old.offset >= session.offset:
            return False
        self.by_id[name] = session
        if session.outcome is None and (session.hits or session.in_force):
            self.flagged[name] = session
        else:
            self.flagged.pop(name, None)
        if old is not None and old.parent != session.parent:
            self._unlink_from_parent(old)
        if session.parent is not None:
            self.children.setdefault(session.parent, set()).add(name)
        for decision in session.decisions:
            if old is None or decision.offset > old.offset:
                self._note(name, decision)
        return True

    def expire(self, now: float) -> list[str]:
        """Forget old sessions, and return their ids. A child lasts while its parent does."""
        gone = [session for session in self.by_id.values() if self._is_stale(session, now)]
        for session in gone:
            self._drop(session)
        if (excess := len(self.by_id) - MAX_ROWS) > 0:
            for session in sorted(self.by_id.values(), key=lambda session: session.last_at)[
                :excess
            ]:
                self._drop(session)
                gone.append(session)
        return [session.session_id for session in gone]

    def live(self, now: float) -> int:
        since = now - LIVE_SECONDS
        return sum(
            1
            for session in self.by_id.values()
            if session.outcome is None and session.last_at > since
        )

    def ancestors(self, session: SessionSummary) -> list[SessionSummary]:
        """Nearest first. If the parents form a cycle, each is listed once."""
        found = {session.session_id: session}
        while session.parent in self.by_id and session.parent not in found:
            session = self.by_id[session.parent]
            found[session.session_id] = session
        return list(found.values())[1:]

    def _note(self, name: str, decision: DecisionSummary) -> None:
        if decision.shadow or decision.is_kill:
            recent = self.shadow if decision.shadow else self.kills
            recent[decision.id] = name, decision

    def _is_stale(self, session: SessionSummary, now: float) -> bool:
        keep = KEEP_SECONDS if session.outcome is None else KEEP_ENDED_SECONDS
        if session.last_at > now - keep or session.until_pardoned:
            return False
        return all(above.last_at <= now - KEEP_SECONDS for above in self.ancestors(session))

    def _drop(self, session: SessionSummary) -> None:
        del self.by_id[session.session_id]
        self.flagged.pop(session.session_id, None)
        self._unlink_from_parent(session)

    def _unlink_from_parent(self, session: SessionSummary) -> None:
        if session.parent is not None:
            self.children[session.parent].discard(session.session_id)
            if not self.children[session.parent]:
                del self.children[session.parent]
