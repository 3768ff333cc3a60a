"""A conversation for people to read. Whatever was said stays text, and cannot pose as another speaker."""

from collections.abc import Callable
from typing import Any

from langchain_core.messages import BaseMessage, ChatMessage

from unfray.messages.convert import raw_arguments, type_of
from unfray.messages.marks import calls_of, marks_of, reasoning_of, text_of, time_of
from unfray.messages.media import media_kind
from unfray.text import harmless, is_chinese, one_line
from unfray.transcripts.markdown_blocks import contained, fenced, quoted
from unfray.transcripts.markdown_inline import literal

_ROLES = {"human": "User", "ai": "Assistant", "system": "System"}
_CHINESE = {
    "User": "用户", "Assistant": "助手", "System": "系统", "Tool": "工具", ", failed": "，失败", "Reasoning": "思考",
    "reasoning": "思考", "Tool call": "工具调用", ", rejected": "，未通过",
}  # fmt: skip


def shown(message: BaseMessage) -> str:
    """The message's text, with a line for each attachment."""
    media = (
        [_label(block) for block in message.content if media_kind(block)] if isinstance(message.content, list) else []
    )
    return "\n".join(filter(None, [text_of(message), *media]))


def name_of(message: BaseMessage) -> str:
    """The speaker's own name, which for a ChatMessage may be its role."""
    own_role = isinstance(message, ChatMessage) and message.role not in ("user", "assistant", "system")
    return message.name or (str(getattr(message, "role", "")) if own_role else "")


def text(messages: list[BaseMessage], start: int | None) -> str:
    blocks, label = [], _labeller(messages)
    for number, message in enumerate(messages, start or 0):
        thought = reasoning_of(message).strip()
        parts = [thought and f"({label('reasoning')}) {thought}", shown(message)]
        parts += (f"-> {call}" for call in _calls(message))
        body = "".join(f"  {line}".rstrip() + "\n" for part in parts for line in harmless(part).splitlines())
        mark = "" if start is None else f"[{number}] "
        blocks.append(f"{mark}{_heading(message, label)}\n{body}")
    return "\n".join(blocks)


def markdown(messages: list[BaseMessage]) -> str:
    blocks, label = [], _labeller(messages)
    for message in messages:
        blocks.append(f"## {literal(_heading(message, label))}")
        if thought := contained(harmless(reasoning_of(message))):
            blocks.append(quoted(f"*{label('Reasoning')}*\n\n{thought}"))
        said = harmless(shown(message))
        blocks.append(contained(said) if type_of(message) in _ROLES else fenced(said))
        for call in _calls(message):
            blocks += [f"*{label('Tool call')}*", fenced(harmless(call))]
    return "\n".join(f"{block}\n" for block in blocks if block)


def _labeller(messages: list[BaseMessage]) -> Callable[[str], str]:
    """Our own words follow the language that the user mostly writes in."""
    asked = [is_chinese(text_of(message)) for message in messages if type_of(message) == "human"]
    return _CHINESE.__getitem__ if 2 * sum(asked) > len(asked) else str


def _heading(message: BaseMessage, label: Callable[[str], str]) -> str:
    name, time = one_line(harmless(name_of(message)), 80), time_of(message)
    heading = label(_ROLES.get(type_of(message), "Tool")) + (f" ({name})" if name else "")
    heading += label(", failed") if getattr(message, "status", None) == "error" else ""
    heading += label(", rejected") if "fault" in marks_of(message) and not marks_of(message).get("referee") else ""
    return heading + (f" · {time.isoformat(' ', 'seconds')}" if time else "")


def _calls(message: BaseMessage) -> list[str]:
    return [f"{call['name'] or ''}({raw_arguments(call)})" for call in calls_of(message)]


def _label(block: Any) -> str:
    """An attachment's kind, and its name or address. Never its data."""
    places = [block, *(value for value in block.values() if isinstance(value, dict))]
    names = [place.get(key) for key in ("filename", "url") for place in places] + [block.get("image_url")]
    name = next((name for name in names if isinstance(name, str) and not name.startswith("data:")), "")
    return f"[{media_kind(block)}: {name}]" if name else f"[{media_kind(block)}]"
