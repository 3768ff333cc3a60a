"""Alpaca and its relatives: a prompt in one key, perhaps after a history of pairs."""

from typing import Any

from unfray.errors import InputError
from unfray.messages.marks import as_json
from unfray.transcripts.conversation import Record, said

NAME = "Alpaca"

PROMPTS = ("instruction", "prompt", "question", "query", "input")


def take_prompt(fields: Record) -> list[Any]:
    """The instruction and its input make one message, as trainers join them."""
    records = []
    for turn in fields.pop("history", None) or ():
        if isinstance(turn, list) and len(turn) == 2:
            records += [said("user", turn[0]), said("assistant", turn[1])]
        elif isinstance(turn, dict):
            records.append(turn)
        else:
            raise InputError(f"The 'history' must hold pairs of a question and an answer, not {turn!r:.40}.")
    names = [name for name in PROMPTS if fields.get(name) not in (None, "", [], {})]
    if "prompt" in names:  # beside it, another key mostly holds the same again, and is reported
        names = [name for name in names if name in (names[0], "input")]
    given = [fields.pop(name) for name in (*names, "context") if fields.get(name) not in (None, "", [], {})]
    parts = dict.fromkeys(part if isinstance(part, str) else as_json(part) for part in given)
    return [*records, said("user", "\n".join(parts))] if parts else records
