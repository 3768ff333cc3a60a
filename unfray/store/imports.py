"""Threads that come from another product's export, and may come again in a newer one."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
            for thread_id, (messages, title, origin) in new.items():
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

    def update(self, thread_id: str, given: Imported, *, dry_run: bool = False) -> int:
        """Add the messages that the thread has never held, and give their number.

        If the conversation has taken another branch since, the thread follows it, unless it has gone on here.
        """
        messages = _with_ids(given.messages, str(given.origin))
        with self.store._holding(thread_id):
            with self.store._read_long(thread_id) as rows:
                held = {str(each.id): each for each in copies.versions(rows, [str(m.id) for m in messages]).values()}
            new = [message for message in messages if message.id not in held]
            if not new or dry_run:
                return len(new)
            shown, start = self.store.messages(thread_id), messages.index(new[0])
            before = {message.id for message in messages[:start]}
            keep = max((at + 1 for at, message in enumerate(shown) if message.id in before), default=0)
            if left := shown[keep:]:
                if max(_times(left), default=0) > max(_times(messages), default=0) and all(map(_is_imported, left)):
                    return 0  # this export is the older one
                if all(map(_is_imported, left)):
                    rest = [m for m in messages[start:] if "forgotten" not in marks_of(held.get(str(m.id), m))]
                    Branch(self.store, thread_id).rewrite([range(keep), rest], [str(m.id) for m in left[:4]])
                    return len(new)
        self.store.append(thread_id, new)
        return len(new)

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


def _is_imported(message: BaseMessage) -> bool:
    return str(message.id).startswith(_IMPORTED)


def _times(messages: Sequence[BaseMessage]) -> list[float]:
    return [time.timestamp() for message in messages if (time := time_of(message))]
