"""The bodies of OpenAI-compatible replies, however their servers bend the protocol."""

import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from unfray.messages.marks import REASONING_FIELDS, as_json
from unfray.models.call_chunks import Draft, add_piece
from unfray.models.endings import NO_ENDING
from unfray.models.faults import BadReply
from unfray.models.sse import EventReader

OnToken = Callable[
    [str, str], None
]  # it is given a delta's field, which is `content` or one of reasoning, and its text

_TOKEN_FIELDS = ("content", *REASONING_FIELDS)


def completion_in(body: str) -> Any:
    """The completion in the body of an unstreamed reply. Some relays stream it all the same."""
    if not body.lstrip().startswith(("data:", "event:", "id:", ":")):
        try:
            return json.loads(body)
        except ValueError:
            raise BadReply(body) from None
    reader = EventReader()
    events = [*reader.feed(body.encode()), *reader.finish()]
    completion: dict[str, Any] = {}
    texts: dict[str, list[str]] = defaultdict(list)
    drafts: list[Draft] = []
    reason = None if reader.done else NO_ENDING
    for event in events:
        choice = next(iter(choices_of(event)), {})
        delta = tidied(choice.get("delta") or choice.get("message") or {})
        for name in ("content", "refusal", *REASONING_FIELDS):
            texts[name].append(_text(delta.get(name)))
        for piece in delta["calls"]:
            add_piece(drafts, piece, ())
        reason = choice.get("finish_reason") or reason
        completion |= {name: value for name, value in event.items() if value}
    calls = [{"id": draft.id, "function": {"name": draft.name, "arguments": draft.args}} for draft in drafts]
    message = {name: "".join(pieces) for name, pieces in texts.items()} | {"tool_calls": calls}
    return completion | {"choices": [{"message": message, "finish_reason": reason}]}


def token_in(event: Any) -> tuple[str, str] | None:
    """The field and the text of a streamed event that brings nothing else, as nearly all do."""
    match choices_of(event):
        case [{"delta": dict(delta)} as choice] if not (
            event.get("usage") or choice.get("finish_reason") or choice.get("logprobs")
        ):
            filled = [name for name in delta if delta[name] and name != "role"]
            if len(filled) == 1 and filled[0] in _TOKEN_FIELDS and isinstance(text := delta[filled[0]], str):
                return filled[0], text
    return None


def choices_of(body: Any) -> list[dict[str, Any]]:
    if not isinstance(body, dict) or body.get("error") or body.get("errors") or body.get("object") == "error":
        raise BadReply(body)
    if _is_blocked(body):
        raise BadReply(body)
    choices = [choice for choice in body.get("choices") or [] if isinstance(choice, dict)]
    for choice in choices:
        if choice.get("error"):
            raise BadReply(choices)
    return choices


def _is_blocked(body: dict[str, Any]) -> bool:
    """Gemini and MiniMax refuse in fields of their own."""
    feedback, result = body.get("promptFeedback") or body.get("prompt_feedback"), body.get("base_resp")
    if isinstance(feedback, dict) and (feedback.get("blockReason") or feedback.get("block_reason")):
        return True
    return isinstance(result, dict) and bool(result.get("status_code"))


def tidied(message: dict[str, Any]) -> dict[str, Any]:
    """A message or a delta with plain text as its content, and its calls in one form."""
    content = message.get("content") or ""
    if isinstance(content, list):
        thoughts = [b for b in content if isinstance(b, dict) and b.get("type") in ("thinking", "reasoning")]
        if thoughts:
            message = message | {"reasoning_content": _text(thoughts)}
        content = _text([block for block in content if block not in thoughts])
    old_style = [{"function": message["function_call"]}] if message.get("function_call") else []
    calls = [_tidy_call(call) for call in message.get("tool_calls") or old_style]
    return message | {"content": str(content), "calls": calls}


def _tidy_call(call: dict[str, Any]) -> dict[str, Any]:
    function = call.get("function") or {}
    args = function.get("arguments")
    if not isinstance(args, str):
        args = "" if args is None else as_json(args)
    return {
        "id": str(call["id"]) if call.get("id") else None,
        "index": call.get("index"),
        "name": function.get("name") or None,
        "args": args,
        "extra_content": call.get("extra_content"),
    }


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return _text(value.get("text") or value.get("thinking") or value.get("summary"))
    return "".join(map(_text, value)) if isinstance(value, list) else value or ""
