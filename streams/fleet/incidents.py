"""What the fleet app has announced. Saved before publishing, so no incident is announced anew."""

from typing import Literal

from msgspec import Struct
from xxhash import xxh3_128_hexdigest

from ...schemas.decisions import Action, Decision, Evidence
from ...schemas.events import WHOLE_FLEET, Labels

LEASE_SECONDS = 30.0  # a hold expires after this long, so a dead fleet app blocks no stops
RENEW_SECONDS = 10.0


class Outage(Struct, array_like=True):
    since: float
    signature: str
    error: str  # an example, from one session
    few: bool = False  # it has struck most of the tool's callers, but never many sessions


class BudgetMark(Struct, array_like=True, gc=False):
    """A scope of a budget has had a hold in this period."""

    until: float
    alerted: bool = False
    alerted_in_shadow: bool = False


class Incidents(Struct, array_like=True):
    version: Literal[1] = 1
    outages: dict[str, Outage] = {}  # by tool
    recovered: dict[str, float] = {}  # when each tool's last outage ended
    capped_since: float | None = None
    outbox: list[Decision] = []  # not yet known to be on the control topic
    outage_stops: dict[str, str] = {}  # the tool, by the id of each stop that its outage caused
    budgets: dict[int, BudgetMark] = {}  # by a hash of the scope and its period

    def announce(
        self,
        action: Action,
        strategy: str,
        reason: str,
        advice: str,
        *,
        since: float,
        now: float,
        settings: object,
        tool: str | None = None,
        subject: str | None = None,
        agent: str | None = None,
        labels: Labels | None = None,
        shadow: bool = False,
    ) -> None:
        """Queue a fleet decision. Its id depends only on the incident and the action.

        An incident is told from others of its strategy by its `tool` or `subject`, and `since`.
        """
        decision = Decision(
            v=1,
            id=xxh3_128_hexdigest(repr((strategy, tool or subject, since, action)).encode()),
            scope="fleet",
            session_id=WHOLE_FLEET,
            agent=agent,
            seq=0,
            action=action,
            strategy=strategy,
            confidence=1.0,
            reason=reason,
            advice=advice,
            evidence=Evidence(seqs=(), tool=tool),
            policy=xxh3_128_hexdigest(repr(settings).encode())[:12],
            ts=now,
            labels=labels,
            shadow=shadow,
        )
        self.outbox.append(decision)
