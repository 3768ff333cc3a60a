"""Prompt caching for providers that cache a request only up to the blocks marked with `cache_control`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage

from unfray.messages.marks import text_of

CACHE_CONTROL = "cache_control"

_MOST_MARKS = 4  # in one request
_MARK = {"type": "ephemeral"}

Block = dict[str, Any]


@dataclass(frozen=True)
class CacheHints:
    """What the maker of a request knows of the requests that will follow it."""

    marks: Mapping[str, Any] = field(default_factory=dict)  # the user's, by the text in the system message they follow
    stable_text: str = ""  # the part of the system message that outlasts a fold
    history_slides: bool = False  # so no later request begins with the same messages
    prompt: BaseMessage | None = None  # as the user gave it, if that was in blocks


def marks_in(messages: Iterable[BaseMessage]) -> dict[str, Any]:
    """Each `cache_control` in the messages, by the text of its block."""
    blocks = (block for message in messages for block in _blocks(message))
    return {block["text"]: block[CACHE_CONTROL] for block in blocks if block.get(CACHE_CONTROL) and block.get("text")}


def without_marks(message: BaseMessage) -> BaseMessage:
    if not any(CACHE_CONTROL in block for block in _blocks(message)):
        return message
    content = [_unmarked(block) if isinstance(block, dict) else block for block in message.content]
    return message.model_copy(update={"content": content})


def with_blocks(messages: list[BaseMessage], hints: CacheHints, *, only_text: bool) -> list[BaseMessage]:
    """The request with the prompt's own blocks back in its system message, which was joined into one text."""
    head, prompt = messages[0], hints.prompt
    if not (prompt and head.type == "system" and head.text.startswith(text := text_of(prompt))):
        return messages
    parts = [*prompt.content, head.text.removeprefix(text).strip()]
    blocks = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    if only_text:
        blocks = [{"type": "text", "text": block["text"]} for block in blocks if block.get("type") == "text"]
    said = [block for block in blocks if block.get("text", "no text").strip()]
    return [head.model_copy(update={"content": said}), *messages[1:]]


def with_users_marks(messages: list[BaseMessage], hints: CacheHints) -> list[BaseMessage]:
    """The request with the marks back in its system message."""
    return [_split(messages[0], ends), *messages[1:]] if (ends := _ends(hints)) else messages


def with_marks(
    messages: list[BaseMessage], hints: CacheHints, tools: Sequence[Any], *, on_results: bool
) -> list[BaseMessage]:
    """The request with marks at the ends of its stable prefixes: the system prompt, past turns, and this turn's calls.

    They come after the user's own, since a mark for five minutes may not stand before one for an hour.
    Only Anthropic's own API has a place for a mark `on_results` of tools.
    """
    head = _split(messages[0], {hints.stable_text: None, **_ends(hints)})
    kinds = ("system", "human", "tool") if on_results else ("system", "human")
    marked = [_as_blocks(message) if message.type in kinds else message for message in (head, *messages[1:])]
    blocks = [block for message in marked for block in _blocks(message)]
    users = [at for at, block in enumerate(blocks) if block.get(CACHE_CONTROL)]
    free = _MOST_MARKS - len(users) - sum(isinstance(tool, dict) and CACHE_CONTROL in tool for tool in tools)
    allowed = set(map(id, blocks[max(users, default=-1) + 1 :]))
    for block in [end for end in _prefix_ends(marked, hints) if id(end) in allowed][: max(free, 0)]:
        block[CACHE_CONTROL] = dict(_MARK)
    return marked


def _ends(hints: CacheHints) -> dict[str, Any]:
    """The texts after which a block of the system message ends, each with its mark or None."""
    blocks = _blocks(hints.prompt) if hints.prompt else []
    return {block["text"]: block.get(CACHE_CONTROL) for block in blocks if block.get("text")} | dict(hints.marks)


def _prefix_ends(messages: list[BaseMessage], hints: CacheHints) -> list[Block]:
    """Recalled turns join the latest user message for one turn only, so the past ends before that message."""
    ends = []
    if messages[0].type == "system":
        blocks = _blocks(messages[0])
        ends.append(next((block for block in blocks if _ends_stable_text(block, hints)), blocks[-1]))
    inputs = [message for message in messages if message.type in ("human", "tool") and _blocks(message)]
    question = max(at for at, message in enumerate(inputs) if message.type == "human")
    if question and not hints.history_slides:
        ends.append(_blocks(inputs[question - 1])[-1])
    if messages[-1].type == "tool" or not ends:
        ends.append(_blocks(inputs[-1])[-1])
    return ends


def _ends_stable_text(block: Block, hints: CacheHints) -> bool:
    text, stable = block.get("text", ""), hints.stable_text.strip()
    return bool(text and stable) and (stable.endswith(text) or text.endswith(stable))


def _split(message: BaseMessage, marks: Mapping[str, Any]) -> BaseMessage:
    """A system message as blocks that end where the marked texts do."""
    whole = message.content
    if message.type != "system" or not isinstance(whole, str):
        return message
    texts = {text.strip(): mark for text, mark in marks.items() if text.strip()}
    ends = {len(whole): None} | {whole.find(text) + len(text): mark for text, mark in texts.items() if text in whole}
    blocks, start = [], 0
    for end in sorted(ends):
        if text := whole[start:end].strip():
            blocks.append({"type": "text", "text": text} | ({CACHE_CONTROL: ends[end]} if ends[end] else {}))
        start = end
    return message.model_copy(update={"content": blocks})


def _as_blocks(message: BaseMessage) -> BaseMessage:
    """A copy whose blocks may be marked. A message has this one form whether it is marked or not."""
    blocks = [{"type": "text", "text": message.content}] if isinstance(message.content, str) else _blocks(message)
    return message.model_copy(update={"content": list(map(dict, blocks))})


def _blocks(message: BaseMessage) -> list[Block]:
    return [] if isinstance(message.content, str) else [block for block in message.content if isinstance(block, dict)]


def _unmarked(block: Block) -> Block:
    return {name: value for name, value in block.items() if name != CACHE_CONTROL}
