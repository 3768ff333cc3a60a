"""The transcript that one checkpoint names, as the graphs read and amend it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage
from langgraph.checkpoint.base import CheckpointTuple

from unfray.kinds import UNDECLARED
from unfray.search.bm25 import Corpus
from unfray.store import elsewhere, facts, locks, memos, pruning, records, time_travel, users
from unfray.store.checkpoint import Record
from unfray.store.database import NoSuchThread
from unfray.store.elsewhere import Elsewhere
from unfray.store.profile_reader import Ledger
from unfray.store.ranges import Ranges
from unfray.store.rows import Rows
from unfray.store.saver import Saver, config_of

_reading: ContextVar["tuple[Branch, Rows, Ranges] | None"] = ContextVar("unfray_reading", default=None)


@dataclass(frozen=True)
class Branch:
    """Messages are addressed by their position in the transcript. Every method blocks."""

    store: Saver
    thread_id: str
    checkpoint_id: str | None = None
    ns: str = ""  # a subgraph's namespace

    def lock(self) -> AbstractAsyncContextManager[locks.Waiter]:
        """Be the thread's only writer, among all processes."""
        return self.store._hold(self.thread_id)

    def checkpoint(self) -> CheckpointTuple | None:
        """Its messages are shared, and must not be changed."""
        return self.store._tuple(config_of(self.thread_id, self.ns, self.checkpoint_id or ""), shared=True)

    def is_saved(self) -> bool:
        """Whether its checkpoint has reached the store."""
        with suppress(NoSuchThread), self.store._open(self.thread_id, ns=self.ns) as rows:
            return records.recent(rows, self.ns, self.checkpoint_id) is not None
        return False

    def cost_nothing(self, task_id: str) -> None:
        """Say that a task may run again for free, so its writes need not reach the disk. This does not block."""
        if buffer := self.store._buffer(self.thread_id, self.ns):
            buffer.free_tasks.add(task_id)

    def read(self, positions: Iterable[int]) -> dict[int, BaseMessage]:
        """The messages are shared, and must not be changed."""
        with self._transcript() as (rows, transcript):
            return self._peek(rows, transcript, positions)

    @contextmanager
    def corpus(self) -> Iterator[Corpus]:
        """The index that holds this branch. Within the block, use the store only by reading through this branch."""
        with self._transcript(cached=False) as (rows, transcript), self.store._cache.corpus(rows, transcript) as corpus:
            token = _reading.set((self, rows, transcript))
            try:
                yield corpus
            finally:
                _reading.reset(token)

    def claim(self, user_id: object, *, temporary: bool) -> None:
        """Give the thread its owner, or make sure that it has this one."""
        self.store._claim(self.thread_id, user_id, temporary=temporary)

    def require_owner(self, user_id: object) -> None:
        """Make sure that the thread is this user's, or nobody's."""
        with suppress(NoSuchThread), self.store._transaction(self.thread_id) as rows:
            users.require_owner(rows, user_id)

    def read_elsewhere(self, wanted: Collection[tuple[int, int]]) -> dict[tuple[int, int], Elsewhere]:
        """By thread's key and row's number: those of these messages that the owner's threads show now."""
        with self._transcript(cached=False) as (rows, _):
            return elsewhere.read(rows, self.store._cache, wanted)

    def ledger(self) -> Ledger | None:
        """The owner's profile, unless the thread is no part of a user's memory. It must not be changed."""
        with self.store._transaction(self.thread_id) as rows:
            if not rows.is_shared:
                return None
            with self.store._cache.profile(rows, rows.owner) as reader:
                return reader.ledger

    def unread(self) -> facts.Unread | None:
        """What the owner's profile has yet to take in, unless the thread is no part of a user's memory."""
        with self.store._transaction(self.thread_id) as rows:
            if not rows.is_shared:
                return None
            return facts.unread(rows, self._record(rows).transcript if self.ns else Ranges())

    def record_facts(self, claims: Sequence[facts.Claim], read_to: tuple[int, int]) -> None:
        with self.store._transaction(self.thread_id, write=True) as rows:
            facts.record(rows, claims, read_to)

    def sibling(self, thread_id: str) -> "Branch | None":
        """Another thread, if both are part of one user's memory."""
        with suppress(NoSuchThread), self.store._transaction(self.thread_id) as rows:
            other = self.store._rows(rows.sql, thread_id)
            if rows.is_shared and other.is_shared and rows.owner == other.owner:
                return Branch(self.store, thread_id)
        return None

    def locate(self, ids: Iterable[str], before: int) -> dict[int, BaseMessage]:
        """Those of these messages that stand before a position. They are shared, and must not be changed."""
        with self._transcript() as (rows, transcript):
            return self._peek(rows, transcript, self.store._cache.positions(rows, ids, transcript[:before]))

    def rows(self, before: int) -> tuple[int, Ranges]:
        """The thread's key and its first messages' row numbers, which name those messages for good."""
        with self._transcript() as (rows, transcript):
            return rows.id, transcript[:before]

    def memo(self, key: str) -> Any:
        """What `keep_memo` last kept under this name, or None."""
        with suppress(NoSuchThread), self.store._transaction(self.thread_id) as rows:
            return memos.read(rows, key)
        return None

    def keep_memo(self, key: str, value: Any) -> None:
        """Keep a small value for the whole thread. A rewind drops it, and a fork leaves it behind."""
        with self.store._transaction(self.thread_id, write=True, create=True) as rows:
            memos.keep(rows, key, value)

    def when_said(self, position: int) -> tuple["Branch", int, str]:
        """The branch as it first held a message, the message's position then, and the summary then."""
        with self.store._open(self.thread_id) as rows:
            record = self._record(rows)
            (seq,) = record.transcript[position : position + 1]
            for older in records.lineage(rows, record):
                if (at := older.transcript.position(seq)) is None:
                    break
                record, position = older, at
            return replace(self, checkpoint_id=record.id), position, records.value_of(rows, record, "summary")

    def amend(self, changes: Sequence[BaseMessage]) -> str:
        """Replace or remove folded messages by id, on a new branch. Gives its checkpoint's id."""
        with self.store._open(self.thread_id, write=True) as rows:
            return amended(rows, self._record(rows), changes).id

    def rewrite(self, pieces: Sequence[range | Sequence[BaseMessage]], undone: Sequence[str]) -> str:
        """Start a branch from ranges of this transcript and new messages. Gives its checkpoint's id.

        Its state is that from before the messages `undone` came, and its memory knows only what it holds.
        """
        with self.store._open(self.thread_id, write=True) as rows:
            base, transcript = self._record(rows), Ranges()
            for piece in pieces:
                transcript += (
                    base.transcript[piece.start : piece.stop] if isinstance(piece, range) else rows.save(piece)
                )
            if undone:
                base = time_travel.before(rows, base, undone)
                time_travel.drop_subgraphs_after(rows, base)
            if base.kind is UNDECLARED:  # its fields may not be ours, so none is written
                return records.derive(rows, base, transcript).id
            memory, offset = _derived_from(rows, base, transcript)
            rest = time_travel.without(base, [*memory, *base.kind.bookkeeping])
            record = records.derive(rows, rest, transcript, offset=offset)
            records.write(rows, replace(record, values=record.values | records.packed(rows, record, memory).values))
            return record.id

    def forget_folded(self) -> str:
        """Drop all folded messages, on a new branch. Gives its checkpoint's id."""
        with self.store._open(self.thread_id, write=True) as rows:
            record = self._record(rows)
            return records.derive(rows, record, record.transcript[record.offset :], offset=0).id

    def end_turn(self, *, abandoned: bool = False) -> None:
        """Drop the turn's inner checkpoints and count its usage, unless it has more to run."""
        buffer = self.store._buffer(self.thread_id, self.ns)
        if buffer and buffer.has_ended_turn and buffer.is_empty:
            return
        with self.store._open(self.thread_id, ns=self.ns, write=True, durable=not self.ns) as rows:
            pruning.end_turn(rows, self._record(rows), abandoned=abandoned)

    @contextmanager
    def _transcript(self, *, cached: bool = True) -> Iterator[tuple[Rows, Ranges]]:
        """A run's own reads leave what it holds back as it is. If `cached`, they may need no transaction."""
        buffer = self.store._buffer(self.thread_id, self.ns)
        if (shared := _reading.get()) and shared[0] == self:
            yield shared[1:]
        elif saved := buffer and buffer.same_transcript(self.checkpoint_id):
            opened = (
                self.store._from_cache(self.thread_id, saved) if cached else self.store._transaction(self.thread_id)
            )
            with opened as rows:
                yield rows, saved.record.transcript
        else:
            with self.store._open(self.thread_id, ns=self.ns) as rows:
                yield rows, self._record(rows).transcript

    def _peek(self, rows: Rows, transcript: Ranges, positions: Iterable[int]) -> dict[int, BaseMessage]:
        numbers = {at: seq for at in positions if (seq := transcript.number(at)) is not None}
        return dict(zip(numbers, self.store._cache.peek(rows, numbers.values()), strict=True))

    def _record(self, rows: Rows) -> Record:
        found = records.recent(rows, self.ns, self.checkpoint_id) or records.find(rows, self.ns)
        return found or Record(ns=self.ns)


def amended(rows: Rows, record: Record, changes: Sequence[BaseMessage]) -> Record:
    """Write a checkpoint in which each message replaces or removes the one with its id, or else is added."""
    changed = with_changes(rows, record, changes)
    return records.derive(rows, record, changed.transcript, offset=changed.offset)


def with_changes(rows: Rows, record: Record, changes: Sequence[BaseMessage]) -> Record:
    """As `amended`, but only the messages are written."""
    transcript, offset = record.transcript, record.offset
    for change in changes:
        at = rows.position(change.id, transcript) if change.id else None
        new = Ranges() if isinstance(change, RemoveMessage) else rows.save([change], count_usage=at is None)
        if at is None:
            transcript += new
        else:
            transcript = transcript[:at] + new + transcript[at + 1 :]
            if at < offset and not new:
                offset -= 1
    return replace(record, lists=record.lists | {"messages": transcript}, offset=offset)


def _derived_from(rows: Rows, record: Record, transcript: Ranges) -> tuple[dict[str, Any], int]:
    """Each derived field as it was last made of this transcript's messages alone, with its marks; and the offset."""
    values: dict[str, Any] = {}
    offset = 0
    for derived in record.kind.derived:
        line = records.lineage(rows, record)
        source = next((older for older in line if time_travel.is_made_of(rows, older, derived, transcript)), Record())
        values[derived.field] = records.value_of(rows, source, derived.field) or derived.empty
        for holder, mark in derived.read_to:  # a graph that may branch keeps each mark right inside a field
            marks = records.value_of(rows, source, str(holder)) or {}
            values[str(holder)] = values.get(str(holder), marks) | {mark: marks.get(mark)}
        if derived.covers_folded:
            offset = source.offset
    return values, offset
