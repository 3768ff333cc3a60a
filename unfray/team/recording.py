"""What a team's step adds to the thread, and what leaves the state so that it stays small."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from langchain_core.messages import AIMessage, BaseMessage
from pydantic import BaseModel

from unfray.actions.memory import RoleMemory
from unfray.messages.marks import Marks, MemoryPage, as_json, marked, marks_of, stamped
from unfray.runtime.channels import Update
from unfray.runtime.step import Step
from unfray.team.state import TeamState

_KEPT, _MOST_KEPT = 4, 8  # messages in the state
_FULL, _OVERFULL = 8, 32  # ids in a page of a role's memory
_PAGES_ONLY = "(This note holds a page of the index of the roles' memories.)"


def as_note(role: str, message: BaseMessage) -> BaseMessage:
    return _new(message, role=role, private=True)


def as_output(role: str, cause: str, output: Any) -> BaseMessage:
    message = output if isinstance(output, BaseMessage) else AIMessage(_as_text(output))
    return _new(message, role=role, cause=cause, private=False).model_copy(update={"name": role})


def recorded(state: TeamState, step: Step, memories: Sequence[RoleMemory], output: BaseMessage | None = None) -> Update:
    """The update that saves these memories, their new notes and an action's output."""
    said = [as_note(memory.role, note) for memory in memories for note in memory.notes]
    if output:
        said = [*(note for note in said if note.content != output.content), output]  # it is remembered anyway
    before = state.get("memories", {})
    pages = before | {memory.role: memory.page for memory in memories}
    if step.transcript.branch:  # any other checkpointer keeps the whole thread in the state anyway
        if not said and any(pages[role] != before[role] for role in _holding(before, _OVERFULL)):
            said = [_new(AIMessage(_PAGES_ONLY), private=True)]  # the roles take messages in, but none ever speaks
        if said and (full := _holding(pages, _FULL)):
            said[0] = marked(said[0], memory_pages=full)
            pages |= {role: MemoryPage(ids=[], previous=said[0].id) for role in full}
    held = len(state["messages"])
    folded = step.fold_away(held - _KEPT if held > _MOST_KEPT else 0)
    return folded | {
        "messages": [*folded.get("messages", []), *said],
        "memories": pages,
        "seen": state.get("seen", {}) | {memory.role: memory.seen for memory in memories},
    }


def _holding(pages: Mapping[str, MemoryPage | list[str]], count: int) -> dict[str, MemoryPage]:
    return {role: page for role, page in pages.items() if isinstance(page, dict) and len(page["ids"]) >= count}


def _new(message: BaseMessage, **marks: Unpack[Marks]) -> BaseMessage:
    """A copy with an id of its own. A role may pass on a message that holds pages, and those stay behind."""
    new = marked(stamped(message), **marks)
    marks_of(new).pop("memory_pages", None)
    new.id = str(uuid.uuid4())
    return new


def _as_text(output: Any) -> str:
    if isinstance(output, BaseModel):
        return output.model_dump_json()
    return output if isinstance(output, str) else as_json(output)
