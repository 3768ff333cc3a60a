"""The earlier passages that a chapter's prompt quotes. docs/continuity.md says how they are chosen."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from unfray.models.tokens import TokenEstimator
from unfray.text import Phrase
from unfray.writer.book import Book, Slot
from unfray.writer.index import Index, by_sentence
from unfray.writer.wording import chapter_name

_QUOTED = Phrase(
    "Earlier passages that bear on this chapter. Keep to their details, unless the established facts differ. "
    "Do not copy them.",
    "前文中与本章有关的片段。细节要与之一致（与已确定的事实不同时，以事实为准），不要照抄。",
)
_MOST_HITS = 40  # of each search
_LABEL_TOKENS, _LEAST_ROOM = 6, 20
_NEXT, _PREVIOUS = 0.9, 0.6  # the share of a sentence's worth that each of its neighbours has


class Search(NamedTuple):
    text: str
    weight: float = 1.0  # its claim on the room, beside the other searches
    context: str = ""  # which says whom a "she" in the text stands for


def quotations(
    book: Book, slot: Slot, searches: Iterable[Search], tokens: int, estimator: TokenEstimator, shown: str = ""
) -> str:
    """In the order of the book, each with its chapter. What the prompt has `shown` already is left out."""
    earlier = [each for each in book.slots if each.at < slot.at and each.key in book.written]
    index = Index([by_sentence(book.text(each)) for each in earlier])
    tokens -= estimator.text(heading := book.say(_QUOTED))
    chosen: dict[str, int] = {}
    taken = set[int]()
    for number in _ranked(index, searches):
        text = index.texts[number].strip()
        if text in shown or text in chosen:
            continue
        cost = estimator.text(text) + (1 if taken.intersection(_neighbours(index, number)) else _LABEL_TOKENS)
        if cost <= tokens:
            chosen[text] = number
            taken.add(number)
            tokens -= cost
        elif tokens < _LEAST_ROOM:
            break
    lines = [
        f"[{chapter_name(book, earlier[index.document_of[run[0]]])}] "
        + " ".join("".join(index.texts[number] for number in run).split())
        for run in _runs(index, sorted(taken))
    ]
    return "\n".join([heading, *lines]) if lines else ""


def _ranked(index: Index, searches: Iterable[Search]) -> list[int]:
    """Each search's best hit comes first. Of the room that is left, a search for something rare gets more.

    A hit's neighbours follow it, since they often hold the detail and call the thing only "it".
    """
    worth, best = defaultdict[int, float](float), set[int]()
    for text, weight, context in searches:
        for rank, (hit, score) in enumerate(index.scored(text, context, _MOST_HITS).items(), 1):
            if rank == 1:
                best.add(hit)
            for number, share in {hit: 1.0, **_neighbours(index, hit)}.items():
                worth[number] = max(worth[number], share * weight * score / math.sqrt(rank))
    return sorted(worth, key=lambda number: (number not in best, -worth[number]))


def _neighbours(index: Index, number: int) -> dict[int, float]:
    """Those in the same chapter, each with its share of the sentence's worth."""
    chapters, near = index.document_of, {number + 1: _NEXT, number - 1: _PREVIOUS}
    return {at: share for at, share in near.items() if 0 <= at < len(chapters) and chapters[at] == chapters[number]}


def _runs(index: Index, numbers: Sequence[int]) -> list[list[int]]:
    """Passages that follow each other in a chapter are quoted as one."""
    runs = groupby(enumerate(numbers), lambda pair: (index.document_of[pair[1]], pair[1] - pair[0]))
    return [[number for _, number in run] for _, run in runs]
