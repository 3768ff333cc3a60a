"""`ThreadStore`: the checkpointer, with the means to read and manage its threads."""

import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from langchain_core.messages import BaseMessage

from unfray.cache import footprint
from unfray.errors import ConfigError, InputError, StoreConflict
from unfray.gil import sharing_gil
from unfray.kinds import OFFSET, ROLEPLAY
from unfray.messages.convert import to_messages
from unfray.messages.marks import stamped
from unfray.store import forking, hidden, index, records, time_travel, users
from unfray.store.batches import Batches
from unfray.store.branch import amended, with_changes
from unfray.store.checkpoint import Record
from unfray.store.copying import Copying
from unfray.store.database import NoSuchThread, bounds_of
from unfray.store.forgetter import Forgetter
from unfray.store.profiles import Profiles
from unfray.store.ranges import Ranges
from unfray.store.rows import Rows
from unfray.store.searching import Hit, Search, queries_for
from unfray.store.titles import title_of
from unfray.store.usage import UsageLog
from unfray.text import counted, one_line, well_formed

LONGEST_TITLE = 200

_BATCH_BYTES = 100_000  # of messages in memory: about 90 short ones


@dataclass(frozen=True, kw_only=True)
class ThreadInfo:
    id: str
    title: str
    messages: int
    turns: int
    created: datetime
    updated: datetime
    usage: dict[str, int]
    kind: str  # agent, roleplay, writer or team; empty if none of these has run on it
    user_id: str | None = None
    temporary: bool = False


class ThreadStore(Profiles, Forgetter, Copying, UsageLog):
    """A LangGraph checkpointer that writes each message once, and keeps every thread whole and searchable.

    `db` is a SQLite file or a `postgresql://` URL; the default is `UNFRAY_DB`, or a file in the user's data
    folder. `key`, by default `UNFRAY_KEY`, is a passphrase that encrypts it. `types` names the classes in a
    state that loading may build. unfray's own graphs name theirs themselves.
    """

    def threads(
        self, *, limit: int | None = None, offset: int = 0, prefix: str = "", user_id: str | None = None
    ) -> list[ThreadInfo]:
        """The threads, the last updated first: all, those whose ids begin with `prefix`, or one user's."""
        found = []
        for name in self._names(prefix, limit, offset, user_id=user_id):
            with suppress(NoSuchThread):
                found.append(self.info(name))
        return found

    def info(self, thread_id: str) -> ThreadInfo:
        with self._read_long(thread_id) as rows:
            latest = records.latest(rows)
            transcript, topic = latest.transcript, _declared_title(rows, latest)
            asked = _questions(rows, transcript, "COUNT(*)")
            columns = "created, updated, input_tokens, output_tokens, title"
            (row,) = rows.sql(f"SELECT {columns} FROM unfray_threads WHERE id = ?", rows.id)
            created, updated, read, written, title = row
            title = self._codec.unseal(title).decode() if title else one_line(topic, 60)
            is_play = latest.kind.name == ROLEPLAY.name  # only its task is the user's
            title = title or title_of(islice(_first_questions(rows, transcript), 1 if is_play else None))
            user_id = users.owner_of(rows)
            if not records.is_finished(rows, latest):
                running = records.uncounted_usage(rows, latest)
                read, written = read + running.get("input_tokens", 0), written + running.get("output_tokens", 0)
        return ThreadInfo(
            id=rows.name,
            title=title,
            messages=len(transcript),
            turns=sum(count for (count,) in asked),
            created=datetime.fromtimestamp(created, UTC),
            updated=datetime.fromtimestamp(updated, UTC),
            usage={"input_tokens": read, "output_tokens": written, "total_tokens": read + written},
            kind=latest.kind.name,
            user_id=user_id,
            temporary=bool(rows.is_temporary),
        )

    @sharing_gil()
    def messages(self, thread_id: str, *, last: int | None = None) -> list[BaseMessage]:
        """The thread's whole transcript, folded messages included, or its `last` few. Empty if it is unknown."""
        with suppress(NoSuchThread), self._read_long(thread_id) as rows:
            transcript = records.latest(rows).transcript
            return rows.load(transcript if last is None else transcript[max(0, len(transcript) - last) :])
        return []

    def state(self, thread_id: str) -> dict[str, Any]:
        """The thread's latest state, such as its `summary` and `entities`, with no need of its graph."""
        with self._read_long(thread_id) as rows:
            record = records.latest(rows).child()
            return records.state_of(rows, time_travel.without(record, [OFFSET]) if record.kind.shows_folded else record)

    def search(
        self,
        query: str,
        thread_id: str | None = None,
        *,
        limit: int = 20,
        offset: int = 0,
        prefix: str = "",
        user_id: str | None = None,
    ) -> list[Hit]:
        """The messages that hold the query's words, the best first: in one thread, in a user's memory, or in all."""
        if offset < 0:
            raise ConfigError(f"An offset cannot be negative, as {offset} is.")
        self._flush_all()
        with Batches(self._db.transaction) as sql:
            search = Search(sql, self._codec, self._cache, offset + limit)
            for weights in (queries := list(queries_for(query))):
                if thread_id is not None:
                    with suppress(NoSuchThread):
                        search.in_thread(weights, self._rows(sql, thread_id), user_id)
                elif user_id is not None:
                    search.in_memory(weights, users.find(sql, user_id), bounds_of(prefix) if prefix else None)
                else:
                    search.in_all(weights, bounds_of(prefix))
                if search.found:
                    break
            return search.hits(offset, is_exact=weights is queries[0])

    def rename(self, thread_id: str, title: str) -> None:
        """Give a thread a title. With an empty one, it goes by its first question again."""
        if not isinstance(title, str) or len(title) > LONGEST_TITLE:
            raise InputError(f"A title is a text of up to {LONGEST_TITLE} characters.")
        title = one_line(well_formed(title), LONGEST_TITLE)
        self._flush(thread_id)
        with self._db.transaction(write=True, durable=True) as sql:
            sealed = self._codec.seal(title.encode()) if title else None
            sql("UPDATE unfray_threads SET title = ? WHERE id = ?", sealed, self._rows(sql, thread_id).id)

    def set_owner(self, thread_id: str, user_id: str) -> None:
        """Make an existing thread part of a user's memory. A thread's owner never changes."""
        with self._holding(thread_id):
            with self._open(thread_id):
                pass  # an unknown thread is an error
            self._claim(thread_id, user_id)

    @sharing_gil()
    def append(self, thread_id: str, messages: Any, *, user_id: str | None = None) -> None:
        """Add messages to a thread, new or not, without a model call. One whose id it holds is replaced."""
        new = to_messages(messages)
        with self._holding(thread_id):
            if user_id is not None:
                self._claim(thread_id, user_id)
            with suppress(NoSuchThread), self._write_long(thread_id) as sql:
                rows = self._rows(sql, thread_id, write=True)
                self._cache.fill(rows, "")
                sql.checks.append(lambda: self._take_up(rows))
                latest = records.latest(rows)
                unfinished = time_travel.unfinished(rows, latest)
                add_messages(sql, rows, time_travel.ready_for(latest, unfinished), [*unfinished, *new])
                return
            with self._building([thread_id]) as (sql, built):
                add_messages(sql, built[thread_id], Record(), new)

    @sharing_gil()
    def create(self, threads: Mapping[str, Any], *, user_id: str | None = None) -> None:
        """Make new threads from their messages, by id: all of them, or none."""
        new = {thread_id: _with_own_ids(to_messages(messages)) for thread_id, messages in threads.items()}
        with self._building(new, user_id) as (sql, built):
            for thread_id, messages in new.items():
                add_messages(sql, built[thread_id], Record(), messages)

    @sharing_gil()
    def fork(self, thread_id: str, new_id: str, at: int | str | None = None) -> None:
        """Copy a thread under a new id: all of it, its first `at` messages, or up to a message's or checkpoint's id."""
        self._flush(thread_id)
        with self._holding(new_id), self._building_like(thread_id, new_id) as (sql, copy):
            source = self._source(sql, thread_id)
            then = records.latest(source) if at is None else time_travel.state_at(source, at)
            unfinished = time_travel.unfinished(source, then) if at is None else []
            add_messages(
                sql, copy, time_travel.ready_for(forking.copy_line(source, then, copy), unfinished), unfinished
            )

    def rewind(self, thread_id: str, turns: int = 1) -> list[BaseMessage]:
        """Take back the last turns, and give their messages. They stay in the history of checkpoints."""
        with self._holding(thread_id):
            with self._read_long(thread_id) as rows:
                transcript = records.latest(rows).transcript
                asking = {seq for (seq,) in _questions(rows, transcript, "seq")}
                starts = [at for at, seq in enumerate(transcript) if seq in asking]
                if not 0 < turns <= len(starts):
                    held = counted(len(starts), "turn")
                    raise StoreConflict(f"Thread {thread_id!r} has {held}, so {turns} cannot be taken back.")
                gone = rows.load(transcript[starts[-turns] :])
                then = time_travel.state_at(rows, starts[-turns])
            with self._open(thread_id, write=True, durable=True) as rows:
                time_travel.drop_subgraphs_after(rows, then)
                records.derive(rows, then, then.transcript)
        return gone

    def clear(self, thread_id: str) -> None:
        """Erase all that a thread holds, and leave it empty."""
        with self._holding(thread_id):
            with self._open(thread_id):
                pass  # an unknown thread is an error
            self._erase(thread_id, leave_empty=True)

    def delete(self, thread_id: str) -> None:
        """Remove a thread with all its branches, index entries and media."""
        with self._holding(thread_id):
            self.delete_thread(thread_id)

    def prune_older_than(self, age: timedelta, *, user_id: str | None = None) -> list[str]:
        """Delete the threads, or one user's, that were last updated longer ago than this, and give their ids."""
        if age < timedelta(0):
            raise ConfigError("An age cannot be negative.")
        limit, deleted = time.time() - age.total_seconds(), dict[str, tuple[int, int]]()
        with self._hidden_names() as prefix:
            for name in self._names(before=limit, user_id=user_id):
                with suppress(NoSuchThread), self._holding(name):
                    if self.info(name).updated.timestamp() < limit:  # a turn may have run meanwhile
                        with self._open(name, write=True) as rows:
                            hidden.hide(rows, prefix)
                        deleted[name] = rows.id, -rows.owner
            with self._write_long() as sql:
                hidden.erase(sql, self._codec, prefix)
        self._scrub({key for keys in deleted.values() for key in keys})
        return list(deleted)

    def check(self) -> str:
        """Make sure that the database can be written, and say what it holds."""
        with self._db.transaction(write=True, durable=True) as sql:
            sql("UPDATE unfray_meta SET value = value WHERE name = 'format'")
            ((count,),) = sql("SELECT COUNT(*) FROM unfray_threads WHERE name < ?", hidden.MARK)
        return f"{self._db.where} can be written, and holds {counted(count, 'thread')}"

    def _take_up(self, rows: Rows) -> None:
        """Go on writing after a rest. A graph that is not ours takes no lock, and may have written meanwhile."""
        now = self._rows(rows.sql, rows.name, write=True)
        if now.id != rows.id:
            raise NoSuchThread(f"Thread {rows.name!r} was erased while it was being written.")
        rows.size, rows.indexed, rows.epoch = now.size, now.indexed, now.epoch


def add_messages(sql: Batches, rows: Rows, record: Record, messages: Sequence[BaseMessage]) -> None:
    """Until the last batch, no checkpoint names the new rows, and so nobody sees them."""
    batch, weight = list[BaseMessage](), 0
    for message in map(stamped, messages):
        if weight > _BATCH_BYTES:
            record = with_changes(rows, record, batch)
            index.follow(rows)
            batch, weight = [], 0
            rows.known.clear()
            sql.give_way()
        message.id = message.id or str(uuid.uuid4())
        batch.append(message)
        weight += footprint(message)
    amended(rows, record, batch)
    rows.known.clear()


def _declared_title(rows: Rows, record: Record) -> str:
    values = (time_travel.value_at(rows, record, path) for path in record.kind.titles)
    return next((value for value in values if value and isinstance(value, str)), "")


def _questions(rows: Rows, transcript: Ranges, columns: str) -> list[Any]:
    """Select from the user's messages in a transcript, part by part."""
    statement = f"SELECT {columns} FROM unfray_messages WHERE thread = ? AND asks = 1 AND seq >= ? AND seq < ?"
    found = []
    for start, stop in transcript.runs:
        for first in range(start, stop, 5000):
            rows.give_way()
            found += rows.sql(statement, rows.id, first, min(first + 5000, stop))
    return found


def _first_questions(rows: Rows, transcript: Ranges) -> Iterator[BaseMessage]:
    """Each is read only when it is wanted."""
    statement = "SELECT MIN(seq) FROM unfray_messages WHERE thread = ? AND asks = 1 AND seq >= ? AND seq < ?"
    for start, stop in transcript.runs:
        while (seq := rows.sql(statement, rows.id, start, stop)[0][0]) is not None:
            yield from rows.load([seq])
            start = seq + 1


def _with_own_ids(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """A file may give one id to several messages, and none of them is to replace another."""
    first = {message.id: message for message in reversed(messages)}
    return [m if first[m.id] is m else m.model_copy(update={"id": None}) for m in messages]
