"""Reading the outcome of a turn from the state that it left."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from langchain_core.messages import BaseMessage

from unfray.messages.marks import calls_of, text_of
from unfray.runs import StopReason
from unfray.store import ThreadStore

_UNANSWERED = (StopReason.EMPTY_REPLY, StopReason.ERROR, StopReason.PAUSED, StopReason.REJECTED, None)


def last_turn(state: Mapping[str, Any], checkpointer: object, thread_id: str) -> list[BaseMessage]:
    """The messages after the user's last, those that a long turn has folded too."""
    messages: list[BaseMessage] = state["messages"]
    size = len(messages) + state.get("messages_offset", 0)
    while len(messages) < size and all(m.type != "human" for m in messages) and isinstance(checkpointer, ThreadStore):
        messages = checkpointer.messages(thread_id, last=2 * len(messages) + 1)
    return list(takewhile(lambda message: message.type != "human", reversed(messages)))[::-1]


def answer_of(turn: Sequence[BaseMessage], reason: StopReason | None) -> BaseMessage | None:
    return turn[-1] if turn and reason not in _UNANSWERED else None


def calls_made(turn: Sequence[BaseMessage]) -> list[dict[str, Any]]:
    results = {getattr(message, "tool_call_id", None): text_of(message) for message in turn}
    return [
        {"name": call["name"], "args": call["args"], "id": call["id"], "result": results.get(call["id"])}
        for message in turn
        for call in calls_of(message)
    ]
