"""What a run holds back from the disk while it has its thread's lock.

Held are the writes of a task that cost nothing, and, in a graph with `MAY_HOLD`, a checkpoint that adds nothing to the
transcript or whose tools are about to note that they begin. They go out with the next write that matters, unless a
later checkpoint has taken their place by then. What was paid for is on disk all the while, as a task's writes.

A step's only task is followed at once by a checkpoint that holds its messages. Its writes wait a moment for that
checkpoint, and are saved only if it is late, as when the reader of a stream holds the run up.

LangGraph saves in the background: a task's writes may come before their checkpoint, or after the next one.
"""

import threading
from collections.abc import AsyncIterator, Callable, Container, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from langgraph.constants import START

from unfray.errors import StoreError
from unfray.forks import at_fork
from unfray.kinds import OFFSET
from unfray.store import pruning, records
from unfray.store.cache import Cache
from unfray.store.checkpoint import Draft, Origin, Record, is_trigger
from unfray.store.records import Writes
from unfray.store.rows import Rows
from unfray.sync_bridge import before_blocking, offload, shielded
from unfray.upstream import TASKS, is_nodes_task

# In the `configurable` of a graph whose input step costs nothing, and which notes each `Send` before it acts on it.
MAY_HOLD = "__unfray_may_hold"

GRACE = 0.02  # seconds for which writes wait for their checkpoint

running: dict[tuple[object, str], "Buffer"] = {}  # by database and thread, for all the stores of this process
at_fork(after_in_child=running.clear)


class Saved(NamedTuple):
    """The thread's latest checkpoint on disk."""

    thread: int
    record: Record
    has_writes: bool


class Held(NamedTuple):
    draft: Draft
    origin: Origin
    changes_transcript: bool
    growth: int = 0  # how many new messages it seems to have


class _Lock:
    """A reentrant lock whose holder may be waiting for the disk. So waiting for it counts as blocking."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        if not self._lock.acquire(blocking=False):
            before_blocking()
            self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


class Buffer:
    """For the top graph's namespace. Any other reader calls `flush` first, and any other writer `bypassed`."""

    def __init__(self, transaction: Callable[..., AbstractContextManager[Rows]], cache: Cache) -> None:
        self._transaction, self.cache = transaction, cache
        self.lock = _Lock()  # taken before a transaction begins, never within one
        self.saved: Saved | None = None
        self.is_owned = False  # whether the thread was seen with an owner, who may be deleted meanwhile
        self.free_tasks: set[str] = set()
        self.has_ended_turn = False  # as it wrote the turn's last checkpoint
        self._held: Held | None = None
        self._writes: list[Writes] = []
        self._passed: set[str] = set()  # the checkpoints whose writes are in a later one
        self._replaced: dict[str, threading.Event] = {}  # by checkpoint with one task: set once a later one is on disk
        self._to_release: list[threading.Event] = []  # those of them whose later checkpoint is still held
        self._written_to: set[str] = set()  # those with writes on disk
        self._steps: list[Record] | None = None  # the turn's checkpoints on disk, unless there may be others

    @property
    def is_empty(self) -> bool:
        return not (self._held or self._writes)

    def put(self, draft: Draft, changed: Container[str], *, may_hold: bool) -> None:
        record = draft.record
        with self.lock:
            if not may_hold or record.needs_ancestors or record.origin is Origin.KEPT:
                self._steps = None
                self._write([self._held, Held(draft, record.origin, changes_transcript=True)], self._writes)
                return
            if record.origin is Origin.INPUT:
                if self._held:
                    self.flush()
                self._steps = []
            new, writes = self._successor(draft, changed), self._writes
            if record.origin is Origin.STEP:
                writes = [each for each in writes if each.checkpoint_id != record.parent]
            if self._may_wait(new):
                self._held, self._writes = new, writes
            else:
                self._write([new], writes, ends_turn=not _has_tasks(draft))
            if record.origin is Origin.STEP and record.parent:
                self._passed.add(record.parent)
                if replaced := self._replaced.get(record.parent):
                    self._to_release.append(replaced)
            if _count_tasks(draft) == 1:
                self._replaced[record.id] = threading.Event()
            self._release_replaced()

    def wait_for_checkpoint(self, writes: Writes) -> bool:
        """True if a checkpoint that holds these writes reaches the disk within `GRACE`."""
        fields = {name for name, _ in writes.values}
        adds_message = "messages" in fields and OFFSET not in fields  # after any other step, the checkpoint is held
        replaced = self._replaced.get(writes.checkpoint_id)
        if not (replaced and adds_message and is_nodes_task(writes.path)) or self._is_free(writes):
            return False
        if not replaced.is_set():
            before_blocking()
        return replaced.wait(GRACE)

    def put_writes(self, writes: Writes) -> None:
        with self.lock:
            needed = [] if writes.checkpoint_id in self._passed else [writes]
            if self._is_free(writes):
                self._writes += needed
            else:
                self._write([self._held], self._writes + needed)

    def flush(self) -> None:
        with self.lock:
            self._write([self._held], self._writes)

    @contextmanager
    def bypassed(self) -> Iterator[None]:
        """For another writer, after whom nothing is known of the disk."""
        with self.lock:
            self.flush()
            self.saved, self._steps, self.has_ended_turn = None, None, False
            yield

    @asynccontextmanager
    async def in_use(self, key: tuple[object, str]) -> AsyncIterator[None]:
        """Stand in `running`, and leave nothing held."""
        running[key] = self
        hushed: list[type[Exception]] = [StoreError]  # after a failure, that failure is the one to raise
        try:
            yield
            hushed.clear()
        finally:
            try:
                if not self.is_empty:
                    with suppress(*hushed):
                        await shielded(offload(self.flush))
            finally:
                running.pop(key, None)

    def same_transcript(self, checkpoint_id: str | None) -> Saved | None:
        """The checkpoint on disk, if it is known to have the transcript of this one, or of the latest."""
        with self.lock:
            if self._held and checkpoint_id in (None, self._held.draft.record.id):
                return None if self._held.changes_transcript else self.saved
            return self.saved if self.saved and checkpoint_id in (None, self.saved.record.id) else None

    def _is_free(self, writes: Writes) -> bool:
        return writes.task_id in self.free_tasks or writes.path.endswith(f" {START}")

    def _release_replaced(self) -> None:
        while self._to_release and not self._held:
            self._to_release.pop().set()

    def _successor(self, draft: Draft, changed: Container[str]) -> Held:
        """The draft, in the place of its parent if that is held."""
        origin = draft.record.origin
        if self._held and self._held.draft.record.id == draft.record.parent:
            draft = replace(draft, record=replace(draft.record, parent=self._held.draft.record.parent))
            origin = self._held.origin
        elif self._held:
            self.flush()
        if not self.saved or self.saved.record.id != draft.record.parent:
            return Held(draft, origin, changes_transcript=True)
        growth = draft.record.offset + len(draft.lists.get("messages", ())) - len(self.saved.record.transcript)
        return Held(draft, origin, bool(growth) or ("messages" in changed and OFFSET not in changed), max(0, growth))

    def _may_wait(self, new: Held) -> bool:
        record = new.draft.record
        if record.id in self._written_to or not _has_tasks(new.draft):
            return False
        only_tools = new.draft.inputs.get(TASKS) and not any(map(is_trigger, record.values))
        return bool(record.origin is Origin.INPUT or only_tools or not new.changes_transcript)

    def _write(self, checkpoints: list[Held | None], writes: list[Writes], *, ends_turn: bool = False) -> None:
        """If it fails, what was held is still held."""
        if not writes and not any(checkpoints):
            return
        expected = sum(each.growth for each in checkpoints if each)
        with self._transaction(durable=ends_turn, expected=expected) as rows:
            save = self._end_turn if ends_turn else _save
            written = [save(rows, each) for each in checkpoints if each]
            for each in writes:
                records.save_writes(rows, each)
        self._held, self._writes = None, []
        self._written_to.update(each.checkpoint_id for each in writes)
        if last := written[-1] if written else self.saved and self.saved.record:
            self.saved = Saved(rows.id, last, has_writes=not written or last.id in self._written_to)
        if written:
            self.cache.remember(rows, written[-1])
            self.has_ended_turn = ends_turn
        self._steps = None if ends_turn or self._steps is None else self._steps + written
        self._release_replaced()

    def _end_turn(self, rows: Rows, last: Held) -> Record:
        if self._steps is None:
            record = _save(rows, last)
            pruning.end_turn(rows, record)
            return records.latest(rows)  # with its new parent
        record = records.completed(rows, last.draft)
        record = replace(record, parent=[*self._steps, record][0].parent)
        records.write(rows, record, Origin.KEPT)
        records.drop(rows, "", [step.id for step in self._steps])
        rows.spend(pruning.usage_of(rows, record))
        return record


def _save(rows: Rows, held: Held) -> Record:
    rows.last = records.completed(rows, held.draft)
    records.write(rows, rows.last, held.origin)
    return rows.last


def _count_tasks(draft: Draft) -> int:
    return len(draft.inputs.get(TASKS, ())) + sum(map(is_trigger, draft.record.values))


def _has_tasks(draft: Draft) -> bool:
    return records.has_tasks(draft.inputs | draft.record.values | draft.lists)
