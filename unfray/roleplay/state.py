"""The state of a play, and the updates that several steps make. On a ThreadStore, nothing in it grows with the play."""

from typing import Annotated, Any, Literal

from langchain_core.messages import AnyMessage
from langgraph.graph import add_messages
from typing_extensions import TypedDict

from unfray.memory.state import Fold
from unfray.nodes.state import TurnProgress
from unfray.roleplay.script import Side
from unfray.runs import StopReason, Usage, total
from unfray.runtime.channels import RunOutput, Update


class SideMemory(TypedDict, total=False):
    """What a side keeps of an agent's state."""

    fold: Fold
    summary: str
    entities: dict[str, dict[str, Any]]
    recalled: list[int | list[int]]
    turn: TurnProgress


class PlayInput(TypedDict, total=False):
    messages: Annotated[list[AnyMessage], add_messages]
    task: str
    assistant_role_name: str
    user_role_name: str


class PlayOutput(PlayInput, RunOutput, total=False):
    messages_offset: int  # how many messages have left the state. Results show those, and not this
    specified_task: str
    plan: list[str]
    rounds: int
    deliverable: str | None
    usage_by_side: dict[str, Usage]  # of the whole play


class PlayState(PlayOutput, total=False):
    speaker: Side  # missing before the play is cast, and after a rewind into the middle of a run
    ending: str | None  # why the play ended; `stop_reason` may say instead why its last run broke off
    opening: str  # what the user side hears first, if not the usual words
    sides: dict[Side, SideMemory]
    draft: dict[str, Any] | None  # a turn that awaits the critic and the referee
    allowed_from: list[int]  # the rounds and tokens from which the caps count
    last_input: str  # the id of the last instruction that was taken up from a run's input


def fold_of(side: Side, state: PlayState) -> Fold:
    return state.get("sides", {}).get(side, {}).get("fold", {})


def tokens_used(state: PlayState) -> int:
    return total(*state.get("usage_by_side", {}).values())["total_tokens"]


def spent(state: PlayState, who: Side | Literal["other"], usage: Usage) -> Update:
    by_side = state.get("usage_by_side", {})
    return {"usage_by_side": by_side | {who: total(by_side.get(who), usage)}}


def ended(reason: StopReason | None) -> Update:
    """With None, the play goes on."""
    return dict.fromkeys(("stop_reason", "ending"), reason and reason.value)
