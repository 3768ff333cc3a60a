"""The conditional edges between the agent's nodes."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.graph import END
from langgraph.types import Send

from unfray.messages.marks import open_calls
from unfray.runs import StopReason


def route_calls(state: Any) -> list[Send] | str:
    """Each tool call that awaits its result goes to the node `tools` as a task of its own. With none, the end."""
    ended = state.get("stop_reason") not in (None, StopReason.PAUSED, StopReason.CANCELLED, StopReason.ERROR)
    return ([] if ended else sends(state["messages"], "tools")) or END


def sends(messages: Sequence[BaseMessage], node: str) -> list[Send]:
    return [Send(node, {"id": call["id"], "name": call["name"]}) for call in open_calls(messages)]


def route_reply(state: Any) -> list[Send] | str:
    """As `route_calls`, but a reply that was held back goes to the node `review_answer`."""
    return "review_answer" if state.get("draft") else route_calls(state)


def route_message(state: Any) -> str:
    """After `review_message`: on to the node `memory`, unless the message was rejected."""
    return END if state.get("stop_reason") else "memory"
