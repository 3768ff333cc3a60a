"""The statements from which a user's profile is derived. Each cites a message's row, or is a correction.

A correction takes the place of all that was stated before it. It also leaves blank rows, whose keys are digests of
what it removed, so that an old message cannot bring that back.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import ormsgpack
from langchain_core.messages import BaseMessage

from unfray.messages.marks import text_of
from unfray.store import users
from unfray.store.codec import build_message
from unfray.store.ranges import Ranges
from unfray.store.rows import Rows, Scoped
from unfray.text import well_formed

USER = "user"  # the entity that the user is, in any language
USER_NAMES = (USER, "用户")

_MOST_UNREAD = 1000  # messages that are loaded for one turn
_COLUMNS = "owner, version, thread, seq, key, body"
_CORRECTIONS = "FROM unfray_facts WHERE owner + 0 = ? AND thread IS NULL AND seq IS NULL AND key"


class Statement(NamedTuple):
    """It sorts by time, and within a second by when it was written."""

    second: int
    version: int
    order: int  # among those of that version
    name: str  # empty in a blank row
    type: str = "other"
    attribute: str = ""  # empty if the entity was only named
    value: str | None = None  # None retracts
    message_id: str | None = None


class Stored(NamedTuple):
    statement: Statement
    id: int
    key: int
    thread: int | None  # None for a correction
    seq: int | None


class Claim(NamedTuple):
    """What a message was found to state."""

    seq: int
    statement: Statement
    is_firm: bool  # the message says it in so many words, and not in a question
    is_live: bool  # the message is the one that is being answered


class Unread(NamedTuple):
    """The user's messages that a thread shows, and that were not yet read for facts."""

    messages: dict[int, BaseMessage]  # by row. They are shared, and must not be changed
    skip: int  # the characters of the first that were read
    latest: int | None  # the row with which the thread ends


def entity_of(name: str) -> str:
    return USER if name.casefold() in USER_NAMES else name.casefold()


def unread(rows: Rows, nested: Ranges) -> Unread:
    """`nested` is a subgraph's transcript. If it goes on from the thread's, its parent has yet to save the rest."""
    tables = "unfray_threads JOIN unfray_members ON thread = id"
    found = rows.sql(f"SELECT facts_row, facts_skip, shown FROM {tables} WHERE id = ?", rows.id)
    if not found:
        return Unread({}, 0, None)
    first, skip, body = found[0]
    shown = users.shown_in(body)
    if nested[: len(shown)] == shown:
        shown = nested
    asking = "SELECT seq FROM unfray_messages WHERE thread = ? AND asks = 1 AND seq >= ? AND seq < ? ORDER BY seq"
    seqs: list[int] = []
    for run in Ranges.covering(shown.runs).without(Ranges(((0, first),))).runs:
        seqs += [seq for (seq,) in rows.sql(f"{asking} LIMIT ?", rows.id, *run, _MOST_UNREAD - len(seqs))]
    messages = dict(zip(seqs, rows.peek(seqs), strict=True))
    return Unread(messages, skip if first in messages else 0, shown.number(len(shown) - 1))


def record(rows: Rows, claims: Sequence[Claim], read_to: tuple[int, int]) -> None:
    """Keep what was found, and the row and character at which reading goes on."""
    rows.sql("UPDATE unfray_threads SET facts_row = ?, facts_skip = ? WHERE id = ?", *read_to, rows.id)
    if not claims:
        return
    version, now, own = users.lock(rows, rows.owner), int(time.time()), Scoped(rows.sql, rows.codec, rows.owner)
    for order, claim in enumerate(claims):
        if _outranks_corrections(own, claim, now):
            statement = claim.statement._replace(second=min(claim.statement.second, now), version=version, order=order)
            _insert(own, _key(own, statement.name, statement.attribute), statement, rows.id, claim.seq)


def correct(own: Scoped, replaced: Iterable[Stored], name: str, kind: str, attribute: str, value: str | None) -> None:
    """Set an attribute, or with None delete it. With no attribute, delete the entity. `own` has the user's key."""
    blank = Statement(int(time.time()), users.lock(own, own.id), 0, "")
    keys, ids = {_key(own, name, attribute)}, []
    for stored in replaced:
        ids.append(stored.id)
        keys |= {stored.key, *_value_keys(own, stored.statement)}
    own.among("DELETE FROM unfray_facts WHERE owner = ? AND id", ids, "RETURNING 1")
    own.among(f"DELETE {_CORRECTIONS}", list(keys), "RETURNING 1")
    new = {_key(own, name, attribute): blank._replace(name=name, type=kind, attribute=attribute, value=value)}
    for key in keys:
        _insert(own, key, blank if value is None else new.get(key, blank))
    users.note_erasure(own, own.id)


def written_since(within: Scoped, user: int, version: int) -> list[Stored]:
    statement = "SELECT body, id, key, thread, seq FROM unfray_facts WHERE owner = ? AND version > ?"
    found = (Stored(_statement(within, body), *rest) for body, *rest in within.sql(statement, user, version))
    return [stored for stored in found if stored.statement.name]


def about(own: Scoped, name: str) -> list[Stored]:
    """Every statement about an entity, superseded and unshown ones too."""
    return [each for each in written_since(own, own.id, -1) if entity_of(each.statement.name) == entity_of(name)]


def copy(source: Rows, target: Rows) -> None:
    """Give a fork the statements of the messages that it holds. They keep their time, and are not read again."""
    if not target.is_shared:
        return
    held = "SELECT 1 FROM unfray_messages AS m WHERE m.thread = ? AND m.seq = f.seq"
    target.sql(
        f"INSERT INTO unfray_facts ({_COLUMNS}) SELECT owner, {users.lock(target, target.owner)}, {target.id}, seq,"
        f" key, body FROM unfray_facts AS f WHERE thread = ? AND EXISTS ({held})",
        *(source.id, target.id),
    )
    for read_to in target.sql("SELECT facts_row, facts_skip FROM unfray_threads WHERE id = ?", source.id):
        record(target, [], min(tuple(read_to), (target.size, 0)))


def erase(rows: Rows, seqs: Sequence[int]) -> None:
    """Drop the statements that cite these rows of a thread. The caller holds its owner's lock."""
    if rows.among("DELETE FROM unfray_facts WHERE thread = ? AND seq", seqs, "RETURNING 1", may_commit=False):
        users.note_erasure(rows, rows.owner)


def erase_names(rows: Rows, texts: Sequence[str]) -> None:
    """Drop the owner's entities that only these texts named. "She is three" is filed under a name that it lacks."""
    said, named = "\n".join(texts).casefold(), defaultdict[str, list[Stored]](list)
    for stored in written_since(rows, rows.owner, -1):
        if (entity := entity_of(stored.statement.name)) != USER and entity in said:
            named[entity].append(stored)
    doomed = [each.id for entity, known in named.items() if not _is_named(rows, entity, known) for each in known]
    own = Scoped(rows.sql, rows.codec, rows.owner)
    if own.among("DELETE FROM unfray_facts WHERE owner = ? AND id", doomed, "RETURNING 1"):
        users.note_erasure(rows, rows.owner)


def erase_user(within: Scoped, user: int) -> None:
    """Drop all of a user's statements and corrections. Deleting the user's row does so too."""
    users.note_erasure(within, user)
    within.sql("DELETE FROM unfray_facts WHERE owner = ?", user)


def _is_named(rows: Rows, entity: str, known: Sequence[Stored]) -> bool:
    """Whether the user named it in a correction, or in a message that one of these statements cites."""
    cited = [(each.thread, each.seq) for each in known if each.thread is not None and each.seq is not None]
    messages = (build_message(rows.unpack(body)) for _, body in rows.bodies_of(cited))
    return len(cited) < len(known) or any(entity in text_of(message).casefold() for message in messages)


def _outranks_corrections(own: Scoped, claim: Claim, now: int) -> bool:
    """Only what the user says later does, and says plainly. Times are whole seconds, and may be set wrongly."""
    said = claim.statement
    keys = [_key(own, said.name, said.attribute), *_value_keys(own, said)]
    bodies = own.among(f"SELECT key, body {_CORRECTIONS}", [*keys, _key(own, said.name, "")])
    for key, body in bodies:
        corrected = _statement(own, body).second
        is_later = corrected <= said.second if claim.is_live else corrected < said.second <= now
        if not is_later or (key in keys and not claim.is_firm):
            return False
    return True


def _key(own: Scoped, name: str, *parts: str) -> int:
    return own.codec.number("\n".join([str(own.id), entity_of(name), *parts]))


def _value_keys(own: Scoped, statement: Statement) -> list[int]:
    """A model may give the same value under another attribute."""
    return [_key(own, statement.name, "", statement.value.casefold())] if statement.value else []


def _insert(own: Scoped, key: int, statement: Statement, thread: int | None = None, seq: int | None = None) -> None:
    own.sql(
        f"INSERT INTO unfray_facts ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (thread, seq, key) DO UPDATE SET version = excluded.version, body = excluded.body",
        *(own.id, statement.version, thread, seq, key, own.codec.seal(ormsgpack.packb(well_formed(statement)))),
    )


def _statement(within: Scoped, body: bytes) -> Statement:
    return Statement(*ormsgpack.unpackb(within.codec.unseal(body)))
