"""The fields that every graph's state has, and how they take updates."""

from collections.abc import Sequence
from typing import Annotated, Any

from langgraph.channels import LastValue
from langgraph.graph import add_messages
from langgraph.graph.state import CompiledStateGraph
from typing_extensions import TypedDict

from unfray.runs import StopReason, Usage

Update = dict[str, Any]


class LastWins(LastValue[Any]):
    """A field that several tools may set in one step. LangGraph's own would refuse, and jam the thread."""

    def update(self, values: Sequence[Any]) -> bool:
        return super().update(values[-1:])


class StopField(LastWins):
    """Read as a `StopReason` but stored as a string, which every checkpointer loads. Any other value is ignored."""

    def update(self, values: Sequence[Any]) -> bool:
        return super().update([value and str(value) for value in values if value in (None, *StopReason)])

    def get(self) -> StopReason | None:
        value = super().get()
        return StopReason(value) if value else None


class RunOutput(TypedDict, total=False):
    """The step wrapper keeps both."""

    stop_reason: Annotated[StopReason | None, StopField]
    usage: Usage  # of this run


def takes_messages(graph: CompiledStateGraph[Any, Any, Any, Any]) -> bool:
    return getattr(graph.channels.get("messages"), "operator", None) is add_messages
