"""Runs each agent as an asyncio task, and kills it when the control topic says so."""

import asyncio
import itertools
import random
import time
from collections.abc import Sequence
from contextlib import suppress

from ...client.emitter import BaseEmitter, SessionEmitter
from ...client.kill import KillSwitch, SessionStopped
from ...client.subscriber import Subscriber
from .agents import DemoAgent, World

REST_SECONDS = 8.0  # between an agent's sessions: long enough to read how the last one ended


class Orchestrator:
    """Runs the agents' sessions for `duration` seconds. No stuck agent ever ends by itself."""

    def __init__(self, emitter: BaseEmitter, subscriber: Subscriber, duration: float) -> None:
        self._emitter, self._subscriber = emitter, subscriber
        self._switch = KillSwitch(subscriber, emitter)
        self._duration = duration
        self._started = time.monotonic()

    def seconds(self) -> float:
        return time.monotonic() - self._started

    async def run(self, agents: Sequence[DemoAgent]) -> None:
        """Until cancelled. Once the time is up agents make no more calls, but can be killed."""
        async with asyncio.TaskGroup() as slots:
            for agent in agents:
                numbers = itertools.count(1)
                for _ in range(agent.copies):
                    slots.create_task(self._run_sessions(agent, numbers))

    async def _run_sessions(self, agent: DemoAgent, numbers: "itertools.count[int]") -> None:
        await self._pause(random.uniform(0, agent.pace))
        while True:
            session = self._emitter.session(f"{agent.name}-{next(numbers)}", agent=agent.name)
            with suppress(SessionStopped):  # the switch has cancelled the task, and confirmed it
                await self._switch.run(session.session_id, self._run_script(agent, session))
            await self._pause(REST_SECONDS / agent.copies)

    async def _run_script(self, agent: DemoAgent, session: SessionEmitter) -> None:
        def warned() -> bool:
            return self._subscriber.standing(session.session_id) is not None

        session.start(agent.bounds)
        for step in agent.script(World(self.seconds, warned)):
            session.tool_call(**step._asdict(), tokens=round(step.cost_usd * 300_000))
            await self._pause(agent.pace)
        session.end("success")

    async def _pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        if self.seconds() >= self._duration:
            await asyncio.Event().wait()
