"""Pausing for a person, and reading what they answered."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, NotRequired, TypeVar, cast

from langgraph.types import Interrupt, interrupt
from typing_extensions import TypedDict

from unfray.errors import InputError

T = TypeVar("T")

CLIENT_CALL = "client_call"

_WORDS: dict[str, Literal["approve", "edit", "reject"]] = {
    **dict.fromkeys(("approve", "accept", "yes", "y", "true", "同意", "批准", "是"), "approve"),
    **dict.fromkeys(("reject", "deny", "no", "n", "false", "拒绝", "否"), "reject"),
    "edit": "edit",
}


class _Question(TypedDict):
    error: NotRequired[str]  # why the last answer could not be read


class ApprovalQuestion(_Question):
    """May this tool call run? The answer is a decision."""

    type: Literal["approval"]
    tool: str
    args: dict[str, Any]
    id: str


class ReviewQuestion(_Question):
    """May this message pass? The answer is a decision."""

    type: Literal["review"]
    role: str
    text: str


class InstructionQuestion(_Question):
    """What is a play's next instruction? If it is optional, an empty answer lets the model give one."""

    type: Literal["instruction"]
    solution: str
    optional: bool


class ChoiceQuestion(_Question):
    """Which of these replies is best? The answer is its number, from 1."""

    type: Literal["choice"]
    instruction: str
    options: list[str]


class OutlineQuestion(_Question):
    """Is the book to follow this outline? The answer is "approve", or another outline."""

    type: Literal["outline"]
    outline: dict[str, Any]
    markdown: str


Question = ApprovalQuestion | ReviewQuestion | InstructionQuestion | ChoiceQuestion | OutlineQuestion


class Decision(NamedTuple):
    verdict: Literal["approve", "edit", "reject"]
    edited: Any = None
    reason: str = ""


def question_of(pause: Interrupt) -> Question | None:
    """None if the pause is a user's own, whose value may be anything."""
    match pause.value:
        case (
            {"type": "approval", "tool": _, "args": _, "id": _}
            | {"type": "review", "role": _, "text": _}
            | {"type": "instruction", "solution": _, "optional": _}
            | {"type": "choice", "instruction": _, "options": _}
            | {"type": "outline", "outline": _, "markdown": _}
        ):
            return cast(Question, pause.value)
    return None


def ask(question: Mapping[str, Any], read: Callable[[Any], T]) -> T:
    """Pause until an answer can be read. If `read` raises an InputError, the question is put again with its text."""
    answer = interrupt(question)
    while True:
        try:
            return read(answer)
        except InputError as error:
            again = {**question, "error": str(error)}
        answer = interrupt(again)


def decide(question: Mapping[str, Any], editable: str) -> Decision:
    """Ask for approval. An edit replaces the question's `editable` field."""

    def read(answer: Any) -> Decision:
        if decision := _decision_in(answer, question, editable):
            return decision
        forms = f'"approve", "reject", {{"type": "reject", "reason": ...}} or {{"type": "edit", "{editable}": ...}}'
        raise InputError(f"The decision cannot be read. Give {forms}.")

    return ask(question, read)


def result_from_client(call: Mapping[str, Any]) -> Any:
    """Pause for a tool that the run's caller runs itself. The answer is `{"result": content}`."""

    def read(answer: Any) -> Any:
        if isinstance(answer, Mapping) and isinstance(answer.get("result"), str | list):
            return answer["result"]
        raise InputError('The result cannot be read. Give {"result": text}.')

    return ask({"type": CLIENT_CALL, "tool": call["name"], "args": call["args"], "id": call["id"]}, read)


def is_decision_list(answer: Any) -> bool:
    """Whether it is in the form of LangChain's HumanInTheLoopMiddleware."""
    return isinstance(answer, Mapping) and isinstance(answer.get("decisions"), list)


def dealt_out(answer: Any, pauses: Sequence[Interrupt]) -> Any:
    """A list of decisions, given to the approvals that wait, in the order of their calls."""
    if not pauses or any((question_of(pause) or {"type": ""})["type"] != "approval" for pause in pauses):
        return answer
    if len(decisions := answer["decisions"]) != len(pauses):
        raise InputError(f"Give one decision for each waiting call. There are {len(pauses)}, not {len(decisions)}.")
    return {pause.id: {"decisions": [decision]} for pause, decision in zip(pauses, decisions, strict=True)}


def _decision_in(answer: Any, question: Mapping[str, Any], editable: str) -> Decision | None:
    asked = question[editable]
    if is_decision_list(answer) and len(answer["decisions"]) == 1:
        (answer,) = answer["decisions"]
    fields = answer if isinstance(answer, Mapping) else {"type": answer}
    if isinstance(action := fields.get("edited_action"), Mapping):
        if action.get("name", question.get("tool")) != question.get("tool"):
            return None  # another tool cannot take its place
        fields = {**fields, "args": action.get("args")}
    implied = "edit" if editable in fields else ""
    word = fields.get("type") or fields.get("decision") or fields.get("action") or implied
    verdict = _WORDS.get(str(word).strip().lower())
    if verdict == "edit" and not isinstance(fields.get(editable), type(asked)):
        return None
    if verdict == "approve" and fields.get(editable) not in (None, asked):
        return None  # it approves something else than what would go ahead
    return verdict and Decision(verdict, fields.get(editable), str(fields.get("reason") or fields.get("message") or ""))
