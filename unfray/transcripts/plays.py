"""What an export makes of a role-play, which is known by the marks on its messages."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from unfray.messages.marks import calls_of, is_accepted, marks_of, side_of, text_of
from unfray.text import counted

_CLOSING_TOKEN = re.compile(r"[*`]{0,3}<(?:CAMEL_)?TASK_DONE>[*`.。!！]{0,4}")


class Play(NamedTuple):
    specified_task: str
    plan: Sequence[str]
    rounds: int
    stop_reason: str | None
    deliverable: str | None


def play_of(messages: Sequence[BaseMessage], state: Mapping[str, Any]) -> Play | None:
    """None if the messages are not a play from its opening on. Their marks stand in for what the state lacks."""
    opening = [text_of(message) for message in messages if side_of(message) == "task"]
    if not opening:
        return None
    noted = next(filter(None, (marks_of(message).get("specified_task") for message in messages)), None)
    stop_reason = state.get("stop_reason", marks_of(messages[-1]).get("ending"))
    return Play(
        specified_task=state.get("specified_task") or noted or "\n\n".join(opening),
        plan=state.get("plan") or [],
        rounds=sum(map(_is_solution, messages)),
        stop_reason=stop_reason and str(stop_reason),
        deliverable=state.get("deliverable"),
    )


def ending_of(stop_reason: str | None, rounds: int) -> str:
    if not stop_reason:
        return f"No ending is recorded after {counted(rounds, 'round')}."
    return f"Ended with {stop_reason} after {counted(rounds, 'round')}."


def for_reading(messages: Sequence[BaseMessage], play: Play) -> list[BaseMessage]:
    """Every message, between the task and the ending."""
    opening = [message for message in messages if side_of(message) == "task"]
    turns = [message for message in messages if side_of(message) != "task"]
    if [message.content for message in opening] == [play.specified_task]:
        before = [opening[0].model_copy(update={"name": "Task"})]
    else:
        before = [*opening, HumanMessage(play.specified_task, name="Task")]
    if play.plan:
        steps = "\n".join(f"{number}. {step}" for number, step in enumerate(play.plan, 1))
        before.append(HumanMessage(steps, name="Plan"))
    deliverable = [AIMessage(play.deliverable, name="Deliverable")] if play.deliverable else []
    return [*before, *turns, *deliverable, SystemMessage(ending_of(play.stop_reason, play.rounds), name="Ending")]


def for_training(messages: Sequence[BaseMessage], play: Play | None) -> list[BaseMessage]:
    """The play as the assistant should have played it: the task, and then each round that was finished."""
    kept: list[BaseMessage] = [SystemMessage(play.specified_task)] if play else []
    round_so_far: list[BaseMessage] = []
    for message in _heard_by_assistant(messages):
        if message.type == "human" and round_so_far and _CLOSING_TOKEN.search(text_of(round_so_far[-1])):
            round_so_far = []  # that turn closed the play, and a person has opened it again
        round_so_far.append(_without_token(message) if _is_solution(message) else message)
        if _is_solution(message):
            kept += round_so_far
            round_so_far = []
    return kept


def _heard_by_assistant(messages: Sequence[BaseMessage]) -> Iterator[BaseMessage]:
    """Accepted turns, and the assistant's own calls with their results."""
    is_own_call = False
    for message in messages:
        if message.type != "tool":
            is_sound = not {"fault", "interrupted"} & marks_of(message).keys()
            is_own_call = is_sound and side_of(message) == "assistant" and bool(calls_of(message))
        if is_own_call or is_accepted(message):
            yield message


def _is_solution(message: BaseMessage) -> bool:
    return side_of(message) == "assistant" and is_accepted(message)


def _without_token(solution: BaseMessage) -> BaseMessage:
    """Some models close their own solution with the user side's token."""
    text = text_of(solution).rstrip()
    closing = [found for found in _CLOSING_TOKEN.finditer(text) if found.end() == len(text)]
    return solution.model_copy(update={"content": text[: closing[0].start()].rstrip()}) if closing else solution
