"""The passages of some threads, in memory, with the place that each has in its thread today.

An index keeps every message that was ever written. Rewinds and edits only change which of them a thread shows.
"""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from unfray.search.passages import NO_POSTINGS, Entries, Ints, Passages

Runs: TypeAlias = tuple[tuple[int, int], ...]  # the rows that a thread shows, in its order

PAUSE_MINUTES = 240  # a longer one ends a sitting

_STORED = len(Entries._fields)


class Places(NamedTuple):
    """Columns, as in `Entries`. Each holds -1 for a passage that is not shown."""

    position: Ints  # of the message in its thread
    sitting: Ints  # the number of its sitting's first entry
    previous: Ints  # the entry before it, or -1 at the edge of the sitting
    following: Ints


class Catalog:
    def __init__(self, indexed: Ints | None = None) -> None:
        """`indexed` is the table of those entries whose postings are kept elsewhere."""
        self._table: Ints = np.empty((_STORED + len(Places._fields), 0), np.int32)
        self._size = 0
        self._shown: dict[int, Runs] = {}
        self._grown: set[int] = set()  # the threads with entries that have no place yet
        if indexed is not None:
            self._append(indexed)
        self.indexed = self._size
        self.postings = NO_POSTINGS  # of the entries that were added since

    def __len__(self) -> int:
        return self._size

    @property
    def entries(self) -> Entries:
        return Entries(*self._table[:_STORED, : self._size])

    @property
    def places(self) -> Places:
        return Places(*self._table[_STORED:, : self._size])

    @property
    def nbytes(self) -> int:
        return self._table.nbytes + self.postings.nbytes

    def add(self, new: Passages) -> None:
        """They have no place until their threads are shown again."""
        self.postings = np.sort(np.concatenate([self.postings, new.postings_from(self._size)]), kind="stable")
        self._append(new.entries)
        self._grown.update(Entries(*new.entries).thread.tolist())

    def show(self, threads: Mapping[int, Runs]) -> None:
        """Say which rows these threads show."""
        changed = {key: runs for key, runs in threads.items() if key in self._grown or self._shown.get(key) != runs}
        is_extended = len(changed) == 1 and self._extend(*next(iter(changed.items())))
        if changed and not is_extended:
            self._place(changed)
        self._shown |= changed
        self._grown -= changed.keys()

    def _place(self, threads: Mapping[int, Runs]) -> None:
        entries, places = self.entries, self.places
        theirs = np.flatnonzero(np.isin(entries.thread, list(threads)))
        for column in places:
            column[theirs] = -1
        places.position[theirs] = positions = _positions(entries.thread[theirs], entries.row[theirs], threads)
        shown = theirs[positions >= 0]
        self._link(shown[np.argsort(_pairs(entries.thread[shown], places.position[shown]), kind="stable")])

    def _extend(self, thread: int, runs: Runs) -> bool:
        """The short way, for a turn: if the thread's last run has only grown, the earlier entries keep their places."""
        if not (runs and (before := self._shown.get(thread))):
            return False
        (start, stop), (old_start, old_stop) = runs[-1], before[-1]
        if runs[:-1] != before[:-1] or start != old_start or stop < old_stop:
            return False
        entries, places, last_row = self.entries, self.places, old_stop - 1
        tail = np.flatnonzero((entries.thread == thread) & (entries.row >= last_row) & (entries.row < stop))
        if not len(tail) or entries.row[tail[0]] != last_row or places.position[tail[0]] < 0:
            return False
        tail = tail[np.argsort(entries.row[tail], kind="stable")]
        places.position[tail] = places.position[tail[0]] + entries.row[tail] - last_row
        self._link(tail)
        return True

    def _link(self, order: np.ndarray) -> None:
        """Join these entries, which are in the order of their threads, into sittings."""
        entries, places = self.entries, self.places
        opens = np.ones(len(order), bool)
        opens[1:] = (np.diff(entries.thread[order]) != 0) | (np.abs(np.diff(entries.minute[order])) > PAUSE_MINUTES)
        firsts = order[opens]
        earlier = places.sitting[firsts]  # the first entry may continue an earlier sitting
        firsts = np.where(earlier < 0, firsts, earlier)
        places.sitting[order] = firsts[np.cumsum(opens) - 1]
        places.previous[order[1:]] = np.where(opens[1:], -1, order[:-1])
        places.following[order[:-1]] = np.where(opens[1:], -1, order[1:])

    def _append(self, entries: Ints) -> None:
        size = self._size + entries.shape[1]
        if size > self._table.shape[1]:
            larger = np.full((len(self._table), size + size // 8 + 64), -1, np.int32)
            larger[:, : self._size] = self._table[:, : self._size]
            self._table = larger
        self._table[:_STORED, self._size : size] = entries
        self._size = size


def _positions(threads: Ints, rows: Ints, shown: Mapping[int, Runs]) -> np.ndarray:
    """Where each row stands in its thread, or -1."""
    runs = [(-1, 0, 0)]  # so that every row has one at or before it
    for thread, its_runs in shown.items():
        position = 0
        for start, stop in its_runs:
            runs.append((thread << 32 | start, stop - start, position))
            position += stop - start
    starts, lengths, positions = np.array(sorted(runs)).T
    keys = _pairs(threads, rows)
    run = starts.searchsorted(keys, "right") - 1
    within = keys - starts[run]
    return np.where(within < lengths[run], positions[run] + within, -1)


def _pairs(high: Ints, low: Ints) -> np.ndarray:
    return high.astype(np.int64) << 32 | low
