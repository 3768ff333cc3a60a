"""A message of Anthropic's API, whose blocks may be reasoning, calls of tools and their results."""

from typing import Any

from langchain_core.messages import HumanMessage

from unfray.messages.marks import as_json
from unfray.transcripts.account import Account
from unfray.transcripts.conversation import Record, calling, said
from unfray.transcripts.source import respelled

NAME = "Anthropic's API"

_OWN_BLOCKS = ("thinking", "redacted_thinking", "tool_use", "tool_result")
_KEYS = ("type", "text", "thinking", "id", "name", "input", "content", "tool_use_id", "is_error", "source")


def recognises(item: Record) -> bool:
    """LangChain's dump of such a message has its calls beside the blocks, and is left as it is."""
    item = respelled(item, ("role", "content", "tool_calls"))
    if not isinstance(item.get("content"), list) or "role" not in item or item.get("tool_calls"):
        return False
    blocks = (respelled(block, _KEYS) for block in item["content"] if isinstance(block, dict))
    return any(block.get("type") in _OWN_BLOCKS or "source" in block for block in blocks)


def read(item: Record, account: Account) -> list[Record]:
    item = respelled(item, ("role", "content"))
    records = records_of(item.pop("role"), item.pop("content"), account)
    own = {key: item.pop(key) for key in ("id", "name", "metadata") if key in item}
    account.leave_rest(item)
    return [record if record["role"] == "tool" else record | own for record in records]


def records_of(role: str, blocks: list[Any], account: Account, time: Any = None) -> list[Record]:
    records: list[Record] = []
    parts: list[Any] = []
    for given in blocks:
        piece, block = None, _respelled(given)
        match block:
            case {"type": "thinking"}:
                piece = said("assistant", time=time, thought=block.pop("thinking", None) or "")
            case {"type": "tool_use"}:
                piece = calling(block.pop("name"), block.pop("input", None), block.get("id"), time=time)
            case {"type": "tool_result"}:
                piece = _result(block, account, time)
            case _:
                parts.append(_part(block, account))
        if piece:
            account.leave_rest(block, block["type"])
            records += [said(role, _run_on(role, parts), time=time), piece]
            parts = []
    return [*records, said(role, _run_on(role, parts), time=time)]


def _run_on(role: str, parts: list[Any]) -> Any:
    """A citation cuts an answer into blocks in mid-sentence."""
    return "".join(parts) if role == "assistant" and all(isinstance(part, str) for part in parts) else parts


def _result(block: Record, account: Account, time: Any) -> Record:
    content, name = block.pop("content", None), block.pop("name", None)
    if isinstance(content, list):
        content = [_part(part, account) for part in content]
    elif not isinstance(content, str | None):
        content = as_json(content)
    status = "error" if block.get("is_error") else "success"
    return said("tool", content, time=time, tool_call_id=block.get("tool_use_id"), name=name, status=status)


def _respelled(block: Any) -> Any:
    return respelled(block, _KEYS) if isinstance(block, dict) else block


def _part(given: Any, account: Account) -> Any:
    part: Any
    match block := _respelled(given):
        case str():
            return block
        case {"text": str()}:
            part = block.pop("text")
        case {"source": {"type": "text", "data": str()}}:
            part = _titled(block, [block.pop("source")["data"]], account)
        case {"source": {"type": "content"}}:
            part = _titled(block, block.pop("source")["content"], account)
        case {"type": "search_result"}:
            part = _titled(block, block.pop("content"), account)
        case {"type": "image" | "document", "source": {"type": "base64" | "url"}}:
            part = dict(HumanMessage([{"type": block["type"], "source": block.pop("source")}]).content_blocks[0])
        case _:
            account.leave(f"a part of the type {block.get('type')!r}", block.get("type") != "token_budget")
            return ""
    account.leave_rest(block, str(block.get("type")))
    return part


def _titled(block: Record, content: str | list[Any], account: Account) -> str:
    parts = [_part(part, account) for part in ([content] if isinstance(content, str) else content)]
    account.leave("a picture inside a document", sum(not isinstance(part, str) for part in parts))
    lines = [f"[{block.pop('title', None) or 'document'}]", block.pop("context", None), *parts]
    return "\n".join(line for line in lines if isinstance(line, str) and line)
