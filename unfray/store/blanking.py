"""Taking forgotten messages out of packed values. No object is built, so a value of any class stays whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import ormsgpack
from langchain_core.messages import BaseMessage, ToolMessage

from unfray.kinds import AGENT, KIND
from unfray.messages.convert import to_dict
from unfray.messages.marks import full_text, text_of
from unfray.search.passages import HISTORY_TOOLS
from unfray.store import codec
from unfray.store.codec import build_message
from unfray.store.copies import is_distinctive, is_quotation
from unfray.store.ranges import Ranges
from unfray.store.rows import Rows

BLANK = "(forgotten)"

_STRUCTURE = ("id", "tool_call_id", "type", "role", "name", "kind", "source", KIND)  # keys whose values are no prose
_MEMORY = (*(derived.field for derived in AGENT.derived), *AGENT.bookkeeping)
_ANY_KEYS = ormsgpack.OPT_NON_STR_KEYS


@dataclass
class Traces:
    """What one thread is to lose."""

    ids: list[str]
    removed: list[int]  # the rows of the messages with those ids, and others that leave with them
    pieces: list[str]  # the strings that those were made of
    quoted: list[str]  # the texts that no history tool's result may hold
    blanked: list[int]  # the rows of results that did

    @cached_property
    def gone(self) -> Ranges:
        return Ranges.of(sorted(self.removed))

    @cached_property
    def tainted(self) -> Ranges:
        return Ranges.of(sorted({*self.removed, *self.blanked}))


def pieces_of(messages: Sequence[BaseMessage]) -> list[str]:
    """The longest first, since it may hold the others."""
    texts = {text for message in messages for text in (full_text(message), text_of(message))}
    for message in messages:
        fields = to_dict(message) | {"response_metadata": None}
        texts |= {text for text in _strings(fields) if is_distinctive(text)}
        texts |= set(_strings([part.get("text") if isinstance(part, dict) else part for part in _parts(message)]))
    return sorted({text.strip() for text in texts} - {"", BLANK}, key=len, reverse=True)


def blank_result(result: BaseMessage) -> BaseMessage:
    kept = {name: getattr(result, name) for name in ("id", "name", "tool_call_id", "response_metadata")}
    return ToolMessage(BLANK, **kept)


@dataclass
class Blanker:
    """Each method gives back the very value that it was given, if that holds no trace."""

    rows: Rows
    traces: Traces
    drops_memory: bool = False  # from a whole state that was handed to a task

    def packed(self, data: bytes) -> bytes:
        value = _unpacked(data)
        return data if (new := self.plain(value)) is value else ormsgpack.packb(new, _repacked, _ANY_KEYS)

    def write(self, data: bytes) -> bytes:
        channel, value = _unpacked(data)
        return data if (new := self.plain(value)) is value else ormsgpack.packb([channel, new], _repacked, _ANY_KEYS)

    def plain(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, list):
            items = [self.plain(item) for item in value if not self._is_forgotten(item)]
            return value if _same(items, value) else items
        if isinstance(value, dict):
            dropped = _MEMORY if self.drops_memory and "fold" in value else ()
            kept = {key: part for key, part in value.items() if key not in dropped}
            parts = {key: part if key in _STRUCTURE else self.plain(part) for key, part in kept.items()}
            return value if _same(list(parts.values()), list(value.values())) else parts
        if isinstance(value, _Extension):
            return [] if self._is_forgotten(value) else self._extension(value)
        return value

    def _text(self, text: str) -> str:
        for piece in self.traces.pieces:
            if piece in text and (is_distinctive(piece) or text.strip() == piece):
                text = text.replace(piece, BLANK)
        return text

    def _is_forgotten(self, item: Any) -> bool:
        is_message = isinstance(item, _Extension) and item.code == codec.MESSAGE
        return is_message and _unpacked(item.payload).get("id") in self.traces.ids

    def _extension(self, value: "_Extension") -> Any:
        code, payload = value.code, value.payload
        if code in (codec.LONG_TEXT_DIGEST, codec.RAW_TEXT):
            text = (payload if code == codec.RAW_TEXT else self.rows.blob(payload)).decode(errors="surrogatepass")
            new = self._text(text)
            return value if new is text else _Extension(codec.RAW_TEXT, new.encode(errors="surrogatepass"))
        if code == codec.MESSAGE:
            payload = self._message(payload)
        elif code == codec.WITH_ROWS:
            payload = self._rows_and_items(payload)
        elif code == codec.WITH_FIELDS:
            payload = self.packed(payload)
        elif code == codec.OBJECT:
            form, data = ormsgpack.unpackb(payload)
            if form == "msgpack" and (new_data := self._foreign(data)) is not data:
                payload = ormsgpack.packb([form, new_data])
        return value if payload is value.payload else _Extension(code, payload)

    def _message(self, payload: bytes) -> bytes:
        """One with an id of its own is another message, and stays as it is."""
        fields = _unpacked(payload)
        if fields.get("name") in HISTORY_TOOLS:
            message = build_message(self.rows.codec.unpack(payload, self.rows.blob, self.rows.load))
            if is_quotation(message, self.traces.quoted):
                return self.rows.codec.pack(to_dict(blank_result(message)), {})
        return payload if fields.get("id") else self.packed(payload)

    def _rows_and_items(self, payload: bytes) -> bytes:
        parts, new = _unpacked(payload), list[Any]()
        for part in parts:
            if len(part) == 2:
                new += map(list, Ranges.joining([part]).without(self.traces.gone).runs)
            elif item := self.plain(part):
                new.append(item)
        return payload if new == parts else ormsgpack.packb(new, _repacked, _ANY_KEYS)

    def _foreign(self, data: bytes) -> bytes:
        """In LangGraph's own format, an extension holds a class's module and name, and then its arguments."""

        def blanked(code: int, payload: bytes) -> ormsgpack.Ext:
            parts = ormsgpack.unpackb(payload, ext_hook=blanked, option=_ANY_KEYS)
            return ormsgpack.Ext(code, ormsgpack.packb([*parts[:2], *map(self.plain, parts[2:])], option=_ANY_KEYS))

        if not any(piece.encode(errors="replace") in data for piece in self.traces.pieces):
            return data
        return ormsgpack.packb(self.plain(ormsgpack.unpackb(data, ext_hook=blanked, option=_ANY_KEYS)), None, _ANY_KEYS)


class _Extension:
    """Unlike `ormsgpack.Ext`, it can be read."""

    def __init__(self, code: int, payload: bytes) -> None:
        self.code, self.payload = code, payload


def _unpacked(data: bytes) -> Any:
    return ormsgpack.unpackb(data, ext_hook=_Extension, option=_ANY_KEYS)


def _repacked(value: _Extension) -> ormsgpack.Ext:
    return ormsgpack.Ext(value.code, value.payload)


def _same(new: Sequence[Any], old: Sequence[Any]) -> bool:
    return len(new) == len(old) and all(one is other for one, other in zip(new, old, strict=True))


def _parts(message: BaseMessage) -> Sequence[Any]:
    return [] if isinstance(message.content, str) else message.content


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings([part for key, part in value.items() if key not in _STRUCTURE])
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
