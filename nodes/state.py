"""The state that the agent's nodes share."""

from typing import Any

from typing_extensions import TypedDict

from unfray.memory.state import MemoryOutput, MemoryState
from unfray.runs import StopReason
from unfray.runtime.channels import RunOutput

HAS_SPOKEN = "model_has_spoken"  # a field of graphs with hooks, whose messages do not show where a turn began


class TurnProgress(TypedDict, total=False):
    steps: int  # its model calls
    seen: list[int]  # a checksum of each recent tool call with its result
    stale: int  # the rounds in a row that brought nothing new


class AgentOutput(MemoryOutput, RunOutput, total=False):
    structured_response: Any


class AgentState(AgentOutput, MemoryState, total=False):
    turn: TurnProgress
    draft: dict[str, Any] | None  # a reply that awaits review


def opens_turn(state: AgentState) -> bool:
    """Whether the model has yet to speak in this turn."""
    messages, has_spoken = state["messages"], state.get(HAS_SPOKEN)
    if has_spoken is not None:
        return not has_spoken
    return not messages or messages[-1].type != "tool" or state.get("stop_reason") == StopReason.DONE
