"""The vectors of an index's messages. A row holds those of one message's passages, side by side, in 8 bits."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np
from langchain_core.messages import BaseMessage

from unfray.search.bm25 import Mask
from unfray.search.catalog import Catalog
from unfray.search.signs import Matrix, Numbers, Signs, Status, keys_of
from unfray.store import hidden, index, records
from unfray.store.batches import Batches
from unfray.store.branch import Branch
from unfray.store.codec import build_message
from unfray.store.ranges import Ranges
from unfray.store.rows import Rows
from unfray.store.schema import Sql

_PAGE, _RUNS = 2000, 250  # messages that are loaded at once, and runs of them in one statement
_ROW = 2**32  # a message's key is its thread's times this, and its row's number


class Unembedded(NamedTuple):
    message: BaseMessage
    body: bytes  # its row, as it was read
    state: Any  # the field that was asked for, of its thread's latest state


class Vectors:
    """One model's, in the index that holds a branch. Messages go by `keys_of`. Every method blocks.

    Only the signs stay in memory. The vectors themselves are read when they are needed, so none outlives its row.
    """

    def __init__(self, branch: Branch, model: str, dimensions: int) -> None:
        self._branch, self._store, self._dimensions = branch, branch.store, dimensions
        self._codec, self._model = branch.store._codec, branch.store._codec.number(model)
        with branch._transcript(cached=False) as (rows, _):
            self._index = index.scope_of(rows).id
        self._by_model = self._store._cache.signs.get(self._index) or {}
        self._signs = self._by_model.get(model) or self._by_model.setdefault(model, Signs(dimensions))

    @property
    def index(self) -> Hashable:
        """Names the index among all of this process."""
        return self._store._identity, self._index

    def lacking(self, catalog: Catalog, among: Mask) -> tuple[Numbers, Numbers, Mask]:
        """The messages that lack vectors, newest first; their passages; and whether the store has yet to be asked."""
        status, entries = self._signs.status(catalog), catalog.entries
        self._store._cache.signs.put(self._index, self._by_model, sum(s.nbytes for s in list(self._by_model.values())))
        found = np.flatnonzero(among & (status <= Status.LACKING) & (entries.start == 0))[::-1]
        found = found[np.argsort(-entries.minute[found], kind="stable")]
        firsts = np.append(np.flatnonzero(entries.start == 0), len(catalog))
        passages = firsts[firsts.searchsorted(found) + 1] - found
        return keys_of(catalog, found), passages, status[found] == Status.UNKNOWN

    def load(self, passages: Mapping[int, int]) -> set[int]:
        """Take in the stored vectors of messages that have so many passages. Gives those that were found."""
        loaded, keys = set[int](), sorted(passages)
        with Batches(self._store._db.transaction) as sql:
            for start in range(0, len(keys), _PAGE):
                sql.give_way()
                stored = self._read(sql, keys[start : start + _PAGE])
                # Format 1 has one vector for a message of any length.
                whole = {key: matrix for key, matrix in stored.items() if len(matrix) == passages[key]}
                self._signs.put(whole)
                loaded.update(whole)
        self._signs.mark(passages.keys() - loaded, Status.LACKING)
        return loaded

    def messages(self, keys: Sequence[int], field: str) -> dict[int, Unembedded]:
        """Those of these that are still there."""
        found = {}
        with self._store._db.transaction() as sql:
            for thread, its_keys in _by_thread(keys):
                if sql("SELECT 1 FROM unfray_threads WHERE id = ? AND name < ?", thread, hidden.MARK):
                    rows = Rows(sql, self._codec, thread, "")
                    state = records.value_of(rows, records.latest(rows), field)
                    for key, body in _bodies(rows, its_keys).items():
                        found[key] = Unembedded(build_message(rows.unpack(body)), body, state)
        return found

    def keep(self, vectors: Mapping[int, Matrix], sources: Mapping[int, Unembedded]) -> None:
        """Write them, unless their thread was deleted or their message forgotten since it was read."""
        replace = "ON CONFLICT (thread, model, seq) DO UPDATE SET body = excluded.body"
        for thread, keys in _by_thread(list(vectors)):
            with self._locked(thread) as rows:
                if not rows:
                    continue
                kept = {key: vectors[key] for key, body in _bodies(rows, keys).items() if body == sources[key].body}
                new = [(thread, self._model, key % _ROW, rows.codec.seal(kept[key].tobytes())) for key in kept]
                rows.insert("unfray_vectors", new, replace)
            self._signs.put(kept)

    def leave_out(self, keys: Sequence[int]) -> None:
        """Count these as lacking no more, in this process."""
        self._signs.mark(keys, Status.LEFT_OUT)

    def require_open(self) -> None:
        with self._store._db.transaction():
            pass

    def nearest(self, catalog: Catalog, asked: Matrix, among: Mask, count: int) -> dict[int, Matrix]:
        """The vectors of about the nearest passages, by entry. Call it within the branch's `corpus`."""
        found = self._signs.nearest(catalog, asked, among, count)
        firsts = np.flatnonzero(catalog.entries.start == 0)
        lines = (found - firsts[firsts.searchsorted(found, "right") - 1]).tolist()
        keys = keys_of(catalog, found).tolist()
        with self._branch._transcript(cached=False) as (rows, _):
            stored = self._read(rows.sql, sorted(set(keys)))
        wanted = zip(found.tolist(), keys, lines, strict=True)
        return {entry: stored[key][line] for entry, key, line in wanted if line < len(stored.get(key, ()))}

    def _read(self, sql: Sql, ascending: Sequence[int]) -> dict[int, Matrix]:
        runs = [(*divmod(start, _ROW), stop % _ROW) for start, stop in Ranges.of(ascending).runs]
        found = []
        for start in range(0, len(runs), _RUNS):
            batch = runs[start : start + _RUNS]
            values = ",".join(["(CAST(? AS BIGINT), CAST(? AS BIGINT), CAST(? AS BIGINT))"] * len(batch))
            found += sql(
                f"SELECT thread, seq, body FROM (VALUES {values}) AS w CROSS JOIN unfray_vectors"
                " WHERE thread = column1 AND model = ? AND seq >= column2 AND seq < column3",
                *(*chain(*batch), self._model),
            )
        return {
            thread * _ROW + seq: np.frombuffer(self._codec.unseal(body), np.int8).reshape(-1, self._dimensions)
            for thread, seq, body in found
        }

    @contextmanager
    def _locked(self, thread: int) -> Iterator[Rows | None]:
        """One thread at a time, so that no two writers can wait for each other."""
        with self._store._db.transaction(write=True) as sql:
            lock = "UPDATE unfray_threads SET size = size WHERE id = ? AND name < ? RETURNING 1"
            yield Rows(sql, self._codec, thread, "") if sql(lock, thread, hidden.MARK) else None


def _by_thread(keys: Sequence[int]) -> list[tuple[int, list[int]]]:
    return [(thread, list(its_keys)) for thread, its_keys in groupby(sorted(keys), lambda key: key // _ROW)]


def _bodies(rows: Rows, keys: Sequence[int]) -> dict[int, bytes]:
    found = rows.among("SELECT seq, body FROM unfray_messages WHERE thread = ? AND seq", [key % _ROW for key in keys])
    return {rows.id * _ROW + seq: body for seq, body in found}
