"""Finding where else the store holds a message: in forks, in what a thread no longer shows, and in quotations."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
from langchain_core.messages import BaseMessage

from unfray.messages.marks import calls_of, full_text, marks_of, time_of
from unfray.search.passages import HISTORY_TOOLS, Entries, Flag
from unfray.store import index, records, users
from unfray.store.codec import build_message
from unfray.store.ranges import Ranges
from unfray.store.rows import Rows
from unfray.text import well_formed

Place = tuple[int, int]  # a thread's key and a row's number

_WINDOW, _STRIDE = 24, 8  # in bytes. A quotation of their sum is sure to be found
_DISTINCTIVE = 16  # bytes. A shorter text may be part of any other
_ALIKE = 0.75  # the share of their characters that a text and its edit have in common


def versions(rows: Rows, ids: Collection[str]) -> dict[int, BaseMessage]:
    """Every row of the thread that has one of these ids."""
    keys = list(map(rows.codec.number, ids))
    found = rows.among("SELECT seq, body FROM unfray_messages WHERE thread = ? AND key", keys)
    return {seq: build_message(rows.unpack(body)) for seq, body in found}


def exact(rows: Rows, originals: Sequence[BaseMessage]) -> Iterator[tuple[Place, BaseMessage]]:
    """The rows with the id, time and content of one of these, in threads that have this one's owner or none."""
    threads = "SELECT id FROM unfray_threads WHERE owner IN (0, ?)"
    statement = f"SELECT thread, seq, body FROM unfray_messages WHERE thread IN ({threads}) AND key = ?"
    for message_id in {str(message.id) for message in originals}:
        wanted = [_essence(message) for message in originals if message.id == message_id]
        for thread, seq, body in rows.sql(statement, rows.owner, rows.codec.number(message_id)):
            if _essence(message := build_message(rows.unpack(body))) in wanted:
                yield (thread, seq), message
        rows.give_way()


def echoes(rows: Rows, texts: Sequence[str]) -> dict[int, BaseMessage]:
    """The messages that repeat one of these texts, and that the thread does not show, so that no search finds them."""
    shown = Ranges.covering(run for which in records.latest(rows).lists.values() for run in which.runs)
    unshown = _messages(rows, Ranges.joining([(0, rows.size)]).without(shown))
    return {seq: message for seq, message in unshown if any(_is_echo(full_text(message), text) for text in texts)}


def leftovers(rows: Rows, after: int) -> list[int]:
    """The later rows that no checkpoint names, such as a finished sub-agent's. Nobody can learn their ids."""
    unnamed, before = Ranges.joining([(after + 1, rows.size)]), None
    while unnamed.runs and (page := records.page(rows, None, before=before)):
        runs = (run for record in page for which in record.lists.values() for run in which.runs)
        unnamed, before = unnamed.without(Ranges.covering(runs)), page[-1].id
        rows.give_way()
    return [seq for seq, _ in _messages(rows, unnamed)]


def quotations(rows: Rows, texts: Sequence[str]) -> Iterator[Place]:
    """The history tools' results that quote one of these texts, in the threads that share this one's index."""
    entries = Entries(*index.read_entries(index.scope_of(rows)))
    unquotable = np.flatnonzero(entries.flags & Flag.QUOTABLE == 0)
    places = set(zip(entries.thread[unquotable].tolist(), entries.row[unquotable].tolist(), strict=True))
    for member in users.waiting(rows) if rows.is_shared else [index.own_member(rows)]:
        places |= {(member.thread, seq) for seq in range(member.indexed, member.size)}
    ordered = sorted(places)
    for start in range(0, len(ordered), 250):
        for place, body in rows.bodies_of(ordered[start : start + 250]):
            if _names_history_tool(rows, body) and is_quotation(build_message(rows.unpack(body)), texts):
                yield place
        rows.give_way()


def pending_quotations(rows: Rows, texts: Sequence[str]) -> Iterator[int]:
    """The threads in which such a result is still a task's write, as in a turn that paused beside it."""
    members = rows.sql("SELECT thread FROM unfray_members WHERE owner = ?", rows.owner) if rows.is_shared else []
    for (thread,) in members:
        for (body,) in rows.sql("SELECT body FROM unfray_writes WHERE thread = ?", thread):
            if _names_history_tool(rows, body):
                _, value = replace(rows, id=thread, known={}).unpack(body)
                if isinstance(value, list) and any(is_quotation(item, texts) for item in value):
                    yield thread
        rows.give_way()


def is_quotation(message: Any, texts: Sequence[str]) -> bool:
    """Whether it is a history tool's result that holds one of these texts, or a stretch of one."""
    if not isinstance(message, BaseMessage) or message.type != "tool" or message.name not in HISTORY_TOOLS:
        return False
    result = full_text(message)
    return any(_repeats(result, text) or _is_speech_in(result, text.strip()) for text in texts) or (
        bool(result.strip()) and any(result in text for text in texts)  # the end of one, from `read_message`
    )


def is_distinctive(text: str) -> bool:
    return len(text[:_DISTINCTIVE].encode(errors="replace")) >= _DISTINCTIVE


def _repeats(later: str, text: str) -> bool:
    """Whether it holds the text, or a stretch of it. A short text must be all of it."""
    whole, wanted = _squeezed(later), _squeezed(text)
    if not is_distinctive(text.strip()):
        return bool(wanted) and whole == wanted
    starts = [*range(0, len(whole) - _WINDOW, _STRIDE), len(whole) - _WINDOW] if len(whole) >= _WINDOW else []
    return wanted in whole or any(whole[at : at + _WINDOW] in wanted for at in starts)


def _is_echo(other: str, text: str) -> bool:
    """An edit of a short text may leave no long stretch of it whole."""
    are_short = all(is_distinctive(each) and len(each) < 8 * _WINDOW for each in (other, text))
    return _repeats(other, text) or (are_short and bool(get_close_matches(text, [other], cutoff=_ALIKE)))


def _is_speech_in(result: str, text: str) -> bool:
    """Whether a short text is all that someone says in a result of `search_history`."""
    return bool(text) and not is_distinctive(text) and bool(re.search(rf"(?m):\s+{re.escape(text)}\s*$", result))


def _messages(rows: Rows, which: Ranges) -> Iterator[tuple[int, BaseMessage]]:
    """Without those that are forgotten already."""
    for start, stop in which.runs:
        for first in range(start, stop, 200):
            found = index.messages_between(rows, rows.id, first, min(first + 200, stop))
            yield from ((seq, message) for _, seq, message in found if "forgotten" not in marks_of(message))
            rows.give_way()


def _names_history_tool(rows: Rows, body: bytes) -> bool:
    data = rows.codec.unseal(body)
    return any(name.encode() in data for name in HISTORY_TOOLS)


def _essence(message: BaseMessage) -> Mapping[str, object]:
    """Without our marks, which a fork may change."""
    return {"type": message.type, "content": message.content, "calls": calls_of(message), "time": time_of(message)}


def _squeezed(text: str) -> bytes:
    return "".join(well_formed(text).split()).encode()
