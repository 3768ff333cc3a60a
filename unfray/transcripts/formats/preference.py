"""Preference data. The chosen answer is the conversation's; the rejected one is reported."""

import re
from typing import Any

from unfray.transcripts.account import Account
from unfray.transcripts.conversation import Record, said
from unfray.transcripts.dialects import type_named

NAME = "preference data"

CHOSEN = ("chosen", "preferred_output", "response_chosen")

_REJECTED = ("rejected", "non_preferred_output", "response_rejected", "rejected_response")
_SPEAKER = re.compile(r"(?:\A\s*+|\n\n)(Human|Assistant): ?")


def recognises(fields: Record) -> bool:
    return any(isinstance(fields.get(name), str | list | dict) for name in CHOSEN)


def with_chosen(prompt: list[Any], fields: Record, account: Account) -> list[Any]:
    """What was chosen may be an answer, or the whole conversation again."""
    chosen = next(fields.pop(name) for name in CHOSEN if isinstance(fields.get(name), str | list | dict))
    account.leave("the 'rejected' answer of a pair", sum(bool(fields.pop(name, None)) for name in _REJECTED))
    if len(prompt) == 1 and isinstance(text := _text(prompt[0]), str) and text.startswith("\n\nHuman:"):
        prompt = _turns(text)
    if isinstance(chosen, str):
        chosen = _turns(chosen) if _SPEAKER.match(chosen) and not prompt else said("assistant", chosen)
    messages = chosen if isinstance(chosen, list) else [chosen]
    texts = [_text(message) for message in messages]
    if any(_type(message) == "human" for message in messages):
        return [*(message for message in prompt if _text(message) not in texts), *messages]
    if prompt and _type(prompt[-1]) == "ai":
        account.leave("a 'chosen' answer that follows another answer", texts != [_text(prompt[-1])])
        return prompt
    return [*prompt, *messages]


def _turns(text: str) -> list[Record]:
    """As Anthropic's HH-RLHF writes a conversation."""
    _, *parts = _SPEAKER.split(text)
    return [said(role.lower(), words) for role, words in zip(parts[::2], parts[1::2], strict=True) if words]


def _type(message: Any) -> str | None:
    return type_named(message.get("role", message.get("from"))) if isinstance(message, dict) else None


def _text(message: Any) -> Any:
    return message.get("content", message.get("value")) if isinstance(message, dict) else message


def is_rejected(fields: Record) -> bool:
    """Whether the last answer is labelled as a bad one, as for KTO."""
    return fields.get("label") is False or fields.get("kto_tag") is False
