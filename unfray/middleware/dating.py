"""The user's new messages get a time, by which recall dates them; and all get an id, by which memory names them."""

import uuid
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from unfray.messages.marks import time_of
from unfray.runtime.intake import entered


def dating_update(messages: Sequence[BaseMessage]) -> dict[str, Any] | None:
    start = next((at + 1 for at in reversed(range(len(messages))) if messages[at].type == "ai"), 0)
    dated = {at: entered(m) for at, m in enumerate(messages[start:], start) if m.type == "human" and not time_of(m)}
    if all(message.id for message in messages):
        return {"messages": list(dated.values())} if dated else None
    # deepagents gives a text or a tuple no id, so it cannot be replaced by itself. A plain list would be streamed.
    return {"messages": {"__overwrite__": [dated.get(at) or _with_id(m) for at, m in enumerate(messages)]}}


def _with_id(message: BaseMessage) -> BaseMessage:
    return message if message.id else message.model_copy(update={"id": str(uuid.uuid4())})
