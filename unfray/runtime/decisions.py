"""Pausing for a person, and reading what they decided."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from langgraph.types import interrupt

_WORDS: dict[str, Literal["approve", "edit", "reject"]] = {
    **dict.fromkeys(("approve", "accept", "yes", "y", "true", "同意", "批准", "是"), "approve"),
    **dict.fromkeys(("reject", "deny", "no", "n", "false", "拒绝", "否"), "reject"),
    "edit": "edit",
}


class Decision(NamedTuple):
    verdict: Literal["approve", "edit", "reject"]
    edited: Any = None
    reason: str = ""


def decide(question: dict[str, Any], editable: str) -> Decision:
    """Interrupt until the answer can be read. An edit replaces the question's `editable` field."""
    answer = interrupt(question)
    while (decision := _read(answer, editable, question[editable])) is None:
        forms = f'"approve", "reject", {{"type": "reject", "reason": ...}} or {{"type": "edit", "{editable}": ...}}'
        answer = interrupt(question | {"error": f"The decision cannot be read. Give {forms}."})
    return decision


def _read(answer: Any, editable: str, asked: Any) -> Decision | None:
    fields = answer if isinstance(answer, Mapping) else {"type": answer}
    implied = "edit" if editable in fields else ""
    word = fields.get("type") or fields.get("decision") or fields.get("action") or implied
    verdict = _WORDS.get(str(word).strip().lower())
    if verdict == "edit" and not isinstance(fields.get(editable), type(asked)):
        return None
    if verdict == "approve" and fields.get(editable) not in (None, asked):
        return None  # it approves something else than what would go ahead
    return verdict and Decision(verdict, fields.get(editable), str(fields.get("reason") or fields.get("message") or ""))
