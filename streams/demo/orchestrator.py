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
from .cast import Role, World

REST_SECONDS = 8.0  # between an agent's sessions: long enough to read how the last one ended


class Orchestrator:
    """Keeps every role filled for `duration` seconds. No stuck agent ever ends by itself."""

    def __init__(self, emitter: BaseEmitter, subscriber: Subscriber, duration: float) -> None:
        self._emitter, self._subscriber = emitter, subscriber
        self._switch = KillSwitch(subscriber, emitter)
        self._duration = duration
        self._started = time.monotonic()

    def seconds(self) -> float:
        return time.monotonic() - self._started

    async def run(self, cast: Sequence[Role]) -> None:
        """Until cancelled. Once the time is up agents make no more calls, but can be killed."""
        async with asyncio.TaskGroup() as slots:
            for role in cast:
                numbers = itertools.count(1)
                for _ in range(role.copies):
                    slots.create_task(self._keep_filled(role, numbers))

    async def _keep_filled(self, role: Role, numbers: "itertools.count[int]") -> None:
        await self._pause(random.uniform(0, role.pace))
        while True:
            session = self._emitter.session(f"{role.agent}-{next(numbers)}", agent=role.agent)
            with suppress(SessionStopped):  # the switch has cancelled the task, and confirmed it
                await self._switch.run(session.session_id, self._play(role, session))
            await self._pause(REST_SECONDS / role.copies)

    async def _play(self, role: Role, session: SessionEmitter) -> None:
        def warned() -> bool:
            return self._subscriber.standing(session.session_id) is not None

        session.start(role.bounds)
        for step in role.script(World(self.seconds, warned)):
            session.tool_call(**step._asdict(), tokens=round(step.cost_usd * 300_000))
            await self._pause(role.pace)
        session.end("success")

    async def _pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        if self.seconds() >= self._duration:
            await asyncio.Event().wait()
