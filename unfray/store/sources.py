"""Reading the threads of another checkpointer. Nothing is written to it."""

import copy
import sqlite3
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeAlias, cast

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple, DeltaChannelHistory
from langgraph.constants import START

from unfray.kinds import KIND, OFFSET, kind_of
from unfray.messages.marks import full_text, marked, time_of
from unfray.runs import config_for
from unfray.store import deltas, records, users
from unfray.store.checkpoint import DELTA_COUNTERS, Record, is_trigger
from unfray.store.codec import is_message
from unfray.store.saver import Saver
from unfray.text import counted
from unfray.upstream import INTERRUPT, postgres_cursor

Source: TypeAlias = BaseCheckpointSaver[Any]

_THREADS = "SELECT DISTINCT thread_id FROM checkpoints"


@dataclass
class Latest:
    """The latest state of a graph or of a subgraph, with nothing left to run."""

    record: Record  # without values
    values: dict[str, Any]
    messages: list[BaseMessage] | None  # unless it has none, or they are something else
    histories: dict[str, DeltaChannelHistory]  # of the DeltaChannels whose reducers only the graph knows


@dataclass
class SourceThread:
    created: datetime
    updated: datetime
    states: list[Latest] = field(default_factory=list)
    left_behind: list[str] = field(default_factory=list)
    user_id: str | None = None
    temporary: bool = False


@contextmanager
def untouched(source: Source) -> Iterator[Source]:
    """A SqliteSaver's first read sets up and upgrades its file, so that is done to a temporary copy."""
    saver: Any = copy.copy(source) if "SqliteSaver" in _class_names(source) else None
    if not saver or saver.is_setup or saver.conn.in_transaction:
        yield source
        return
    with closing(sqlite3.connect("")) as temporary:
        saver.conn.execute("PRAGMA schema_version").fetchall()  # fails on a lock, for which a backup waits for ever
        saver.conn.backup(temporary)
        saver.conn = temporary
        yield saver


def _class_names(source: Source) -> set[str]:
    return {kind.__name__ for kind in type(source).__mro__}


def thread_ids(source: Source) -> list[str]:
    """The protocol can only list every checkpoint, which PostgresSaver would load all at once."""
    names = _class_names(source)
    if isinstance(source, Saver):
        found = source._names()
    elif "SqliteSaver" in names:
        with cast(Any, source).cursor(transaction=False) as cursor:
            found = [row[0] for row in cursor.execute(_THREADS)]
    elif "PostgresSaver" in names:
        with postgres_cursor(source) as cursor:
            found = [row["thread_id"] for row in cursor.execute(_THREADS)]
    else:
        found = [each.config["configurable"]["thread_id"] for each in source.list(None)]
    return sorted(set(map(str, found)))


def read_thread(source: Source, thread_id: str) -> SourceThread | None:
    lines: dict[str, _Line] = {}
    for saved in source.list(config_for(thread_id)):  # the newest first
        if ":" not in (ns := saved.config["configurable"].get("checkpoint_ns", "")):  # not a subgraph's single run
            (lines.get(ns) or lines.setdefault(ns, _Line(saved))).follow(saved)
    if not (top := lines.get("")):
        return None
    thread = SourceThread(top.began, _time(top.last), left_behind=_unfinished(top.last))
    thread.states = [_latest(source, line, ns) for ns, line in sorted(lines.items())]
    if isinstance(source, Saver):
        _add_what_a_store_knows(source, thread_id, thread)
    latest = thread.states[0]
    if latest.values.get("messages") or "messages" in latest.histories:
        thread.left_behind.append(
            "a transcript to read and search, since `messages` does not hold LangChain's messages"
        )
    elif gone := top.ids - {message.id for message in latest.messages or ()}:
        thread.left_behind.append(f"{counted(len(gone), 'message')} that the graph had removed from its state")
    return thread


def _add_what_a_store_knows(source: Saver, thread_id: str, thread: SourceThread) -> None:
    """The owner, and the messages that have left the state."""
    latest = thread.states[0]
    with source._read_long(thread_id) as rows:
        thread.user_id, thread.temporary = users.owner_of(rows), bool(rows.is_temporary)
        if offset := latest.values.pop(OFFSET, 0):
            latest.messages = rows.load(records.latest(rows).transcript[:offset]) + (latest.messages or [])


class _Line:
    """A checkpoint and its ancestors, of which it keeps only when each message first came."""

    def __init__(self, last: CheckpointTuple) -> None:
        self.last, self.began = last, _time(last)
        self.times: dict[object, datetime] = {}
        self._next: str | None = last.checkpoint["id"]

    @property
    def ids(self) -> set[str]:
        return {key for key in self.times if isinstance(key, str)}

    def follow(self, saved: CheckpointTuple) -> None:
        if saved.checkpoint["id"] != self._next:  # it is on another branch
            return
        if saved is not self.last:  # what its tasks wrote came with its child
            written = (m for value in _message_writes(saved) for m in _messages_in(value) if m.id)
            self.times |= dict.fromkeys((message.id for message in written), self.began)
        self.began = _time(saved)
        held = deltas.with_plain_snapshot(saved.checkpoint["channel_values"]).get("messages")
        self.times |= dict.fromkeys(_keys(_messages_in(held)), self.began)
        self._next = saved.parent_config["configurable"]["checkpoint_id"] if saved.parent_config else None

    def dated(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        """Each with a time, and an id of its own."""
        dated, ids, following = [], set[str | None]([None, ""]), _time(self.last)
        for key, message in reversed(list(zip(_keys(messages), messages, strict=True))):
            came = self.times.get(key, following)
            following = came if message.id else min(came, following)  # only a later snapshot may have shown it
            copy = marked(message, timestamp=(time_of(message) or following.replace(microsecond=0)).isoformat())
            copy.id = str(uuid.uuid4()) if copy.id in ids else copy.id
            ids.add(copy.id)
            dated.append(copy)
        return dated[::-1]


def _latest(source: Source, line: _Line, ns: str) -> Latest:
    saved = line.last
    checkpoint, metadata = saved.checkpoint, dict[str, Any](saved.metadata)
    noted = {name: metadata[name] for name in ("step", DELTA_COUNTERS) if name in metadata}
    noted[KIND] = kind_of(metadata, checkpoint["channel_versions"]).name
    record = Record(ns=ns, head=_head(checkpoint), metadata=noted)
    state = deltas.with_plain_snapshot(checkpoint["channel_values"])
    values = {name: value for name, value in state.items() if not is_trigger(name)}
    lacking = [name for name in record.delta_channels if name not in values]
    histories = dict(source.get_delta_channel_history(config=saved.config, channels=lacking)) if lacking else {}

    held = values.get("messages")
    if "messages" in histories and (held := deltas.replay(histories["messages"])) is not None:
        del histories["messages"]
    if type(held) is not list or not all(map(is_message, held)):
        return Latest(record, values, None, histories)
    values.pop("messages", None)
    pending = [("", "messages", value) for value in _unfinished_messages(saved)]
    whole = deltas.replay({"seed": held, "writes": pending}) if pending else None
    return Latest(record, values, line.dated(whole or held), histories)


def _head(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """Our versions are numbers, and other savers' are texts. Only their order counts."""
    versions, seen = checkpoint["channel_versions"], checkpoint["versions_seen"]
    every = sorted({version for each in (versions, *seen.values()) for version in each.values()})
    ranks = {version: rank for rank, version in enumerate(every, 1)}

    def numbered(of: Mapping[str, Any]) -> dict[str, int]:
        return {name: ranks[version] for name, version in of.items()}

    by_node = {node: numbered(each) for node, each in seen.items()}
    return {"v": checkpoint["v"], "channel_versions": numbered(versions), "versions_seen": by_node}


def _unfinished(saved: CheckpointTuple) -> list[str]:
    writes = {name for _, name, _ in saved.pending_writes or ()}
    found = []
    if INTERRUPT in writes:
        found.append("a waiting approval or question")
    elif records.has_tasks(saved.checkpoint["channel_values"]):
        found.append("the rest of an unfinished turn")
    if fields := sorted(name for name in writes if not is_trigger(name) and name != "messages"):
        found.append(f"what an unfinished step wrote to {', '.join(fields)}")
    return found


def _unfinished_messages(saved: CheckpointTuple) -> list[Any]:
    """What a run that was cut off had received or finished, but not yet put into its state."""
    start = saved.checkpoint["channel_values"].get(START)
    given = [start["messages"]] if isinstance(start, dict) and "messages" in start else []
    return _message_writes(saved) or given


def _message_writes(saved: CheckpointTuple) -> list[Any]:
    return [value for _, name, value in saved.pending_writes or () if name == "messages"]


def _messages_in(value: Any) -> list[BaseMessage]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if is_message(item) and item.type != "remove"]


def _keys(messages: Sequence[BaseMessage]) -> Iterator[object]:
    """A reducer may give no ids."""
    return (message.id or (at, hash(full_text(message))) for at, message in enumerate(messages))


def _time(saved: CheckpointTuple) -> datetime:
    return datetime.fromisoformat(saved.checkpoint["ts"])
