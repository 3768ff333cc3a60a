"""Messages on their way to middleware and back."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from unfray.errors import ConfigError
from unfray.memory.transcript import Placed
from unfray.messages.convert import to_messages
from unfray.messages.marks import marked, marks_of, text_of
from unfray.messages.utterances import checksum
from unfray.runtime.intake import entered

_NESTED_FIELDS = ("content", "tool_calls", "invalid_tool_calls", "additional_kwargs")


def copy_of(state: Mapping[str, Any]) -> Any:
    """Hooks change messages in place, and the store's cache holds the same objects."""
    return {**state, "messages": copies(state["messages"])}


def copies(messages: Sequence[BaseMessage]) -> list[Any]:
    return list(map(_copy, messages))


def changes_in(update: Any, state: Mapping[str, Any]) -> Any:
    """A hook's update, with only those messages that are new or changed."""
    if not isinstance(update, Mapping) or "messages" not in update:
        return update
    held = {message.id: message for message in state["messages"]}
    given = to_messages(update["messages"])
    removed = {message.id for message in given if isinstance(message, RemoveMessage)}
    if unknown := removed - held.keys() - {REMOVE_ALL_MESSAGES}:  # LangGraph would save it, and fail to read the state
        raise ConfigError(f"Middleware cannot remove the message {unknown.pop()!r}, which is not in the state.")
    same = {} if REMOVE_ALL_MESSAGES in removed else {key: held[key] for key in held.keys() - removed}
    return {**update, "messages": [_entered(each, held.get(each.id)) for each in given if each != same.get(each.id)]}


def placed(messages: Sequence[BaseMessage], known: Placed) -> Placed:
    """A request's messages, each at its position in the record, or below 0 if it has none."""
    positions = {message.id: at for at, message in known.items()}
    return {positions.pop(message.id, -1 - order): message for order, message in enumerate(to_messages(messages))}


def _copy(message: BaseMessage) -> BaseMessage:
    fields = {name: deepcopy(value) for name, value in vars(message).items() if name in _NESTED_FIELDS}
    return message.model_copy(update=fields | {"response_metadata": dict(message.response_metadata)})


def _entered(message: BaseMessage, old: BaseMessage | None) -> BaseMessage:
    if old is None or isinstance(message, RemoveMessage):
        return entered(message)
    marks = marks_of(old) | marks_of(message)
    if old.type == "human" and text_of(old) != text_of(message):
        marks.setdefault("as_sent", checksum(old))
    return marked(message, **marks)
