"""A message of Anthropic's API, whose blocks may be reasoning, calls of tools and their results."""

from typing import Any

from langchain_core.messages import HumanMessage

from unfray.messages.marks import as_json
from unfray.transcripts.account import Account
from unfray.transcripts.conversation import Record, calling, said

NAME = "Anthropic's API"

_OWN_BLOCKS = ("thinking", "redacted_thinking", "tool_use", "tool_result")


def recognises(item: Record) -> bool:
    """LangChain's dump of such a message has its calls beside the blocks, and is left as it is."""
    blocks = item.get("content")
    if not isinstance(blocks, list) or "role" not in item or item.get("tool_calls"):
        return False
    return any(isinstance(block, dict) and (block.get("type") in _OWN_BLOCKS or "source" in block) for block in blocks)


def read(item: Record, account: Account) -> list[Record]:
    records = records_of(item.pop("role"), item.pop("content"), account)
    account.leave_rest(item)
    return records


def records_of(role: str, blocks: list[Any], account: Account, time: Any = None) -> list[Record]:
    records: list[Record] = []
    parts: list[Any] = []
    for block in blocks:
        piece = None
        match block:
            case {"type": "thinking"}:
                piece = said("assistant", time=time, thought=block.get("thinking") or "")
            case {"type": "tool_use"}:
                piece = calling(block["name"], block.get("input"), block.get("id"), time=time)
            case {"type": "tool_result"}:
                piece = _result(block, account, time)
            case _:
                parts.append(_part(block, account))
        if piece:
            records += [said(role, _run_on(role, parts), time=time), piece]
            parts = []
    return [*records, said(role, _run_on(role, parts), time=time)]


def _run_on(role: str, parts: list[Any]) -> Any:
    """A citation cuts an answer into blocks in mid-sentence."""
    return "".join(parts) if role == "assistant" and all(isinstance(part, str) for part in parts) else parts


def _result(block: Record, account: Account, time: Any) -> Record:
    content = block.get("content")
    if isinstance(content, list):
        content = [_part(part, account) for part in content]
    elif not isinstance(content, str | None):
        content = as_json(content)
    status = "error" if block.get("is_error") else "success"
    return said(
        "tool", content, time=time, tool_call_id=block.get("tool_use_id"), name=block.get("name"), status=status
    )


def _part(block: Any, account: Account) -> Any:
    match block:
        case str() as text:
            return text
        case {"text": str() as text}:
            return text
        case {"source": {"type": "text", "data": str() as text}}:
            return f"[{block.get('title') or 'document'}]\n{text}"
        case {"type": "image" | "document", "source": {"type": "base64" | "url"}}:
            return dict(HumanMessage([block]).content_blocks[0])
    if block.get("type") != "token_budget":
        account.leave(f"a part of the type {block.get('type')!r}")
    return ""
