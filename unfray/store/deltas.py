"""State that LangGraph saves as a `DeltaChannel`: a snapshot now and then, and between those only the tasks' writes.

deepagents keeps its messages so. The store replays them as each checkpoint comes, and so knows the transcript.
The graph still replays them with its own reducer, unless the store has changed the transcript.
"""

import json
import uuid
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import DeltaChannelHistory

from unfray.store import records
from unfray.store.checkpoint import DELTA_COUNTERS, REPLAYED, Record
from unfray.store.codec import is_message
from unfray.store.records import Writes
from unfray.store.rows import Rows
from unfray.upstream import DeltaSnapshot, messages_delta_reducer


def with_ids(messages: Sequence[BaseMessage], thread_id: str) -> list[BaseMessage]:
    """deepagents gives a text or a tuple no id, and a message is forgotten by its id. Every replay makes the same."""
    named: list[BaseMessage] = []
    for message in messages:
        if not message.id:
            place = json.dumps([thread_id, named[-1].id if named else None])
            message = message.model_copy(update={"id": str(uuid.uuid5(uuid.NAMESPACE_OID, place))})
        named.append(message)
    return named


def with_plain_snapshot(state: Mapping[str, Any], thread_id: str | None = None) -> Mapping[str, Any]:
    """A snapshot of messages as a list, whose messages are written once. A DeltaChannel takes either."""
    snapshot = state.get("messages")
    if isinstance(snapshot, DeltaSnapshot) and type(snapshot.value) is list and all(map(is_message, snapshot.value)):
        return {**state, "messages": snapshot.value if thread_id is None else with_ids(snapshot.value, thread_id)}
    return state


def lacks_messages(record: Record, state: Mapping[str, Any]) -> bool:
    return "messages" in record.delta_channels and "messages" not in state


def with_messages(rows: Rows, record: Record, state: Mapping[str, Any]) -> Mapping[str, Any]:
    """For a new checkpoint that lacks them. LangGraph has saved its parent's writes by now."""
    messages = replay(histories(rows, record, ["messages"], for_store=True)["messages"])
    return state if messages is None else {**state, "messages": with_ids(messages, rows.name), REPLAYED: []}


def replay(history: DeltaChannelHistory) -> list[Any] | None:
    """The messages, as LangGraph's own reducer joins them. None if the channel holds something else."""
    with suppress(AttributeError, KeyError, NotImplementedError, TypeError, ValueError):
        channel = DeltaChannel[Any](messages_delta_reducer).from_checkpoint(history.get("seed"))  # type: ignore[arg-type]
        channel.replay_writes(history["writes"])
        messages = channel.get()
        return messages if type(messages) is list and all(map(is_message, messages)) else None
    return None


def histories(
    rows: Rows, record: Record, channels: Collection[str], *, for_store: bool = False
) -> dict[str, DeltaChannelHistory]:
    """Each channel's last value in a checkpoint's ancestors, and the writes since.

    `for_store`, the messages that the store has replayed count as a value. They are shared, and must not be changed.
    """
    found = {name: DeltaChannelHistory(writes=[]) for name in channels}
    unseeded, read = dict(found), rows.peek if for_store else rows.load
    for older in islice(records.lineage(rows, record), 1, None):
        writes = records.writes_of(rows, older)
        for name, history in list(unseeded.items()):
            history["writes"][:0] = [write for write in writes if write[1] == name]
            if name in older.lists and (for_store or name != "messages" or REPLAYED not in older.values):
                unseeded.pop(name)["seed"] = read(older.lists[name])
            elif name in older.values:
                unseeded.pop(name)["seed"] = records.value_of(rows, older, name)
        if not unseeded:
            break
    return found


def copy_writes(source: Rows, ancestors: Sequence[Record], target: Rows) -> None:
    """For a fork, which has the messages already, and needs the writes of the other channels."""
    channels = {name for record in ancestors for name in record.metadata.get(DELTA_COUNTERS, ())} - {"messages"}
    for record in ancestors if channels else ():
        keep_writes(target, record, [write[1:] for write in records.writes_of(source, record) if write[1] in channels])
        target.give_way()


def keep_writes(rows: Rows, record: Record, writes: Sequence[tuple[str, Any]]) -> None:
    """As those of one task that followed the checkpoint. Its children are made of them."""
    records.save_writes(rows, Writes(record.ns, record.id, "copied", "", writes))
