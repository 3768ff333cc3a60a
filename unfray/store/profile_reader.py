"""A user's profile, derived from their statements. A process loads those once, and then takes in only what changes."""

import heapq
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from unfray.forks import ForkSafeLock
from unfray.store import facts, users
from unfray.store.facts import USER, Stored, entity_of
from unfray.store.ranges import Ranges
from unfray.store.rows import Scoped

Ledger = dict[str, dict[str, Any]]  # name -> {"type": ..., "facts": {attribute: value}}, the last changed last
Rank = tuple[int, ...]

MOST_ENTITIES, MOST_FACTS = 500, 20


class ProfileReader:
    """Hold `lock` from `follow` until you have read. A ledger that it gave never changes."""

    def __init__(self) -> None:
        self.lock = ForkSafeLock()
        self._version = -1  # of the user, once the statements are loaded
        self._empty()

    @property
    def nbytes(self) -> int:
        return 1000 * len(self._stored) + 300 * len(self.shown)

    def follow(self, within: Scoped, user: int) -> None:
        found = within.sql("SELECT version, erased FROM unfray_users WHERE id = ?", user)
        version, erased = found[0] if found else (0, self._version + 1)
        if self._version < erased:
            self._empty()
        if self._version >= version:
            return
        members, _ = users.changed_since(within, user, self._version)
        written = facts.written_since(within, user, self._version)
        for member in members:
            self._show(member.thread, member.shown)
        for stored in written:
            self._add(stored)
        self._version = version
        if self._changed:
            self._derive()

    def standing(self) -> Iterator[Stored]:
        """The statements that hold, by entity."""
        for _, entity in reversed(self._by_recency):
            yield from self._standing(entity)

    def _empty(self) -> None:
        self.ledger: Ledger = {}
        self.shown: dict[int, Ranges] = {}  # by thread
        self._version = -1
        self._stored: dict[int, Stored] = {}  # by id
        self._citing: dict[int, dict[int, list[int]]] = defaultdict(dict)  # their ids, by thread and row
        self._counting: dict[str, dict[int, list[Stored]]] = defaultdict(dict)  # by entity and key, the latest last
        self._changed: set[str] = set()
        self._entries: dict[str, tuple[Rank, str, dict[str, Any]]] = {}  # each entity as the ledger has it
        self._by_recency: list[tuple[Rank, str]] = []

    def _show(self, thread: int, shown: Ranges) -> None:
        before, self.shown[thread] = self.shown.get(thread, Ranges()), shown
        if not (citing := self._citing.get(thread)):
            return
        for counts, rows, other in ((False, before, shown), (True, shown, before)):
            for seq in rows.without(Ranges.covering(other.runs)):
                for each in citing.get(seq, ()):
                    self._count(self._stored[each], counts)

    def _add(self, stored: Stored) -> None:
        if earlier := self._stored.get(stored.id):
            self._count(earlier, False)
        self._stored[stored.id] = stored
        if stored.thread is None or stored.seq is None:
            self._count(stored, True)
            return
        if not earlier:
            self._citing[stored.thread].setdefault(stored.seq, []).append(stored.id)
        self._count(stored, self.shown.get(stored.thread, Ranges()).position(stored.seq) is not None)

    def _count(self, stored: Stored, counts: bool) -> None:
        entity = entity_of(stored.statement.name)
        rivals = self._counting[entity].setdefault(stored.key, [])
        at = bisect_left(rivals, _rank(stored), key=_rank)
        is_there = rivals[at : at + 1] == [stored]
        rivals[at : at + is_there] = [stored] * counts
        self._changed.add(entity)

    def _standing(self, entity: str) -> list[Stored]:
        latest = (rivals[-1] for rivals in self._counting[entity].values() if rivals)
        return sorted((each for each in latest if each.statement.value is not None), key=_rank)

    def _derive(self) -> None:
        for entity in self._changed:
            if old := self._entries.pop(entity, None):
                del self._by_recency[bisect_left(self._by_recency, (old[0], entity))]
            if standing := self._standing(entity):
                rank = (entity == USER, *_rank(standing[-1]))  # the user is never crowded out
                self._entries[entity] = rank, standing[-1].statement.name, _entry(standing)
                insort(self._by_recency, (rank, entity))
        self._changed.clear()
        self.ledger = dict(self._entries[entity][1:] for _, entity in self._by_recency[-MOST_ENTITIES:])


def _rank(stored: Stored) -> Rank:
    """A fork's copy ranks just below the original."""
    return *stored.statement[:3], -stored.id


def _entry(standing: list[Stored]) -> dict[str, Any]:
    kinds = [each.statement.type for each in standing if each.statement.type != "other"]
    stated = (each for each in standing if each.statement.attribute)
    kept = heapq.nlargest(MOST_FACTS, stated, key=lambda each: (each.thread is None, _rank(each)))[::-1]
    entry = {
        "type": kinds[-1] if kinds else "other",
        "facts": {each.statement.attribute: each.statement.value for each in kept},
    }
    corrected = [each.statement.attribute for each in kept if each.thread is None]
    return entry | {"corrected": corrected} if corrected else entry
