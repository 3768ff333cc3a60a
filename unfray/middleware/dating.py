"""The user's new messages get a time, by which recall dates them; and all get an id, by which memory names them."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from unfray.messages.marks import stamped, time_of
from unfray.runs import new_thread_id
from unfray.store.deltas import with_ids


def dating_update(given: Sequence[BaseMessage], config: RunnableConfig) -> dict[str, Any] | None:
    messages = with_ids(given, str(config["configurable"].get("thread_id", new_thread_id())))
    start = next((at + 1 for at in reversed(range(len(messages))) if messages[at].type == "ai"), 0)
    dated = {at: stamped(m) for at, m in enumerate(messages[start:], start) if m.type == "human" and not time_of(m)}
    if all(message.id for message in given):
        return {"messages": list(dated.values())} if dated else None
    # A message without an id cannot be replaced by itself. A plain list of them all would be streamed as new.
    return {"messages": {"__overwrite__": [dated.get(at, message) for at, message in enumerate(messages)]}}
