"""New messages on their way into a thread: read, stamped with the time, and never added twice."""

import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from unfray.errors import InputError
from unfray.memory.transcript import Transcript
from unfray.messages.convert import to_dict, to_messages, type_of
from unfray.messages.documents import with_documents_read
from unfray.messages.marks import calls_of, marked, marks_of, stamped


def as_state(given: Any) -> Any:
    """Messages alone, in any form, stand for `{"messages": ...}`."""
    is_role_dict = isinstance(given, Mapping) and given.keys() >= {"role", "content"}
    return {"messages": given} if is_role_dict or isinstance(given, str | list | tuple | BaseMessage) else given


class Intake(NamedTuple):
    messages: list[BaseMessage]  # for LangGraph
    folded: list[BaseMessage]  # changes to messages that have left the state, which LangGraph cannot make


def admit(given: Any, transcript: Transcript) -> Intake:
    messages = _with_documents(to_messages(given))
    if clearing := [message for message in messages if message.id == REMOVE_ALL_MESSAGES]:
        return Intake(list(map(entered, messages)), clearing if transcript.offset else [])
    held = {message.id: (at, message) for at, message in transcript.locate([m.id for m in messages if m.id]).items()}
    intake = Intake([], [])
    for message in messages:
        at, old = held.get(message.id, (transcript.offset, None))
        if isinstance(message, RemoveMessage) and old is None:
            raise InputError(f"The thread has no message {message.id!r} to remove.")
        if old is None or not _adds_nothing(message, old):
            (intake.folded if at < transcript.offset else intake.messages).append(entered(message))
    return intake


def entered(message: BaseMessage) -> BaseMessage:
    """A copy with a time and an id."""
    if isinstance(message, RemoveMessage):
        return message
    copy = stamped(message)
    copy.id = message.id or str(uuid.uuid4())
    return copy


def with_marks(messages: list[BaseMessage], marks: Mapping[str, Any]) -> list[BaseMessage]:
    """Each of the user's messages gets these marks, unless it has one of them."""
    return [
        marked(message, **marks)
        if type_of(message) == "human" and marks.keys().isdisjoint(marks_of(message))
        else message
        for message in messages
    ]


def _with_documents(messages: list[BaseMessage]) -> list[BaseMessage]:
    """Only the last is refused for a file that cannot be read. A client may send the others again and again."""
    return [with_documents_read(message, strict=message is messages[-1]) for message in messages]


def _adds_nothing(message: BaseMessage, held: BaseMessage) -> bool:
    known = to_dict(held)
    same_calls = calls_of(message) == calls_of(held) or not message.response_metadata
    return same_calls and all(known.get(name) == value for name, value in to_dict(message).items())
