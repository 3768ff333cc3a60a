"""Users, and the threads that make up each one's memory.

A writer locks its thread's row, and then its owner's. The owner's lock guards their index and their members.
"""

from typing import NamedTuple
from uuid import UUID

import ormsgpack

from unfray.errors import ConfigError, StoreConflict, StoreError
from unfray.store.ranges import Ranges
from unfray.store.rows import Rows, Scoped
from unfray.store.schema import Sql

HIDDEN = b"\xff"  # no id begins so

_LONGEST_ID = 256


class NotTheOwner(StoreConflict):
    """It is no PermissionError, which would be reported as a fault of the database's file."""


class Member(NamedTuple):
    """A thread, as its index knows it."""

    thread: int
    size: int  # its rows
    indexed: int
    shown: Ranges = Ranges()  # its latest transcript


def name_of(user_id: object) -> bytes:
    """Ids are compared exactly. A number or a UUID is the same as its text."""
    is_id = isinstance(user_id, str | int | UUID) and not isinstance(user_id, bool)
    if not is_id or not str(user_id).strip() or len(str(user_id)) > _LONGEST_ID:
        raise ConfigError(f"A user_id is a text of 1 to {_LONGEST_ID} characters, not {repr(user_id)[:40]}.")
    return str(user_id).encode(errors="surrogatepass")


def find(sql: Sql, user_id: object) -> int:
    """A user's key, or 0 if there is no such user."""
    return next((key for (key,) in sql("SELECT id FROM unfray_users WHERE name = ?", name_of(user_id))), 0)


def find_or_add(sql: Sql, user_id: object) -> int:
    """A user's key. Their row is locked until the next commit."""
    statement = "INSERT INTO unfray_users (name) VALUES (?) ON CONFLICT (name) DO UPDATE SET name = excluded.name"
    return int(sql(f"{statement} RETURNING id", name_of(user_id))[0][0])


def give(rows: Rows, user_id: object, *, temporary: bool) -> None:
    """Write a thread's owner. The user is made if they are new."""
    rows.owner = find_or_add(rows.sql, user_id)
    rows.is_temporary = temporary
    rows.sql("UPDATE unfray_threads SET owner = ?, is_temporary = ? WHERE id = ?", rows.owner, int(temporary), rows.id)


def owner_of(rows: Rows) -> str | None:
    found = rows.sql("SELECT name FROM unfray_users WHERE id = ?", rows.owner) if rows.owner else []
    return next((name.decode(errors="surrogatepass") for (name,) in found), None)


def require_owner(rows: Rows, user_id: object) -> None:
    """A thread with no owner is anyone's."""
    if rows.owner and owner_of(rows) != str(user_id):
        raise NotTheOwner(f"Thread {rows.name!r} belongs to another user. Choose another thread.")


def scope(within: Scoped, user: int) -> Scoped:
    """A user's own rows, in the same transaction. Their key is negated, so that it is no thread's."""
    return Scoped(within.sql, within.codec, -user, give_way=within.give_way)


def lock(within: Scoped, user: int) -> int:
    """Until the next commit. Gives a number that is higher than that of any change before."""
    statement = "UPDATE unfray_users SET version = version + 1 WHERE id = ? AND name < ? RETURNING version"
    for (version,) in within.sql(statement, user, HIDDEN):
        return int(version)
    raise StoreError("The thread's user was deleted while it was being written.")


def note(rows: Rows, transcript: Ranges | None) -> None:
    """Tell the owner's other threads how many rows this one has, and which it shows if that is given."""
    shown = ormsgpack.packb(transcript.runs if transcript else [])
    changed = "size = excluded.size, version = excluded.version" + ", shown = excluded.shown" * (transcript is not None)
    rows.sql(
        f"INSERT INTO unfray_members VALUES (?, ?, ?, ?, 0, ?) ON CONFLICT (thread) DO UPDATE SET {changed}",
        *(rows.id, rows.owner, lock(rows, rows.owner), rows.size, shown),
    )


def note_erasure(within: Scoped, user: int) -> None:
    """Have every process load the user's index again, and so drop what it holds of erased threads or messages."""
    within.sql("UPDATE unfray_users SET version = version + 1, erased = version + 1 WHERE id = ?", user)


def last_erasure(within: Scoped, user: int) -> int:
    return next((version for (version,) in within.sql("SELECT erased FROM unfray_users WHERE id = ?", user)), 0)


def waiting(rows: Rows) -> list[Member]:
    """The owner's threads that have rows outside the index."""
    statement = "SELECT thread, size, indexed FROM unfray_members WHERE owner = ? AND size > indexed"
    return [Member(*found) for found in rows.sql(statement, rows.owner)]


def changed_since(within: Scoped, user: int, version: int) -> tuple[list[Member], int]:
    """A user's threads that were written after this version, and the version of the last."""
    statement = "SELECT version, thread, size, indexed, shown FROM unfray_members WHERE owner = ? AND version > ?"
    found = within.sql(statement, user, version)
    members = [Member(thread, size, indexed, shown_in(body)) for _, thread, size, indexed, body in found]
    return members, max((each[0] for each in found), default=version)


def shown_in(body: bytes) -> Ranges:
    return Ranges(tuple(map(tuple, ormsgpack.unpackb(body))))
