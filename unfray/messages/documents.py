"""Attached PDF and Word files. Each is read once, and its block then carries its `text` beside the file.

So the text is stored, searched and counted like any other. A request holds either the file or the text.
"""

import base64
import logging
from collections.abc import Iterator
from typing import Any

from langchain_core.messages import BaseMessage

from unfray.documents import format_of, read_document
from unfray.errors import InputError
from unfray.messages.marks import M, text_of
from unfray.messages.media import READ_FIELDS, Block, is_document, media_kind, without_text

log = logging.getLogger("unfray")


def with_documents_read(message: M, *, strict: bool = False) -> M:
    """It blocks. If `strict`, an unreadable Word file is refused. Such a PDF stays, since a model may still read it."""
    if not any(map(_is_unread, _blocks(message))):
        return message
    return _with_blocks(message, [_read(block, strict) if _is_unread(block) else block for block in _blocks(message)])


def has_text(block: Any) -> bool:
    """Whether it is a file whose text can stand in its place."""
    return media_kind(block) == "file" and isinstance(block.get("text"), str)


def is_sent_as_text(block: Any) -> bool:
    """Hardly any provider takes Word files."""
    return has_text(block) and block.get("read_as") != "pdf"


def as_text(block: Any) -> Any:
    return {"type": "text", "text": block["text"]} if has_text(block) else block


def with_files_as_text(message: M) -> M:
    return _with_blocks(message, list(map(as_text, message.content))) if _has_read_files(message) else message


def for_sending(message: M) -> M:
    """With each document as its file or as its text, and without our own fields."""
    if not _has_read_files(message):
        return message
    return _with_blocks(message, [as_text(b) if is_sent_as_text(b) else without_text(b) for b in message.content])


def has_documents(message: BaseMessage) -> bool:
    """Whether a text file, or a file that was read as text, is attached."""
    return message.type == "human" and any(isinstance(b, dict) and is_document(b) for b in _blocks(message))


def text_without_files(message: BaseMessage) -> str:
    """The text as its sender knows it."""
    if _has_read_files(message):
        message = _with_blocks(message, list(map(without_text, message.content)))
    return text_of(message)


def own_words(message: BaseMessage) -> str:
    """The text without that of attached documents, unless there is no other."""
    if not has_documents(message):
        return text_of(message)
    typed = [block for block in message.content if isinstance(block, str) or not is_document(block)]
    return text_of(_with_blocks(message, typed)) or text_of(message)


def reasons_for_no_text(message: BaseMessage) -> Iterator[str]:
    return (str(b["unreadable"]) for b in _blocks(message) if media_kind(b) == "file" and "unreadable" in b)


def _read(block: Block, strict: bool) -> Block:
    name, data = _file_in(block)
    if not (kind := format_of(data)):
        return block
    try:
        text = read_document(data, name).annotated
    except InputError as error:
        if strict and kind != "pdf":
            raise
        log.warning("%s", error)
        if kind == "pdf":
            return block | {"unreadable": str(error)}
        text = f"[{error}]"
    return block | {"text": f"[{name}]\n{text}", "read_as": kind}


def _file_in(block: Block) -> tuple[str, bytes]:
    """The name and the bytes, in LangChain's, OpenAI's or Anthropic's form. An address gives no bytes."""
    parts = [block, *(value for value in block.values() if isinstance(value, dict))]

    def first(*names: str) -> str:
        return next((part[name] for part in parts for name in names if isinstance(part.get(name), str)), "")

    name = " ".join(first("filename", "title").split())[:200] or "attachment"
    encoded = first("base64", "file_data", "data", "url")
    try:
        return name, b"" if encoded.startswith("http") else base64.b64decode(encoded.rpartition(",")[2])
    except ValueError:
        return name, b""


def _is_unread(block: Any) -> bool:
    return media_kind(block) == "file" and READ_FIELDS.isdisjoint(block)


def _has_read_files(message: BaseMessage) -> bool:
    return any(media_kind(block) == "file" and not _is_unread(block) for block in _blocks(message))


def _blocks(message: BaseMessage) -> list[Any]:
    return [] if isinstance(message.content, str) else message.content


def _with_blocks(message: M, blocks: list[Any]) -> M:
    return message.model_copy(update={"content": blocks})
