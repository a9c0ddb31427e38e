"""The latest row of every session that the fleet app knows."""

from collections import OrderedDict

from .reports import Row, Ruling

LIVE_SECONDS = 300  # a session that has not ended is live for this long after its last event
KEEP_SECONDS = 6 * 3600
KEEP_ENDED_SECONDS = 3600
MAX_ROWS = 500_000
MAX_RECENT = 500


class Roster:
    def __init__(self) -> None:
        self.rows: dict[str, Row] = {}
        self.troubled: dict[str, Row] = {}  # running, with hits or a standing decision
        self.children: dict[str, set[str]] = {}
        self.kills: OrderedDict[str, tuple[str, Ruling]] = OrderedDict()  # by decision id
        self.shadow: OrderedDict[str, tuple[str, Ruling]] = OrderedDict()

    def fold(self, row: Row) -> bool:
        """Keep a row, unless a later version of it is already here."""
        name = row.session_id
        old = self.rows.get(name)
        if old is not None and old.offset >= row.offset:
            return False
        self.rows[name] = row
        if row.outcome is None and (row.hits or row.standing):
            self.troubled[name] = row
        else:
            self.troubled.pop(name, None)
        if old is not None and old.parent != row.parent:
            self._disown(old)
        if row.parent is not None:
            self.children.setdefault(row.parent, set()).add(name)
        for ruling in row.rulings:
            if old is None or ruling.offset > old.offset:
                self._note(name, ruling)
        return True

    def expire(self, now: float) -> list[str]:
        """Forget old sessions, and return their ids. A child lasts while its parent does."""
        gone = [row for row in self.rows.values() if self._is_stale(row, now)]
        for row in gone:
            self._drop(row)
        if (excess := len(self.rows) - MAX_ROWS) > 0:
            for row in sorted(self.rows.values(), key=lambda row: row.last_at)[:excess]:
                self._drop(row)
                gone.append(row)
        return [row.session_id for row in gone]

    def live(self, now: float) -> int:
        since = now - LIVE_SECONDS
        return sum(1 for row in self.rows.values() if row.outcome is None and row.last_at > since)

    def ancestors(self, row: Row) -> list[Row]:
        """Nearest first. A chain that comes round on itself ends there."""
        found = {row.session_id: row}
        while row.parent in self.rows and row.parent not in found:
            row = self.rows[row.parent]
            found[row.session_id] = row
        return list(found.values())[1:]

    def _note(self, name: str, ruling: Ruling) -> None:
        if ruling.shadow or ruling.is_kill:
            recent = self.shadow if ruling.shadow else self.kills
            recent[ruling.id] = name, ruling
            if len(recent) > MAX_RECENT:
                recent.popitem(last=False)

    def _is_stale(self, row: Row, now: float) -> bool:
        keep = KEEP_SECONDS if row.outcome is None else KEEP_ENDED_SECONDS
        if row.last_at > now - keep:
            return False
        return all(above.last_at <= now - KEEP_SECONDS for above in self.ancestors(row))

    def _drop(self, row: Row) -> None:
        del self.rows[row.session_id]
        self.troubled.pop(row.session_id, None)
        self._disown(row)

    def _disown(self, row: Row) -> None:
        if row.parent is not None:
            self.children[row.parent].discard(row.session_id)
            if not self.children[row.parent]:
                del self.children[row.parent]
