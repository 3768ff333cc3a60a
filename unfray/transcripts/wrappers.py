"""The object around a conversation: a request, perhaps with its response, or a row of training data."""

from typing import Any

from unfray.errors import InputError
from unfray.messages.marks import as_json
from unfray.transcripts.account import Account
from unfray.transcripts.conversation import Record, said
from unfray.transcripts.dialects import type_named
from unfray.transcripts.formats import alpaca, preference
from unfray.transcripts.source import plain_name, respelled

LISTS = ("messages", "conversations", "conversation", "contents")

_SYSTEM = ("system", "system_prompt", "system_instruction", "instructions")
_REPLIES = ("output", "response", "completion", "answer", "choices", "candidates")
_KEYS = (*LISTS, *_SYSTEM, *_REPLIES, *alpaca.PROMPTS, *preference.CHOSEN, "history", "title", "format", "version")
_OF_A_MESSAGE = {"role", "from", "content", "callid", "roletype"}
_REQUESTS = ("request", "body")


def recognises(record: Record) -> bool:
    keys = {plain_name(key): value for key, value in record.items()}
    if any(isinstance(keys.get(name), list) for name in LISTS):
        return True
    if keys.keys() & _OF_A_MESSAGE:
        return False
    if any(isinstance(record.get(name), dict) and recognises(record[name]) for name in (*_REQUESTS, "input")):
        return True
    if keys.keys() & alpaca.PROMPTS and not isinstance(keys.get("input"), list):
        return bool(
            keys.keys() & {*_REPLIES, *map(plain_name, preference.CHOSEN), "instruction", "instructions", "model"}
        )
    is_response = any(isinstance(keys.get(name), list) for name in _REPLIES)
    return (
        is_response or isinstance(keys.get("input"), list) or "chosen" in keys or isinstance(keys.get("contents"), str)
    )


def fields_of(record: Record) -> Record:
    """With the keys of the request that it may wrap."""
    for name in (*_REQUESTS, "input"):
        if isinstance(record.get(name), dict) and recognises(record[name]):
            record = fields_of(record[name]) | {key: value for key, value in record.items() if key != name}
    if isinstance(config := record.get("config"), dict):  # where Gemini's library has the system prompt
        record |= {key: config.pop(key) for key in list(config) if plain_name(key) == "systeminstruction"}
    return respelled(record, _KEYS)


def take_system(fields: Record) -> list[Record]:
    prompts = filter(None, (fields.pop(name, None) for name in _SYSTEM))
    return [(prompt if isinstance(prompt, dict) else {"content": prompt}) | {"role": "system"} for prompt in prompts]


def take_items(fields: Record, account: Account) -> tuple[list[Any], str | None]:
    """The messages or conversations, with the answer that stands beside them; and the format, if its keys tell."""
    names = [name for name in LISTS if isinstance(fields.get(name), list)]
    if names[1:]:
        raise InputError(f"Both '{names[0]}' and '{names[1]}' could be the conversation. Remove one.")
    names = names or [name for name in alpaca.PROMPTS if isinstance(fields.get(name), list)]
    if isinstance(fields.get("contents"), str):
        fields.setdefault("input", fields.pop("contents"))
    items, format = (fields.pop(names[0]), None) if names else (alpaca.take_prompt(fields), alpaca.NAME)
    if preference.recognises(fields):
        if fields.get("prompt") == _first_text(items):
            fields.pop("prompt", None)
        return preference.with_chosen(items, fields, account), preference.NAME
    reply = [] if _is_answered(items) else _take_reply(fields, account)
    items = [*items, *reply] if reply else items
    if preference.is_rejected(fields) and _is_answered(items):
        account.leave("an answer that is labelled as a bad one")
        return items[:-1], preference.NAME
    return items, None if "model" in fields else format


def _first_text(items: list[Any]) -> Any:
    return items[0].get("content") if items and isinstance(items[0], dict) else None


def _is_answered(items: list[Any]) -> bool:
    last = items[-1] if items and isinstance(items[-1], dict) else {}
    return type_named(last.get("role", last.get("from"))) == "ai"


def _take_reply(fields: Record, account: Account) -> list[Any]:
    """A text, a message, a list of them, or a provider's whole response."""
    name = next((name for name in _REPLIES if fields.get(name) not in (None, "", [], {})), None)
    match reply := fields.pop(name) if name else None:
        case None:
            return []
        case dict() if reply.keys() & {"role", "from", "parts"}:
            return [reply]
        case {"body": dict() as body}:
            return _take_reply({"response": body}, account)
        case {"choices": list()} | {"candidates": list()} | {"output": list()}:
            return _take_reply(reply, account)
        case [dict() as first, *others] if name in ("choices", "candidates"):
            account.leave(f"one of several '{name}'", len(others))
            answer = first.get("message") or first.get("content")
            return [
                {"role": "assistant"} | answer if isinstance(answer, dict) else said("assistant", first.get("text"))
            ]
        case [dict() as first, *_] if first.keys() & {"role", "from", "type"}:
            return list(reply)
        case [str() as first, *others]:  # older preference data, the best first
            account.leave(f"one of several answers in '{name}'", len(others))
            return [said("assistant", first)]
    return [said("assistant", reply if isinstance(reply, str) else as_json(reply))]
