"""Tool calling for models that have none: tools go into the prompt, and calls are read from the text."""

import json
import re
from itertools import zip_longest
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from unfray.messages.marks import text_of
from unfray.text import Phrase

OPENING = "<tool_call>"
_CLOSING = "</tool_call>"

Schema = dict[str, Any]

# A small model calls a tool for everything unless it sees plain replies between the calls.
# These words were tuned on SmolLM2-1.7B: run benchmarks/tool_choice.py after changing any.
_TALK_BEFORE = [("Hi! My word for you is maple.", "Hello! Maple is a nice word.")]
_TALK_BETWEEN = [("Name a fruit.", "A pear."), ("How do I make tea?", "Steep it in hot water.")]
_TALK_AFTER = [
    ("Say yes in French.", "Oui."),
    ("Who wrote Emma?", "Jane Austen wrote Emma."),
    ("What was my word?", "Your word was maple."),  # Without this it denies knowing what it was told.
]
_RESULT = Phrase("Result of {name}: ", "{name} 的结果：")
_FAILURE = Phrase("{name} failed: ", "{name} 出错：")
_GO_ON = Phrase("Call a tool again if you need to, or answer me.", "请据此继续。")
_ANSWER = Phrase("Tell me the answer in a sentence.", "请用一句话告诉我答案。")
_EXPLAIN = Phrase("Explain why in a sentence.", "请用一句话说明原因。")
_ASKED = Phrase("I asked: {}\n", "我的问题：{}\n")
_LONGEST_REPEATED = 200
_REMINDER = "Reply in words unless a tool is needed."


def describe(messages: list[BaseMessage], tools: list[Schema], *, small: bool = False) -> list[BaseMessage]:
    """The request as a system message and alternating turns, with tools, calls and results as text.

    A `small` model is asked to answer after one round of calls, since given the choice it calls for ever.
    """
    request: list[BaseMessage] = []
    if tools:  # First, because the rest of the system message changes as the thread grows.
        request.append(SystemMessage(_manual([tool["function"] for tool in tools])))
    asked = ""
    for message, following in zip_longest(messages, messages[1:]):
        if isinstance(message, HumanMessage):
            asked = message.text
        elif isinstance(message, ToolMessage):
            heading = (_FAILURE if message.status == "error" else _RESULT).like(asked)
            content = _join(heading.format(name=message.name), message.content, "")
            if not isinstance(following, ToolMessage | HumanMessage):
                content = _join(content, _ask_for_answer(message, asked) if small else _GO_ON.like(asked), "\n")
            message = HumanMessage(content)
        elif isinstance(message, SystemMessage) and small and tools and message.text:
            message = SystemMessage(_join(message.content, _REMINDER, "\n\n"))
        elif isinstance(message, AIMessage) and message.tool_calls:
            calls = _write([(call["name"], call["args"]) for call in message.tool_calls])
            message = AIMessage(_join(text_of(message), calls, "\n"))
        if request and request[-1].type == message.type:
            message = type(message)(_join(request.pop().content, message.content, "\n\n"))
        request.append(message)
    return request


def _ask_for_answer(result: ToolMessage, asked: str) -> str:
    """A short question is repeated, or the model may answer the example's."""
    if result.status == "error":
        return _EXPLAIN.like(asked)
    question = _ASKED.like(asked).format(asked) if 0 < len(asked) <= _LONGEST_REPEATED else ""
    return question + _ANSWER.like(asked)


def restraint(request: list[BaseMessage]) -> Schema:
    """Options for llama.cpp that keep a small model from needless calls, and from writing on after a call.

    All calls begin with one token and plain replies with many, so the likeliest token is a call's even when
    a plain reply is likelier. The reminder after a system prompt pulls the same way; both would be too much.
    """
    bias = {} if _REMINDER in request[0].text else {"logit_bias": [[OPENING[0], -0.9]]}
    return {"stop": [_CLOSING], **bias}


def _join(first: str | list[Any], second: str | list[Any], gap: str) -> str | list[Any]:
    parts = [part for part in (first, second) if part]
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) == len(parts):
        return gap.join(texts)
    return [b for part in parts for b in ([{"type": "text", "text": part}] if isinstance(part, str) else part)]


def _write(calls: list[tuple[str, dict[str, Any]]]) -> str:
    return OPENING + _dump([{"name": name, "arguments": arguments} for name, arguments in calls]) + _CLOSING


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


# Describing tools


def _manual(functions: list[Schema]) -> str:
    """Each tool's signature, then a conversation in which its description is answered by a call."""
    uses = [(each.get("description") or each["name"], OPENING + sample_call(each) + _CLOSING) for each in functions]
    turns = [*_TALK_BEFORE, *uses[:1], *_TALK_BETWEEN, *uses[1:], *_TALK_AFTER]
    signatures = "\n".join(map(_signature, functions))
    example = "\n".join(f"user\n{said}\nassistant\n{reply}" for said, reply in turns)
    return f"Tools:\n{signatures}\n\nExample conversation:\n\n{example}"


def _signature(function: Schema) -> str:
    schema = function.get("parameters") or {}
    parameters = [
        f"{name}{'' if name in schema.get('required', []) else '?'}: {_kind(details)}"
        for name, details in schema.get("properties", {}).items()
    ]
    definitions = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    return f"{function['name']}({', '.join(parameters)})" + (f" {_dump(definitions)}" if definitions else "")


def _kind(details: Schema | bool) -> str:
    """A plain type by its name, and anything richer as its JSON schema."""
    if not isinstance(details, dict):
        return "any"
    facts = {k: v for k, v in details.items() if k not in {"title", "description"} and v not in ("", None)}
    kind = str(facts["type"]) if facts.keys() == {"type"} else _dump(facts)
    return f"{kind} ({details['description']})" if details.get("description") else kind


def sample_call(function: Schema) -> str:
    """A call of the tool, as a JSON list."""
    schema = function.get("parameters") or {}
    properties = schema.get("properties", {})
    arguments = {name: _sample(properties.get(name)) for name in schema.get("required", [])}
    return _dump([{"name": function["name"], "arguments": arguments}])


def _sample(details: Schema | bool | None) -> object:
    """A value of the right type: one that the schema offers if it can, since "..." gets copied."""
    if not isinstance(details, dict):
        return "..."
    if offered := details.get("examples") or details.get("enum"):
        return offered[0]
    blanks = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}
    hint = re.search(r"(?:such as|e\.g\.,?) (.{1,200}?)\.?$", details.get("description", ""), re.IGNORECASE)
    return blanks.get(str(details.get("type")), hint[1] if hint else "...")


# Reading calls

_GAP = re.compile(r"[\s,]*")
_START = re.compile(r"\s*(?:```(?:json)?\s*)?\[?")
_END = re.compile(rf"\]?\s*(?:```\s*(?={_CLOSING}|\Z))?(?:{_CLOSING})?")
_TAG = re.compile(f"{OPENING}|{_CLOSING}")
_NAME = re.compile(r'\{\s*"name"\s*:\s*"([^"\\]*)"')


def leading_calls(text: str) -> tuple[list[tuple[str, str]], str]:
    """The name and JSON arguments of each call that opens the text, and the rest of it. Nothing is repaired."""
    calls, at = [], 0
    while text.startswith(OPENING, at):
        found, at = _read_block(text, at + len(OPENING))
        calls += found
        at = _skip(_GAP, text, at)
    return calls, text[at:]


def _read_block(text: str, at: int) -> tuple[list[tuple[str, str]], int]:
    """The calls that follow an opening tag, and where they end."""
    calls: list[tuple[str, str]] = []
    at = _skip(_GAP, text, _skip(_START, text, at))
    while text.startswith("{", at) or not (calls or text.startswith("]", at)):
        try:
            call, end = json.JSONDecoder().raw_decode(text, at)
        except (ValueError, RecursionError):
            tag = _TAG.search(text, at)
            raw = text[at : tag.start() if tag else len(text)]
            name = _NAME.match(raw)
            return [*calls, (name[1] if name else "", raw.strip())], len(text)
        calls.append(_name_and_arguments(call, text[at:end]))
        at = _skip(_GAP, text, end)
    return calls, _skip(_END, text, at)


def _name_and_arguments(call: object, raw: str) -> tuple[str, str]:
    if not isinstance(call, dict) or not isinstance(call.get("name"), str):
        return "", raw
    if call.keys() == {"name"}:
        return call["name"], "{}"
    arguments = call.get("arguments", call.get("parameters", raw))
    return call["name"], arguments if isinstance(arguments, str) else _dump(arguments)


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at
