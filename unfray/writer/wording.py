"""How the writer's prompts name a chapter and set out a list."""

import re
from collections.abc import Iterable, Sequence

from unfray.models.tokens import TokenEstimator
from unfray.text import Phrase
from unfray.writer.book import Book, Slot

_CHAPTER = Phrase("chapter {key}", "第{key}章")
_SENTENCE_END = re.compile(r"[。！？；\n]|[.!?;]\s")


def chapter_name(book: Book, slot: Slot) -> str:
    """A chapter without a number goes by its title."""
    return book.say(_CHAPTER, key=slot.key) if slot.key[0].isdecimal() else slot.key


def sentences(text: str) -> list[str]:
    return [each.strip() for each in _SENTENCE_END.split(text) if each.strip()]


def is_named(name: str, text: str) -> bool:
    """Whether the text has the name or a part of it, as "Mara" is of "Mara Voss"."""
    parts = [part for part in re.split(r"[\s·•]+", name) if len(part) > 2 * part.isascii() and part.lower() != "the"]
    return any(re.search(rf"(?<![A-Za-z]){re.escape(each)}(?![A-Za-z])", text) for each in [name, *parts] if each in text)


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
