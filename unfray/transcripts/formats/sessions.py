"""Rows of messages that name their session, as a database or a log has them."""

from typing import Any

from unfray.transcripts.conversation import Record
from unfray.transcripts.source import plain_name

KEYS = ("threadid", "conversationid", "sessionid", "chatid", "thread", "conversation", "session")


def take_session(row: Any) -> str | None:
    """A row that holds its message in a key of its own is flattened too."""
    keys = (
        {plain_name(key): key for key, value in row.items() if isinstance(value, str | int)}
        if isinstance(row, dict)
        else {}
    )
    if not (key := next((keys[name] for name in KEYS if name in keys), None)):
        return None
    _flatten(row)
    return str(row.pop(key)).strip() or None


def _flatten(row: Record) -> None:
    if "content" not in row and isinstance(row.get("message"), dict):
        row |= row.pop("message")
