"""Checkpoints as rows. A checkpoint names its messages by range and its large values by digest."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import IntEnum
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.checkpoint.base import WRITES_IDX_MAP, PendingWrite
from langgraph.checkpoint.base import id as ids

from unfray.errors import StoreError
from unfray.kinds import KIND, OFFSET, GraphKind, kind_of
from unfray.store import index
from unfray.store.codec import Blobs, is_message
from unfray.store.ranges import Ranges
from unfray.store.rows import Rows

_LARGE = 200


class Origin(IntEnum):
    STEP = 0
    INPUT = 1
    KEPT = 2  # the end of a turn, an update or a fork


@dataclass(frozen=True)
class Record:
    """A checkpoint whose values are still packed."""

    id: str = ""
    ns: str = ""
    parent: str | None = None
    head: dict[str, Any] = field(default_factory=lambda: {"v": 4, "channel_versions": {}, "versions_seen": {}})
    metadata: dict[str, Any] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)  # packed bytes, or [the digest of those]
    lists: dict[str, Ranges] = field(default_factory=dict)
    offset: int = 0

    @property
    def transcript(self) -> Ranges:
        return self.lists.get("messages", Ranges())

    @property
    def kind(self) -> GraphKind:
        return kind_of(self.metadata, self.head["channel_versions"])

    @property
    def needs_ancestors(self) -> bool:
        """Whether it has a DeltaChannel, whose value is made of earlier checkpoints' writes."""
        return bool(self.metadata.get("counters_since_delta_snapshot"))

    def child(self, **changes: Any) -> "Record":
        """A new checkpoint with this one's state and nothing left to run."""
        head: dict[str, Any] = self.head | {"ts": datetime.now(UTC).isoformat(), "updated_channels": None}
        versions = head["channel_versions"]
        head["channel_versions"] = versions | {"messages": max(versions.values(), default=0) + 1}
        values = {name: value for name, value in self.values.items() if not is_trigger(name)}
        metadata = {"source": "update", "step": self.metadata.get("step", -1) + 1, "parents": {}, KIND: self.kind.name}
        return replace(
            self, id=str(ids.uuid6()), parent=self.id or None, head=head, metadata=metadata, values=values, **changes
        )


def is_trigger(name: str) -> bool:
    return name.startswith(("__", "branch:"))


def has_tasks(state: Mapping[str, Any]) -> bool:
    """Whether a checkpoint with these values has a node left to run."""
    return any(is_trigger(name) and value != [] for name, value in state.items())


def is_finished(rows: Rows, record: Record) -> bool:
    return not has_tasks({name: value_of(rows, record, name) for name in record.values if is_trigger(name)})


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
    blobs: Blobs = {}
    values: dict[str, Any] = {}
    lists: dict[str, Ranges] = {}
    offset = state.get(OFFSET) or 0
    for name in sorted(state, key=lambda name: name != "messages"):
        value = state[name]
        if type(value) is list and (value or name == "messages") and all(map(is_message, value)):
            lists[name] = rows.save(value, count_usage="usage" not in state)
        elif len(data := rows.codec.pack(value, blobs)) < _LARGE or name.startswith("__"):
            values[name] = data
        else:
            digest = rows.codec.digest(data)
            blobs[digest] = data
            values[name] = [digest]
    if offset:
        parent = recent(rows, record.ns, record.parent) if record.parent else None
        if not parent or len(parent.transcript) < offset:
            raise StoreError(f"Thread {rows.name!r} no longer holds the messages that this run builds on.")
        lists["messages"] = parent.transcript[:offset] + lists.get("messages", Ranges())
    rows.keep(blobs, owner=record.id)
    return replace(record, values=values, lists=lists, offset=offset)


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
    return rows.codec.unpack(rows.blob(data[0]) if isinstance(data, list) else data, rows.blob)


def write(rows: Rows, record: Record) -> None:
    blobs: Blobs = {}
    lists = {name: which.runs for name, which in record.lists.items()}
    body = rows.codec.pack([record.head, record.metadata, record.values, lists, record.offset], blobs)
    kind = {"loop": Origin.STEP, "input": Origin.INPUT}.get(record.metadata.get("source", ""), Origin.KEPT)
    rows.sql(
        "INSERT INTO unfray_checkpoints VALUES (?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (thread, ns, id) DO UPDATE SET body = excluded.body",
        *(rows.id, record.ns, record.id, record.parent, int(kind), rows.codec.seal(body)),
    )
    rows.keep(blobs, owner=record.id)
    index.catch_up(rows)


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
    found = next(iter(page(rows, ns, checkpoint_id, limit=1)), None)
    if found:
        _keep_ahead_of(found.id)
    return found


def latest(rows: Rows) -> Record:
    """The thread's latest checkpoint, or an empty one."""
    return find(rows) or Record()


def recent(rows: Rows, ns: str, checkpoint_id: str | None) -> Record | None:
    """As `find`, but the one that is at hand need not be read again."""
    last: Record | None = rows.last
    return last if last and (last.ns, last.id) == (ns, checkpoint_id) else find(rows, ns, checkpoint_id)


def _keep_ahead_of(checkpoint_id: str) -> None:
    """Ids are ordered by time. One made by a clock that is behind would hide its turn behind older ones."""
    with suppress(ValueError):
        if (made := ids.UUID(checkpoint_id)).version == 6:
            ids._last_v6_timestamp = max(ids._last_v6_timestamp or 0, made.time)  # type: ignore[assignment]


def require_new(rows: Rows) -> None:
    if find(rows):
        raise StoreError(f"There is a thread {rows.name!r} already. Choose another id.")


def page(
    rows: Rows, ns: str | None, only: str | None = None, before: str | None = None, limit: int = 50
) -> list[Record]:
    """Checkpoints, newest first."""
    tests = {"thread = ?": rows.id, "ns = ?": ns, "id = ?": only, "id < ?": before}
    tests = {test: value for test, value in tests.items() if value is not None}
    statement = f"SELECT id, ns, parent, body FROM unfray_checkpoints WHERE {' AND '.join(tests)}"
    found = []
    for checkpoint_id, space, parent, body in rows.sql(f"{statement} ORDER BY id DESC LIMIT ?", *tests.values(), limit):
        head, metadata, values, lists, offset = rows.unpack(body)
        lists = {name: Ranges.joining(runs) for name, runs in lists.items()}
        found.append(Record(checkpoint_id, space, parent, head, metadata, values, lists, offset))
    return found


def lineage(rows: Rows, record: Record | None) -> Iterator[Record]:
    """A checkpoint, then its ancestors."""
    while record:
        yield record
        if is_finished(rows, record) and rows.give_way():  # the steps of a running turn could be dropped meanwhile
            record = find(rows, record.ns, record.id) or record
        record = find(rows, record.ns, record.parent) if record.parent else None


def save_writes(rows: Rows, ns: str, checkpoint: str, task: str, path: str, writes: Sequence[tuple[str, Any]]) -> None:
    blobs: Blobs = {}
    for at, (channel, value) in enumerate(writes):
        again = "UPDATE SET body = excluded.body" if channel in WRITES_IDX_MAP else "NOTHING"
        body = rows.codec.seal(rows.codec.pack([channel, value], blobs))
        rows.sql(
            "INSERT INTO unfray_writes VALUES (?, ?, ?, ?, ?, ?, ?)"
            f" ON CONFLICT (thread, ns, checkpoint, task, idx) DO {again}",
            *(rows.id, ns, checkpoint, task, WRITES_IDX_MAP.get(channel, at), path, body),
        )
    rows.keep(blobs, owner=checkpoint)


def writes_of(rows: Rows, record: Record) -> list[PendingWrite]:
    statement = "SELECT task, body FROM unfray_writes WHERE thread = ? AND ns = ? AND checkpoint = ?"
    found = rows.sql(f"{statement} ORDER BY path, task, idx", rows.id, record.ns, record.id)
    return [(task, *rows.unpack(body)) for task, body in found]


def drop(rows: Rows, ns: str, which: Sequence[str]) -> None:
    for table, column in (("checkpoints", "id"), ("writes", "checkpoint")):
        statement = f"DELETE FROM unfray_{table} WHERE thread = ? AND ns = ? AND {column} = ?"
        for checkpoint_id in which:
            rows.sql(statement, rows.id, ns, checkpoint_id)
    rows.release(which)


def nested_after(rows: Rows, checkpoint_id: str) -> list[tuple[str, str]]:
    """The namespace and id of each subgraph's checkpoint that is later than this one."""
    statement = "SELECT ns, id FROM unfray_checkpoints WHERE thread = ? AND ns > '' AND id > ?"
    return rows.sql(statement, rows.id, checkpoint_id)


def keep_latest(rows: Rows) -> None:
    for (ns,) in rows.sql("SELECT DISTINCT ns FROM unfray_checkpoints WHERE thread = ?", rows.id):
        if (last := find(rows, ns)) and not last.needs_ancestors:
            older = "SELECT id FROM unfray_checkpoints WHERE thread = ? AND ns = ? AND id < ?"
            drop(rows, ns, [checkpoint_id for (checkpoint_id,) in rows.sql(older, rows.id, ns, last.id)])
            rows.sql("UPDATE unfray_checkpoints SET parent = NULL WHERE thread = ? AND ns = ?", rows.id, ns)


def end_turn(rows: Rows) -> bool:
    """Keep the latest checkpoint, and drop the steps that led to it since the turn's input. False if none did."""
    statement = "SELECT id, parent, kind FROM unfray_checkpoints WHERE thread = ? AND ns = ''"
    newest = "ORDER BY id DESC LIMIT 1"
    last, parent, _ = rows.sql(f"{statement} {newest}", rows.id)[0]
    inner: list[str] = []
    while found := rows.sql(f"{statement} AND id < ? {newest}", rows.id, inner[-1] if inner else last):
        step, its_parent, kind = found[0]
        if step != parent or kind == Origin.KEPT:  # another branch may grow from what is older
            break
        inner.append(step)
        parent = its_parent
        if kind == Origin.INPUT:
            break
    for ns, checkpoint_id in nested_after(rows, inner[-1]) if inner else ():
        if ":" in ns:  # a subgraph's single run, unlike one that keeps state between turns
            drop(rows, ns, [checkpoint_id])
    drop(rows, "", inner)
    update = "UPDATE unfray_checkpoints SET parent = ?, kind = ? WHERE thread = ? AND ns = '' AND id = ?"
    rows.sql(update, parent, int(Origin.KEPT), rows.id, last)
    return bool(inner)
