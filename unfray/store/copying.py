"""Copying threads from another checkpointer."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from unfray.errors import ConfigError, StoreError
from unfray.gil import sharing_gil
from unfray.store import deltas, index, records, sources, time_travel, users
from unfray.store.database import NoSuchThread
from unfray.store.ranges import Ranges
from unfray.store.rows import Rows
from unfray.store.saver import Saver
from unfray.store.sources import Latest, Source
from unfray.text import one_line

_BATCH = 64  # messages


@dataclass(frozen=True, kw_only=True)
class Copied:
    """What became of one thread."""

    id: str
    messages: int = 0
    left_behind: tuple[str, ...] = ()  # what it held and the copy does not
    skipped: str = ""  # why it was not copied, if it was not


class Copying(Saver):
    def copy_from(
        self, checkpointer: Source, thread_ids: str | Iterable[str] | None = None, *, user_id: str | None = None
    ) -> list[Copied]:
        """Copy another checkpointer's threads, or some of them, with their state and the times of their messages.

        The source is only read. A thread whose id is in use here is skipped, so a copy that was cut off can go on.
        """
        if not isinstance(checkpointer, BaseCheckpointSaver):
            raise ConfigError(f"Threads are copied from a checkpointer, not from a {type(checkpointer).__name__}.")
        if user_id is not None:
            users.name_of(user_id)
        with sources.untouched(checkpointer) as source:
            if thread_ids is None:
                thread_ids = sources.thread_ids(source)
            names = [thread_ids] if isinstance(thread_ids, str) else list(map(str, thread_ids))
            return [self._copy(source, name, user_id) for name in names]

    @sharing_gil()
    def _copy(self, source: Source, thread_id: str, user_id: str | None) -> Copied:
        with suppress(NoSuchThread), self._open(thread_id) as rows:
            if rows.owner or records.find(rows):
                return Copied(id=thread_id, skipped="The store has a thread with this id.")
        try:
            thread = sources.read_thread(source, thread_id)
        except Exception as error:  # one damaged thread must not keep back the others
            return Copied(id=thread_id, skipped=one_line(f"It cannot be read. {type(error).__name__}: {error}", 300))
        if not thread:
            return Copied(id=thread_id, skipped="The source has no such thread.")
        with self._building([thread_id], thread.user_id or user_id, temporary=thread.temporary) as (_, built):
            unstorable = [name for latest in thread.states for name in _write(built[thread_id], latest)]
        with self._open(thread_id, write=True) as rows:
            times = thread.created.timestamp(), thread.updated.timestamp()
            rows.sql("UPDATE unfray_threads SET created = ?, updated = ? WHERE id = ?", *times, rows.id)
        left = [*thread.left_behind, *(f"the field {name}, which cannot be stored" for name in unstorable)]
        return Copied(id=thread_id, messages=len(thread.states[0].messages or ()), left_behind=tuple(left))


def _write(rows: Rows, latest: Latest) -> list[str]:
    """Gives the fields that were left out."""
    transcript, messages = Ranges(), latest.messages or []
    for start in range(0, len(messages), _BATCH):
        transcript += rows.save(messages[start : start + _BATCH], count_usage=not latest.record.ns)
        index.follow(rows)
        rows.known.clear()
        rows.give_way()
    unstorable = [name for name, value in {**latest.values, **latest.histories}.items() if not _fits(rows, value)]
    histories = {name: each for name, each in latest.histories.items() if name not in unstorable}
    values = {name: value for name, value in latest.values.items() if name not in unstorable}
    seeds = {name: each["seed"] for name, each in histories.items() if "seed" in each}
    record = records.packed(rows, latest.record.child(), values | seeds)
    if latest.messages is not None:
        record = replace(record, lists=record.lists | {"messages": transcript})
    records.write(rows, record)
    if histories:  # they take two checkpoints, with their writes between
        deltas.keep_writes(rows, record, [write[1:] for each in histories.values() for write in each["writes"]])
        lists = {name: which for name, which in record.lists.items() if name not in seeds}
        records.write(rows, last := time_travel.without(record, seeds).child(lists=lists))
        rows.keep_only(records.digests_in(rows, last), last.id)
    return unstorable


def _fits(rows: Rows, value: Any) -> bool:
    with suppress(StoreError):
        return bool(rows.codec.pack(value, {}))
    return False
