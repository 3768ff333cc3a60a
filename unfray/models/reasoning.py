"""Which of a model's earlier reasoning goes back to it, and in what form."""

import hashlib
from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from unfray.messages.marks import REASONING_FIELDS, as_json, text_of
from unfray.messages.media import media_kind
from unfray.messages.repair import PREFIX_DIGEST, without_linked_items
from unfray.models.caching import without_marks
from unfray.models.responses import OUTPUT_ITEMS

THINK_TAGS = "think_tags"  # in `additional_kwargs`: what stood before and after reasoning that came within the text

_ECHOED_FIELDS = (*REASONING_FIELDS, "reasoning_details", "extra_content", OUTPUT_ITEMS)
_REASONING_BLOCKS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_HOSTS_OF_MANY = {"aws", "google_vertexai"}  # client libraries that speak several providers' formats


def has_reasoning(message: BaseMessage) -> bool:
    """Whether it has reasoning that would be sent back."""
    if not isinstance(message, AIMessage) or message.response_metadata.get("inline_reasoning"):
        return False
    return any(map(message.additional_kwargs.get, _ECHOED_FIELDS)) or any(map(_is_reasoning, _blocks(message)))


def without_reasoning(message: BaseMessage) -> BaseMessage:
    if not has_reasoning(message):
        return message
    extra = {name: value for name, value in message.additional_kwargs.items() if name not in _ECHOED_FIELDS}
    blocks = without_linked_items([block for block in _blocks(message) if not _is_reasoning(block)])
    content = blocks if _blocks(message) else message.content
    return message.model_copy(update={"content": content or "", "additional_kwargs": extra})


def without_foreign_blocks(message: BaseMessage, clients: Collection[str]) -> BaseMessage:
    """A reply from another provider as plain text with its calls. Its other blocks mean nothing to this one."""
    if isinstance(message.content, str) or not isinstance(message, AIMessage):
        return message
    provider = message.response_metadata.get("model_provider")
    if not provider or not clients or provider in clients or _HOSTS_OF_MANY.intersection(clients):
        return message
    media = [block for block in message.content if media_kind(block)]
    return message.model_copy(update={"content": [text_of(message), *media] if media else text_of(message)})


def without_stale_reasoning(messages: Sequence[BaseMessage], tools: Sequence[Any]) -> tuple[list[BaseMessage], str]:
    """The request with only the reasoning that was written after exactly what now precedes it; and its own digest.

    Reasoning that stays is part of what precedes later reasoning, so what stays is always an unbroken run.
    """
    digest, kept = hashlib.sha256(as_json(tools).encode(errors="replace")), []
    for message in messages:
        if message.response_metadata.get(PREFIX_DIGEST) != digest.hexdigest()[:16]:
            message = without_reasoning(message)
        kept.append(message)
        sent: list[Any] = [message.type, without_marks(message).content, message.additional_kwargs]
        sent += [getattr(message, name, None) for name in ("tool_calls", "tool_call_id", "status")]
        digest.update(as_json(sent).encode(errors="replace"))
    return kept, digest.hexdigest()[:16]


def think_tags(whole: str, thought: str, answer: str) -> list[str]:
    """The texts around a thought, from which the reply can be written again as it came."""
    before, found, rest = whole.partition(thought)
    return [before, rest.removesuffix(answer)] if found and rest.endswith(answer) else ["<think>\n", "\n</think>\n\n"]


def _blocks(message: BaseMessage) -> Sequence[Any]:
    return () if isinstance(message.content, str) else message.content


def _is_reasoning(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in _REASONING_BLOCKS
