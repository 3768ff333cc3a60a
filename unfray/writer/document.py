"""A book as one text, and an author's edits to that text."""

import re
from collections.abc import Iterable, Iterator

from unfray.text import well_formed
from unfray.writer.book import Book, Slot
from unfray.writer.downloads import Format, converted
from unfray.writer.house_style import as_markdown, line_end, own_headings


def document_of(book: Book) -> str:
    """As far as it is written: Markdown, or the author's own manuscript with the new chapters in its form."""
    if book.opening is None:
        return markdown_of(book)
    parts = [book.opening]
    for heading, slot in _written(book, own_headings(book)):
        assert slot is not None
        if parts[-1].strip("\ufeff") and not parts[-1].endswith(("\n", "\r")):
            parts.append("\n")
        parts += [heading, book.text(slot)]
    return "".join(parts)


def markdown_of(book: Book) -> str:
    parts = [markdown_front(book)]
    for heading, slot in _written(book, markdown_headings(book)):
        parts += [heading, book.text(slot).strip("\r\n") if slot else ""]
    return "\n\n".join(filter(None, parts)) + "\n"


def markdown_front(book: Book) -> str:
    """All that stands before the first chapter. It opens with the title."""
    rows = (book.opening or "").removeprefix("\ufeff").splitlines()
    rest = "\n".join(row for row in rows if row.strip().strip("#*《》= ") not in (book.title, "") or not row.strip())
    return f"{book.front()}\n\n{rest}".strip()


def markdown_headings(book: Book) -> Iterator[tuple[str, Slot | None]]:
    """As `Book.headings`, but in the author's own words where the book is theirs."""
    if book.opening is None:
        return book.headings()
    return ((as_markdown(heading, slot.entry.volume), slot) for heading, slot in own_headings(book))


def download(book: Book, format: Format) -> bytes:
    """An author's own manuscript stays verbatim as text and as Markdown."""
    if book.opening is not None and format in ("md", "txt"):
        return str(well_formed(document_of(book))).encode()
    return converted(book.title, markdown_of(book), format, chinese=book.is_chinese, prose=book.kind == "novel")


def edits_in(book: Book, document: str, *, unsaved: int = 0) -> dict[str, str] | None:
    """The sections whose text an author has changed. None if anything else was changed, such as a heading.

    The document may lack the last `unsaved` sections, which never reached it.
    """
    is_own = book.opening is not None
    rest, front = _plain(document) + "\n", _plain(book.opening or "") if is_own else book.front()
    if not rest.startswith(front):
        return None
    rest, bodies, above = rest.removeprefix(front), list[tuple[Slot | None, str]](), None
    for heading, slot in own_headings(book) if is_own else book.headings():
        line = rf"(?m)^[^\S\n]*{re.escape(_plain(heading))}[ \t]*$" if heading.strip() else ""
        if found := re.search(line, rest):
            bodies.append((above, rest[: found.start()]))
            rest, above = rest[found.end() :], slot
    bodies.append((above, rest))
    texts = {slot.key: text.strip() for slot, text in bodies if slot}
    if is_own:  # its indents and line ends stay
        texts = {slot.key: (text.strip("\n") + "\n").replace("\n", line_end(book)) for slot, text in bodies if slot}
    if any(text.strip() for slot, text in bodies if not slot) or len(book.written.keys() - texts.keys()) > unsaved:
        return None
    if book.written.keys() - texts.keys() - {*[slot.key for slot in book.slots if slot.key in book.written][-1:]}:
        return None
    held = (slot for slot in book.slots if slot.key in texts)
    return {slot.key: texts[slot.key] for slot in held if _plain(texts[slot.key]) != _plain(book.text(slot))}


def _written(book: Book, headings: Iterable[tuple[str, Slot | None]]) -> Iterator[tuple[str, Slot | None]]:
    """The sections that are written, and the headings above them."""
    above: list[str] = []
    for heading, slot in headings:
        if not slot:
            above.append(heading)
        elif slot.key in book.written:
            yield from ((each, None) for each in above)
            yield heading, slot
            above = []


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n").strip()
