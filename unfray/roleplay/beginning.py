"""How a run of a play begins: with the task, with a person's instruction, or where the last run stopped."""

from collections.abc import Sequence
from typing import cast

from langchain_core.messages import BaseMessage, HumanMessage

from unfray.errors import InputError
from unfray.kinds import ROLEPLAY
from unfray.messages.marks import Marks, marked, marks_of, side_of, stamped, text_of
from unfray.roleplay.referee import ends_play
from unfray.roleplay.rulings import CUT_OFF
from unfray.roleplay.script import last_turn, turns_of
from unfray.roleplay.spec import PlaySpec
from unfray.roleplay.state import PlayState, ended, tokens_used
from unfray.runs import StopReason
from unfray.runtime.channels import Update
from unfray.runtime.step import Step
from unfray.text import Phrase

RENEW_CAPS = "__unfray_renew_caps"  # in `configurable`: a play that has reached a cap goes on, and the caps count anew
RENEWED_ENDINGS = (StopReason.MAX_ROUNDS, StopReason.MAX_TOKENS)

_ROLES = {"assistant_role_name": Phrase("specialist", "专家"), "user_role_name": Phrase("client", "委托人")}
_INPUT_MARKS = cast(Marks, ROLEPLAY.input_marks)
# A new run may go on from these endings.
_PASSING = (*RENEWED_ENDINGS, StopReason.EMPTY_REPLY, *CUT_OFF, None)


def begin_run(spec: PlaySpec, state: PlayState, step: Step) -> Update:
    unmarked = step.new_input(read_mark="side")  # a thread marks its input on the way in, but other ways do not
    if "allowed_from" not in state:
        given = [m for m in state["messages"] if marks_of(m).get("as_input")] + unmarked
        with step.undone_if_refused(given, dict.fromkeys(("task", *_ROLES)), last_node="deliver"):
            return _cast(spec, state, given)

    update = {} if "speaker" in state else _recounted(state)
    state = cast(PlayState, {**state, **update})
    if said := [marked(message, **_INPUT_MARKS) for message in unmarked]:
        return update | {"messages": said} | _instructed(state, said[-1])
    last = last_turn(state["messages"])
    if last and marks_of(last).get("as_input") and last.id != state.get("last_input"):
        return update | _instructed(state, last)
    if state["ending"] in RENEWED_ENDINGS and step.config["configurable"].get(RENEW_CAPS):
        return update | ended(None) | {"deliverable": None, "allowed_from": [state["rounds"], tokens_used(state)]}
    ending = spec.cap_reached(state) if state["ending"] in _PASSING else StopReason(str(state["ending"]))
    return update | ended(ending) | ({} if ending else {"deliverable": None})


def _cast(spec: PlaySpec, state: PlayState, given: Sequence[BaseMessage]) -> Update:
    task = (state.get("task") or "\n\n".join(map(text_of, given))).strip()
    if not task:
        raise InputError("The task is empty. Give it as `task`, or as a message.")
    said = list(map(_as_task, given or [stamped(HumanMessage(task))]))
    update: Update = {"task": task, "messages": said, "speaker": "user", "rounds": 0, "allowed_from": [0, 0]}
    for name, usual in _ROLES.items():
        if (role := state.get(name)) is None:
            role = getattr(spec, name) or usual.like(task)
        update[name] = str(role).strip()
        if not update[name]:
            raise InputError(f"{name} is empty. Name a role, such as 'Python programmer'.")
    if not spec.with_task_specify:
        update["specified_task"] = task
    return update | ended(None)


def _as_task(message: BaseMessage) -> BaseMessage:
    marks = {name: value for name, value in marks_of(message).items() if name not in _INPUT_MARKS}
    return message.model_copy(update={"response_metadata": marks | {"side": "task"}})


def _instructed(state: PlayState, instruction: BaseMessage) -> Update:
    """The assistant is to answer a person, and the caps count anew."""
    return ended(_ending_by(instruction)) | {
        "speaker": "assistant",
        "draft": None,
        "deliverable": None,
        "allowed_from": [state["rounds"], tokens_used(state)],
        "last_input": instruction.id,
    }


def _recounted(state: PlayState) -> Update:
    """Where a play stands that was cut in the middle of a run. Its state then holds every message."""
    last, rounds = last_turn(state["messages"]), len(turns_of("assistant", state["messages"]))
    instruction = last if last and side_of(last) == "user" else None
    first_round, tokens = state["allowed_from"]
    update = ended(_ending_by(instruction) if instruction else None) | {
        "speaker": "assistant" if instruction else "user",
        "rounds": rounds,
        "allowed_from": [min(first_round, rounds), tokens],
    }
    return update if state["messages"] else update | {"messages": [_as_task(stamped(HumanMessage(state["task"])))]}


def _ending_by(instruction: BaseMessage) -> StopReason | None:
    return StopReason.TASK_DONE if ends_play(text_of(instruction)) else None
