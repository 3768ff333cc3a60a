"""OpenAI's Responses API in place of chat completions: when it is chosen, and its replies as plain text."""

from collections.abc import Collection
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from unfray.messages.marks import as_json
from unfray.models.profiles import Profile

OUTPUT_ITEMS = "output_items"  # in `additional_kwargs`: a reply's items, without what its text and calls already hold

_RESPONSES_ONLY = {"reasoning", "include", "truncation", "context_management"}
_CHAT_ONLY = {
    "seed", "n", "stop", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "extra_body", "audio",
    "modalities", "prediction", "web_search_options",
}  # fmt: skip

Item = dict[str, Any]


def suits(profile: Profile, options: Collection[str], *, at_relay: bool) -> bool:
    """Whether to switch to this API. At OpenAI's own server, LangChain does so for the options that only it takes."""
    if _CHAT_ONLY.intersection(options):
        return False
    if _RESPONSES_ONLY.intersection(options):
        return at_relay
    return profile.responses_api or (profile.effort_needs_responses_api and "reasoning_effort" in options)


def is_plain(blocks: list[Any]) -> bool:
    """Whether chat completions could have given this reply. They have no citations and no tools of the provider's."""
    kinds = ("reasoning", "text", "refusal", "function_call")
    return all(isinstance(each, dict) and each.get("type") in kinds and not each.get("annotations") for each in blocks)


def fields_for(blocks: list[Item]) -> dict[str, Any]:
    """The `additional_kwargs` that keep all else of a reply whose content becomes a string."""
    summary = "".join(part.get("text", "") for block in blocks for part in block.get("summary") or ())
    return {OUTPUT_ITEMS: list(map(_outline, blocks))} | ({"reasoning_content": summary} if summary else {})


def with_items(message: BaseMessage) -> BaseMessage:
    """A reply as the API gave it. One that was changed since then goes without its items, which are linked by ids."""
    items = message.additional_kwargs.get(OUTPUT_ITEMS)
    if not items or not isinstance(message, AIMessage) or not isinstance(message.content, str):
        return message
    calls = {call["id"]: call for call in message.tool_calls}
    same_calls = list(calls) == [item.get("call_id") for item in items if item["type"] == "function_call"]
    if not same_calls or len(message.content) != sum(item.get("length", 0) for item in items):
        return message
    blocks, text = [], message.content
    for item in map(dict, items):
        if item["type"] == "text":
            length = item.pop("length")
            item["text"], text = text[:length], text[length:]
        elif item["type"] == "function_call":
            call = calls[item["call_id"]]
            item |= {"name": call["name"], "arguments": as_json(call["args"])}
        blocks.append(item)
    return message.model_copy(update={"content": blocks})


def _outline(block: Item) -> Item:
    if block["type"] == "reasoning":
        return block
    outline: Item = {name: block[name] for name in ("type", "id", "call_id", "phase") if name in block}
    return outline | {"length": len(block.get("text", ""))} if block["type"] == "text" else outline
