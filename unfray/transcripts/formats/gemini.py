"""A turn of Gemini's API: a role and its parts. Its libraries write keys in camel case or in snake case."""

from typing import Any

from unfray.messages.marks import as_json
from unfray.transcripts.account import Account
from unfray.transcripts.conversation import Record, calling, marker, said
from unfray.transcripts.dialects import type_named
from unfray.transcripts.source import respelled

NAME = "Gemini's API"

_KEYS = (
    "role", "parts", "content", "text", "thought", "function_call", "function_response", "name", "args", "response",
    "inline_data", "file_data", "thought_signature", "mime_type", "file_uri",
)  # fmt: skip


def recognises(item: Record) -> bool:
    item = respelled(item, _KEYS)
    return "parts" in item and not item.get("content") and not item.get("tool_calls")


def read(item: Record, account: Account) -> list[Record]:
    item = respelled(item, _KEYS)
    role, given = item.pop("role", None) or "user", item.pop("parts") or []
    thoughts, parts, tools = [], [], []
    for each in given if isinstance(given, list) else [given]:
        part: Record = {"text": each} if isinstance(each, str) else respelled(each, _KEYS)
        part.pop("thought_signature", None)
        if call := respelled(part.pop("function_call", None) or {}, _KEYS):
            tools.append(calling(call.pop("name"), call.pop("args", None), call.get("id")))
            account.leave_rest(call, "function_call")
        elif result := respelled(part.pop("function_response", None) or {}, _KEYS):
            text = as_json(result.pop("response", None))
            tools.append(said("tool", text, name=result.pop("name"), tool_call_id=result.get("id")))
            account.leave_rest(result, "function_response")
        elif part.get("thought") or part.get("type") == "reasoning":
            thoughts.append(part.pop("text", None) or "")
        else:
            parts.append(_content(part, account))
        account.leave_rest(part, "parts")
    account.leave_rest(item)
    kind = type_named(role)
    spoken = said("user" if kind in ("tool", "function") else role, parts, thought="\n\n".join(thoughts))
    return [spoken, *tools] if kind == "ai" else [*tools, spoken]


def _content(part: Record, account: Account) -> Any:
    if inline := part.pop("inline_data", None):
        mime = respelled(inline, _KEYS)["mime_type"]
        kind = kind if (kind := mime.partition("/")[0]) in ("image", "audio", "video") else "file"
        return {"type": kind, "base64": inline["data"].replace("-", "+").replace("_", "/"), "mime_type": mime}
    if file := part.pop("file_data", None):
        account.leave("an attached file, of which only the name is kept")
        return marker("file", respelled(file, _KEYS).get("file_uri"))
    return part.pop("text", None)
