"""Messages as an index knows them. Each is one passage, or several if it is long.

A passage has an entry, which describes it, and a posting for each of its terms. A posting is one 64-bit number:
32 bits of term, 30 of the entry's number and 2 of how often the term occurs. So sorted postings are grouped by term.
"""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from enum import IntFlag
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
from langchain_core.messages import BaseMessage
from numpy.typing import NDArray

from unfray.messages.convert import type_of
from unfray.messages.marks import calls_of, full_text, text_of, time_of
from unfray.text import terms

Ints: TypeAlias = NDArray[np.int32]
Postings: TypeAlias = NDArray[np.uint64]
Numbering: TypeAlias = Callable[[str], int]  # gives a text's 32-bit hash

HISTORY_TOOLS = ("search_history", "read_message")
NO_POSTINGS: Postings = np.empty(0, np.uint64)

_WHOLE_BYTES, _PASSAGE_BYTES = 3600, 1000  # of UTF-8, in which a token of any language takes about four
_BREAKS = [re.compile(each) for each in (r"\n", r"[。！？；]|[.!?;]\s", r"[\s，、]")]  # the best place to cut first


class Flag(IntFlag):
    QUOTABLE = 1
    FROM_PERSON = 2  # the user, or a speaker who has a name
    LOCAL_TIME = 4  # its time names no zone
    TOOL = 8  # a tool's result, or calls with no words beside them


class Entries(NamedTuple):
    """Columns, with one item for each passage. They are stored in this order."""

    thread: Ints  # its key. 0 once the passage is erased
    row: Ints  # of the message
    start: Ints  # in the message's `full_text`. Both are 0 for a whole message
    stop: Ints
    terms: Ints  # how many
    size: Ints  # in bytes
    minute: Ints  # see `minute_of`. 0 if unknown
    flags: Ints
    digest: Ints  # of the speaker and the text


class Passages(NamedTuple):
    entries: Ints  # a table whose lines are the columns of `Entries`
    postings: Postings  # sorted, with entries numbered from 0

    def postings_from(self, first: int) -> Postings:
        """With entries numbered from `first`."""
        return self.postings + np.uint64(first << 2)


def passages_of(messages: Iterable[tuple[int, int, BaseMessage]], number: Numbering) -> Passages:
    """Each message comes after its thread's key and its row's number."""
    entries: list[tuple[int, ...]] = []
    postings = [NO_POSTINGS]
    for thread, row, message in messages:
        text, time = full_text(message), time_of(message)
        minute, flags = minute_of(time) if time else 0, _flags(message, time)
        for start, stop in spans(text):
            passage = searchable(message, text[start : stop or None])
            found, count, size, digest = _analysed(passage, number)
            postings.append(found + np.uint64(len(entries) << 2))
            entries.append((thread, row, start, stop, count, size, minute, flags, digest))
    table = np.array(entries, np.int32).reshape(-1, len(Entries._fields)).T
    return Passages(table, np.sort(np.concatenate(postings)))


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each passage starts and stops. Stored entries and vectors depend on it."""
    if len(text) <= _WHOLE_BYTES and _size(text) <= _WHOLE_BYTES:
        yield 0, 0
    else:
        yield from spans_of_size(text, _PASSAGE_BYTES)


def spans_of_size(text: str, size: int) -> Iterator[tuple[int, int]]:
    """Of about this many bytes each. They end with a paragraph or a sentence where they can."""
    start = 0
    while start < len(text):
        ahead = text[start : start + size]
        stop = start + len(ahead) * size // _size(ahead)
        stop = len(text) if len(text) - stop < (stop - start) // 4 else _cut(text, (start + stop) // 2, stop)
        yield start, stop
        start = stop


def searchable(message: BaseMessage, passage: str) -> str:
    return f"{message.name or ''}\n{passage}"


def is_quotable(message: BaseMessage) -> bool:
    return type_of(message) != "system" and message.name not in HISTORY_TOOLS and bool(full_text(message))


def minute_of(time: datetime) -> int:
    """Counted from 1970. A time with no zone is read as UTC."""
    minute = int((time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp() // 60)
    return min(minute, 2**31 - 1)


def entry_of(postings: Postings) -> NDArray[np.intp]:
    return (postings.astype(np.uint32) >> 2).astype(np.intp)


def of_terms(postings: Postings, wanted: Iterable[int]) -> list[Postings]:
    """The part of sorted postings that each term has."""
    firsts = np.fromiter(wanted, np.uint64) << np.uint64(32)
    starts, stops = postings.searchsorted(firsts), postings.searchsorted(firsts | np.uint64(2**32 - 1), "right")
    return [postings[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]


def forget() -> None:
    """Empty the cache, which holds the texts themselves."""
    _analysed.cache_clear()


@lru_cache(maxsize=256)  # a new message is analysed for a search, and again when it is indexed
def _analysed(text: str, number: Numbering) -> tuple[Postings, int, int, int]:
    counts = terms(text)
    numbers, times = np.fromiter(map(number, counts), np.uint64), np.fromiter(counts.values(), np.uint64)
    postings = numbers << np.uint64(32) | np.minimum(times - np.uint64(1), np.uint64(3))
    return postings, sum(counts.values()), _size(text), zlib.crc32(text.encode(errors="replace")) >> 1


def _flags(message: BaseMessage, time: datetime | None) -> int:
    flags = Flag.QUOTABLE if is_quotable(message) else Flag(0)
    if type_of(message) == "human" or (type_of(message) == "ai" and message.name):
        flags |= Flag.FROM_PERSON
    if time and not time.tzinfo:
        flags |= Flag.LOCAL_TIME
    if type_of(message) == "tool" or (calls_of(message) and not text_of(message)):
        flags |= Flag.TOOL
    return flags


def _cut(text: str, earliest: int, latest: int) -> int:
    for pattern in _BREAKS:
        if found := [match.end() for match in pattern.finditer(text, earliest, latest)]:
            return found[-1]
    return latest


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
