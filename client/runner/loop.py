"""The Python API of the runner, on which `loopwarden run` and `resume` are built."""

import asyncio
import os
import shlex
import shutil
import uuid
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import msgspec

from ...schemas.bounds import Bounds
from ...schemas.events import SessionStart
from ..connection import Connection, connection_from
from .folder import StateFolder
from .records import Iteration, LoopRefused, LoopState, Plan, Result
from .stage import Observer, Stage
from .steps import Function, as_json
from .until import Until

Step = Function | Sequence[str]
Value = TypeVar("Value")


class Loop:
    """A bounded loop that lives in a state folder.

    A step is a function, plain or async, from one handoff to the next, or a command as a list of
    arguments. With a `connection` or a gateway's `url`, it reports to the fleet and obeys it.
    `on_checkpoint` gets each checkpoint, and what the contract still lacks after it.
    """

    def __init__(
        self,
        state_dir: str | os.PathLike[str],
        *,
        connection: Connection | None = None,
        url: str | None = None,
        token: str | None = None,
        on_checkpoint: Observer | None = None,
    ) -> None:
        self._folder = StateFolder(state_dir)
        if connection or url:
            connection = connection_from(connection, url=url, token=token)
        self._connection, self._observer = connection, on_checkpoint

    def run(
        self,
        step: Step,
        bounds: Bounds,
        until: Until | None = None,
        *,
        input: Any = None,
        session_id: str | None = None,
        agent: str | None = None,
        stop_on_repeats: bool = True,
    ) -> Result:
        """Start the loop, and return when it has ended."""
        return _wait_for(
            self.run_async(
                step,
                bounds,
                until,
                input=input,
                session_id=session_id,
                agent=agent,
                stop_on_repeats=stop_on_repeats,
            )
        )

    async def run_async(
        self,
        step: Step,
        bounds: Bounds,
        until: Until | None = None,
        *,
        input: Any = None,
        session_id: str | None = None,
        agent: str | None = None,
        stop_on_repeats: bool = True,
    ) -> Result:
        """As `run`. Cancelling it leaves the loop ready to resume."""
        if not bounds:
            raise LoopRefused("no bound, no start: limit the iterations, the time or the cost")
        until = until or Until()
        session_id = session_id or f"loop-{uuid.uuid4().hex[:12]}"
        _validated(SessionStart(session_id=session_id, agent=agent), SessionStart)
        plan = Plan(
            session_id=session_id,
            agent=agent,
            command=None if callable(step) else _runnable(step, os.getcwd()),
            cwd=os.getcwd(),
            input=as_json(input, "the input"),
            bounds=_validated(bounds, Bounds),
            contract=until.contract(),
            until_files=tuple(os.fspath(path) for path in until.files),
            until_commands=tuple(until.commands),
            until_check=until.check is not None,
            stop_on_repeats=stop_on_repeats,
        )
        return await self._start(plan, step if callable(step) else None, until.check)

    def resume(
        self,
        step: Function | None = None,
        bounds: Bounds | None = None,
        *,
        check: Function | None = None,
    ) -> Result:
        """Go on from the last checkpoint. Functions cannot be stored, so give them again.

        `bounds` is a further allowance, counted from now. A bound that stopped the loop and is
        not named there is granted once more.
        """
        return _wait_for(self.resume_async(step, bounds, check=check))

    async def resume_async(
        self,
        step: Function | None = None,
        bounds: Bounds | None = None,
        *,
        check: Function | None = None,
    ) -> Result:
        """As `resume`."""
        allowance = _validated(bounds or Bounds(), Bounds)
        self._folder.state()  # refuses any other folder before a lock file is put in it
        with self._folder.locked():
            state = self._folder.state()
            self._check_resumable(state, step, check)
            stage = Stage(self._folder, state, step, check, self._observer)
            await stage.recover(allowance)
            return await stage.run(self._connection, resumed=True)

    def checkpoints(self) -> list[Iteration]:
        """The checkpoints written so far. It is safe to read them while the loop runs."""
        self._folder.state()
        return list(self._folder.checkpoints())

    async def _start(self, plan: Plan, function: Function | None, check: Function | None) -> Result:
        folder = self._folder
        with folder.locked():
            if folder.holds_a_loop():
                raise LoopRefused(
                    f"{folder.path} already holds a loop: go on with `loopwarden resume "
                    f"{shlex.quote(str(folder.path))}`, or choose another folder"
                )
            state = LoopState(bounds=plan.bounds, plan=plan)
            stage = Stage(folder, state, function, check, self._observer)
            return await stage.run(self._connection, resumed=False)

    def _check_resumable(
        self, state: LoopState, step: Function | None, check: Function | None
    ) -> None:
        plan, place = state.plan, f"the loop in {self._folder.path}"
        if state.status == "contract_met":
            raise LoopRefused(f"{place} has finished: its contract is met")
        if plan.command is None and step is None:
            raise LoopRefused(f"{place} runs a Python function: pass that to Loop.resume")
        if plan.command is not None and step is not None:
            raise LoopRefused(f"{place} runs a command: resume it without a function")
        if plan.until_check != (check is not None):
            raise LoopRefused(f"{place} needs `check` if, and only if, it was started with one")
        if (plan.command or plan.until_commands) and not os.path.isdir(plan.cwd):
            raise LoopRefused(f"{place} ran in {plan.cwd}, which no longer exists")
        if plan.command is not None:
            _runnable(plan.command, plan.cwd)


def _runnable(command: Sequence[str], cwd: str) -> tuple[str, ...]:
    if isinstance(command, str) or not command:
        raise LoopRefused(f"the step is {command!r}; expected a function or a list of arguments")
    program, *_ = arguments = tuple(map(os.fspath, command))
    if not shutil.which(os.path.join(cwd, program) if os.sep in program else program):
        raise LoopRefused(f"cannot run {program!r}: it is not found, or is not executable")
    return arguments


def _validated(value: Value, kind: type[Value]) -> Value:
    """A struct's constraints are checked when it is decoded, not when it is built."""
    try:
        return msgspec.convert(msgspec.to_builtins(value), kind)
    except msgspec.ValidationError as error:
        raise LoopRefused(str(error)) from None


def _wait_for(coroutine: Coroutine[Any, Any, Result]) -> Result:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # as in a notebook
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, coroutine).result()
    return asyncio.run(coroutine)
