"""Builders for LangChain's messages."""

from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from unfray.messages.documents import with_documents_read
from unfray.messages.marks import M
from unfray.messages.media import Detail, attachments


def user(
    content: str = "",
    *,
    name: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    images: Any = None,
    video: Any = None,
    audio: Any = None,
    files: Any = None,
    image_detail: Detail | None = None,
    video_detail: Detail | None = None,
    encoding: str | None = None,
) -> HumanMessage:
    """A user's message. Each kind of attachment takes a path, a URL, bytes, a PIL image, or a list of them.

    `encoding` is that of the text files, where it is not to be detected.
    """
    wanted = [
        *((source, "image", image_detail) for source in _several(images)),
        *((source, "video", video_detail) for source in _several(video)),
        *((source, "audio", None) for source in _several(audio)),
        *((source, None, None) for source in _several(files)),
    ]
    message = HumanMessage(_content(content, attachments(wanted, encoding)), **_fields(name, metadata))
    return with_documents_read(message, strict=True)


def assistant(content: str, *, name: str | None = None, metadata: Mapping[str, Any] | None = None) -> AIMessage:
    return AIMessage(content, **_fields(name, metadata))


def system(content: str, *, name: str | None = None, metadata: Mapping[str, Any] | None = None) -> SystemMessage:
    return SystemMessage(content, **_fields(name, metadata))


def with_content(message: M, text: str) -> M:
    """A new message with other text and no id. The speaker, metadata and attachments carry over."""
    blocks = [] if isinstance(message.content, str) else message.content
    kept = [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]
    return message.model_copy(update={"content": _content(text, kept), "id": None}, deep=True)


def deduplicate(messages: Iterable[BaseMessage]) -> list[BaseMessage]:
    """One message for each id: its last version, in its first place. Messages without an id all stay."""
    return list({message.id or at: message for at, message in enumerate(messages)}.values())


def _several(sources: Any) -> list[Any]:
    if sources is None:
        return []
    return list(sources) if isinstance(sources, list | tuple) else [sources]


def _content(text: str, blocks: list[Any]) -> Any:
    if not blocks:
        return text
    return [{"type": "text", "text": text}, *blocks] if text else blocks


def _fields(name: str | None, metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    return {"name": name, "metadata": dict(metadata)} if metadata else {"name": name}
