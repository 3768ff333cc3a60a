"""A conversation from a file, and the records of messages that the readers of formats make."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from langchain_core.messages import BaseMessage

from unfray.errors import InputError
from unfray.transcripts import times

Record = dict[str, Any]  # a message in OpenAI's form, or whatever a file holds


@dataclass
class Conversation:
    messages: list[BaseMessage]
    title: str = ""
    origin: str | None = None  # the same in every export of this conversation, if its format has ids
    is_log: bool = False  # it has no branches, so nothing in a later file replaces what came earlier


@dataclass
class Draft:
    """A conversation whose messages are still records."""

    records: list[Record] = field(default_factory=list)
    title: Any = None
    id: Any = None


def said(role: str, content: Any = "", *, time: Any = None, thought: str = "", **fields: Any) -> Record:
    """`content` is a text, or a list of texts and blocks."""
    if isinstance(content, list):
        parts = [part for part in content if part]
        only_text = all(isinstance(part, str) for part in parts)
        blocks = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
        content = "\n\n".join(parts) if only_text else blocks
    record = {"role": role, "content": content or "", **fields}
    if thought.strip():
        record["reasoning_content"] = thought.strip()
    if when := time_in(time):
        record["metadata"] = {"timestamp": when.isoformat()}
    return record


def calling(name: Any, arguments: Any, call_id: Any = None, *, time: Any = None) -> Record:
    return said("assistant", time=time, tool_calls=[{"id": call_id, "name": name, "arguments": arguments or {}}])


def marker(kind: str, name: Any = None) -> str:
    """It stands for an attachment that the file does not hold."""
    return f"[{kind}: {name}]" if name else f"[{kind}]"


def time_in(value: Any) -> datetime | None:
    """From Unix seconds or milliseconds, or a text. None if it is missing or in doubt."""
    with suppress(InputError, OverflowError, OSError, ValueError):
        if isinstance(value, int | float) and value > 10**8:
            return datetime.fromtimestamp(value / 1000 if value > 10**11 else value, UTC)
        if isinstance(value, str) and value.strip():
            return times.parse(value.strip(), None)
    return None
