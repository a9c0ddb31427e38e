"""The state of one partition: its sessions, holds and tally, and their rows in the table.

A session is an object only from an event until the next checkpoint. Otherwise it is just its row,
which is several times smaller and costs the garbage collector nothing.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import msgspec

from ...detectors import Holds, Session, expires_at
from ...detectors.session import unpack
from ...schemas.policy import Policy
from ..faust_adapter import Row, RowTable
from ..faust_adapter.table import MAX_ROW_BYTES
from ..fleet.tally import Tally, Trace
from .deadlines import Deadlines

log = logging.getLogger(__name__)

SESSION, _HOLDS, _TALLY = "session/", "holds", "tally"
_encode = msgspec.msgpack.Encoder().encode


class Snapshot(msgspec.Struct, array_like=True):
    """A session's row. A stored format: add fields at the end only, with defaults."""

    version: Literal[1]
    session: Session
    trace: Trace | None = None


@dataclass(slots=True)
class Tracked:
    """A session, and what the worker keeps beside it."""

    key: bytes
    session: Session
    offset: int = -1  # of the last record folded into it
    trace: Trace | None = None


class Partition:
    def __init__(self, number: int, table: RowTable, policy: Policy) -> None:
        self.number, self.policy, self._table = number, policy, table
        self.changed: dict[str, Tracked] = {}  # since the last checkpoint began
        self._leaving: dict[str, Tracked] = {}  # changed before it began, and not yet a row
        self._staged: list[Row] = []
        self.deadlines = Deadlines()
        row = table.row(number, _HOLDS)
        self.holds = Holds.load(row.value) if row else Holds()
        self.holds_offset = row.offset if row else -1
        row = table.row(number, _TALLY)
        self.tally = Tally.load(number, row.value) if row else Tally(number)

    def __len__(self) -> int:
        """The sessions remembered as of the last checkpoint."""
        others = sum(self._table.row(self.number, name) is not None for name in (_HOLDS, _TALLY))
        return self._table.count(self.number) - others

    def session_ids(self) -> list[str]:
        names = (row.name for row in self._table.rows(self.number))
        stored = (name.removeprefix(SESSION) for name in names if name.startswith(SESSION))
        return [*{*stored, *self.changed, *self._leaving}]

    def find(self, session_id: str) -> Tracked | None:
        """The session's state. A caller that changes it must put it in `changed`."""
        if tracked := self.changed.get(session_id):
            return tracked
        if tracked := self._leaving.pop(session_id, None):
            self._stage(session_id, tracked)  # as it was when the checkpoint began
            return tracked
        row = self._table.row(self.number, SESSION + session_id)
        if row is None:
            return None
        snapshot = unpack(row.value, Snapshot)
        return Tracked(session_id.encode(), snapshot.session, row.offset, snapshot.trace)

    def begin_checkpoint(self) -> None:
        """Set the changed sessions aside."""
        self._leaving, self.changed = self.changed, {}

    def stage_holds(self) -> list[Row]:
        return self._stage_if_changed(_HOLDS, self.holds_offset, self.holds.dump)

    def stage_tally(self) -> list[Row]:
        return self._stage_if_changed(_TALLY, self.tally.offset, self.tally.dump)

    def _stage_if_changed(self, name: str, offset: int, dump: Callable[[], bytes]) -> list[Row]:
        row = self._table.row(self.number, name)
        if offset <= (row.offset if row else -1):
            return []
        return [self._table.put(self.number, name, offset, dump())]

    def stage_one(self) -> bool:
        """Turn one of the sessions that were set aside into a row. False if none was left."""
        if not self._leaving:
            return False
        self._stage(*self._leaving.popitem())
        return True

    def take_staged(self) -> list[Row]:
        staged, self._staged = self._staged, []
        return staged

    def _stage(self, session_id: str, tracked: Tracked) -> None:
        try:
            value = _encode(Snapshot(1, tracked.session, tracked.trace))
            if len(value) > MAX_ROW_BYTES:
                raise ValueError(f"it is {len(value)} bytes; the limit is {MAX_ROW_BYTES}")
        except Exception as error:  # or this session would end every worker that took it over
            details = {"session_id": session_id, "cause": str(error)}
            log.error("A session's state cannot be saved, and starts afresh", extra=details)
            tracked.session = Session(run=tracked.session.run + 1, last_at=tracked.session.last_at)
            tracked.trace = None
            value = _encode(Snapshot(1, tracked.session))
        expires = expires_at(self.policy, tracked.session)
        name = SESSION + session_id
        self._staged.append(self._table.put(self.number, name, tracked.offset, value, expires))

    def expired_ids(self, clock: float) -> list[str]:
        rows = self._table.expired(self.number, clock)
        return [row.name.removeprefix(SESSION) for row in rows if row.name.startswith(SESSION)]

    def evict(self, session_id: str, clock: float) -> None:
        """Forget a session whose window has closed, unless a new policy keeps it for longer."""
        if session_id in self.changed or not (tracked := self.find(session_id)):
            return
        if expires_at(self.policy, tracked.session) < clock:
            self._table.drop(self.number, SESSION + session_id)
        else:
            self.changed[session_id] = tracked  # moves it to its new window
