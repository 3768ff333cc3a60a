"""Checkpoints and their pending writes, as rows.

Checkpoints are ordered by epoch, and then by id. An id holds its maker's time. One from a clock that is behind would
hide its turn behind older ones, so it starts the thread's next epoch. So does forgetting.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import ormsgpack
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.base import WRITES_IDX_MAP, PendingWrite

from unfray.errors import StoreConflict, StoreError
from unfray.kinds import OFFSET
from unfray.store import index
from unfray.store.checkpoint import Draft, Origin, Record, is_trigger
from unfray.store.codec import Blobs
from unfray.store.ranges import Ranges
from unfray.store.rows import Rows

NEWEST_FIRST = "ORDER BY epoch DESC, id DESC"

_EMPTY_LIST = ormsgpack.packb([])


class Writes(NamedTuple):
    """What one task wrote in the step after a checkpoint."""

    ns: str
    checkpoint_id: str
    task_id: str
    path: str
    values: Sequence[tuple[str, Any]]


def has_tasks(state: Mapping[str, Any]) -> bool:
    """Whether a checkpoint with these values has a node left to run."""
    return any(is_trigger(name) and value != [] for name, value in state.items())


def is_finished(rows: Rows, record: Record) -> bool:
    return all(data == _EMPTY_LIST for name, data in record.values.items() if is_trigger(name))


def uncounted_usage(rows: Rows, record: Record) -> dict[str, int]:
    """What a run has used up to this checkpoint. Until its first step, the state holds the last run's usage."""
    older = (each for each in lineage(rows, record) if each is not record)
    ended = next((each for each in older if is_finished(rows, each)), Record())
    is_own = record.head["channel_versions"].get("usage") != ended.head["channel_versions"].get("usage")
    usage = value_of(rows, record, "usage")
    return usage if is_own and isinstance(usage, dict) else {}


def tools_writes(writes: Iterable[PendingWrite]) -> list[tuple[str, Any]]:
    """The updates of the state that finished tools made in a step that is not yet over."""
    writes = list(writes)
    lists = ((task, value) for task, name, value in writes if name == "messages" and isinstance(value, list))
    tools = {task for task, messages in lists if any(isinstance(message, ToolMessage) for message in messages)}
    return [(name, value) for task, name, value in writes if task in tools and not is_trigger(name)]


def packed(rows: Rows, record: Record, state: Mapping[str, Any]) -> Record:
    """The record with a state's values. Their messages and blobs are written on the way."""
    return completed(rows, Draft.of(rows.codec, record, state))


def completed(rows: Rows, draft: Draft) -> Record:
    """Write a draft's messages and blobs, and give the record that names them."""
    record, blobs = draft.record, dict(draft.blobs)
    lists = {name: rows.save(each, count_usage="usage" not in record.values) for name, each in draft.lists.items()}
    if record.offset:
        lists["messages"] = _folded(rows, record) + lists.get("messages", Ranges())
    inputs = {name: rows.codec.pack(value, blobs, find=rows.find) for name, value in draft.inputs.items()}
    rows.keep(blobs, owner=record.id)
    rows.state_blobs.update(draft.blobs)
    return replace(record, values=record.values | inputs, lists=lists)


def _folded(rows: Rows, record: Record) -> Ranges:
    """The messages that have left a state. A subgraph that was given such a state finds them in its callers'."""
    parent = recent(rows, record.ns, record.parent) if record.parent else None
    for older in chain([parent] if parent else [], callers(rows, record)):
        if len(older.transcript) >= record.offset:
            return older.transcript[: record.offset]
    raise StoreError(f"Thread {rows.name!r} no longer holds the messages that this run builds on.")


def callers(rows: Rows, record: Record) -> Iterator[Record]:
    """The checkpoints of the graphs that a subgraph runs in, from the nearest. One may be still on its way to disk."""
    for ns, checkpoint_id in sorted(record.metadata.get("parents", {}).items(), reverse=True):
        if len(ns) < len(record.ns) and (found := find(rows, ns, checkpoint_id) or find(rows, ns)):
            yield found


def state_of(rows: Rows, record: Record, *, shared: bool = False) -> dict[str, Any]:
    """`shared` messages are not copied, and must not be changed."""
    state = {name: value_of(rows, record, name) for name in record.values}
    read = rows.peek if shared else rows.load
    for name, which in record.lists.items():
        state[name] = read(which[record.offset :] if name == "messages" else which)
    if OFFSET in state:
        state[OFFSET] = record.offset
    return state


def value_of(rows: Rows, record: Record, name: str) -> Any:
    if (data := record.values.get(name)) is None:
        return None
    blob = partial(_state_blob, rows)
    return rows.codec.unpack(blob(data[0]) if isinstance(data, list) else data, blob, rows.load)


def _state_blob(rows: Rows, digest: bytes) -> bytes:
    rows.state_blobs[digest] = rows.state_blobs.get(digest) or rows.blob(digest)
    return rows.state_blobs[digest]


def digests_in(rows: Rows, record: Record) -> set[bytes]:
    """The blobs that its values need."""
    needed = set()
    for value in record.values.values():
        if isinstance(value, list):
            needed.add(value[0])
        needed |= rows.codec.digests(rows.blob(value[0]) if isinstance(value, list) else value)
    return needed


def body_of(rows: Rows, record: Record, blobs: Blobs) -> bytes:
    lists = {name: which.runs for name, which in record.lists.items()}
    return rows.codec.seal(rows.codec.pack([record.head, record.metadata, record.values, lists, record.offset], blobs))


def write(rows: Rows, record: Record, origin: Origin | None = None) -> None:
    blobs: Blobs = {}
    body = body_of(rows, record, blobs)
    kind = int(record.origin if origin is None else origin)
    later = "SELECT 1 FROM unfray_checkpoints WHERE thread = ? AND ns = ? AND epoch = ? AND id > ?"
    ((epoch,),) = rows.sql(
        f"INSERT INTO unfray_checkpoints VALUES (?, ?, ?, ?, ?, ?, ? + CAST(EXISTS ({later}) AS INTEGER))"
        " ON CONFLICT (thread, ns, id) DO UPDATE SET body = excluded.body RETURNING epoch",
        *(rows.id, record.ns, record.id, record.parent, kind, body, rows.epoch),
        *(rows.id, record.ns, rows.epoch, record.id),
    )
    if epoch > rows.epoch:
        rows.epoch = epoch
        rows.sql("UPDATE unfray_threads SET epoch = ? WHERE id = ?", epoch, rows.id)
    rows.keep(blobs, owner=record.id)
    index.follow(rows, None if record.ns else record.transcript)


def derive(rows: Rows, base: Record, transcript: Ranges, **changes: Any) -> Record:
    """Write the state of `base` anew, as the thread's latest, with another transcript."""
    record = base.child(lists=base.lists | {"messages": transcript}, **changes)
    write(rows, record)
    rows.sql(
        "INSERT INTO unfray_uses SELECT thread, ?, digest FROM unfray_uses WHERE thread = ? AND owner = ?"
        " AND owner != '' ON CONFLICT DO NOTHING",
        *(record.id, rows.id, base.id),
    )
    return record


def find(rows: Rows, ns: str = "", checkpoint_id: str | None = None) -> Record | None:
    """The checkpoint with this id, or the latest."""
    return next(iter(page(rows, ns, checkpoint_id, limit=1)), None)


def latest(rows: Rows) -> Record:
    """The thread's latest checkpoint, or an empty one."""
    return find(rows) or Record()


def recent(rows: Rows, ns: str, checkpoint_id: str | None) -> Record | None:
    """As `find`, but the one that is at hand need not be read again."""
    last = rows.last
    return last if last and (last.ns, last.id) == (ns, checkpoint_id) else find(rows, ns, checkpoint_id)


def require_new(rows: Rows) -> None:
    if find(rows):
        raise StoreConflict(f"There is a thread {rows.name!r} already. Choose another id.")


def page(
    rows: Rows, ns: str | None, only: str | None = None, before: str | None = None, limit: int = 50
) -> list[Record]:
    """Checkpoints, newest first."""
    tests: dict[str, tuple[Any, ...]] = {"thread = ?": (rows.id,), "ns = ?": (ns,), "id = ?": (only,)}
    if before is not None:
        tests["(epoch, id) < (?, ?)"] = _place(rows, before)
    tests = {test: given for test, given in tests.items() if None not in given}
    order = "" if only else NEWEST_FIRST  # which could lead a planner away from the primary key
    statement = f"SELECT id, ns, parent, body FROM unfray_checkpoints WHERE {' AND '.join(tests)} {order}"
    found = []
    for checkpoint_id, space, parent, body in rows.sql(f"{statement} LIMIT ?", *chain(*tests.values()), limit):
        head, metadata, values, lists, offset = rows.unpack(body)
        lists = {name: Ranges.joining(runs) for name, runs in lists.items()}
        found.append(Record(checkpoint_id, space, parent, head, metadata, values, lists, offset))
    return found


def _place(rows: Rows, checkpoint_id: str) -> tuple[int, str]:
    """Where a checkpoint of any namespace stands in the order. One that is gone is taken for the latest epoch's."""
    if not rows.epoch or not checkpoint_id:
        return 0, checkpoint_id
    statement = "SELECT epoch FROM unfray_checkpoints WHERE thread = ? AND id = ?"
    found = rows.sql(f"{statement} AND ns = ''", rows.id, checkpoint_id) or rows.sql(statement, rows.id, checkpoint_id)
    return found[0][0] if found else rows.epoch, checkpoint_id


def lineage(rows: Rows, record: Record | None) -> Iterator[Record]:
    """A checkpoint, then its ancestors."""
    while record:
        yield record
        if is_finished(rows, record) and rows.give_way():  # the steps of a running turn could be dropped meanwhile
            record = find(rows, record.ns, record.id) or record
        record = find(rows, record.ns, record.parent) if record.parent else None


def save_writes(rows: Rows, writes: Writes) -> None:
    """Of a task's ordinary writes the first version stays, and of its special ones, such as an error, the last."""
    blobs: Blobs = {}
    bodies = {
        WRITES_IDX_MAP.get(channel, at): rows.codec.seal(rows.codec.pack([channel, value], blobs, find=rows.find))
        for at, (channel, value) in enumerate(writes.values)
    }
    task = (rows.id, writes.ns, writes.checkpoint_id, writes.task_id)
    rows.insert(
        "unfray_writes",
        [(*task, at, writes.path, body) for at, body in bodies.items()],
        "ON CONFLICT (thread, ns, checkpoint, task, idx) DO UPDATE SET body = excluded.body WHERE excluded.idx < 0",
    )
    rows.keep(blobs, owner=writes.checkpoint_id)


def writes_of(rows: Rows, record: Record) -> list[PendingWrite]:
    statement = "SELECT task, body FROM unfray_writes WHERE thread = ? AND ns = ? AND checkpoint = ?"
    found = rows.sql(f"{statement} ORDER BY path, task, idx", rows.id, record.ns, record.id)
    return [(task, *rows.unpack(body)) for task, body in found]


def drop(rows: Rows, ns: str, which: Sequence[str]) -> None:
    for table, column in (("checkpoints", "id"), ("writes", "checkpoint")):
        rows.among(f"DELETE FROM unfray_{table} WHERE thread = ? AND ns = ? AND {column}", which, given=[ns])
    rows.release(which)


def nested_after(rows: Rows, checkpoint_id: str, within: str = "") -> list[tuple[str, str]]:
    """The namespace and id of each subgraph's checkpoint that is later than this one."""
    inside, bounds = ("ns > ? AND ns < ?", [within + "|", within + "}"]) if within else ("ns > ''", [])
    statement = f"SELECT ns, id FROM unfray_checkpoints WHERE thread = ? AND {inside} AND (epoch, id) > (?, ?)"
    return rows.sql(statement, rows.id, *bounds, *_place(rows, checkpoint_id))
