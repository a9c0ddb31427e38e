"""Reports a loop to the fleet and obeys its decisions. The loop goes on if the fleet is away."""

import asyncio
import glob
import logging
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager

from ...schemas.bounds import Bounds
from ...schemas.decisions import Decision
from ..connection import Connection
from ..emitter import AsyncEmitter, SessionEmitter
from ..subscriber import Subscriber
from .records import Iteration, LoopState, Plan

log = logging.getLogger(__name__)

FLUSH_SECONDS = 5.0


class FleetLink:
    """Emits a loop's events, and resolves `stop` on a kill. With no session, it sends nothing."""

    def __init__(self, session: SessionEmitter | None, at_a_bound: Callable[[], object]) -> None:
        self._at_a_bound = at_a_bound
        self.stop = asyncio.Future[Decision]()
        self._session = session
        self.since = session.started_at if session else time.time()

    def begin(self, plan: Plan, left: Bounds, resumed: bool) -> None:
        """Declare only what is `left` of the bounds: the worker may have forgotten the usage."""
        if self._session:
            if resumed:
                self._session.resume(left)
            contract = None if plan.has_local_checks else plan.contract
            self._session.start(left, contract, checkpoints=True)

    def report(self, checkpoint: Iteration) -> None:
        if self._session:
            names = ("iteration", "input", "output", "ok", "metrics", "cost_usd", "tokens")
            fields = {name: getattr(checkpoint, name) for name in names}
            own_id = f"checkpoint-{checkpoint.iteration}-{checkpoint.ts}"  # sent twice, counts once
            self._session.checkpoint(id=own_id, ts=checkpoint.ts, **fields)

    def end(self, state: LoopState) -> None:
        if self._session:
            self._session.end("success" if state.status == "contract_met" else "stopped")

    def on_decision(self, decision: Decision) -> None:
        """Takes a decision that applies to this stage."""
        # The worker sees our own bounds fire too, perhaps while the last check is still running.
        echo = decision.strategy.startswith("bound_") and self._at_a_bound()
        if decision.is_kill and not (echo or self.stop.done()):
            self.stop.set_result(decision)


@asynccontextmanager
async def fleet_link(
    connection: Connection | None, plan: Plan, at_a_bound: Callable[[], object], resumed: bool
) -> AsyncGenerator[FleetLink]:
    if connection is None:
        yield FleetLink(None, at_a_bound)
        return
    emitter = AsyncEmitter(connection, agent=plan.agent)
    link = FleetLink(emitter.session(plan.session_id), at_a_bound)
    subscriber = Subscriber(connection, sessions=glob.escape(plan.session_id), since=link.since)

    @subscriber.on_decision
    def pass_on(decision: Decision) -> None:
        if decision.halts and subscriber.standing(plan.session_id, link.since):
            link.on_decision(decision)

    try:
        async with subscriber:
            # An operator's stop may be older than this stage. Only a `resume` lifts it.
            if not resumed and (stop := subscriber.standing(plan.session_id, link.since)):
                link.on_decision(stop)
            yield link
    finally:
        if not await emitter.flush(FLUSH_SECONDS):
            log.warning("Loopwarden: %s has not taken this loop's reports", connection.place)
        await emitter.close(0)
