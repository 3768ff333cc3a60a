"""Threads that come from another product's export, and may come again in a newer one."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from unfray.messages.marks import full_text, marks_of, time_of
from unfray.store import copies
from unfray.store.branch import Branch
from unfray.store.checkpoint import Record
from unfray.store.database import bounds_of
from unfray.store.threads import LONGEST_TITLE, ThreadStore, add_messages
from unfray.text import one_line, well_formed

_IMPORTED = "import-"  # how the ids of their messages begin


class Imported(NamedTuple):
    messages: list[BaseMessage]
    title: str
    origin: str | None  # what names the conversation in every export
    is_log: bool = False  # it has no branches, so nothing in it replaces what came earlier


@dataclass(frozen=True)
class Imports:
    """Those of one user, among the threads whose ids begin with `prefix`."""

    store: ThreadStore
    user_id: str | None
    prefix: str = ""

    def thread_of(self, origin: str) -> str | None:
        statement = "SELECT name FROM unfray_threads WHERE origin = ? AND name >= ? AND name < ?"
        with self.store._db.transaction() as sql:
            found = sql(statement, self._key(origin), *bounds_of(self.prefix))
        return next((name.decode(errors="surrogatepass") for (name,) in found), None)

    def is_taken(self, thread_id: str) -> bool:
        return Branch(self.store, thread_id).checkpoint() is not None

    def create(self, new: Mapping[str, Imported]) -> None:
        """All or none. A thread with an origin has the times of its messages."""
        store, times = self.store, {}
        with store._building(new, self.user_id) as (sql, built):
            for thread_id, (messages, title, origin, _) in new.items():
                rows, title = built[thread_id], one_line(well_formed(title), LONGEST_TITLE)
                add_messages(sql, rows, Record(), _with_ids(messages, origin) if origin else messages)
                sealed = store._codec.seal(title.encode()) if title else None
                statement = "UPDATE unfray_threads SET title = ?, origin = ? WHERE id = ?"
                sql(statement, sealed, origin and self._key(origin), rows.id)
                times[rows.id] = _times(messages) if origin else []
        with store._db.transaction(write=True) as dating:
            for key, said in times.items():
                if said:
                    dating("UPDATE unfray_threads SET created = ?, updated = ? WHERE id = ?", min(said), max(said), key)

    def update(self, thread_id: str, given: Imported, *, dry_run: bool = False) -> bool:
        """Add what the thread has never held, and say whether there is any.

        If the conversation has taken another branch since, the thread follows it, unless it has gone on here.
        """
        messages = _with_ids(given.messages, str(given.origin))
        with self.store._holding(thread_id):
            with self.store._read_long(thread_id) as rows:
                ids = [name for message in messages for name in (str(message.id), _timed_id(message))]
                versions = copies.versions(rows, ids).values()
            held = {message.id for message in versions}
            forgotten = {message.id for message in versions if "forgotten" in marks_of(message)}
            for message in messages:
                message.id = _timed_id(message) if _timed_id(message) in held else message.id
            messages = [message for message in messages if message.id not in forgotten]
            known = set(map(_timed_id, versions)) | held  # each with the time at which it was said
            if all(_timed_id(message) in known for message in messages):
                return False
            shown = self.store.messages(thread_id)
            keep, start = _common_start(shown, messages, held)
            for message in () if given.is_log else messages[start:]:
                if message.id in held and _timed_id(message) not in known:  # another branch has the same words
                    message.id = _timed_id(message)
            if all(message.id in held for message in messages):
                return False
            if not given.is_log and _is_older(messages, shown[keep:]):
                return False
            if dry_run:
                return True
            is_untouched = all(map(_is_imported, shown[keep:]))
            if follows := bool(shown[keep:]) and is_untouched and not given.is_log:
                undone = [str(message.id) for message in shown[keep : keep + 4]]
                Branch(self.store, thread_id).rewrite([range(keep), messages[start:]], undone)
        if not follows:
            self.store.append(thread_id, _to_append(messages, held))
        if all(map(_is_imported, shown)) and (said := _times(messages)):
            with self.store._transaction(thread_id, write=True) as rows:
                rows.sql("UPDATE unfray_threads SET updated = ? WHERE id = ?", max(said), rows.id)
        return True

    def _key(self, origin: str) -> int:
        return self.store._codec.number(ascii([self.prefix, self.user_id, origin]))


def _with_ids(messages: Sequence[BaseMessage], origin: str) -> list[BaseMessage]:
    """Each export gives a message the same id, for as long as its words stay the same."""
    seen, named = Counter[str](), []
    for message in messages:
        said = f"{origin}\0{message.type}\0{full_text(message)}"
        digest = hashlib.sha256(said.encode(errors="surrogatepass")).hexdigest()[:20]
        seen[digest] += 1
        named.append(message.model_copy(update={"id": f"{_IMPORTED}{digest}-{seen[digest]}"}))
    return named


def _timed_id(message: BaseMessage) -> str:
    """It tells apart the same words, such as "Go on", on two branches."""
    name, time = str(message.id).partition("@")[0], time_of(message)
    return f"{name}@{time.timestamp():.0f}" if time else name


def _common_start(shown: list[BaseMessage], messages: list[BaseMessage], held: set[str | None]) -> tuple[int, int]:
    """Where the thread and the export part, as a position in each. The thread may lack what was removed here."""
    places = {message.id: at for at, message in enumerate(takewhile(lambda each: each.id in held, messages))}
    keep = start = 0
    while keep < len(shown) and (place := places.get(shown[keep].id, -1)) >= start:
        if place > start and _timed_id(shown[keep]) != _timed_id(messages[place]):
            break
        keep, start = keep + 1, place + 1
    return keep, start


def _is_older(messages: list[BaseMessage], replaced: list[BaseMessage]) -> bool:
    """Whether the thread has its branch from a later export than this one."""
    ids = {message.id for message in messages}
    later = _times([message for message in replaced if _is_imported(message) and message.id not in ids])
    return bool(said := _times(messages)) and max(later, default=0) > max(said)


def _to_append(messages: list[BaseMessage], held: set[str | None]) -> list[BaseMessage]:
    """After the first new turn all is new, even words such as "Go on" that another branch has too."""
    found, first = [], None
    for message in messages:
        if message.id not in held:
            found.append(message)
            first = first or (None if message.type == "system" else message)
        elif first:
            found.append(message.model_copy(update={"id": f"{message.id}-after-{first.id}"}))
    return found


def _is_imported(message: BaseMessage) -> bool:
    return str(message.id).startswith(_IMPORTED)


def _times(messages: Sequence[BaseMessage]) -> list[float]:
    return [time.timestamp() for message in messages if (time := time_of(message))]
