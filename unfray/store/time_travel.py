"""A thread as it was at an earlier point, for forks and rewinds."""

from collections.abc import Sequence
from dataclasses import replace

from langchain_core.messages import BaseMessage

from unfray.errors import StoreError
from unfray.kinds import OFFSET
from unfray.messages.convert import to_messages
from unfray.store import records
from unfray.store.ranges import Ranges
from unfray.store.records import Record
from unfray.store.rows import Rows

_MEMORY = ("summary", "entities", "fold", "recalled", OFFSET)
_FIRST_GONE = 4  # the messages that date a cut. Several, since an edit may have replaced one


def state_at(rows: Rows, at: int | str) -> Record:
    """The thread at a point: no later message is in its transcript, nor in its summary."""
    latest = records.latest(rows)
    if isinstance(at, str):
        if record := records.find(rows, "", at):
            return record
        if (position := rows.position(at, latest.transcript)) is None:
            raise StoreError(f"Thread {rows.name!r} has no message or checkpoint {at!r}.")
        at = position + 1
    if not 0 <= at <= len(latest.transcript):
        raise StoreError(f"Thread {rows.name!r} has {len(latest.transcript)} messages, so it cannot be cut at {at}.")
    kept, then = latest.transcript[:at], latest
    if gone := [str(message.id) for message in rows.load(latest.transcript[at : at + _FIRST_GONE])]:
        then = before(rows, latest, gone)
        is_older = not holds_any(rows, then, gone)  # if no checkpoint is, only memory can be undone
        if not (is_older and all(is_made_of(rows, then, mark, kept) for mark in ("to", "read"))):
            then = without_memory(then)
    return replace(then, lists=then.lists | {"messages": kept})


def before(rows: Rows, record: Record, ids: Sequence[str]) -> Record:
    """The latest ancestor that has none of these messages, or else the oldest."""
    for older in records.lineage(rows, record):
        record = older
        if not holds_any(rows, older, ids):
            break
    return record


def holds_any(rows: Rows, record: Record, ids: Sequence[str]) -> bool:
    return any(rows.position(each, record.transcript) is not None for each in ids)


def is_made_of(rows: Rows, record: Record, mark: str, transcript: Ranges) -> bool:
    """Whether the summary (the mark "to") or the entities ("read") know only how this transcript begins."""
    fold = records.value_of(rows, record, "fold")
    last_id = fold.get(mark) if isinstance(fold, dict) else None
    last = rows.position(last_id, record.transcript) if last_id else None
    count = max(record.offset if mark == "to" else 0, 0 if last is None else last + 1)
    return record.transcript[:count] == transcript[:count]


def without_memory(record: Record) -> Record:
    """With no message folded, so that the next turn makes the summary and the entities anew."""
    return replace(record, values={k: v for k, v in record.values.items() if k not in _MEMORY}, offset=0)


def unfinished(rows: Rows, record: Record) -> list[BaseMessage]:
    """What a run that was cut off had received or finished, but not yet put into the transcript."""
    start, writes = records.value_of(rows, record, "__start__"), records.writes_of(rows, record)
    if any(name != "messages" for name, _ in records.tools_writes(writes)):
        raise StoreError(
            f"A tool has changed the state of thread {rows.name!r} in a turn that is unfinished. "
            "Resume it, or send it a message, first."
        )
    given = [start.get("messages")] if isinstance(start, dict) else []
    written = [value for _, name, value in writes if name == "messages"]
    return [message for value in given + written if isinstance(value, list) for message in to_messages(value)]


def drop_subgraphs_after(rows: Rows, record: Record) -> None:
    """A subgraph that keeps state between turns would otherwise bring back what was taken back."""
    for ns, checkpoint_id in records.nested_after(rows, record.id):
        records.drop(rows, ns, [checkpoint_id])
