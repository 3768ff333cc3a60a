"""A book as one text, and an author's edits to that text."""

import re
from collections.abc import Iterator

from unfray.messages.marks import marks_of
from unfray.writer.book import Book, Slot
from unfray.writer.downloads import converted
from unfray.writer.manuscript import heading_like


def document_of(book: Book) -> str:
    """As far as it is written: Markdown, or the author's own manuscript with the new chapters in its form."""
    if book.opening is None:
        return markdown_of(book)
    parts = [book.opening]
    for heading, slot in _written(book, _own_headings(book)):
        assert slot is not None
        if parts[-1] and not parts[-1].endswith("\n") and not heading.startswith(("\n", "\r")):
            parts.append("\n" if "heading" not in marks_of(book.written[slot.key]) else "\n\n")
        parts += [heading, book.text(slot)]
    return "".join(parts)


def markdown_of(book: Book) -> str:
    parts = [book.front()]
    for heading, slot in _written(book, book.headings()):
        parts += [heading, book.text(slot).strip("\r\n") if slot else ""]
    return "\n\n".join(filter(None, parts)) + "\n"


def edits_in(book: Book, document: str, *, unsaved: int = 0) -> dict[str, str] | None:
    """The sections whose text an author has changed. None if anything else was changed, such as a heading.

    The document may lack the last `unsaved` sections, which never reached it.
    """
    is_own = book.opening is not None
    rest, front = _plain(document) + "\n", _plain(book.opening or "") if is_own else book.front()
    if not rest.startswith(front):
        return None
    rest, bodies, above = rest.removeprefix(front), list[tuple[Slot | None, str]](), None
    for heading, slot in _own_headings(book) if is_own else book.headings():
        line = rf"(?m)^[^\S\n]*{re.escape(_plain(heading))}[ \t]*$" if heading.strip() else ""
        if found := re.search(line, rest):
            bodies.append((above, rest[: found.start()]))
            rest, above = rest[found.end() :], slot
    bodies.append((above, rest))
    texts = {slot.key: text.strip("\n") + "\n\n" if is_own else text.strip() for slot, text in bodies if slot}
    if any(text.strip() for slot, text in bodies if not slot) or len(book.written.keys() - texts.keys()) > unsaved:
        return None
    last = [slot.key for slot in book.slots if slot.key in book.written][-1:]
    if book.written.keys() - texts.keys() - set(last):
        return None
    held = (slot for slot in book.slots if slot.key in texts)
    return {slot.key: texts[slot.key] for slot in held if _plain(texts[slot.key]) != _plain(book.text(slot))}


def _written(book: Book, headings: Iterator[tuple[str, Slot | None]]) -> Iterator[tuple[str, Slot | None]]:
    """The sections that are written, and the headings above them."""
    above: list[str] = []
    for heading, slot in headings:
        if not slot:
            above.append(heading)
        elif slot.key in book.written:
            yield from ((each, None) for each in above)
            yield heading, slot
            above = []


def _own_headings(book: Book) -> Iterator[tuple[str, Slot | None]]:
    yield from ()


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n").strip()
