"""One page of a long list."""

import heapq
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from ..timeline import Json

PAGE = 50

Item = TypeVar("Item")
Order = Callable[[Item], Any]  # the smallest comes first


def page(
    items: Collection[Item], order: Order[Item], shown: Callable[[Item], Json], offset: int = 0
) -> Json:
    """An `offset` past the end gives the last page."""
    offset = page_start(offset, len(items))
    found = heapq.nsmallest(offset + PAGE, items, key=order)[offset:]
    return {"count": len(items), "offset": offset, "items": [*map(shown, found)]}


def page_start(offset: int, count: int) -> int:
    """
    >>> page_start(50, 120), page_start(500, 120), page_start(50, 0)
    (50, 100, 0)
    """
    return offset if offset < count else max(count - 1, 0) // PAGE * PAGE
