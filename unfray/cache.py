"""A bounded cache that threads may share."""

import sys
from collections.abc import Hashable
from operator import itemgetter
from typing import Any, Generic, TypeVar

import cachetools

from unfray.forks import ForkSafeLock

T = TypeVar("T")


class LRUCache(Generic[T]):
    """Holds at most `size` values, and of those only `max_bytes`. The newest stays whatever it weighs."""

    def __init__(self, size: int, *, max_bytes: int | None = None) -> None:
        self._limit = max_bytes or size
        self._lightest = self._limit // size  # no value counts for less, which bounds their number
        self._entries = cachetools.LRUCache[Hashable, tuple[T, int]](self._limit, getsizeof=itemgetter(1))
        self._lock = ForkSafeLock()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            return self._entries.get(key, (None, 0))[0]

    def take(self, key: Hashable) -> T | None:
        """For a value that the caller will change, and then put back."""
        with self._lock:
            return self._entries.pop(key, (None, 0))[0]

    def put(self, key: Hashable, value: T, weight: int = 0) -> None:
        with self._lock:
            self._entries[key] = value, min(max(weight, self._lightest), self._limit)

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()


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
