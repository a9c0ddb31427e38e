"""Budgets across sessions as an operator's commands see them, from Kafka alone."""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false

import asyncio
import time
from secrets import token_hex
from typing import Any, cast

from msgspec import Struct

from ..client.connection import Connection
from ..client.kafka import admin, consumer, partitions_of, publish, read_range
from ..detectors.state.stored import unpack
from ..schemas.budgets import SharedBudget, name_of, scope_named
from ..schemas.errors import LoopwardenError
from ..schemas.events import WHOLE_FLEET, BudgetScope, Hold
from .stats.reports import (
    NOTES_KEY,
    NOTES_LAST_SECONDS,
    BudgetState,
    Gap,
    Notes,
    ScopeState,
    StatsReport,
    WorkerSettings,
)

NOT_ENFORCED = "no fleet app is adding up its spend; start one with `loopwarden fleet`"


class Latest(Struct):
    """What the workers and the fleet app have said in the last seconds of the totals topic."""

    notes: dict[int, Notes] = {}  # by partition
    states: list[BudgetState] = []
    settings: list[WorkerSettings] = []  # the latest last
    read_to: float | None = None  # the log's time

    @property
    def gaps(self) -> list[tuple[Gap, float]]:
        return [gap for notes in self.notes.values() for gap in notes.gaps]

    @property
    def unenforced(self) -> dict[str, SharedBudget]:
        """By name, the budgets that a worker has and no fleet app follows."""
        followed = {state.id for state in self.states}
        return {
            name_of(budget_id): budget
            for notes in self.notes.values()
            for budget_id, budget in notes.budgets.items()
            if budget_id not in followed
        }


async def read_latest(connection: Connection) -> Latest:
    latest = Latest()
    if (end := await _last_time(connection)) is not None:
        latest.read_to = end - NOTES_LAST_SECONDS
        await _read_on(connection, latest)
    if latest.states and not await members(connection, connection.topics.fleet_group):
        latest.states = []
    return latest


async def members(connection: Connection, group: str) -> int:
    async with admin(connection) as client:
        (answer,) = await client.describe_consumer_groups([group])
    return len(cast(Any, answer).groups[0][5])


async def extend(
    connection: Connection, name: str, value: str | None, usd: float, seconds: float
) -> tuple[BudgetState, ScopeState | None]:
    """Add to one cap for the rest of its period. No scope if the fleet app does not confirm it."""
    latest = await read_latest(connection)
    budget = _named(latest, name)
    kind = budget.settings.scope_kind
    if kind and not value:
        raise LoopwardenError(f"budget {name} has a cap for each {kind}; name one after it")
    if value and not kind:
        raise LoopwardenError(f"budget {name} has one cap for all sessions; leave out {value!r}")
    if not (budget.settings.label or budget.settings.covers(value)):
        raise LoopwardenError(f"budget {name} is for agent {budget.settings.agent}, not {value}")
    scope, command = BudgetScope(budget.id, scope_named(value or ""), budget.until), token_hex(8)
    hold = Hold(session_id=WHOLE_FLEET, id=command, kind="extension", scope=scope, usd=usd)
    await publish(connection, [hold])
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        await asyncio.sleep(0.2)
        await _read_on(connection, latest)
        for state in (each for budget in latest.states for each in budget.scopes):
            if command in state.extensions:
                return budget, state
    return budget, None


def _named(latest: Latest, name: str) -> BudgetState:
    for state in latest.states:
        if state.name == name:
            return state
    if name in latest.unenforced:
        raise LoopwardenError(f"budget {name} cannot be extended: {NOT_ENFORCED}")
    if names := sorted({state.name for state in latest.states} | latest.unenforced.keys()):
        raise LoopwardenError(f"no budget {name!r:.80}; the workers have {', '.join(names)}")
    raise LoopwardenError("no running worker has a policy with a [budgets.NAME] table")


async def _read_on(connection: Connection, latest: Latest) -> None:
    async for batch in read_range(connection, connection.topics.totals, latest.read_to):
        latest.read_to = batch[-1].timestamp / 1000
        for record in batch:
            if record.key == NOTES_KEY:
                report = unpack(record.value or b"", StatsReport)
                if report.notes is not None:
                    latest.notes[report.progress.partition] = report.notes
                if report.budgets is not None:
                    latest.states = report.budgets
                if report.settings is not None:
                    latest.settings.append(report.settings)


async def _last_time(connection: Connection) -> float | None:
    """Of the last report, by the log's clock, which may differ from ours."""
    async with consumer(connection) as kafka:
        totals = (await partitions_of(kafka, connection.topics.totals))[0]
        end = (await kafka.end_offsets([totals]))[totals]
        if end == (await kafka.beginning_offsets([totals]))[totals]:
            return None
        kafka.seek(totals, end - 1)
        records = (await kafka.getmany(timeout_ms=5000)).get(totals)
    return records[0].timestamp / 1000 if records else None
