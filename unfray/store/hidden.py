"""Threads that are being built or erased. Their names begin with a byte that no id has, so nothing lists them.

One short transaction shows or hides a thread by renaming it. The long work before or after that is never seen.
"""

import secrets
import time
from dataclasses import replace

from unfray.store import index, records, users
from unfray.store.batches import Batches
from unfray.store.codec import Codec
from unfray.store.ranges import Ranges
from unfray.store.rows import Rows, Scoped, free_blob
from unfray.store.schema import Sql

MARK = b"\xff"

_PREFIX = 17
_KEYS = {
    "messages": "seq",
    "checkpoints": "ns, id",
    "writes": "ns, checkpoint, task, idx",
    "vectors": "model, seq",
}


def new_prefix() -> bytes:
    """For the names of one job's threads. The job holds the lock of this name for as long as it lives."""
    return MARK + secrets.token_bytes(_PREFIX - len(MARK))


def prefixes(sql: Sql) -> set[bytes]:
    return {bytes(name[:_PREFIX]) for (name,) in sql("SELECT name FROM unfray_threads WHERE name >= ?", MARK)}


def hide(rows: Rows, prefix: bytes) -> None:
    rows.sql("UPDATE unfray_threads SET name = ? WHERE id = ?", prefix, rows.id)
    if rows.is_shared:
        users.note(rows, Ranges())
        users.note_erasure(rows, rows.owner)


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


def erase(sql: Batches, codec: Codec, prefix: bytes) -> None:
    """Remove one job's threads, with their index entries and the blobs that no other thread uses."""
    bounds = (prefix, prefix + MARK)
    threads = [thread for (thread,) in sql("SELECT id FROM unfray_threads WHERE name >= ? AND name < ?", *bounds)]
    members = "unfray_members WHERE thread IN (SELECT id FROM unfray_threads WHERE name >= ? AND name < ?)"
    for (owner,) in sql(f"SELECT DISTINCT owner FROM {members}", *bounds):
        shared = users.scope(Scoped(sql, codec, 0, give_way=sql.give_way), owner)
        users.lock(shared, owner)
        sql(f"UPDATE unfray_members SET indexed = size WHERE thread IN (SELECT thread FROM {members})", *bounds)
        index.erase(shared, threads)
    for thread in threads:
        index.drop(Scoped(sql, codec, thread, give_way=sql.give_way))
        for table, key in _KEYS.items():
            some = f"SELECT thread, {key} FROM unfray_{table} WHERE thread = ? LIMIT 200"
            while sql(f"DELETE FROM unfray_{table} WHERE (thread, {key}) IN ({some}) RETURNING 1", thread):
                sql.give_way()
        for digest in sorted({digest for (digest,) in sql("SELECT digest FROM unfray_uses WHERE thread = ?", thread)}):
            sql("DELETE FROM unfray_uses WHERE digest = ? AND thread = ?", digest, thread)
            free_blob(sql, digest)
            sql.give_way()
        sql("DELETE FROM unfray_threads WHERE id = ?", thread)
