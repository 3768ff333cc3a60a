"""New chapters in the form of the author's own manuscript: its headings, paragraphs and line ends."""

import re
from collections import Counter
from collections.abc import Iterator

from unfray.messages.marks import marks_of
from unfray.writer.book import Book, Slot
from unfray.writer.manuscript import heading_like

_PARAGRAPH = re.compile(r"([^\S\r\n]*+)\S[^\r\n]*+((?:\r?\n){0,2})")  # its indent, and the gap after it


def own_headings(book: Book) -> Iterator[tuple[str, Slot]]:
    """The author's, verbatim. Only an insertion or a deletion changes the numbers that follow it."""
    own = [(slot, _heading_of(book, slot)) for slot in book.slots if _heading_of(book, slot) is not None]
    sample = next((heading for slot, heading in reversed(own) if slot.entry.numbered), None) or ""
    end = line_end(book)
    number = before = shift = restart = 0
    for slot in book.slots:
        heading, title = _heading_of(book, slot), "" if slot.entry.is_untitled else slot.entry.title
        if heading is None:
            number += slot.entry.numbered
            line = (
                heading_like(sample, number, title)
                if sample and slot.entry.numbered
                else book.name(slot.at, slot.entry)
            )
            below = re.search(r"(?<=\S)\s*\Z", sample) if sample.endswith("\n") else None
            heading = f"{end}{line}{below[0].lstrip(' ') if below else end * 2}"
        elif slot.entry.number is not None and slot.key.isdecimal():
            moved = int(slot.key) - int(marks_of(book.written[slot.key])["first_key"])
            restart = shift if slot.entry.number <= before else restart  # each volume may count from 1
            before, shift, number = slot.entry.number, moved, slot.entry.number + moved - restart
            heading = heading.replace(heading_like(heading, before, title), heading_like(heading, number, title))
        else:
            number += slot.entry.numbered
        yield heading, slot


def as_markdown(heading: str, volume: str) -> str:
    """One of `own_headings`, which may have two lines, and a volume's heading and text above it."""
    rows = [row.strip().lstrip("#").strip(" *") for row in heading.splitlines() if any(map(str.isalnum, row))]
    if len(rows) > 1 and volume and "".join(volume.split())[:3] in "".join(rows[0].split()):
        return "\n\n".join([f"## {rows[0]}", *rows[1:-1], f"### {rows[-1]}"])
    return f"{'###' if volume else '##'} {' '.join(dict.fromkeys(rows))}" if rows else ""


def laid_out(book: Book, text: str) -> str:
    """With the indent that most of the author's paragraphs have, and the gap between them."""
    sample = _sample(book)
    found = _PARAGRAPH.findall(sample)
    indent = Counter(indent for indent, _ in found).most_common(1)[0][0] if found else ""
    end = line_end(book)
    is_spaced = len(found) < 2 or any(gap.count("\n") == 2 for _, gap in found[:-1])
    rows = (indent + row.strip() for row in text.splitlines() if row.strip())
    return (end * (1 + is_spaced)).join(rows) + end


def _heading_of(book: Book, slot: Slot) -> str | None:
    return marks_of(book.written[slot.key]).get("heading") if slot.key in book.written else None


def _sample(book: Book) -> str:
    own = (book.text(slot) for slot in book.slots if _heading_of(book, slot) is not None)
    return next(filter(str.strip, own), "")[:5000]


def line_end(book: Book) -> str:
    return "\r\n" if "\r\n" in _sample(book) else "\n"
