"""How a run ended, and what its turn said."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import Interrupt

from unfray.kinds import OFFSET
from unfray.messages.marks import calls_of, text_of
from unfray.runs import StopReason, Usage, total
from unfray.runtime.thread import Thread

_UNANSWERED = (StopReason.EMPTY_REPLY, StopReason.ERROR, StopReason.PAUSED, StopReason.REJECTED, None)


@dataclass(frozen=True)
class Outcome:
    state: dict[str, Any]
    pauses: list[Interrupt]  # those that await an answer
    is_unfinished: bool  # whether steps are left, which `Resume` would take

    @property
    def stop_reason(self) -> StopReason | None:
        return StopReason.PAUSED if self.pauses else self.state.get("stop_reason")

    @property
    def usage(self) -> Usage:
        return self.state.get("usage") or total()


async def last_turn(state: Mapping[str, Any], thread: Thread) -> list[BaseMessage]:
    """The messages after the user's last, those that a long turn has folded too."""
    messages: list[BaseMessage] = state["messages"]
    size, count = len(messages) + state.get(OFFSET, 0), len(messages)
    while count < size and all(message.type != "human" for message in messages):
        count = 2 * count + 1
        messages = await thread.messages(last=count)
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
