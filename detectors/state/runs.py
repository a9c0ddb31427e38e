"""Tells the runs of one session apart. `docs/runs.md` has the rules."""

from typing import Literal

from msgspec import Struct
from xxhash import xxh3_64_digest

Lift = Literal["pardon", "resume"]

_EARLIER_BYTES = 64  # the ids of eight runs


class Runs(Struct, array_like=True, gc=False):
    """
    >>> runs = Runs()
    >>> [runs.begin(sent) for sent in ("first try", None, "first try")]
    ['first try', '#2', '#3']
    """

    current: str | None = None  # the id of the latest run
    count: int = 0
    earlier: bytes = b""  # digests of the ids before it
    last_sent: str | None = None  # the last `run_id` that an agent sent in this run
    lifted_by: Lift | None = None  # what came after its end, so that the next run carries it on
    expired: bool = False  # it was idle for so long that its calls and its usage are forgotten
    decided: bool = False  # some run of the session has had a decision

    def begin(self, sent_id: str | None) -> str:
        """The new run's id: the one that was sent, unless there is none or it has been used."""
        if self.current is not None:
            self.earlier = (self.earlier + xxh3_64_digest(self.current.encode()))[-_EARLIER_BYTES:]
        self.count += 1
        self.last_sent, self.lifted_by = None, None
        self.current = sent_id if sent_id and not self.is_earlier(sent_id) else f"#{self.count}"
        return self.current

    def is_earlier(self, run_id: str | None) -> bool:
        """Whether the id is that of an earlier run, and no agent has gone on using it."""
        if run_id is None or run_id == self.last_sent:
            return False
        return xxh3_64_digest(run_id.encode()) in self.earlier
