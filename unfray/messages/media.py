"""Attachments: from paths, URLs, bytes and PIL images to content blocks, and from those to the wire."""

import base64
import mimetypes
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import filetype

from unfray.decoding import decode, encoding_of
from unfray.documents import format_of
from unfray.errors import InputError
from unfray.messages.images import Converter, check_pixels, encode
from unfray.user_files import read_bytes

Block = dict[str, Any]
Detail = Literal["auto", "low", "high"]

MAX_BYTES = 50_000_000  # of one attachment
MAX_ATTACHMENTS = 100  # of one message
READ_FIELDS = {"text", "read_as", "unreadable"}  # that reading a document adds to its block

_KINDS = {
    "image": "image", "image_url": "image", "video": "video", "video_url": "video",
    "audio": "audio", "audio_url": "audio", "input_audio": "audio", "file": "file", "document": "file",
}  # fmt: skip
_PORTABLE_IMAGES = {"image/png", "image/jpeg", "image/gif", "image/webp"}


def media_kind(block: Any) -> str | None:
    """`image`, `video`, `audio` or `file` for a block of media in any usual form, else None."""
    return _KINDS.get(str(block.get("type"))) if isinstance(block, dict) else None


def is_document(block: Block) -> bool:
    """Whether a block of text is an attached file, which begins with its name in brackets."""
    return bool(re.match(r"\[[^\n]{0,255}\]\n", str(block.get("text"))))


def without_text(block: Any) -> Any:
    """A file's block as it was before the file was read."""
    if media_kind(block) != "file":
        return block
    return {name: value for name, value in block.items() if name not in READ_FIELDS}


def attachment(source: Any, kind: str | None = None, detail: Detail | None = None) -> Block:
    """One attachment as a LangChain content block. Without a `kind`, its content decides.

    Bytes may come with a name, as a pair. A URL is passed on for the provider to fetch.
    A text document becomes text, which every model takes.
    """
    return attachments([(source, kind, detail)])[0]


def attachments(wanted: Sequence[tuple[Any, str | None, Detail | None]], encoding: str | None = None) -> list[Block]:
    """The attachments of one message, within its limits. Each is given by the arguments of `attachment`."""
    if len(wanted) > MAX_ATTACHMENTS:
        raise InputError(
            f"A message can have {MAX_ATTACHMENTS} attachments, not {len(wanted):,}. Send several messages."
        )
    converter = Converter()
    return [_block(source, kind, detail, converter, encoding) for source, kind, detail in wanted]


def _block(source: Any, kind: str | None, detail: Detail | None, converter: Converter, encoding: str | None) -> Block:
    if detail not in (None, "auto", "low", "high"):
        raise InputError(f"The detail level must be auto, low or high, not {detail!r}.")
    extras: Block = {"extras": {"detail": detail}} if detail else {}
    if isinstance(source, str) and source.startswith(("http://", "https://")):
        guess = mimetypes.guess_type(source.partition("?")[0])[0] or "image/"
        return {"type": kind or _KINDS.get(guess.split("/")[0], "file"), "url": source, **extras}
    data, name = _read(source)
    sniffed = _sniff(data)
    named = mimetypes.guess_type(name)[0]  # it says more than "zip" of the many formats that are zips
    mime = (named if sniffed in (None, "application/zip") else None) or sniffed or "application/octet-stream"
    # A text may begin like another type of file, as "BMW" begins like a bitmap.
    may_be_text = kind is None and not format_of(data) and (not sniffed or encoding_of(data))
    text = decode(data, encoding) if may_be_text else None
    if text is not None and "\0" not in text:
        return {"type": "text", "text": f"[{name}]\n{text}"}
    kind = kind or _KINDS.get(mime.split("/")[0], "file")
    if kind == "image" and sniffed in _PORTABLE_IMAGES:
        check_pixels(data, name)
    elif kind == "image":
        data, mime = converter.as_png(data, name), "image/png"
    if kind == "audio" and mime in ("video/mp4", "video/webm"):
        mime = mime.replace("video", "audio")
    if kind == "file":
        extras = {"extras": {"filename": name}}
    elif not mime.startswith(kind):
        raise InputError(f"{name} is not {kind} in a format that can be recognised.")
    return {"type": kind, "base64": base64.b64encode(data).decode(), "mime_type": mime, **extras}


def openai_block(block: Any) -> Any:
    """A content block in the form that OpenAI-compatible servers document."""
    block = without_text(block)
    if not media_kind(block) or not (block.get("url") or block.get("base64") or block.get("data")):
        return block
    kind, extras, data = block["type"], block.get("extras") or {}, block.get("base64") or block.get("data")
    mime = block.get("mime_type") or _sniff(_opening(data)) or f"{kind}/*"
    url = f"data:{mime};base64,{data}" if data else block["url"]
    if kind == "audio":
        ending = mime.split("/")[-1].removeprefix("x-") if data else url.partition("?")[0].rpartition(".")[2]
        audio = {"data": data or url, "format": "mp3" if ending == "mpeg" else ending}
        return {"type": "input_audio", "input_audio": audio}
    if kind in ("image", "video"):
        detail = block.get("detail") or extras.get("detail")
        return {"type": f"{kind}_url", f"{kind}_url": {"url": url, "detail": detail} if detail else {"url": url}}
    name = block.get("filename") or extras.get("filename") or "document.pdf"
    return {"type": "file", "file": {"filename": name, "file_data": url}}


def _read(source: Any) -> tuple[bytes, str]:
    name = "attachment"
    try:
        if isinstance(source, bytes | bytearray | memoryview):
            data = bytes(source)
        elif isinstance(source, tuple):
            name, data = source
        elif isinstance(source, str) and source.startswith("data:"):
            data = base64.b64decode(source.partition(",")[2])
        elif isinstance(source, str | os.PathLike):
            path = Path(source).expanduser()
            name = path.name
            data = read_bytes(path, MAX_BYTES + 1)
        elif hasattr(source, "getpixel"):
            data = encode(source)
        else:
            raise TypeError(f"a {type(source).__name__} is not a path, a URL, bytes or a PIL image")
    except InputError:
        raise
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot attach {name[:80]}: {getattr(error, 'strerror', None) or error}.") from None
    if not 0 < len(data) <= MAX_BYTES:
        raise InputError(f"Cannot attach {name}: it is empty or larger than {MAX_BYTES // 10**6} MB.")
    return data, name


def _opening(encoded: Any) -> bytes:
    try:
        return base64.b64decode(encoded[:128] + "==")
    except (TypeError, ValueError):  # the provider will refuse it, and the thread goes on without it
        return b""


def _sniff(data: bytes) -> str | None:
    mime: str | None = filetype.guess_mime(data.ljust(64, b"\0"))  # it passes over a header that is cut short
    return mime and mime.replace("audio/x-", "audio/").replace("image/apng", "image/png")
