"""ChatGPT's export: a tree of nodes, in which reasoning and each use of a tool are messages too."""

import json
import re
from contextlib import suppress
from typing import Any

from unfray.transcripts.account import Account
from unfray.transcripts.conversation import Draft, Record, calling, marker, said
from unfray.transcripts.formats.trees import live_branch

NAME = "ChatGPT"

_WIDGET = re.compile("\ue200(\\w+)\ue202([^\ue200\ue201]*)\ue201")  # which its page shows as a link or a card
_POINTERS = re.compile(r"(?:turn\d\w*+\ue202?)++")  # to search results, which the export lacks
_HIGHLIGHTS = str.maketrans("", "", "\ue203\ue204")


def recognises(record: Record) -> bool:
    nodes = record.get("mapping")
    return isinstance(nodes, dict) and (
        "messages" not in record or any(isinstance(node, dict) and "message" in node for node in nodes.values())
    )


def read(record: Record, account: Account) -> Draft:
    nodes = live_branch(record.pop("mapping"), record.pop("current_node", None), "parent", _time_of, account)
    records = []
    for node in nodes:
        if message := node.get("message"):
            records.append(_record(message, record.get("create_time"), account))
        account.leave_rest(node)
    return Draft(records, record.pop("title", None), record.get("conversation_id") or record.get("id"))


def _time_of(node: Record) -> Any:
    return (node.get("message") or {}).get("create_time")


def _record(message: Record, began: Any, account: Account) -> Record:
    author, content, metadata = message["author"], message.get("content") or {}, message.get("metadata") or {}
    role, kind, time = author["role"], content.pop("content_type", "text"), message.get("create_time") or began
    if kind == "thoughts":
        given = content.pop("thoughts") if isinstance(content.get("thoughts"), str) else content.get("thoughts") or []
        thoughts = [given] if isinstance(given, str) else list(map(_thought, given))
        return said("assistant", time=time, thought="\n\n".join(thoughts))
    if kind == "reasoning_recap":  # it says only how long that took
        content.pop("content", None)
        return said("assistant")
    if kind == "user_editable_context":
        metadata.pop("user_context_message_data", None)
        return said("system", [content.pop("user_profile", None), content.pop("user_instructions", None)], time=time)

    parts = [_part(part, account) for part in content.pop("parts", None) or ()]
    parts += [text for key in ("text", "result") if isinstance(text := content.pop(key, None), str)]
    files = [file for file in metadata.pop("attachments", None) or () if "width" not in file]  # an image is a part
    account.leave("an attached file, of which only the name is kept", len(files))
    parts += [marker("file", file.get("name")) for file in files]
    if role == "assistant" and (tool := message.get("recipient") or "all") != "all":
        return calling(tool, _arguments("\n".join(parts)), time=time)
    if role == "assistant" and message.get("channel") == "analysis":
        return said(role, time=time, thought="\n\n".join(parts))
    return said(role, parts, time=time, **({"name": author.pop("name", None)} if role == "tool" else {}))


def _thought(step: Record) -> str:
    """Its summary is a heading, and its chunks are its content again."""
    content, summary, _ = (step.pop(key, None) for key in ("content", "summary", "chunks"))
    return content or summary or ""


def _part(part: Any, account: Account) -> str:
    if not isinstance(part, dict):
        return _WIDGET.sub(_words_of, part or "").translate(_HIGHLIGHTS)
    if isinstance(text := part.pop("text", None), str):  # such as what was said aloud
        part.pop("direction", None)
        account.leave_rest(part, "message", "parts")
        return text
    kind = part.get("content_type")
    account.leave(f"a part of the type {kind!r}")
    return marker("image") if kind == "image_asset_pointer" else ""


def _words_of(widget: re.Match[str]) -> str:
    kind, body = widget.groups()
    if kind.endswith("cite") or _POINTERS.fullmatch(body):
        return ""
    with suppress(ValueError, LookupError, TypeError):
        if kind == "entity":  # its class, its name, and more
            return str(json.loads(body)[1])
    return marker(kind, body.replace("\ue202", " "))


def _arguments(text: str) -> Any:
    with suppress(ValueError):
        if isinstance(found := json.loads(text), dict):
            return found
    return {"input": text}
