"""Pausing for a person, and reading what they answered."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

from langgraph.types import interrupt

from unfray.errors import InputError

T = TypeVar("T")

_WORDS: dict[str, Literal["approve", "edit", "reject"]] = {
    **dict.fromkeys(("approve", "accept", "yes", "y", "true", "同意", "批准", "是"), "approve"),
    **dict.fromkeys(("reject", "deny", "no", "n", "false", "拒绝", "否"), "reject"),
    "edit": "edit",
}


class Decision(NamedTuple):
    verdict: Literal["approve", "edit", "reject"]
    edited: Any = None
    reason: str = ""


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
        if decision := _decision_in(answer, editable, question[editable]):
            return decision
        forms = f'"approve", "reject", {{"type": "reject", "reason": ...}} or {{"type": "edit", "{editable}": ...}}'
        raise InputError(f"The decision cannot be read. Give {forms}.")

    return ask(question, read)


def _decision_in(answer: Any, editable: str, asked: Any) -> Decision | None:
    fields = answer if isinstance(answer, Mapping) else {"type": answer}
    implied = "edit" if editable in fields else ""
    word = fields.get("type") or fields.get("decision") or fields.get("action") or implied
    verdict = _WORDS.get(str(word).strip().lower())
    if verdict == "edit" and not isinstance(fields.get(editable), type(asked)):
        return None
    if verdict == "approve" and fields.get(editable) not in (None, asked):
        return None  # it approves something else than what would go ahead
    return verdict and Decision(verdict, fields.get(editable), str(fields.get("reason") or fields.get("message") or ""))
