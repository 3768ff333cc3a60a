"""Writing the search index. A user's threads share one, and any other thread has its own.

New messages wait outside it until they make a batch. A search reads those as they are.
"""

from collections.abc import Sequence

import numpy as np
from langchain_core.messages import BaseMessage

from unfray.search.passages import Entries, Ints, passages_of
from unfray.store import postings, users
from unfray.store.codec import build_message
from unfray.store.columns import sealed, unsealed
from unfray.store.ranges import Ranges
from unfray.store.rows import Rows, Scoped
from unfray.store.users import Member

BATCH = 32
_LARGE_BATCH = 256  # the most messages that are indexed in one go. So many may wait during an import

Placed = tuple[int, int, BaseMessage]  # after its thread's key and its row's number


def follow(rows: Rows, transcript: Ranges | None = None, *, batch: int | None = None) -> None:
    """Note a thread's new rows, and its latest transcript if that is given. Index what waits, if it makes a batch."""
    if rows.is_shared:
        users.note(rows, None if rows.is_hidden else transcript)
    batch = batch or (_LARGE_BATCH if rows.is_hidden else BATCH)
    while True:
        members = users.waiting(rows) if rows.is_shared else [own_member(rows)]
        if sum(member.size - member.indexed for member in members) < batch:
            return
        add_batch(rows, members)
        if rows.give_way() and rows.is_shared:
            users.lock(rows, rows.owner)


def erase(index: Scoped, threads: Sequence[int], which: Sequence[int] | None = None) -> None:
    """Drop what an index holds of these threads, or of some of their rows. If this is cut off, it can be run again."""

    def lock() -> None:
        if index.id < 0:
            users.lock(index, -index.id)

    def doomed(entries: Ints) -> np.ndarray:
        columns = Entries(*entries)
        return np.flatnonzero(np.isin(columns.thread, threads) & (which is None or np.isin(columns.row, which)))

    if not len(numbers := doomed(read_entries(index))):
        return
    postings.remove(index, numbers, lock)
    statement = "SELECT stop, body FROM unfray_entries WHERE scope = ? AND stop > ? ORDER BY stop LIMIT 1"
    while len(numbers):
        lock()
        ((stop, body),) = index.sql(statement, index.id, int(numbers[0]))
        entries = _entries(index, body)
        entries[:, doomed(entries)] = 0
        update = "UPDATE unfray_entries SET body = ? WHERE scope = ? AND stop = ?"
        index.sql(update, sealed(index.codec, entries), index.id, stop)
        numbers = numbers[numbers >= stop]
        index.give_way()


def drop(index: Scoped) -> None:
    """Drop a whole index."""
    for table, key in (("postings", "node"), ("entries", "stop")):
        some = f"SELECT {key} FROM unfray_{table} WHERE scope = ? LIMIT 200"
        while index.sql(
            f"DELETE FROM unfray_{table} WHERE scope = ? AND {key} IN ({some}) RETURNING 1", index.id, index.id
        ):
            index.give_way()


def own_member(rows: Rows) -> Member:
    """A thread as the only member of its own index."""
    return Member(rows.id, rows.size, rows.indexed)


def scope_of(rows: Rows) -> Scoped:
    """The rows of the index that holds a thread."""
    return users.scope(rows, rows.owner) if rows.is_shared else rows


def read_entries(index: Scoped) -> Ints:
    found = index.sql("SELECT body FROM unfray_entries WHERE scope = ? ORDER BY stop", index.id)
    return np.hstack([np.empty((len(Entries._fields), 0), np.int32), *(_entries(index, body) for (body,) in found)])


def messages_between(rows: Rows, thread: int, start: int, stop: int) -> list[Placed]:
    """Of this thread or another. A fork lacks the rows that it left behind."""
    if thread == rows.id and all(seq in rows.known for seq in range(start, stop)):
        return [(thread, seq, rows.known[seq]) for seq in range(start, stop)]
    statement = "SELECT seq, body FROM unfray_messages WHERE thread = ? AND seq >= ? AND seq < ? ORDER BY seq"
    return [(thread, seq, build_message(rows.unpack(body))) for seq, body in rows.sql(statement, thread, start, stop)]


def add_batch(rows: Rows, members: Sequence[Member]) -> int:
    """Index some of the rows that wait, and give how many. It does not commit."""
    messages: list[Placed] = []
    taken = 0
    for member in members:
        if count := min(member.size - member.indexed, _LARGE_BATCH - taken):
            stop, taken = member.indexed + count, taken + count
            messages += messages_between(rows, member.thread, member.indexed, stop)
            if rows.is_shared:
                rows.sql("UPDATE unfray_members SET indexed = ? WHERE thread = ?", stop, member.thread)
            else:
                rows.sql("UPDATE unfray_threads SET indexed = ? WHERE id = ?", stop, rows.id)
                rows.indexed = stop
    if messages:
        index, new = scope_of(rows), passages_of(messages, rows.codec.term)
        count = new.entries.shape[1]
        last = "SELECT COALESCE(MAX(stop), 0) FROM unfray_entries WHERE scope = ?"
        statement = f"INSERT INTO unfray_entries VALUES (?, ({last}) + ?, ?) RETURNING stop"
        ((stop,),) = index.sql(statement, index.id, index.id, count, sealed(index.codec, new.entries))
        postings.insert(index, new.postings_from(stop - count))
    return taken


def _entries(index: Scoped, body: bytes) -> Ints:
    return unsealed(index.codec, body, np.int32, len(Entries._fields))
