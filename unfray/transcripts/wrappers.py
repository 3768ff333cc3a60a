"""The object around a conversation: a request, perhaps with its response, or a row of training data."""

from typing import Any

from unfray.errors import InputError
from unfray.messages.marks import as_json
from unfray.transcripts.account import Account, holds_text
from unfray.transcripts.conversation import Record, said
from unfray.transcripts.dialects import type_named
from unfray.transcripts.formats import alpaca, preference
from unfray.transcripts.source import plain_name, respelled

LISTS = ("messages", "conversations", "conversation", "contents")

_SYSTEM = ("system", "system_prompt", "system_instruction", "instructions")
_REPLIES = ("output", "response", "completion", "answer", "choices", "candidates")
_KEYS = (*LISTS, *_SYSTEM, *_REPLIES, *alpaca.PROMPTS, *preference.CHOSEN, "history", "title", "format", "version")
_OF_A_MESSAGE = {"role", "from", "content", "callid", "roletype"}
_REQUESTS = ("request", "body", "params")


def recognises(record: Record) -> bool:
    keys = {plain_name(key): value for key, value in record.items()}
    if any(isinstance(keys.get(name), list) for name in LISTS):
        return True
    if keys.keys() & _OF_A_MESSAGE or (type_named(keys.get("type")) and keys.keys() & {"data", "kwargs"}):
        return False
    if isinstance(keys.get("contents"), str | dict) or _are_messages(keys.get("history")):
        return True
    if any(isinstance(record.get(name), dict) and recognises(record[name]) for name in (*_REQUESTS, "input")):
        return True
    if keys.keys() & alpaca.PROMPTS and not isinstance(keys.get("input"), list):
        return bool(
            keys.keys() & {*_REPLIES, *map(plain_name, preference.CHOSEN), "instruction", "instructions", "model"}
        )
    is_response = any(isinstance(keys.get(name), list) for name in _REPLIES)
    return is_response or isinstance(keys.get("input"), list) or "chosen" in keys


def has_prompt(record: Record) -> bool:
    return any(plain_name(key) in alpaca.PROMPTS and isinstance(value, str) for key, value in record.items())


def fields_of(record: Record) -> Record:
    """With the keys of the request that it may wrap."""
    for name in (*_REQUESTS, "input"):
        if isinstance(record.get(name), dict) and recognises(record[name]):
            record = _beside(fields_of(record.pop(name)), record)
    if isinstance(config := record.get("config"), dict):  # where Gemini's library has the system prompt
        record |= {key: config.pop(key) for key in list(config) if plain_name(key) == "systeminstruction"}
    return respelled(record, _KEYS)


def _beside(request: Record, log: Record) -> Record:
    """Where both have a key, the request's counts. The other gets a name under which it is reported."""
    request = {key: value for key, value in request.items() if value is not None}
    clashes = {key for key in log if key in request and log[key] != request[key] and holds_text({key: log[key]})}
    return {f"{key} (beside the request)" if key in clashes else key: value for key, value in log.items()} | request


def take_system(fields: Record) -> list[Record]:
    records = []
    for name in _SYSTEM:
        match fields.get(name):
            case [{"role": _}, *_]:
                records += fields.pop(name)
            case dict() as prompt if respelled(prompt, ("parts", "content")).keys() & {"parts", "content"}:
                records.append(fields.pop(name) | {"role": "system"})
            case str() | list() as prompt if prompt:
                records.append({"role": "system", "content": fields.pop(name)})
    return records


def take_items(fields: Record, account: Account) -> tuple[list[Any], str | None]:
    """The messages or conversations, with the answer that stands beside them; and the format, if its keys tell."""
    _spell_out_contents(fields)
    names = [name for name in LISTS if isinstance(fields.get(name), list)]
    if names[1:] and not _are_messages(fields.get("contents")):
        names = [name for name in names if name != "contents"]
    if names[1:]:
        raise InputError(f"Both '{names[0]}' and '{names[1]}' could be the conversation. Remove one.")
    names = names or [name for name in alpaca.PROMPTS if _are_messages(fields.get(name))]
    items, format = (fields.pop(names[0]), None) if names else (alpaca.take_prompt(fields), alpaca.NAME)
    if preference.recognises(fields):
        if fields.get("prompt") == _first_text(items):
            fields.pop("prompt", None)
        return preference.with_chosen(items, fields, account), preference.NAME
    reply = [] if _is_answered(items) else _take_reply(fields, account, is_log=bool(names) or "model" in fields)
    items = [*items, *reply] if reply else items
    if preference.is_rejected(fields) and _is_answered(items):
        account.leave("an answer that is labelled as a bad one")
        return items[:-1], preference.NAME
    return items, None if "model" in fields else format


def _are_messages(value: Any) -> bool:
    keys = map(plain_name, value[0]) if isinstance(value, list) and value and isinstance(value[0], dict) else ()
    return bool({*keys} & {*_OF_A_MESSAGE, "type", "parts"})


def _spell_out_contents(fields: Record) -> None:
    """Gemini's libraries also take one turn, or only its parts."""
    if any(isinstance(fields.get(name), list) for name in LISTS if name != "contents") or not fields.get("contents"):
        return
    given = fields["contents"] if isinstance(fields["contents"], list) else [fields["contents"]]
    fields["contents"] = given if _are_messages(given) else [{"parts": given}]


def _first_text(items: list[Any]) -> Any:
    return items[0].get("content") if items and isinstance(items[0], dict) else None


def _is_answered(items: list[Any]) -> bool:
    last = items[-1] if items and isinstance(items[-1], dict) else {}
    return type_named(last.get("role", last.get("from"))) == "ai"


def _take_reply(fields: Record, account: Account, *, is_log: bool) -> list[Any]:
    """A text, a message, a list of them, or a provider's whole response. Only in training data is any JSON one."""
    name = next((name for name in _REPLIES if fields.get(name) not in (None, "", [], {})), "")
    match reply := fields.pop(name, None) if name else None:
        case None:
            return []
        case dict() if reply.keys() & {"role", "from", "parts"}:
            return [reply]
        case {"body": dict()} | {"message": {"role": _}}:
            inner = reply.pop("body", None) or reply.pop("message")
            account.leave_rest(reply, name)
            return _take_reply({name: inner}, account, is_log=True)
        case {"choices": list()} | {"candidates": list()} | {"output": list()}:
            found = _take_reply(reply, account, is_log=True)
            account.leave_rest(reply, name)
            return found
        case [dict() as first, *others] if name in ("choices", "candidates"):
            account.leave(f"one of several '{name}'", len(others))
            return _answer_in(first, name, account)
        case [dict() as first, *_] if first.keys() & {"role", "from", "type"}:
            return list(reply)
        case [str() as first, *others]:  # older preference data, the best first
            account.leave(f"one of several answers in '{name}'", len(others))
            return [said("assistant", first)]
        case {"content": str() | list()} if is_log:
            return [reply | {"role": "assistant"}]
        case dict() | list() if is_log:
            account.leave(f"the key {name!r}")
            return []
    return [said("assistant", reply if isinstance(reply, str) else as_json(reply))]


def _answer_in(choice: Record, name: str, account: Account) -> list[Record]:
    """A provider that blocks an answer gives a choice without one."""
    key = next((key for key in ("message", "content", "text") if choice.get(key)), "")
    answer = choice.pop(key, None)
    account.leave_rest({key: value for key, value in choice.items() if key != "safetyRatings"}, name)
    if isinstance(answer, dict):
        return [{"role": "assistant"} | answer] if answer.keys() - {"role"} else []
    return [said("assistant", answer)] if answer else []
