"""A stretch of conversation as plain text, in pieces that a model can read at once."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage

from unfray.memory.shorten import within
from unfray.messages.convert import type_of
from unfray.messages.marks import as_seen, full_text, speaker_of
from unfray.messages.media import media_kind
from unfray.models.tokens import TokenEstimator

MOST_PIECES = 16  # that one turn reads. The turns after it read the rest

_MOST_CHARACTERS_PER_TOKEN = 8


class Place(NamedTuple):
    """A point in a list of messages: `skip` characters into the message `at`."""

    at: int = 0
    skip: int = 0


def lines(messages: Iterable[BaseMessage]) -> list[str]:
    return list(map(_line, messages))


def next_piece(
    messages: Sequence[BaseMessage], start: int, skip: int, tokens: int, estimator: TokenEstimator
) -> tuple[str, int, int]:
    """The text from `skip` characters into message `start`, and the same two numbers for the piece after it."""
    taken, end = next_lines(messages, Place(start, skip), tokens, estimator)
    return "\n".join(taken.values()), *end


def next_lines(
    messages: Sequence[BaseMessage], start: Place, tokens: int, estimator: TokenEstimator
) -> tuple[dict[int, str], Place]:
    """The lines of one piece, by their message's index, and where the next piece starts.

    What people said is read in full, over several pieces if need be. A tool's result gets at most one.
    """
    taken: dict[int, str] = {}
    room, skip, longest = tokens, start.skip, tokens * _MOST_CHARACTERS_PER_TOKEN
    for at in range(start.at, len(messages)):
        if type_of(messages[at]) == "system":
            continue
        if messages[at].type == "tool":
            line = within(_line(messages[at]), tokens - 1, estimator)[skip : skip + longest]
        else:
            line = _excerpt(messages[at], skip, skip + longest)
        room -= (cost := estimator.text(line))
        if room < 0 or len(line) == longest:
            if taken:
                return taken, Place(at)
            size = max(1, len(line) * min(tokens, cost) // cost * 19 // 20)
            while size > 1 and estimator.text(line[:size]) > tokens:
                size = size * 4 // 5
            return {at: line[:size]}, Place(at, skip + size)
        taken[at], skip = line, 0
    return taken, Place(len(messages))


def as_sources(messages: Sequence[BaseMessage], taken: Mapping[int, str]) -> list[BaseMessage]:
    """A piece's lines under their messages' ids, by which trials can leave them out."""
    return [HumanMessage(line, id=messages[at].id) for at, line in taken.items()]


def _line(message: BaseMessage) -> str:
    return "".join(_parts(message))


def _excerpt(message: BaseMessage, start: int, end: int) -> str:
    """A slice of the message's line. Each piece of a huge message must neither copy nor count all of it."""
    taken = []
    for part in _parts(message):
        taken.append(part[max(start, 0) : max(end, 0)])
        start, end = start - len(part), end - len(part)
    return "".join(taken)


def _parts(message: BaseMessage) -> list[str]:
    seen = as_seen(message)
    blocks = [] if isinstance(seen.content, str) else seen.content
    media = [f" [{media_kind(block)}]" for block in blocks if media_kind(block)]
    return [f"{speaker_of(seen)}: ", full_text(seen), *media]
