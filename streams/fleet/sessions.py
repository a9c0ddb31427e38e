"""The latest summary of every session that the fleet app knows."""

import heapq

from ..stats.summaries import DecisionSummary, SessionSummary

LIVE_SECONDS = 300  # a session that has not ended is live for this long after its last event
KEEP_SECONDS = 6 * 3600
KEEP_ENDED_SECONDS = 3600
MAX_ROWS = 500_000
MAX_RECENT = 500
MAX_EARLIER_DECISIONS = 1000  # of one session


class SessionIndex:
    def __init__(self) -> None:
        self.by_id: dict[str, SessionSummary] = {}
        self.flagged: dict[str, SessionSummary] = {}  # running, with hits or a decision in force
        self.children: dict[str, set[str]] = {}
        # By session and id, the decisions that a summary no longer has room for.
        self.earlier_decisions: dict[str, dict[str, DecisionSummary]] = {}
        self._shadow: dict[str, tuple[str, DecisionSummary]] = {}  # by id, with the session's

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
            if decision.shadow and (old is None or decision.offset > old.offset):
                self._shadow[decision.id] = name, decision
        if len(self._shadow) > 2 * MAX_RECENT:
            self._shadow = {each[1].id: each for each in self.shadow_decisions()}
        return True

    def pushed_out_by(self, session: SessionSummary) -> list[DecisionSummary]:
        """The decisions that only the summary before this one has. Call it before `fold`."""
        old = self.by_id.get(session.session_id)
        if old is None or old.offset >= session.offset or old.decisions == session.decisions:
            return []
        return [decision for decision in old.decisions if decision not in session.decisions]

    def add_earlier_decision(self, session_id: str, decision: DecisionSummary) -> None:
        self.earlier_decisions.setdefault(session_id, {})[decision.id] = decision

    def decisions(self, session: SessionSummary) -> list[DecisionSummary]:
        """All of its latest run, in order."""
        known = self.earlier_decisions.get(session.session_id, {})
        known = known | {decision.id: decision for decision in session.decisions}
        run = session.run
        return sorted(filter(run.has, known.values()), key=lambda decision: decision.offset)

    def shadow_decisions(self) -> list[tuple[str, DecisionSummary]]:
        """The latest, the newest first, each with its session's id."""
        decisions = self._shadow.values()
        return heapq.nlargest(MAX_RECENT, decisions, key=lambda each: (each[1].at, each[1].offset))

    def expire(self, now: float) -> list[SessionSummary]:
        """Forget old sessions, and return them. A child lasts while its parent does."""
        gone = [session for session in self.by_id.values() if self._is_stale(session, now)]
        for session in gone:
            self._drop(session)
        if (excess := len(self.by_id) - MAX_ROWS) > 0:
            for session in sorted(self.by_id.values(), key=lambda session: session.last_at)[
                :excess
            ]:
                self._drop(session)
                gone.append(session)
        return gone

    def expire_decisions(self) -> list[tuple[str, DecisionSummary]]:
        """Forget and return those of sessions that are gone, and the oldest beyond the limit."""
        gone: list[tuple[str, DecisionSummary]] = []
        for name, decisions in [*self.earlier_decisions.items()]:
            excess = len(decisions) - (MAX_EARLIER_DECISIONS if name in self.by_id else 0)
            oldest = heapq.nsmallest(excess, decisions.values(), key=lambda each: each.offset)
            gone += [(name, decisions.pop(decision.id)) for decision in oldest]
            if not decisions:
                del self.earlier_decisions[name]
        return gone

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
