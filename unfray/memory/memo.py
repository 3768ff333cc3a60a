"""Work done on the opening of a history, found again when a caller passes that history in once more."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Generic, TypeVar
from weakref import WeakSet

from langchain_core.messages import BaseMessage

from unfray.cache import LRUCache
from unfray.messages.marks import full_text
from unfray.store import cache

T = TypeVar("T")

_all: WeakSet[LRUCache[Any]] = WeakSet()


class Memo(Generic[T]):
    def __init__(self) -> None:
        self._done: LRUCache[T] = LRUCache(1024)
        _all.add(self._done)

    def save(self, opening: Sequence[BaseMessage], value: T) -> None:
        self._done.put(_keys(opening)[-1], value)

    def find(self, messages: Sequence[BaseMessage], default: T) -> tuple[int, T]:
        """The longest opening of these messages that was worked on: its length, and the result."""
        for count, key in reversed(list(enumerate(_keys(messages) if self._done else ()))):
            if count and (value := self._done.get(key)) is not None:
                return count, value
        return 0, default


def _empty_all() -> None:
    for done in list(_all):
        done.clear()


cache.on_forget.append(_empty_all)


def _keys(messages: Sequence[BaseMessage]) -> list[int]:
    return list(accumulate(messages, lambda key, m: hash((key, m.type, m.name, full_text(m))), initial=0))
