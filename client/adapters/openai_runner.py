"""Gives each run of the OpenAI Agents SDK a scope, and hooks to a child that has none.

Hooks alone can do neither: each is called in a task of its own, and `as_tool` hands none down. So
the SDK's default runner is wrapped. Outside a watched run's tool, the wrapper adds no hooks.
"""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, cast

from agents import RunHooks
from agents.lifecycle import RunHooksBase
from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner

from .runs import BaseSupervisor, Run, enclosing_run
from .scopes import Scope, inside

HooksFor = Callable[[BaseSupervisor], RunHooks[Any]]


@dataclass(eq=False)
class Invocation:
    """One call of the `Runner`. The hooks that watch it fill in the rest."""

    scope: Scope
    model: object  # of its `RunConfig`
    run: Run | None = None
    hooks: object = None


_current = ContextVar[Invocation | None]("loopwarden_invocation", default=None)


def current_invocation() -> Invocation | None:
    return _current.get()


def watch_children(hooks_for: HooksFor) -> None:
    set_default_agent_runner(_Runner(get_default_agent_runner(), hooks_for))


class _Runner(AgentRunner):
    def __init__(self, inner: AgentRunner, hooks_for: HooksFor) -> None:
        self._inner, self._hooks_for = inner, hooks_for

    async def run(self, *args: Any, **options: Any) -> Any:
        with self._invocation(options):
            return await self._inner.run(*args, **options)

    def run_sync(self, *args: Any, **options: Any) -> Any:
        with self._invocation(options):
            return self._inner.run_sync(*args, **options)

    def run_streamed(self, *args: Any, **options: Any) -> Any:
        with self._invocation(options):
            return self._inner.run_streamed(*args, **options)

    @contextmanager
    def _invocation(self, options: dict[str, Any]) -> Generator[None]:
        parent, given = enclosing_run(), options.get("hooks") or RunHooks[Any]()
        if parent and isinstance(given, RunHooksBase):  # the SDK refuses any other
            options["hooks"] = _ChildHooks(cast(Any, given), self._hooks_for(parent.supervisor))
        with inside(None) as scope:
            invocation = Invocation(scope, getattr(options.get("run_config"), "model", None))
            token = _current.set(invocation)
            try:
                yield
            except BaseException as error:
                if invocation.run:  # no hook is told, as at `max_turns`
                    invocation.run.end("failure" if isinstance(error, Exception) else None)
                raise
            finally:
                _current.reset(token)


def _both(name: str) -> Any:
    async def hook(self: "_ChildHooks", *args: Any, **options: Any) -> None:
        await getattr(self.given, name)(*args, **options)
        invocation = current_invocation()
        if invocation and invocation.hooks in (None, self.ours):
            await getattr(self.ours, name)(*args, **options)

    return hook


@dataclass(eq=False)
class _ChildHooks(RunHooks[Any]):
    """The child's own hooks, and then ours, unless its own turn out to watch it."""

    given: RunHooks[Any]
    ours: RunHooks[Any]

    on_agent_start = _both("on_agent_start")
    on_agent_end = _both("on_agent_end")
    on_handoff = _both("on_handoff")
    on_llm_start = _both("on_llm_start")
    on_llm_end = _both("on_llm_end")
    on_tool_start = _both("on_tool_start")
    on_tool_end = _both("on_tool_end")
