"""Any history, however broken, as a request that every provider accepts. No text is dropped."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from unfray.messages.convert import sort_calls, type_of, unchecked
from unfray.messages.marks import REASONING_FIELDS, as_json, calls_of, text_of
from unfray.messages.media import media_kind
from unfray.text import Phrase, well_formed

OPENING = Phrase("(The conversation begins.)", "（对话开始。）")
CONTINUE = Phrase("Go on.", "请继续。")
NO_RESULT = "No result was recorded for this call, so its outcome is unknown."
RESULTS_READ = Phrase("(I have read the results.)", "（我已看过结果。）")
EMPTY = "(empty)"
PREFIX_DIGEST = "prefix_digest"  # in a reply's metadata: a digest of the request that it answered

_CALL_ID = re.compile(r"[\w-]{1,40}", re.ASCII)
_SHORT_ID = re.compile(r"[a-zA-Z0-9]{9}")
_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
_CALL_BLOCKS = {"tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call", "function_call"}
_CARRIED_MARKS = ("model_provider", "output_version", PREFIX_DIGEST)

IdRule = Callable[[Any, str, int], Any]  # the id to send, from the stored id, the tool's name and the call's number


def wire_name(name: str) -> str:
    """A tool's name as providers allow it. Names that differ stay different."""
    if _NAME.fullmatch(name):
        return name
    readable = re.sub(r"[^\w-]+", "_", name, flags=re.ASCII).strip("_")[:56] or "tool"
    return f"{readable}_{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}"


def is_usable_id(call_id: Any) -> bool:
    return isinstance(call_id, str) and _CALL_ID.fullmatch(call_id) is not None


def any_id(stored: Any, name: str, number: int) -> Any:
    return stored if is_usable_id(stored) else None


def short_id(stored: Any, name: str, number: int) -> Any:
    return stored if isinstance(stored, str) and _SHORT_ID.fullmatch(stored) else None


def named_id(stored: Any, name: str, number: int) -> str:
    return f"functions.{name}:{number}"


def without_linked_items(blocks: list[Any]) -> list[Any]:
    """OpenAI's Responses API refuses a reasoning item without the item after it, and the reverse. It goes by ids."""
    return [
        {name: value for name, value in block.items() if name != "id"}
        if _type(block) in ("text", "function_call")
        else block
        for block in blocks
        if _type(block) != "reasoning"
    ]


def with_reply_after_results(request: list[BaseMessage]) -> list[BaseMessage]:
    """A legal request with a few words from the assistant wherever the user follows a tool."""
    spaced: list[BaseMessage] = []
    for message in request:
        if message.type == "human" and spaced and spaced[-1].type == "tool":
            spaced.append(AIMessage(RESULTS_READ.like(text_of(message))))
        spaced.append(message)
    return spaced


@dataclass
class _Call:
    given: dict[str, Any]
    result: BaseMessage | None = None


@dataclass
class _Entry:
    type: str
    parts: list[Any]
    source: BaseMessage | None = None
    calls: list[_Call] = field(default_factory=list)


def repair_history(messages: Sequence[BaseMessage], ids: IdRule = any_id) -> list[BaseMessage]:
    """New messages in the shape that the strictest servers demand. The given ones are left as they are."""
    entries = _pair(messages)
    rules = [part for entry in entries if entry.type == "system" for part in entry.parts]
    talk: list[_Entry] = []
    for entry in entries:
        if entry.type == "system" or not (entry.parts or entry.calls):
            continue
        if talk and talk[-1].type == entry.type and not talk[-1].calls:
            entry.parts[:0] = talk.pop().parts
        talk.append(entry)
    if not talk or talk[0].type == "ai":
        talk.insert(0, _Entry("human", [OPENING.like(as_json(talk[0].parts if talk else rules))]))
    if talk[-1].type == "ai" and not talk[-1].calls:
        talk.append(_Entry("human", [CONTINUE.like(as_json(talk[-1].parts))]))

    request: list[BaseMessage] = [unchecked(SystemMessage, content=_content(rules))] if rules else []
    taken: set[str] = set()
    for entry in talk:
        if entry.type == "human":
            request.append(unchecked(HumanMessage, content=_content(entry.parts)))
        else:
            request += _round(entry, taken, ids)
    return request


def _pair(messages: Sequence[BaseMessage]) -> list[_Entry]:
    """Give each result to the latest open call that it names. What only a user may send moves to one."""
    entries: list[_Entry] = []
    waiting: dict[Any, list[_Call]] = defaultdict(list)
    for message in messages:
        kind, parts = type_of(message), _parts(message)
        said, media = [part for part in parts if not media_kind(part)], [part for part in parts if media_kind(part)]
        if kind == "human":
            entries.append(_Entry(kind, parts or [EMPTY]))
        elif kind in ("tool", "function"):
            if open_calls := waiting[getattr(message, "tool_call_id", "") or ""]:
                open_calls.pop().result = message
                said = []
            label = f"[Result of the tool {message.name}]" if message.name else "[Result of a tool]"
            entries.append(_Entry("human", [label, *said, *media] if said or media else []))
        elif kind != "remove":
            calls = [_Call(call) for call in calls_of(message) or _old_style_call(message)]
            for call in reversed(calls):
                waiting[call.given["id"] or ""].append(call)
            entries += [_Entry(kind, said, message, calls), _Entry("human", media)]
    return entries


def _old_style_call(message: BaseMessage) -> list[dict[str, Any]]:
    call = message.additional_kwargs.get("function_call")
    if not isinstance(call, dict) or message.type != "ai":
        return []
    found = sort_calls([{"id": "", "name": call.get("name"), "args": call.get("arguments") or ""}])
    return [*found["tool_calls"], *found["invalid_tool_calls"]]


def _round(entry: _Entry, taken: set[str], ids: IdRule) -> list[BaseMessage]:
    """An assistant's message, followed by one result for each of its calls."""
    assert entry.source is not None
    extra, marks = dict(entry.source.additional_kwargs), entry.source.response_metadata
    for name in ("name", "tool_calls", "function_call", *(REASONING_FIELDS if marks.get("inline_reasoning") else ())):
        extra.pop(name, None)
    signatures = extra.pop("extra_content", {})
    calls, results, unchanged = [], [], True
    for call in entry.calls:
        given, sound = call.given, isinstance(call.given["args"], dict)
        name, spare = wire_name(given["name"] or ""), len(taken)
        call_id = ids(given["id"], name, spare)
        while not call_id or call_id in taken:
            call_id, spare = f"c{spare:08}", spare + 1
        taken.add(call_id)
        unchanged &= sound and (call_id, name) == (given["id"], given["name"])
        args = well_formed(given["args"]) if sound else {}
        calls.append({"id": call_id, "name": name, "args": args, "type": "tool_call"})
        results.append(_result(call, call_id, name))
        if given["id"] in signatures:
            extra.setdefault("extra_content", {})[call_id] = signatures[given["id"]]
    stale = () if calls and unchanged else _CALL_BLOCKS
    parts = [part for part in entry.parts if isinstance(part, str) or part.get("type") not in stale]
    if stale and any(_type(part) == "function_call" for part in entry.parts):
        parts = without_linked_items(parts)
    provider = {name: marks[name] for name in _CARRIED_MARKS if name in marks}
    if not calls and not any(isinstance(part, str) or part.get("text") for part in parts):
        parts.append(EMPTY)
    said = unchecked(
        AIMessage,
        content=_content(parts),
        tool_calls=calls,
        additional_kwargs=well_formed(extra),
        response_metadata=provider,
    )
    return [said, *results]


def _result(call: _Call, call_id: str, name: str) -> ToolMessage:
    """Broken arguments cannot stay in their call, so they are quoted here."""
    text = (text_of(call.result) if call.result else NO_RESULT).rstrip() or EMPTY
    args = call.given["args"]
    if args and not isinstance(args, dict):
        text += f"\nThe arguments were: {args}"
    status = getattr(call.result, "status", "success") if call.result else "error"
    return unchecked(ToolMessage, content=well_formed(text), tool_call_id=call_id, name=name, status=status)


def _parts(message: BaseMessage) -> list[Any]:
    """The content as strings for plain text and dicts for all else, with no blank text."""
    blocks = [message.content] if isinstance(message.content, str) else message.content
    plain = (str(b["text"] or "") if isinstance(b, dict) and b.keys() == {"type", "text"} else b for b in blocks)
    return [part for part in plain if part and not (isinstance(part, str) and part.isspace())]


def _type(part: Any) -> Any:
    return part.get("type") if isinstance(part, dict) else None


def _content(parts: list[Any]) -> Any:
    if all(isinstance(part, str) for part in parts):
        return well_formed("\n\n".join(parts))
    return well_formed([{"type": "text", "text": part} if isinstance(part, str) else part for part in parts])
