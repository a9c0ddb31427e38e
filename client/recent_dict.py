"""A bounded dictionary, which spares the light distribution a dependency."""

from collections import OrderedDict
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class RecentDict(OrderedDict[K, V]):
    """Keeps the `size` entries that were set last.

    >>> recent = RecentDict(2)
    >>> recent.update(a=1, b=2, c=3)
    >>> list(recent)
    ['b', 'c']
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._size,), None, None, iter(self.items())

    def __setitem__(self, key: K, value: V) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > self._size:
            self.popitem(last=False)
