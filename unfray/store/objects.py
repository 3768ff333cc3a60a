"""Objects that carry messages to a task: a `Send`, or a state that is a dataclass or a pydantic model.

LangGraph's serializer would repeat every message in them, so those fields are taken out and stored by themselves.
"""

import copy
from dataclasses import fields, is_dataclass
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import Interrupt, Send
from pydantic import BaseModel


def message_fields(item: Any) -> dict[str, Any]:
    """The fields that are lists of messages, or that a `Send` hands such a list in."""
    if isinstance(item, Send):
        return {"arg": item.arg} if _holds_messages(item.arg) else {}
    if isinstance(item, BaseModel) and not isinstance(item, BaseMessage):
        names = list(type(item).model_fields)
    elif is_dataclass(item) and not type(item).__module__.startswith("langgraph."):
        names = [each.name for each in fields(item)]
    else:
        return {}
    return {name: value for name in names if _is_message_list(value := getattr(item, name, None))}


def payload_of(item: Any) -> dict[str, Any]:
    """The field in which LangGraph carries data of any kind, such as an integer too large for its serializer."""
    if isinstance(item, Interrupt):
        return {"value": item.value}
    return {"arg": item.arg} if isinstance(item, Send) else {}


def emptied(item: Any, taken: dict[str, Any]) -> Any:
    return filled(copy.copy(item), {name: [] for name in taken})


def filled(item: Any, taken: dict[str, Any]) -> Any:
    if isinstance(item, dict):  # its class may not be built
        return item | taken
    for name, value in taken.items() if item is not None else ():
        object.__setattr__(item, name, value)
    return item


def _holds_messages(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_messages, value.values()))
    return _is_message_list(value) or bool(message_fields(value))


def _is_message_list(value: Any) -> bool:
    return type(value) is list and any(isinstance(item, BaseMessage) for item in value)
