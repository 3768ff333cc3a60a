"""Threads that are being built or erased. Their names begin with a byte that no id has, so nothing lists them.

One short transaction shows or hides a thread by renaming it. The long work before or after that is never seen.
"""

import secrets
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from unfray.store import facts, index, records, users
from unfray.store.batches import Batches
from unfray.store.codec import Codec
from unfray.store.ranges import Ranges
from unfray.store.rows import Rows, Scoped, free_blob
from unfray.store.schema import Sql

MARK = users.HIDDEN
JOBS = "forgetting"

_PREFIX = 17
_TOGETHER = 100  # threads in one statement
_KEYS = {
    "postings": "scope, node",
    "entries": "scope, stop",
    "messages": "thread, seq",
    "checkpoints": "thread, ns, id",
    "writes": "thread, ns, checkpoint, task, idx",
    "vectors": "thread, model, seq",
    "answers": "thread, key, question",
    "events": "thread, last_event",
}


def new_prefix() -> bytes:
    """For the names of one job's threads. The job holds the lock of this name for as long as it lives."""
    return MARK + secrets.token_bytes(_PREFIX - len(MARK))


def prefixes(sql: Sql) -> set[bytes]:
    names = "SELECT name FROM unfray_threads WHERE name >= ? UNION ALL SELECT name FROM unfray_users WHERE name >= ?"
    return {bytes(name[:_PREFIX]) for (name,) in sql(names, MARK, MARK)}


def hide(rows: Rows, prefix: bytes) -> None:
    _rename(rows, [rows.id], prefix)
    if rows.is_shared:
        users.note(rows, Ranges())
        users.note_erasure(rows, rows.owner)


def hide_user(within: Scoped, user: int, prefix: bytes) -> dict[int, bytes]:
    """With all their threads, even those that are being built. Gives the names that these had, by their keys."""
    within.sql("UPDATE unfray_threads SET size = size WHERE owner = ?", user)  # a writer locks its thread first
    within.sql("UPDATE unfray_users SET name = ? WHERE id = ?", prefix, user)
    names = dict(within.sql("SELECT id, name FROM unfray_threads WHERE owner = ? ORDER BY id", user))
    _rename(within, list(names), prefix)
    facts.erase_user(within, user)
    return names


def show(built: Rows, name: bytes) -> None:
    """Give a hidden thread its name. A thread that has that name must be empty, and is replaced."""
    statement = "UPDATE unfray_threads SET size = size WHERE name = ? RETURNING id, created, owner"
    for key, created, owner in built.sql(statement, name):
        vacant = replace(built, id=key, give_way=lambda: False)
        records.require_new(vacant)
        if owner not in (0, built.owner):
            raise users.NotTheOwner(f"Thread {built.name!r} belongs to another user. Choose another id.")
        vacant.erase()
        built.sql("UPDATE unfray_threads SET created = ? WHERE id = ?", created, built.id)
    built.sql("UPDATE unfray_threads SET name = ?, updated = ? WHERE id = ?", name, time.time(), built.id)
    if built.is_shared:
        users.note(built, records.latest(built).transcript)
    elif built.owner:
        users.lock(built, built.owner)  # which fails if they were deleted meanwhile


def erase(sql: Batches, codec: Codec, prefix: bytes) -> None:
    """Remove one job's threads and user, with their index entries and the blobs that no other thread uses."""
    named, bounds = "name >= ? AND name < ?", (prefix, prefix + MARK)
    threads = [thread for (thread,) in sql(f"SELECT id FROM unfray_threads WHERE {named}", *bounds)]
    deleted = [user for (user,) in sql("SELECT id FROM unfray_users WHERE name = ?", prefix)]
    members = f"unfray_members WHERE thread IN (SELECT id FROM unfray_threads WHERE {named})"
    for owner in {owner for (owner,) in sql(f"SELECT DISTINCT owner FROM {members}", *bounds)}.difference(deleted):
        shared = users.scope(Scoped(sql, codec, 0, give_way=sql.give_way), owner)
        users.lock(shared, owner)
        waiting = f"owner = ? AND thread IN (SELECT thread FROM {members})"
        sql(f"UPDATE unfray_members SET indexed = size WHERE {waiting}", owner, *bounds)
        index.erase(shared, threads)
    for start in range(0, len(threads), _TOGETHER):
        _erase_threads(sql, threads[start : start + _TOGETHER])
        sql.give_way()
    for user in deleted:
        index.drop(users.scope(Scoped(sql, codec, 0, give_way=sql.give_way), user))
        sql("DELETE FROM unfray_users WHERE id = ?", user)


def jobs_of(thread: int) -> str:
    """How the names begin under which `unfray_meta` holds a thread's unfinished forgetting."""
    return f"{JOBS} {thread} "


def _erase_threads(sql: Batches, threads: Sequence[int]) -> None:
    these = f"IN ({','.join(map(str, threads))})"
    for table, key in _KEYS.items():
        some = f"SELECT {key} FROM unfray_{table} WHERE {key.partition(',')[0]} {these} LIMIT 200"
        while sql(f"DELETE FROM unfray_{table} WHERE ({key}) IN ({some}) RETURNING 1"):
            sql.give_way()
    for digest in sorted({digest for (digest,) in sql(f"SELECT digest FROM unfray_uses WHERE thread {these}")}):
        sql(f"DELETE FROM unfray_uses WHERE digest = ? AND thread {these}", digest)
        free_blob(sql, digest)
        sql.give_way()
    for (name,) in sql("SELECT name FROM unfray_meta"):
        if name.startswith(tuple(map(jobs_of, threads))):
            sql("DELETE FROM unfray_meta WHERE name = ?", name)
    sql(f"DELETE FROM unfray_threads WHERE id {these}")


def _rename(within: Scoped, threads: Sequence[int], prefix: bytes) -> None:
    for start in range(0, len(threads), _TOGETHER):
        new = [(thread, prefix + str(thread).encode()) for thread in threads[start : start + _TOGETHER]]
        values = ",".join(["(CAST(? AS BIGINT), ?)"] * len(new))
        statement = f"UPDATE unfray_threads SET name = column2 FROM (VALUES {values}) AS new WHERE id = column1"
        within.sql(statement, *chain(*new))
