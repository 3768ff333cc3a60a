"""Finding where else the store holds a message: in forks, and in the results of the history tools."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from langchain_core.messages import BaseMessage

from unfray.messages.marks import calls_of, full_text, time_of
from unfray.search.passages import HISTORY_TOOLS, Entries, Flag
from unfray.store import index, users
from unfray.store.codec import build_message
from unfray.store.rows import Rows
from unfray.text import well_formed

Place = tuple[int, int]  # a thread's key and a row's number

_WINDOW, _STRIDE = 24, 8  # in bytes. A quotation of their sum is sure to be found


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
    result = _squeezed(full_text(message))
    windows = [result[at : at + _WINDOW] for at in range(0, max(1, len(result) - _WINDOW), _STRIDE)]
    windows += [result[-_WINDOW:]]
    return any(
        text in result or any(window in text for window in windows) for text in map(_squeezed, texts) if text and result
    )


def _names_history_tool(rows: Rows, body: bytes) -> bool:
    data = rows.codec.unseal(body)
    return any(name.encode() in data for name in HISTORY_TOOLS)


def _essence(message: BaseMessage) -> Mapping[str, object]:
    """Without our marks, which a fork may change."""
    return {"type": message.type, "content": message.content, "calls": calls_of(message), "time": time_of(message)}


def _squeezed(text: str) -> bytes:
    return "".join(well_formed(text).split()).encode()
