"""A coarse copy of an index's vectors, one bit for each dimension, which tells quickly which are worth reading."""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import TypeAlias
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from unfray.forks import ForkSafeLock
from unfray.search.catalog import Catalog

Matrix: TypeAlias = NDArray[np.int8]  # a line for each passage
Numbers: TypeAlias = NDArray[np.int64]

_SAMPLE = 256  # the vectors whose mean is taken for the centre
_KEY_BYTES = 120  # that a message takes in a dict


class Status(IntEnum):
    UNKNOWN = 0  # the store has not been asked
    LACKING = 1
    HELD = 2
    LEFT_OUT = 3


class Signs:
    """Threads may share it. Each passage has a slot, which stays the same when its catalog is loaded again.

    A bit says on which side of the centre a vector lies, since some models put all their vectors on one side of 0.
    """

    def __init__(self, dimensions: int) -> None:
        self._lock = ForkSafeLock()
        self._messages: dict[int, int] = {}  # the first slot of each, by `keys_of`
        self._size = 0
        self._status = np.zeros(0, np.uint8)
        self._bits = np.zeros((-(-dimensions // 64), 0), np.uint64)  # a column for each slot
        self._centre: np.ndarray | None = None
        self._early: dict[int, Matrix] = {}  # by slot, until there are enough to find the centre
        self._catalog: ref[Catalog] | None = None
        self._slots = np.zeros(0, np.int64)  # of that catalog's entries

    @property
    def nbytes(self) -> int:
        early = len(self._early) * (64 * len(self._bits) + 2 * _KEY_BYTES)
        return self._bits.nbytes + self._slots.nbytes + _KEY_BYTES * len(self._messages) + early

    def status(self, catalog: Catalog) -> NDArray[np.uint8]:
        """Of each entry. A message's is that of its first passage."""
        with self._lock:
            slots = self._slots_of(catalog)
            return self._status[slots]

    def mark(self, keys: Iterable[int], status: Status) -> None:
        """Say why these messages have no vectors."""
        with self._lock:
            slots = np.array([self._messages[key] for key in keys], np.int64)
            self._status[slots[self._status[slots] != Status.HELD]] = status

    def put(self, vectors: Mapping[int, Matrix]) -> None:
        """Take in the vectors of messages whose status was asked for."""
        if not vectors:
            return
        with self._lock:
            slots = [self._messages[key] + line for key, lines in vectors.items() for line in range(len(lines))]
            matrix = np.concatenate(list(vectors.values()))
            if self._centre is None:
                self._early |= zip(slots, matrix, strict=True)
                self._find_centre()
            else:
                self._bits[:, slots] = self._signs(matrix, self._centre)
            self._status[slots] = Status.HELD

    def nearest(self, catalog: Catalog, asked: Matrix, among: NDArray[np.bool_], count: int) -> Numbers:
        """Those entries, of the ones that have vectors, whose signs differ least from the question's."""
        with self._lock:
            slots = self._slots_of(catalog)
            found = np.flatnonzero(among & (self._status[slots] == Status.HELD))
            if self._centre is None or len(found) <= count:
                return found
            distance = np.zeros(self._size, np.uint16)
            for words, word in zip(self._bits, self._signs(asked, self._centre), strict=True):
                distance += np.bitwise_count(words[: self._size] ^ word)
        return found[np.argpartition(distance[slots[found]], count)[:count]]

    def _slots_of(self, catalog: Catalog) -> Numbers:
        """A catalog only grows, and a message's passages stand together in it."""
        known = self._slots if self._catalog and self._catalog() is catalog else self._slots[:0]
        if len(known) == len(catalog):
            return known
        firsts = np.flatnonzero(catalog.entries.start[len(known) :] == 0) + len(known)
        counts = np.diff(firsts, append=len(catalog))
        self._make_room(len(catalog) - len(known))
        slots = list(map(self._slot_of, keys_of(catalog, firsts).tolist(), counts.tolist()))
        new = np.repeat(slots - firsts, counts) + np.arange(len(known), len(catalog))
        self._slots, self._catalog = np.concatenate([known, new]), ref(catalog)
        return self._slots

    def _slot_of(self, key: int, passages: int) -> int:
        if key not in self._messages:
            self._size += passages
            self._messages[key] = self._size - passages
        return self._messages[key]

    def _make_room(self, count: int) -> None:
        if (short := self._size + count - len(self._status)) > 0:
            more = short + self._size // 8
            self._bits, self._status = np.pad(self._bits, ((0, 0), (0, more))), np.pad(self._status, (0, more))

    def _find_centre(self) -> None:
        if len(self._early) >= _SAMPLE:
            matrix = np.array(list(self._early.values()))
            centre = unit(matrix).mean(axis=0)
            self._bits[:, list(self._early)] = self._signs(matrix, centre)
            self._centre, self._early = centre, {}

    def _signs(self, matrix: Matrix, centre: np.ndarray) -> NDArray[np.uint64]:
        packed = np.zeros((len(matrix), 8 * len(self._bits)), np.uint8)
        packed[:, : -(-len(centre) // 8)] = np.packbits(unit(matrix) > centre, axis=1)
        return packed.view(np.uint64).T


def keys_of(catalog: Catalog, numbers: Numbers) -> Numbers:
    """For the message of each of these entries, one number that holds its thread's key and its row's."""
    return catalog.entries.thread[numbers].astype(np.int64) << 32 | catalog.entries.row[numbers]


def unit(matrix: Matrix) -> NDArray[np.float32]:
    """With each line at length 1."""
    lines = matrix.astype(np.float32)
    lines /= np.sqrt(np.einsum("ij,ij->i", lines, lines))[:, None] + 1e-9
    return lines
