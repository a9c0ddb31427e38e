"""Trying something again until it works."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")
E = TypeVar("E", bound=Exception)


async def retry(
    attempt: Callable[[], Awaitable[T]],
    *,
    on: type[E] | tuple[type[E], ...],
    pause: float,
    on_error: Callable[[E], None],
) -> T:
    """Call `attempt` until it returns, waiting `pause` seconds after each error of a type in `on`.

    `on_error` gets each such error first, and may raise to give up.
    """
    while True:
        try:
            return await attempt()
        except on as error:
            on_error(error)
        await asyncio.sleep(pause)
