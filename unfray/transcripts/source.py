"""A file as the importer sees it: its limits, its JSON, and the line on which each thing stands."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeVar

from unfray.errors import InputError

T = TypeVar("T")

MAX_BYTES = 200_000_000
MAX_DEPTH = 100

_TOO_DEEP = f"The JSON is nested deeper than the limit of {MAX_DEPTH} levels."
_TOKEN = re.compile(r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?|([\[{])|([\]}])')
_NEXT_VALUE = re.compile(r"[^\s\ufeff]")


@contextmanager
def on_line(line: int) -> Iterator[None]:
    """An InputError from inside names this line."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Line {line}: {error}") from None
    except RecursionError:
        raise InputError(f"Line {line}: {_TOO_DEEP}") from None


@contextmanager
def as_input_error() -> Iterator[None]:
    """So that a reader may take its format's shape for granted."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"The key {error} is missing.") from None
    except (AttributeError, IndexError, TypeError) as error:
        raise InputError(f"A value is not of the kind that its format has there ({error!s:.80}).") from None


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """What `tool_calls`, `Tool Calls` and `toolCalls` have in common."""
    return re.sub(r"[\s_\-\ufeff\u200b]", "", name).lower()


def respelled(record: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """The record with these keys spelled our way, in whichever case they were written."""
    fields, spellings = {}, _spellings(names)
    for key, value in record.items():
        name = key if key in names else spellings.get(plain_name(key), key)
        if name in fields:
            raise InputError(f"'{name}' is given twice, in different spellings. Remove one.")
        fields[name] = value
    return fields


@cache
def _spellings(names: tuple[str, ...]) -> dict[str, str]:
    return {plain_name(name): name for name in names}


def check_depth(value: Any) -> None:
    """Refuse a value that came from JSON inside a text, and is nested past the limit."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = [item for item in level if isinstance(item, dict | list)]
        if not level:
            return
        level = [part for item in level for part in (item.values() if isinstance(item, dict) else item)]
    raise InputError(_TOO_DEEP)


class Item(NamedTuple):
    """A JSON value, and where it begins."""

    value: Any
    line: int
    lines: Mapping[int, int]  # of the objects within it, by their identity

    def parts(self, values: list[Any]) -> list["Item"]:
        parts, line = [], self.lines.get(id(values), self.line)
        for value in values:
            line = self.lines.get(id(value), line)
            parts.append(Item(value, line, self.lines))
        return parts

    def read(self, place: int, read: Callable[[dict[str, Any]], T]) -> T:
        """Read it as a message. An error names its line, and its place for files of one line."""
        with on_line(self.line):
            if not isinstance(self.value, dict):
                raise InputError(f"Message {place} is {self.value!r:.40}, not an object with a role and a content.")
            try:
                with as_input_error():
                    return read(self.value)
            except InputError as error:
                raise InputError(f"{error} (Message {place} of its conversation.)") from None


class Document:
    """The JSON values of a text: one, or several in a row as in JSON Lines. The text may be a piece of its file."""

    def __init__(self, text: str, first_line: int = 1) -> None:
        self.items: list[Item] = []
        self._lines: dict[int, int] = {}
        self._openings = iter(_object_lines(text, first_line))
        decoder = json.JSONDecoder(object_pairs_hook=self._object)
        end, line, counted = 0, first_line, 0
        while start := _NEXT_VALUE.search(text, end):
            line, counted = line + text.count("\n", counted, start.start()), start.start()
            try:
                value, end = decoder.raw_decode(text, counted)
            except json.JSONDecodeError as error:
                raise InputError(_syntax_fault(error, first_line)) from None
            except InputError:
                raise
            except ValueError:
                raise InputError(f"Line {line}: The JSON that starts here holds a number that is too long.") from None
            if not isinstance(value, dict | list):
                raise InputError(f"Line {line}: {value!r:.40} stands outside any message.")
            self.items.append(Item(value, line, self._lines))

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        made, line = dict(pairs), next(self._openings)
        if len(made) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f"Line {line}: {key!r:.40} is given twice in one object. Remove one.")
        for value in (made, *(value for value in made.values() if isinstance(value, list))):
            self._lines[id(value)] = line
        return made


def _object_lines(text: str, line: int) -> list[int]:
    """The line on which each object opens, in the order in which they close, as the parser meets them."""
    lines, open_, counted = [], [], 0
    for token in _TOKEN.finditer(text):
        if token[1]:
            line, counted = line + text.count("\n", counted, token.start()), token.start()
            open_.append(line)
            if len(open_) > MAX_DEPTH:
                raise InputError(f"Line {line}: {_TOO_DEEP}")
        elif token[2] and open_:
            opened = open_.pop()
            if token[2] == "}":
                lines.append(opened)
    return lines


def _syntax_fault(error: json.JSONDecodeError, first_line: int) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip()
    if not after or error.msg.startswith("Unterminated"):
        cause = "It ends too early, as if the file was cut off"
    elif before.endswith(",") and after[0] in "]}":
        cause = "A comma stands before a closing bracket"
    elif after.startswith(("//", "/*", "#")):
        cause = "JSON allows no comments"
    elif after.startswith("```"):
        cause = "Remove the Markdown fence around it"
    elif after[0] in "'“”‘’":
        cause = "JSON needs straight double quotes"
    else:
        cause = error.msg.removesuffix(" at")
    return f"Line {first_line + error.lineno - 1}: The JSON is broken at column {error.colno}. {cause}."
