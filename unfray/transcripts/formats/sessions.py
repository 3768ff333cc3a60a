"""Rows of messages that name their session, as a database or a log has them."""

import json
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage

from unfray.messages.marks import time_of
from unfray.transcripts.conversation import Record
from unfray.transcripts.source import plain_name

KEYS = ("threadid", "conversationid", "sessionid", "chatid", "thread", "conversation", "session")


def is_exchange(row: Any) -> bool:
    """Whether a row with a question and its answer is one step of a session. One with a list holds its own past."""
    return bool(_key_of(row)) and not any(isinstance(value, list) and value for value in row.values())


def take_session(row: Any) -> str | None:
    """A row that holds its message in a key of its own is flattened too."""
    if not (key := _key_of(row)):
        return None
    _flatten(row)
    return str(row.pop(key)).strip() or None


def in_order(rows: list[list[BaseMessage]]) -> list[BaseMessage]:
    """The messages of a session's rows, which a database may have listed from the newest to the oldest."""
    times = [time.timestamp() for row in rows if row and (time := time_of(row[0]))]
    is_reversed = len(times) == len(rows) and times == sorted(times, reverse=True) and len(set(times)) > 1
    return [message for row in (reversed(rows) if is_reversed else rows) for message in row]


def origin_of(session: str | None, messages: list[BaseMessage]) -> str | None:
    """A session's id may be as plain as "1", so its first question is part of what names it."""
    first = next((message for message in messages if message.type == "human"), None)
    return f"session {session} {time_of(first)} {first.text}" if session and first else None


def _key_of(row: Any) -> str | None:
    pairs = row.items() if isinstance(row, dict) else ()
    keys = {plain_name(key): key for key, value in pairs if isinstance(value, str | int)}
    return next((keys[name] for name in KEYS if name in keys), None)


def _flatten(row: Record) -> None:
    if not row.keys() & {"role", "type"} and (key := next((key for key in ("sender", "speaker") if key in row), None)):
        row["role"] = row.pop(key)
    name = next((name for name in ("message", "text") if isinstance(row.get(name), str | dict)), None)
    if "content" in row or not name:
        return
    if isinstance(row[name], str) and row.keys() & {"role", "type"}:
        row["content"] = row.pop(name)
        return
    with suppress(ValueError, RecursionError):  # LangChain's SQL history keeps each message as a text of JSON
        message = json.loads(row[name]) if isinstance(row[name], str) else row[name]
        if isinstance(message, dict):
            del row[name]
            row |= message
