"""The earlier passages that a chapter's prompt quotes. docs/continuity.md says how they are chosen."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from unfray.models.tokens import TokenEstimator
from unfray.text import Phrase
from unfray.writer.book import Book, Slot
from unfray.writer.index import Index, prose
from unfray.writer.wording import chapter_name

_QUOTED = Phrase(
    "Earlier passages that bear on this chapter. Keep to their details, unless the established facts differ. "
    "Do not copy them.",
    "前文中与本章有关的片段。细节要与之一致（与已确定的事实不同时，以事实为准），不要照抄。",
)
_MOST_HITS = 40  # of each search
_LABEL_TOKENS = 6


class Search(NamedTuple):
    text: str
    weight: float = 1.0  # its claim on the room, beside the other searches
    context: str = ""  # which says whom a "she" in the text stands for


def quotations(
    book: Book, slot: Slot, searches: Iterable[Search], tokens: int, estimator: TokenEstimator, shown: str = ""
) -> str:
    """In the order of the book, each with its chapter. What the prompt has `shown` already is left out."""
    earlier = [each for each in book.slots if each.at < slot.at and each.key in book.written]
    index = Index([prose(book.text(each)) for each in earlier])
    tokens -= estimator.text(heading := book.say(_QUOTED))
    chosen: dict[str, int] = {}
    for number in _fused(index, searches):
        text = index.texts[number].strip()
        if text not in shown and text not in chosen and (cost := estimator.text(text) + _LABEL_TOKENS) <= tokens:
            chosen[text] = number
            tokens -= cost
    lines = [
        f"[{chapter_name(book, earlier[index.document_of[run[0]]])}] "
        + " ".join("".join(index.texts[number] for number in run).split())
        for run in _runs(index, sorted(chosen.values()))
    ]
    return "\n".join([heading, *lines]) if lines else ""


def _fused(index: Index, searches: Iterable[Search]) -> list[int]:
    """By reciprocal rank, so that each search has its best passages quoted before any has its worst."""
    worth = defaultdict[int, float](float)
    for text, weight, context in searches:
        for rank, number in enumerate(index.recalled(text, context, _MOST_HITS), 1):
            worth[number] = max(worth[number], weight / rank)
    return sorted(worth, key=lambda number: -worth[number])


def _runs(index: Index, numbers: Sequence[int]) -> list[list[int]]:
    """Passages that follow each other in a chapter are quoted as one."""
    runs = groupby(enumerate(numbers), lambda pair: (index.document_of[pair[1]], pair[1] - pair[0]))
    return [[number for _, number in run] for _, run in runs]
