"""The items of OpenAI's Responses API that are not plain messages."""

from typing import Any

from unfray.messages.marks import as_json
from unfray.transcripts.account import Account
from unfray.transcripts.conversation import Record, calling, said

NAME = "OpenAI's Responses API"

_ENDINGS = (
    "reasoning", "compaction", "_call", "_output", "_reference", "_list_tools", "_approval_request",
    "_approval_response",
)  # fmt: skip


def recognises(item: Record) -> bool:
    return not item.keys() & {"role", "from"} and str(item.get("type")).endswith(_ENDINGS)


def read(item: Record, account: Account, time: Any = None) -> list[Record]:
    match item.get("type"):
        case "message":
            record = said(item.get("role", "assistant"), _texts(item.pop("content"), account), time=time)
        case "reasoning":
            item.pop("encrypted_content", None)
            summary, whole = (_texts(item.pop(key, None) or [], account) for key in ("summary", "content"))
            record = said("assistant", time=time, thought="\n\n".join(whole or summary))
        case "function_call":
            record = calling(item.pop("name"), item.pop("arguments", None), item.get("call_id"), time=time)
        case "custom_tool_call":
            record = calling(item.pop("name"), {"input": item.pop("input")}, item.get("call_id"), time=time)
        case "function_call_output" | "custom_tool_call_output":
            output = item.pop("output")
            text = _texts(output, account) if isinstance(output, str | list) else as_json(output)
            record = said("tool", text, time=time, tool_call_id=item.get("call_id"))
        case kind:
            account.leave(f"an item of the type {kind!r}")
            return []
    account.leave_rest(item, item["type"])
    return [record]


def _texts(parts: str | list[Record], account: Account) -> list[str]:
    texts = []
    for part in [{"text": parts}] if isinstance(parts, str) else parts:
        if isinstance(text := part.get("text", part.get("refusal")), str):
            texts.append(text)
            account.leave_rest(part | {"text": None, "refusal": None}, part.get("type") or "part")
        else:
            account.leave(f"a part of the type {part.get('type')!r}")
    return texts
