"""Our own JSON, which keeps every field. Loading builds only the types that are listed here."""

import base64
import dataclasses
import json
import logging
import math
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from langchain_core import messages as langchain
from langchain_core.messages import AIMessage, BaseMessage
from pydantic import BaseModel, ValidationError

from unfray.errors import InputError
from unfray.messages.convert import CLASSES, to_dict
from unfray.transcripts.source import MAX_DEPTH, respelled

VERSION = 1

_CLASSES = CLASSES | {
    chunk.__name__.lower(): chunk
    for chunk in (
        langchain.AIMessageChunk, langchain.ChatMessageChunk, langchain.FunctionMessageChunk,
        langchain.HumanMessageChunk, langchain.SystemMessageChunk, langchain.ToolMessageChunk,
    )
}  # fmt: skip
_FIELDS = tuple({name for kind in _CLASSES.values() for name in kind.model_fields} | {"metadata"})

# What JSON has no form for is written as an object with one of these keys.
_TAGS: dict[str, Callable[[Any], Any]] = {
    "$bytes": lambda text: base64.b64decode(text, validate=True),
    "$date": date.fromisoformat,
    "$datetime": datetime.fromisoformat,
    "$decimal": Decimal,
    "$dict": dict,
    "$float": float,
    "$frozenset": frozenset,
    "$int": lambda text: int(text, 16),
    "$set": set,
    "$text": "".join,
    "$tuple": tuple,
    "$uuid": UUID,
}
_SURROGATE = re.compile("[\ud800-\udfff]")
_INSIDE_PAIR = re.compile("(?<=[\ud800-\udbff])(?=[\udc00-\udfff])")  # JSON would fuse these two into one sign

log = logging.getLogger("unfray")


def write(messages: Iterable[BaseMessage], play: Mapping[str, Any] | None = None) -> str:
    records = [_encode(to_dict(message), depth=3) for message in messages]
    head = {"format": "unfray", "version": VERSION, **({"play": play} if play else {})}
    text = json.dumps(head | {"messages": records}, ensure_ascii=False, indent=2)
    return _SURROGATE.sub(lambda lone: f"\\u{ord(lone[0]):04x}", text) + "\n"


def recognises(wrapper: Mapping[str, Any]) -> bool:
    """Whether we wrote this. A version that we cannot read is an error."""
    if str(wrapper.get("format")).lower() != "unfray":
        return False
    version = wrapper.get("version")
    if type(version) is not int or version < 1:
        raise InputError(f"The format's 'version' must be a whole number from 1, not {version!r:.40}.")
    if version > VERSION:
        raise InputError(f"The file has the newer format version {version}; this unfray reads {VERSION}. Upgrade it.")
    return True


def read(record: dict[str, Any]) -> BaseMessage:
    try:
        fields = {"id": None, **_decode(record if "type" in record else respelled(record, _FIELDS))}
        named = fields.pop("type", None)
        if not (kind := _CLASSES.get(str(named).strip().lower())):
            raise InputError(f"The type {named!r:.40} is unknown. Use human, ai, system or tool.")
        if "content" not in fields:
            raise InputError(f"A {named} message has no 'content'.")
        message = kind(**fields)
        if isinstance(message, AIMessage):  # LangChain derives calls anew, which need not give those that were saved
            message.tool_calls = _as_saved(fields.get("tool_calls"), message.tool_calls)
            message.invalid_tool_calls = _as_saved(fields.get("invalid_tool_calls"), message.invalid_tool_calls)
    except InputError:
        raise
    except ValidationError as error:
        first = error.errors()[0]
        field = first["loc"][0] if first["loc"] else "message"
        raise InputError(f"The '{field}' is wrong: {first['msg']}.") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"A value cannot be read: {error!s:.120}.") from None
    return message


def _as_saved(saved: Any, checked: list[Any]) -> list[Any]:
    return [call | sound for call, sound in zip(saved or [], checked, strict=False)]


def _encode(value: Any, depth: int) -> Any:
    """The value as JSON can hold it, at this depth of the file."""
    match value:
        case str():
            if value.isascii() or not _INSIDE_PAIR.search(value):
                return value
            return {"$text": _INSIDE_PAIR.split(value)}
        case None | bool():
            return value
        case int():
            return value if value.bit_length() < 2048 else {"$int": hex(value)}
        case float():
            return value if math.isfinite(value) else {"$float": str(value)}
        case bytes() | bytearray():
            return {"$bytes": base64.b64encode(value).decode()}
        case date():
            return {"$datetime" if isinstance(value, datetime) else "$date": value.isoformat()}
        case Decimal() | UUID():
            return {"$uuid" if isinstance(value, UUID) else "$decimal": str(value)}
    if depth < MAX_DEPTH - 4 and (encoded := _encode_parts(value, depth + 1)) is not None:
        return encoded
    log.warning("A %s on a message cannot be exported; its repr is kept.", type(value).__name__)
    return _encode(repr(value), depth)


def _encode_parts(value: Any, depth: int) -> Any:
    if isinstance(value, BaseModel):
        value = dict(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, list):
        return [_encode(item, depth) for item in value]
    if isinstance(value, Mapping):
        if not _is_tag(value) and all(isinstance(key, str) and not _INSIDE_PAIR.search(key) for key in value):
            return {key: _encode(item, depth) for key, item in value.items()}
        return {"$dict": [[_encode(part, depth + 2) for part in pair] for pair in value.items()]}
    for kind in (tuple, set, frozenset):
        if isinstance(value, kind):
            return {f"${kind.__name__}": [_encode(item, depth + 1) for item in value]}
    return None


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if _is_tag(value):
        ((tag, inner),) = value.items()
        return _TAGS[tag](_decode(inner))
    return {key: _decode(item) for key, item in value.items()}


def _is_tag(value: Mapping[Any, Any]) -> bool:
    return len(value) == 1 and next(iter(value)) in _TAGS
