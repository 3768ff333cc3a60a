"""What makes a chat request legal. The strictest of the real servers set each rule."""

import json
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_MEDIA = {"image_url", "video_url", "input_audio", "file"}


def count_tokens(text: str) -> int:
    """A plain stand-in for a tokenizer: four ASCII characters, or one other, make a token."""
    narrow = len(text.encode("ascii", "ignore"))
    return math.ceil(narrow / 4) + len(text) - narrow


def prompt_tokens(request: Mapping[str, Any], count: Callable[[str], int] = count_tokens) -> int:
    texts = [json.dumps(tool, ensure_ascii=False) for tool in request.get("tools", [])]
    media = 0
    for message in request["messages"]:
        parts = _parts(message)
        texts += [part["text"] for part in parts if part["type"] == "text"]
        texts += [call["function"]["name"] + call["function"]["arguments"] for call in message.get("tool_calls", [])]
        media += sum(part["type"] != "text" for part in parts)
    return sum(map(count, texts)) + 4 * len(request["messages"]) + 765 * media


def violation(request: Mapping[str, Any]) -> str | None:
    """The first rule that a request in OpenAI's format breaks, if any."""
    if re.search("[\ud800-\udfff]", json.dumps(request, ensure_ascii=False)):
        return "a text holds a lone surrogate"
    if not all(_NAME.fullmatch(tool["function"]["name"]) for tool in request.get("tools", []) if "function" in tool):
        return "a tool's name is not allowed"
    messages = request["messages"]
    talk = messages[1:] if messages and messages[0]["role"] == "system" else messages
    if not talk or talk[0]["role"] != "user":
        return "the first message after the system message must be the user's"
    if talk[-1]["role"] not in ("user", "tool"):
        return "the last message must be a user's or a tool's"
    ids: set[str] = set()
    waiting: set[str] = set()
    for previous, message in zip([{"role": None}, *talk], talk, strict=False):
        role, calls = message["role"], message.get("tool_calls") or []
        if role not in ("user", "assistant", "tool"):
            return f"a {role} message cannot stand here"
        if "name" in message and not _NAME.fullmatch(message["name"]):
            return "a message's name is not allowed"
        if any(part.get("type") not in {"text", *(_MEDIA if role == "user" else ())} for part in _parts(message)):
            return f"a {role} message has a part of a type that it cannot have"
        if role == "tool":
            if message.get("tool_call_id") not in waiting:
                return "a result stands without its call"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return "a call is not followed at once by its result"
        elif role == previous["role"] and not calls:
            return f"two {role} messages stand in a row"
        elif role == "assistant" and not calls and not any(part["text"].strip() for part in _parts(message)):
            return "an assistant message is empty"
        for call in calls:
            if flaw := _call_flaw(call, ids):
                return flaw
            ids.add(call["id"])
            waiting.add(call["id"])
    return "a call is not followed at once by its result" if waiting else None


def _call_flaw(call: Mapping[str, Any], ids: set[str]) -> str | None:
    if not call.get("id") or len(call["id"]) > 40 or call["id"] in ids:
        return "a call's id is empty, too long or used twice"
    if not _NAME.fullmatch(call["function"]["name"] or ""):
        return "a call's name is not allowed"
    try:
        arguments = json.loads(call["function"]["arguments"])
    except (TypeError, ValueError):
        return "a call's arguments are not JSON"
    return None if isinstance(arguments, dict) else "a call's arguments are no object"


def _parts(message: Mapping[str, Any]) -> list[Any]:
    content = message.get("content") or ""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [part if isinstance(part, dict) else {} for part in content]
