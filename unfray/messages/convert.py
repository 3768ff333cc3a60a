"""Messages to and from plain data."""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    FunctionMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
    message_chunk_to_message,
)
from pydantic import ValidationError

from unfray.errors import InputError
from unfray.messages.documents import for_sending
from unfray.messages.marks import REASONING_FIELDS, M, as_json, calls_of, text_of
from unfray.messages.media import openai_block

CLASSES: dict[str, type[BaseMessage]] = {
    "human": HumanMessage,
    "ai": AIMessage,
    "system": SystemMessage,
    "tool": ToolMessage,
    "function": FunctionMessage,
    "chat": ChatMessage,
    "remove": RemoveMessage,
}
_TYPES = {"user": "human", "assistant": "ai", "developer": "system"}
_ROLES = {"human": "user", "ai": "assistant"}
_SET = object.__setattr__
_NO_DEFAULT = object()
_DEFAULTS: dict[str, Any] = {
    "additional_kwargs": {}, "response_metadata": {}, "name": None, "id": None, "tool_calls": [],
    "invalid_tool_calls": [], "usage_metadata": None, "artifact": None, "status": "success",
}  # fmt: skip


def type_of(message: BaseMessage) -> str:
    """`human`, `ai`, `system` or another LangChain type. A ChatMessage counts as what its role says."""
    if message.type == "chat" and isinstance(message, ChatMessage):
        found = _TYPES.get(message.role, message.role)
        return found if found in ("ai", "system") else "human"
    return message.type


def to_messages(given: Any) -> list[BaseMessage]:
    """Messages from one or several message objects, role dicts, (role, content) pairs or strings."""
    pair = isinstance(given, tuple) and len(given) == 2 and isinstance(given[0], str)
    return [_to_message(item) for item in (given if isinstance(given, list | tuple) and not pair else [given])]


def to_dict(message: BaseMessage) -> dict[str, Any]:
    """The message's type, content and every field that is set. `from_dict` gives it back whole."""
    own = {name: value for name, value in vars(message).items() if not _is_default(name, value)}
    return {"type": message.type, **own, **(message.model_extra or {})}


def _is_default(name: str, value: Any) -> bool:
    default = _DEFAULTS.get(name, _NO_DEFAULT)
    return value is None if default is None else bool(value == default)  # an array as artifact has no plain ==


def unchecked(kind: type[M], /, **fields: Any) -> M:
    """A message from fields that are known to be sound, many times faster than pydantic would build it."""
    message = object.__new__(kind)
    blank, factories = _blank(kind)
    values = blank | fields
    extra = {name: values.pop(name) for name in fields if name not in blank} if len(values) > len(blank) else {}
    for name, factory in factories:
        if name not in fields:
            values[name] = factory()
    _SET(message, "__dict__", values)
    _SET(message, "__pydantic_fields_set__", set(fields))
    _SET(message, "__pydantic_extra__", extra)
    _SET(message, "__pydantic_private__", None)
    return message


@cache
def _blank(kind: type[BaseMessage]) -> tuple[dict[str, Any], list[tuple[str, type]]]:
    """A class's fields with their defaults, and the types of those that each message needs its own of."""
    fields = kind.model_fields.items()
    blank = {name: None if f.is_required() else f.get_default(call_default_factory=True) for name, f in fields}
    return blank | {"id": None}, [(name, type(v)) for name, v in blank.items() if isinstance(v, list | dict)]


def from_dict(data: Mapping[str, Any]) -> BaseMessage:
    """A message from our own dict, OpenAI's, LangChain's or CAMEL's."""
    fields = dict(data)
    if "content" not in fields and isinstance(nested := fields.get("data") or fields.get("kwargs"), dict):
        fields = {"type": fields.get("type"), **nested}
    if "role_type" in fields:  # CAMEL's
        role = fields["role_type"]
        own = {key: value for key, value in fields.items() if key not in ("role_type", "role_name", "content")}
        fields = {"role": getattr(role, "value", role), "name": data.get("role_name"), "content": data.get("content")}
        fields["metadata"] = own.pop("meta_dict", None) or own
    named = fields.pop("type", None)
    role = named if named == "chat" else fields.pop("role", named)
    kind = str(role).lower().removesuffix("message")
    kind = _TYPES.get(kind, kind)
    if kind not in CLASSES:
        raise InputError(f"A message needs the role user, assistant, system or tool, not {role!r}.")
    if kind == "remove":
        return RemoveMessage(id=fields.get("id", ""))
    if "content" not in fields and not (fields.get("tool_calls") or fields.get("function_call")):
        raise InputError(f"A {role} message has no 'content'.")
    if fields.get("content") is None:
        fields["content"] = ""
    fields.setdefault("id", None)
    if kind == "tool":
        fields["tool_call_id"] = fields.get("tool_call_id") or ""
    try:
        return CLASSES[kind](**(_assistant_fields(fields) if kind == "ai" else fields))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"The '{first['loc'][0]}' of a {role} message is wrong: {first['msg']}.") from None
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"A {role} message cannot be read: {error}.") from None


def to_openai(message: BaseMessage, role: Literal["user", "assistant", "system"] | None = None) -> dict[str, Any]:
    """The message in OpenAI's chat format, under its own role or a chosen one."""
    chosen = role or _ROLES.get(type_of(message), type_of(message))
    keeps_blocks = chosen == "user" and isinstance(message.content, list)
    content = list(map(openai_block, for_sending(message).content)) if keeps_blocks else text_of(message)
    wire: dict[str, Any] = {"role": chosen, "content": content}
    if chosen == "assistant" and (calls := calls_of(message)):
        wire["tool_calls"] = [
            {"id": call["id"], "type": "function", "function": {"name": call["name"], "arguments": raw_arguments(call)}}
            for call in calls
        ]
    elif chosen == "tool" and isinstance(message, ToolMessage):
        wire["tool_call_id"] = message.tool_call_id
    elif chosen == "function":
        wire["name"] = message.name
    return wire


def raw_arguments(call: Mapping[str, Any]) -> str:
    return call["args"] if isinstance(call["args"], str) else as_json(call["args"])


def sort_calls(calls: list[dict[str, Any]]) -> dict[str, Any]:
    """An AIMessage's `tool_calls` and `invalid_tool_calls`. Arguments are parsed, never repaired."""
    sound, broken = [], []
    for call in calls:
        args = call["args"]
        try:
            for _ in range(2):  # some servers encode the JSON twice
                if isinstance(args, str):
                    args = json.loads(args, strict=False, parse_constant=_refuse) if args.strip() else {}
            error = call.get("error") or (None if isinstance(args, dict) else "they are not a JSON object")
        except (ValueError, RecursionError) as fault:
            error = call.get("error") or f"they are not valid JSON: {fault}"
        head = {"name": call["name"] or "", "id": call["id"]}
        if error:
            broken.append(head | {"args": raw_arguments(call), "error": error, "type": "invalid_tool_call"})
        else:
            sound.append(head | {"args": args, "type": "tool_call"})
    return {"tool_calls": sound, "invalid_tool_calls": broken}


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is no JSON number")


def _assistant_fields(fields: dict[str, Any]) -> dict[str, Any]:
    moved = (*REASONING_FIELDS, "reasoning_details", "function_call", "refusal", "audio")
    extra = {name: value for name in moved if (value := fields.pop(name, None))}
    calls = []
    for call in fields.get("tool_calls") or []:
        body = call.get("function") or call
        args = body.get("arguments", body.get("args", {}))
        calls.append({"id": call.get("id"), "name": body.get("name"), "args": args})
        if call.get("extra_content"):
            extra.setdefault("extra_content", {})[call.get("id")] = call["extra_content"]
    found = sort_calls(calls)
    found["invalid_tool_calls"] += fields.get("invalid_tool_calls") or []
    return fields | found | {"additional_kwargs": (fields.get("additional_kwargs") or {}) | extra}


def _to_message(item: Any) -> BaseMessage:
    if isinstance(item, BaseMessage):
        return message_chunk_to_message(item)
    if isinstance(item, str):
        return HumanMessage(item, id=None)
    if isinstance(item, Mapping):
        return from_dict(item if {"role", "type", "role_type"} & item.keys() else {"role": "user", **item})
    if isinstance(item, list | tuple) and len(item) == 2:
        return from_dict({"role": item[0], "content": item[1]})
    raise InputError(
        f"A {type(item).__name__} is no message. Give a message object, a dict with a role, "
        "a (role, content) pair or a string."
    )
