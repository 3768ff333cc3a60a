"""A thread as it was at an earlier point, for forks and rewinds."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage

from unfray.errors import StoreConflict
from unfray.kinds import OFFSET, Derived, Path
from unfray.messages.convert import to_messages
from unfray.store import memos, records
from unfray.store.checkpoint import Record
from unfray.store.ranges import Ranges
from unfray.store.rows import Rows

_FIRST_GONE = 4  # the messages that date a cut. Several, since an edit may have replaced one


def state_at(rows: Rows, at: int | str) -> Record:
    """The thread at a point: no later message is in its transcript, nor in what was derived from that."""
    latest = records.latest(rows)
    if isinstance(at, str):
        if record := records.find(rows, "", at):
            return record
        if (position := rows.position(at, latest.transcript)) is None:
            raise StoreConflict(f"Thread {rows.name!r} has no message or checkpoint {at!r}.")
        at = position + 1
    if not 0 <= at <= len(latest.transcript):
        raise StoreConflict(f"Thread {rows.name!r} has {len(latest.transcript)} messages, so it cannot be cut at {at}.")
    kept, then = latest.transcript[:at], latest
    if latest.kind.revises and at < len(latest.transcript):
        return _as_it_stood(rows, latest, rows.load(latest.transcript[at : at + 1])[0])
    if gone := [str(message.id) for message in rows.load(latest.transcript[at : at + _FIRST_GONE])]:
        then = before(rows, latest, gone)
        is_older = not holds_any(rows, then, gone)  # if no checkpoint is, only what is declared can be undone
        is_sound = all(is_made_of(rows, then, each, kept) for each in then.kind.derived)
        if not (is_sound and (is_older or then.kind.has_exact_marks)):
            then = without_derived(then)
        if len(then.transcript) != len(kept):
            then = without(then, then.kind.progress)
    return replace(then, lists=then.lists | {"messages": kept}, offset=min(then.offset, at))


def _as_it_stood(rows: Rows, latest: Record, first_gone: BaseMessage) -> Record:
    """Just before a message came, with the earlier ones in the versions that go with the state of that time."""
    then, at = latest, 0
    for older in records.lineage(rows, latest):
        if (position := rows.position(str(first_gone.id), older.transcript)) is None:
            if first_gone.type == "human":  # it began a turn. Any other came in the middle of one
                return older
            break
        then, at = older, position
    then = without(then, then.kind.progress)
    return replace(then, lists=then.lists | {"messages": then.transcript[:at]}, offset=min(then.offset, at))


def before(rows: Rows, record: Record, ids: Sequence[str]) -> Record:
    """The latest ancestor that has none of these messages, or else the oldest."""
    for older in records.lineage(rows, record):
        record = older
        if not holds_any(rows, older, ids):
            break
    return record


def holds_any(rows: Rows, record: Record, ids: Sequence[str]) -> bool:
    return any(rows.position(each, record.transcript) is not None for each in ids)


def is_made_of(rows: Rows, record: Record, derived: Derived, transcript: Ranges) -> bool:
    """Whether a checkpoint's derived field has read only how this transcript begins."""
    count = record.offset if derived.covers_folded else 0
    for path in derived.read_to:
        last_id = value_at(rows, record, path)
        if isinstance(last_id, str) and (last := rows.position(last_id, record.transcript)) is not None:
            count = max(count, last + 1)
    return record.transcript[:count] == transcript[:count]


def value_at(rows: Rows, record: Record, path: Path) -> Any:
    """None if the state has nothing there."""
    with suppress(LookupError, TypeError):
        value = records.value_of(rows, record, str(path[0]))
        for key in path[1:]:
            value = value[key]
        return value
    return None


def without_derived(record: Record) -> Record:
    """With no message folded, so that the next run derives its fields anew."""
    kind = record.kind
    return without(record, [*(each.field for each in kind.derived), *kind.bookkeeping, OFFSET])


def without(record: Record, fields: Collection[str]) -> Record:
    """Without its offset, a state holds all its messages again."""
    values = {name: value for name, value in record.values.items() if name not in fields}
    return replace(record, values=values, offset=0 if OFFSET in fields else record.offset)


def unfinished(rows: Rows, record: Record) -> list[BaseMessage]:
    """What a run that was cut off had received or finished, but not yet put into the transcript."""
    start, writes = records.value_of(rows, record, "__start__"), records.writes_of(rows, record)
    if any(name != "messages" for name, _ in records.tools_writes(writes)):
        raise StoreConflict(
            f"A tool has changed the state of thread {rows.name!r} in a turn that is unfinished. "
            "Resume it, or send it a message, first."
        )
    given = [start.get("messages")] if isinstance(start, dict) else []
    messages = [message for value in given if isinstance(value, list) for message in to_messages(value)]
    folding = {task for task, name, _ in writes if name == OFFSET}  # what these remove leaves only the state
    for task, name, value in writes:
        if name == "messages" and isinstance(value, list):
            messages += [each for each in to_messages(value) if not (task in folding and each.type == "remove")]
    return messages


def ready_for(record: Record, unfinished: Sequence[BaseMessage]) -> Record:
    """These messages come without the rest of their step's update, so the graph must count its progress anew."""
    return without(record, record.kind.progress) if unfinished else record


def drop_subgraphs_after(rows: Rows, record: Record) -> None:
    """A subgraph that keeps state between turns would otherwise bring back what was taken back."""
    memos.drop_all(rows)
    for ns, checkpoint_id in records.nested_after(rows, record.id):
        records.drop(rows, ns, [checkpoint_id])
