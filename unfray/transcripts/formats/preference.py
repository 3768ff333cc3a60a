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
    if isinstance(chosen, str):
        if prompt or not _SPEAKER.match(chosen):
            return [*prompt, said("assistant", chosen)]
        _, *parts = _SPEAKER.split(chosen)  # as Anthropic's HH-RLHF writes it
        return [said(role.lower(), text) for role, text in zip(parts[::2], parts[1::2], strict=True)]
    messages = chosen if isinstance(chosen, list) else [chosen]
    is_whole = any(
        isinstance(each, dict) and type_named(each.get("role", each.get("from"))) == "human" for each in messages
    )
    return messages if is_whole else [*prompt, *messages]


def is_rejected(fields: Record) -> bool:
    """Whether the last answer is labelled as a bad one, as for KTO."""
    return fields.get("label") is False or fields.get("kto_tag") is False
