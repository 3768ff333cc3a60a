"""How the writer's prompts name a chapter and set out a list."""

import re
from collections.abc import Iterable, Sequence

from unfray.models.tokens import TokenEstimator
from unfray.text import Phrase, terms
from unfray.writer.book import Book, Slot

_CHAPTER = Phrase("chapter {key}", "第{key}章")
_SENTENCE_END = re.compile(r"[。！？；\n]|[.!?;]\s")


def chapter_name(book: Book, slot: Slot) -> str:
    """A chapter without a number goes by its title."""
    return book.say(_CHAPTER, key=slot.key) if slot.key[0].isdecimal() else slot.key


def sentences(text: str) -> list[str]:
    return [each.strip() for each in _SENTENCE_END.split(text) if each.strip()]


def is_named(name: str, text: str) -> bool:
    return place_of(name, text) >= 0


def place_of(name: str, text: str) -> int:
    """Where the text first has the name or a part of it, as "Mara" is of "Mara Voss". Or -1."""
    words = re.split(r"[\s·•]+", name)
    parts = [word for word in words if len(word) > 1 and not word.islower() and terms(word)]
    either = "|".join(map(re.escape, [name, *parts]))
    found = re.search(rf"(?<![A-Za-z])(?:{either})(?![A-Za-z])" if name.isascii() else either, text)
    return found.start() if found else -1


def fitting(lines: Iterable[str], tokens: int, estimator: TokenEstimator) -> list[str]:
    """The first lines that fit. A few that are too long are passed over."""
    kept, misses = [], 0
    for line in lines:
        if (cost := estimator.text(line) + 2) <= tokens:
            kept.append(line)
            tokens -= cost
        elif (misses := misses + 1) > 3:
            break
    return kept


def listed(heading: str, lines: Sequence[str]) -> str:
    return "\n".join([heading, *(f"- {line}" for line in lines)]) if lines else ""
