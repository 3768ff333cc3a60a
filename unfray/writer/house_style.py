"""New chapters in the form of the author's own manuscript: its headings, paragraphs and line ends."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from unfray.messages.marks import marks_of
from unfray.writer.book import Book, Slot
from unfray.writer.manuscript import heading_like
from unfray.writer.manuscript_lines import lines_of
from unfray.writer.memo import memoized
from unfray.writer.numerals import written_like

_PARAGRAPH = re.compile(r"(?m)^([^\S\r\n]*+)\S[^\r\n]*+((?:\r?\n){0,2})")  # its indent, and the gap after it
_FIRST_YEAR = 1000  # "## 1984" is a title


class _Heading(NamedTuple):
    """One of the author's."""

    volume: str  # a volume's heading and text, where they stand just above the chapter's
    own: str
    label: str = ""  # "第二十一章"
    numeral: str = ""
    number: int | None = None

    def with_number(self, number: int | None) -> str:
        if number is None or self.number in (None, number):
            return self.own
        label = written_like(self.numeral, number).join(self.label.rsplit(self.numeral, 1))
        return self.own.replace(self.label, label, 1)


@memoized
def _read(heading: str) -> _Heading:
    lines = lines_of(heading)
    if not lines:
        return _Heading("", heading)
    is_split = len(lines) > 1 and lines[-2].rank not in (None, "volume")  # the title has a line of its own
    line = lines[-2 if is_split else -1]
    cut = line.start if any(each.rank == "volume" or each.depth for each in lines[: lines.index(line)]) else 0
    found = line.heading
    if not found or found.rank == "unnumbered" or (found.rank == "number" and (found.number or 0) >= _FIRST_YEAR):
        return _Heading(heading[:cut], heading[cut:])
    return _Heading(heading[:cut], heading[cut:], found.label, found.numeral, found.number)


def chapter_numbers(book: Book) -> dict[str, int]:
    """The number in each numbered chapter's heading, by its label.

    An author's own may start anywhere, skip, and restart. Only an insertion or a deletion changes those that follow it.
    """
    labels = [label for label in book.labels if label.isdecimal()]
    own: dict[str, tuple[int, int]] = {}  # its place in the manuscript, and its number there
    for label in labels if book.opening is not None else ():
        marks = marks_of(book.written[label]) if label in book.written else {}
        if "heading" in marks and marks["first_key"].isdecimal() and (number := _read(marks["heading"]).number):
            own[label] = int(marks["first_key"]), number
    shown = max([0, *(number - place for place, number in list(own.values())[:1])])
    last_place, last_number, numberless, numbers = 0, shown, 0, {}
    for label in labels:
        shown += 1
        if label in own:
            place, number = own[label]
            skipped = (number - last_number) - (place - last_place)
            deleted = place - last_place - 1 - numberless
            shown = 1 if skipped < 0 and number - deleted <= 1 else max(1, shown + skipped)
            last_place, last_number, numberless = place, number, 0
        elif label in book.written and "heading" in marks_of(book.written[label]):
            numberless += 1
        numbers[label] = shown
    return numbers


def own_headings(book: Book) -> Iterator[tuple[str, Slot]]:
    """The author's, verbatim but for `chapter_numbers`. A volume's heading stays above whichever chapter opens it."""
    own = {slot.key: _read(heading) for slot in book.slots if (heading := _heading_of(book, slot)) is not None}
    sample = next((own[s.key].own for s in reversed(book.slots) if s.key in own and s.entry.numbered), "")
    numbers, end = chapter_numbers(book), line_end(book)
    below = re.search(r"(?<=\S)\s*\Z", sample) if sample.endswith("\n") else None

    def heading_of(slot: Slot) -> str:
        if slot.key in own:
            return own[slot.key].with_number(numbers.get(slot.key))
        title = "" if slot.entry.is_untitled else slot.entry.title
        is_like = sample and slot.key in numbers
        line = heading_like(sample, numbers[slot.key], title) if is_like else book.name(slot.at, slot.entry)
        return f"{end}{line}{below[0].lstrip(' ') if below else end * 2}"

    for volume, run in groupby(book.slots, lambda slot: slot.entry.volume):
        slots = list(run)
        above = {slot.key: own[slot.key].volume for slot in slots if slot.key in own and own[slot.key].volume}
        opener = next((slot.key for slot in slots if slot.key in own), "")
        opening = above.get(opener) or book.volumes.get(volume, "")
        for slot in slots:
            if slot is slots[0] and opening:
                yield opening + heading_of(slot).lstrip("\r\n"), slot
            elif slot.key == opener and opener in above:  # a new chapter has taken its place
                yield end + heading_of(slot), slot
            else:
                yield above.get(slot.key, "") + heading_of(slot), slot


def volumes_above(book: Book, slots: list[Slot]) -> dict[str, str]:
    """The volumes that these chapters of the author's open, each with its heading and text."""
    above = ((slot.entry.volume, _read(_heading_of(book, slot) or "").volume) for slot in slots)
    return {volume: text for volume, text in above if volume and text}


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
