"""The runner's contract: the core's part, and the checks that need this machine."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...detectors import contracts
from ...schemas.bounds import Contract
from ...schemas.errors import InvalidEvent
from .processes import execute
from .records import Iteration, LoopRefused, Plan
from .steps import Function, as_stdin, call


@dataclass(frozen=True, kw_only=True)
class Until:
    """What success is. Everything that is given must hold after the same iteration."""

    schema: dict[str, Any] | None = None  # a JSON Schema for the handoff
    metrics: Sequence[str] = ()  # thresholds such as "score>=0.9"
    files: Sequence[str | os.PathLike[str]] = ()  # must exist
    commands: Sequence[str] = ()  # shell commands that get the handoff and must exit with 0
    check: Function | None = None  # gets the handoff and must return true

    def __post_init__(self) -> None:
        for name in ("metrics", "files", "commands"):
            if isinstance(value := getattr(self, name), str | os.PathLike):
                object.__setattr__(self, name, (value,))

    def contract(self) -> Contract | None:
        if self.schema is None and not self.metrics:
            return None
        try:
            contract = Contract(self.schema, tuple(self.metrics))
            contracts.check(contract)
        except (InvalidEvent, ValueError, TypeError) as error:
            raise LoopRefused(str(error)) from None
        return contract


async def unmet(
    plan: Plan, check: Function | None, last: Iteration, scratch: Path, env: Mapping[str, str]
) -> list[str] | None:
    """What is still missing after an iteration; None if the loop has no contract.

    The output of a failed iteration is not trusted, but files and commands are still checked.
    """
    if not (plan.contract or plan.has_local_checks):
        return None
    if not last.ok and (plan.contract or check):
        return ["the iteration failed"]
    missing = contracts.unmet(plan.contract, last.output, {}) if plan.contract else []
    absent = [name for name in plan.until_files if not os.path.exists(Path(plan.cwd, name))]
    missing += [f"{name} does not exist" for name in absent]
    if not missing and check and not await call(check, last.output):
        missing.append("the check does not pass")
    for command in plan.until_commands:
        if not missing:  # a command may be slow, so it runs only when it can decide the matter
            shell = ("/bin/sh", "-c", f"exec >&2\n{command}")
            if error := (await execute(shell, as_stdin(last.output), scratch, plan.cwd, env)).error:
                missing.append(f"`{command}`: {error}")
    return missing
