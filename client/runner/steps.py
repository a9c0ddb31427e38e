"""One iteration of a command or of a function, and the checkpoint that it leaves."""

import asyncio
import contextvars
import ctypes
import inspect
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import orjson

from ...detectors.contracts import metrics_in
from ...schemas.errors import LoopwardenError
from .processes import Execution, to_bytes
from .records import Iteration

Function = Callable[[Any], Any]

COST_FIELDS = ("cost_usd", "total_cost_usd")  # the second is what Claude Code prints


class IterationInterrupted(BaseException):
    """Raised inside a synchronous function whose loop has been stopped."""


def as_json(value: object, what: str) -> Any:
    """The value as it will be after a resume, so that a resumed loop behaves the same."""
    if isinstance(value, str):
        return value
    try:
        return orjson.loads(orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS))
    except orjson.JSONEncodeError as error:
        raise LoopwardenError(f"{what} must be a JSON value: {error}") from None


def as_stdin(handoff: object) -> bytes:
    if handoff is None:
        return b""
    return to_bytes(handoff) if isinstance(handoff, str) else orjson.dumps(handoff)


async def execute_function(function: Function, handoff: Any) -> Execution:
    """A function that raises has failed, and hands its input on to the next try."""
    started = time.monotonic()
    try:
        output = await call(function, as_json(handoff, "a handoff"))  # it may change this copy
    except Exception as failure:
        return Execution(
            handoff, f"{type(failure).__name__}: {failure}", time.monotonic() - started
        )
    return Execution(as_json(output, "a handoff"), None, time.monotonic() - started)


async def call(function: Function, argument: Any) -> Any:
    """Call any function in a way that cancellation can cut short."""
    if inspect.iscoroutinefunction(function):
        return await function(argument)
    value = await _in_thread(function, argument)
    return await value if inspect.isawaitable(value) else value


async def _in_thread(function: Function, argument: Any) -> Any:
    """A daemon thread, unlike an executor's, cannot keep the program from exiting if it hangs."""
    future = Future[Any]()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function(argument))
        except StopIteration:  # a future refuses to carry this one
            future.set_exception(RuntimeError("the function raised StopIteration"))
        except BaseException as failure:
            if not future.done():
                future.set_exception(failure)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True)
    thread.start()
    try:
        return await asyncio.wrap_future(future)
    finally:
        if not future.done():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(IterationInterrupted)
            )


def checkpoint_of(number: int, handoff: Any, execution: Execution) -> Iteration:
    handed_back = execution.error is not None and execution.output is handoff  # already counted
    metrics = {} if handed_back else metrics_in(execution.output)
    cost, tokens = _take(metrics, *COST_FIELDS), _take(metrics, "tokens")
    return Iteration(
        iteration=number,
        ok=execution.error is None,
        error=execution.error,
        ts=time.time(),
        seconds=round(execution.seconds, 3),
        cost_usd=cost,
        tokens=None if tokens is None else int(tokens),
        metrics=metrics,
        input=handoff,
        output=execution.output,
    )


def _take(metrics: dict[str, float], *names: str) -> float | None:
    """The first of these amounts that is plausible: a negative cost would buy more budget."""
    amounts = [metrics.pop(name) for name in names if name in metrics]
    return next((amount for amount in amounts if 0 <= amount <= 1e12), None)
