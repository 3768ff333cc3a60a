"""The state of a team. On a ThreadStore, nothing in it grows with the thread."""

from typing import Annotated, NotRequired

from langchain_core.messages import AnyMessage
from langgraph.graph import add_messages
from typing_extensions import TypedDict

from unfray.actions.queue import QueuedAction
from unfray.messages.marks import MemoryPage
from unfray.runtime.channels import RunOutput


class Work(TypedDict):
    """What the role that is awake has in hand."""

    role: str
    queue: list[QueuedAction]
    next: NotRequired[QueuedAction]  # once it has thought
    steps: int  # the actions taken since it woke


class TeamInput(TypedDict, total=False):
    messages: Annotated[list[AnyMessage], add_messages]


class TeamState(TeamInput, RunOutput, total=False):
    messages_offset: int  # how many messages have left the state
    rounds: int  # how often a role was woken in this run
    seen: dict[str, int]  # for each role, how many messages it has observed
    memories: dict[str, MemoryPage | list[str]]  # for each role, the last page of its memory. See `RoleMemory`
    work: Work | None
    last: str  # the role that worked last
    capped: bool  # whether a role reached its `max_steps` in this run
