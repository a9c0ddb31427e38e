"""One run of the demo, on a stack that is up."""

import asyncio
from collections.abc import AsyncIterable, Callable
from contextlib import suppress
from typing import Protocol, cast

from ...client.connection import Connection
from ...client.emitter import AsyncEmitter
from ...client.kafka import Record, consumer, partitions_of
from ...client.subscriber import Subscriber
from ...schemas.decisions import Decision
from ...schemas.errors import InvalidEvent
from ...schemas.events import SessionEnd
from ...schemas.wire import decode_event
from .agents import AGENTS
from .orchestrator import Orchestrator
from .state import DemoState

FRAME_SECONDS = 0.2
SETTLE_SECONDS = 1.5  # for decisions on the last calls
CONFIRM_SECONDS = 20.0  # at most, for their kills


class Display(Protocol):
    """Whatever shows the demo. It is called after the `DemoState` has been updated."""

    def decision(self, decision: Decision, is_notable: bool) -> None: ...
    def session_end(self, event: SessionEnd) -> None: ...
    def frame(self, seconds: float) -> None: ...


async def run_demo(
    connection: Connection,
    state: DemoState,
    display: Display,
    duration: float,
    supervise: Callable[[], None],
) -> None:
    """Run the agents for `duration` seconds, and then wait for the last kills to be confirmed."""
    decisions = asyncio.Queue[Decision]()
    subscriber = Subscriber(connection, on_decision=decisions.put_nowait)
    async with AsyncEmitter(connection) as emitter, subscriber:
        orchestrator = Orchestrator(emitter, subscriber, duration)
        tasks = (
            asyncio.create_task(orchestrator.run(AGENTS)),
            asyncio.create_task(_follow_decisions(decisions, state, display)),
            asyncio.create_task(_follow_events(connection, state, display)),
        )
        try:
            while not _is_over(state, orchestrator.seconds() - duration):
                supervise()
                display.frame(min(orchestrator.seconds(), duration))
                for failed in (await asyncio.wait(tasks, timeout=FRAME_SECONDS))[0]:
                    failed.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


def _is_over(state: DemoState, overtime: float) -> bool:
    return overtime > (CONFIRM_SECONDS if state.unconfirmed else SETTLE_SECONDS)


async def _follow_decisions(
    decisions: asyncio.Queue[Decision], state: DemoState, display: Display
) -> None:
    while True:
        decision = await decisions.get()
        display.decision(decision, state.on_decision(decision))


async def _follow_events(connection: Connection, state: DemoState, display: Display) -> None:
    async with consumer(connection) as client:
        await partitions_of(client, connection.topics.events)
        async for record in cast(AsyncIterable[Record], client):
            with suppress(InvalidEvent):
                event = decode_event(record.value or b"")
                state.on_event(event)
                if type(event) is SessionEnd:
                    display.session_end(event)
