"""One message as OpenAI, LangChain, CAMEL or a person writes it."""

from base64 import b64decode
from typing import Any

from langchain_core.messages import BaseMessage

from unfray.errors import InputError
from unfray.messages.convert import from_dict, to_openai
from unfray.messages.marks import as_json, calls_of
from unfray.messages.repair import repair_history
from unfray.transcripts.source import check_depth, plain_name, respelled

_ALIASES = {
    "human": "human user 用户",
    "ai": "ai assistant gpt chatgpt bot model bard bing 助手",
    "system": "system developer 系统",
    "tool": "tool observation functionresponse toolresponse 工具",
    "function": "function",
    "chat": "chat",
    "remove": "remove",
}
_TYPES = {alias: kind for kind, aliases in _ALIASES.items() for alias in aliases.split()}
_KEYS = (
    "role", "type", "content", "name", "id", "metadata", "data", "kwargs", "additional_kwargs", "response_metadata",
    "tool_calls", "invalid_tool_calls", "tool_call_id", "function_call", "status", "artifact", "usage_metadata",
    "reasoning_content", "role_type", "role_name", "meta_dict", "role_at_backend",
)  # fmt: skip
_CALL_KEYS = ("id", "type", "function", "name", "arguments", "args")
_BLOCK_KEYS = ("type", "text", "image_url")


def type_named(name: Any) -> str | None:
    """The LangChain type that a role, a type or a class name stands for."""
    return _TYPES.get(plain_name(str(name)).removesuffix("chunk").removesuffix("message"))


def read(record: dict[str, Any]) -> BaseMessage:
    fields = _flat(respelled(record, _KEYS))
    fields = {name: value for name, value in fields.items() if value is not None or name == "content"}
    kind = _take_type(fields)
    if "content" in fields:
        fields["content"] = _content(fields["content"], kind)
    if fields.get("metadata") == {}:
        del fields["metadata"]
    if kind == "ai":
        _bring_words_forward(fields)
    if kind == "ai" and fields.get("tool_calls"):
        calls = fields["tool_calls"]
        fields["tool_calls"] = [_call(call) for call in (calls if isinstance(calls, list) else [calls])]
    # An export of types and contents alone has lost what these two types must have.
    needed = {"function": {"name": ""}, "chat": {"role": "user"}}.get(kind, {})
    return _checked(from_dict(needed | fields | {"type": kind}))


def _bring_words_forward(fields: dict[str, Any]) -> None:
    """OpenAI has a refusal and a spoken answer beside the content, and Ollama the reasoning."""
    spoken = fields["audio"].get("transcript") if isinstance(fields.get("audio"), dict) else None
    if not fields.get("content") and isinstance(words := fields.get("refusal") or spoken, str):
        fields["content"] = words
    if isinstance(fields.get("thinking"), str) and "reasoning_content" not in fields:
        fields["reasoning_content"] = fields.pop("thinking")


def _checked(message: BaseMessage) -> BaseMessage:
    """LangChain takes any part and any depth. What would fail in every later request must fail now."""
    for call in calls_of(message):
        check_depth(call["args"])
    if isinstance(message.content, list) or message.additional_kwargs:
        try:
            for part in message.content:
                if isinstance(part, dict):
                    b64decode(part.get("base64") or "")
            for sent in repair_history([message]):
                to_openai(sent)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"An attachment or another part of the message is damaged: {error!s:.80}.") from None
    return message


def _flat(fields: dict[str, Any]) -> dict[str, Any]:
    """The message's own fields, out of whatever LangChain or CAMEL wrapped them in."""
    if "role_at_backend" in fields and isinstance(fields.get("message"), dict):
        return _camel(respelled(fields["message"], _KEYS), fields["role_at_backend"])
    if "role_type" in fields:
        return _camel(fields, fields.get("role") or fields["role_type"])
    inner = fields.get("data") or fields.get("kwargs")
    if "content" not in fields and isinstance(inner, dict):
        path = fields.get("id")
        kind = path[-1] if path and isinstance(path, list) else fields.get("type")
        beside = {name: value for name, value in fields.items() if name not in (*_KEYS, "lc")}
        fields = beside | {"type": kind} | respelled(inner, _KEYS)
    return {name: value for name, value in fields.items() if name not in ("tool_call_chunks", "chunk_position")}


def _camel(fields: dict[str, Any], role: Any) -> dict[str, Any]:
    role = str(role.get("__enum__") if isinstance(role, dict) else role).rpartition(".")[2].lower()
    role = {"critic": "assistant", "embodiment": "assistant", "default": "user"}.get(role, role)
    found = {"role": role, "name": fields.pop("role_name", None)}
    if "content" in fields:
        found["content"] = fields.pop("content")
    if tool := fields.pop("func_name", None):
        call_id, args, result = (fields.pop(name, None) for name in ("tool_call_id", "args", "result"))
        if result is None and role == "assistant":
            found["tool_calls"] = [{"id": call_id, "name": tool, "args": args}]
        else:
            parts = [part for part in (found.get("content"), result) if part not in (None, "")]
            text = "\n".join(part if isinstance(part, str) else as_json(part) for part in parts)
            found = {"role": "tool", "name": tool, "tool_call_id": call_id, "content": text}
    own = fields.pop("meta_dict") if isinstance(fields.get("meta_dict"), dict) else {}
    rest = {name: value for name, value in fields.items() if name not in ("role", "role_type", "__class__")}
    return found | {"metadata": {name: value for name, value in rest.items() if value is not None} | own}


def _take_type(fields: dict[str, Any]) -> str:
    typed = type_named(fields.get("type"))
    if typed == "chat":
        return typed
    if (role := fields.pop("role", fields.get("type"))) is None:
        keys = ", ".join(fields)[:80] or "none"
        raise InputError(f"A message needs a 'role' or a 'type', and a conversation 'messages'. The keys are: {keys}.")
    if not (kind := type_named(role)):
        raise InputError(f"The role {role!r:.40} is unknown. Use user, assistant, system or tool.")
    if typed in ("human", "ai", "system") and typed != kind:
        raise InputError(f"The role {role!r} and the type {fields['type']!r} disagree. Remove one.")
    return kind


def _content(content: Any, kind: str) -> Any:
    if content is None or isinstance(content, str):
        return content
    if isinstance(content, list):
        blocks = [_block(part) for part in content]
        if None not in blocks:
            return blocks
    if kind in ("tool", "function") or isinstance(content, int | float):
        return as_json(content)
    raise InputError("The 'content' must be a text, or a list of parts that each have a 'type'.")


def _block(part: Any) -> Any:
    """A part of a content, or None if it is none."""
    if not isinstance(part, dict):
        return part if isinstance(part, str) else None
    block = respelled(part, _BLOCK_KEYS)
    kind = block.get("type", "text" if "text" in block else None)
    if not isinstance(kind, str):
        return None
    kind = "text" if kind.lower() in ("input_text", "output_text") else kind.lower()
    if kind == "tool_result":
        raise InputError("A 'tool_result' part belongs in a message with the role user.")
    if kind == "input_image" and isinstance(block.get("image_url"), str):  # of the Responses API, as is the next
        return {"type": "image_url", "image_url": {"url": block["image_url"]}}
    if kind == "input_file":
        return {"type": "file", "file": {name: value for name, value in block.items() if name != "type"}}
    if kind == "refusal":
        kind, block = "text", {"text": block.get("refusal")}
    return block | {"type": kind} if kind != "text" or isinstance(block.get("text"), str) else None


def _call(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise InputError(f"The tool call {given!r:.40} is not an object with a name and arguments.")
    call = respelled(given, _CALL_KEYS)
    function = call.pop("function", None)
    body = respelled(function, _CALL_KEYS) if isinstance(function, dict) else call
    if not isinstance(body.get("name"), str):
        raise InputError("A tool call has no 'name'.")
    args = next((body[name] for name in ("arguments", "args", "parameters") if body.get(name) is not None), "")
    return call | {"id": None if call.get("id") is None else str(call["id"]), "name": body["name"], "arguments": args}
