"""Each step looks at the whole book, of which only one section is new. What was worked out for the rest is kept."""

from collections.abc import Callable
from typing import TypeVar

from unfray.cache import LRUCache, footprint
from unfray.store import cache

T = TypeVar("T")


def memoized(work: Callable[[str], T], *, max_bytes: int = 16_000_000) -> Callable[[str], T]:
    """Remember the results for recent texts, until a thread is deleted. They are shared, and must not be changed."""
    results: LRUCache[T] = LRUCache(50_000, max_bytes=max_bytes)
    cache.on_delete.append(results.clear)

    def remembered(text: str) -> T:
        key = len(text), hash(text)
        if (result := results.get(key)) is None:
            result = work(text)
            results.put(key, result, footprint(result))
        return result

    return remembered
