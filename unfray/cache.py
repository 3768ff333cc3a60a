"""Things kept at hand, within a bound."""

import math
import sys
from collections.abc import Hashable
from typing import Any, Generic, TypeVar

from unfray.forks import ForkSafeLock

T = TypeVar("T")


class LRUCache(Generic[T]):
    """Holds the last `size` things that were put on it. Threads may share it.

    Older things also go while all together weigh more than `max_bytes`. The newest always stays.
    """

    def __init__(self, size: int, *, max_bytes: float = math.inf) -> None:
        self._size, self._max_bytes, self._lock = size, max_bytes, ForkSafeLock()
        self._things: dict[Hashable, tuple[T, int]] = {}
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._things)

    def get(self, key: Hashable) -> T | None:
        return self._things.get(key, (None, 0))[0]

    def take(self, key: Hashable) -> T | None:
        """For a thing that the caller will change, and then put back."""
        with self._lock:
            thing, weight = self._things.pop(key, (None, 0))
            self._bytes -= weight
            return thing

    def put(self, key: Hashable, thing: T, weight: int = 0) -> None:
        with self._lock:
            self.take(key)
            self._things[key] = (thing, weight)
            self._bytes += weight
            while len(self._things) > (1 if self._bytes > self._max_bytes else self._size):
                self.take(next(iter(self._things)))

    def clear(self) -> None:
        with self._lock:
            self._things, self._bytes = {}, 0


def footprint(value: Any) -> int:
    """About how many bytes of memory a value takes, with all that it holds."""
    total, seen, waiting = 0, set(), [value]
    while waiting:
        if id(item := waiting.pop()) in seen:
            continue
        seen.add(id(item))
        total += sys.getsizeof(item)
        if isinstance(item, dict):
            waiting += item.values()
        elif isinstance(item, list | tuple | set):
            waiting += item
        elif not isinstance(item, str | int) and not callable(item):
            waiting += (getattr(item, "__dict__", None), getattr(item, "__pydantic_extra__", None))
    return total
