"""A book as a file to download. Every format is made from the HTML that the page shows."""

import re
from collections.abc import Iterator
from typing import Literal

from bs4 import BeautifulSoup, Tag

from unfray.errors import InputError
from unfray.text import well_formed
from unfray.writer import markdown
from unfray.writer import prose as novel
from unfray.writer.edition import Edition, blocks_in
from unfray.writer.epub import as_epub

Format = Literal["md", "txt", "docx", "epub"]

MEDIA_TYPES: dict[Format, str] = {
    "md": "text/markdown; charset=utf-8",
    "txt": "text/plain; charset=utf-8",
    "docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    "epub": "application/epub+zip",
}

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ufeff\ufffe\uffff]")


def section_html(text: str, *, prose: bool) -> str:
    """Safe to show: raw HTML is text, and an image is a link."""
    render = novel.as_html if prose else markdown.as_html
    return _CONTROLS.sub("", render(_clean(text)))  # again, for Markdown can spell one as `&#12;`


def converted(title: str, document: str, format: Format, *, chinese: bool, prose: bool) -> bytes:
    """`document` is the book's Markdown. With `prose` it is a novel's, in which each line is a paragraph."""
    if format not in MEDIA_TYPES:
        raise InputError(f"There is no format {format!r}. Choose one of {', '.join(MEDIA_TYPES)}.")
    if format == "md":
        return (novel.as_markdown(_clean(document)) if prose else well_formed(document)).encode()
    page = BeautifulSoup(section_html(document, prose=prose), "html.parser")
    if format == "txt":
        return ("\n\n".join(_plain(page)) + "\n").encode()
    edition = Edition.of(" ".join(_clean(title).split()), page, chinese=chinese, prose=prose)
    if format == "epub":
        return as_epub(edition)
    from unfray.writer.word_file import as_docx  # python-docx is slow to import

    return as_docx(edition)


def _clean(text: str) -> str:
    return _CONTROLS.sub("", re.sub("\r\n?|[\v\f\x85\u2028\u2029]", "\n", well_formed(text)))


def _plain(parent: Tag) -> Iterator[str]:
    """Each block as plain text."""
    for block in blocks_in(parent):
        if block.name in ("ul", "ol"):
            items = enumerate(block.find_all("li", recursive=False), int(str(block.get("start", "1"))))
            yield "\n".join(_item(f"{number}. " if block.name == "ol" else "- ", item) for number, item in items)
        elif block.name == "table":
            yield "\n".join("\t".join(map(_words, row.find_all(["th", "td"]))) for row in block.find_all("tr"))
        elif block.name == "blockquote":
            yield from _plain(block)
        else:
            yield "* * *" if block.name == "hr" else _words(block).strip("\n")


def _item(marker: str, item: Tag) -> str:
    return marker + "\n".join(_plain(item)).replace("\n", "\n" + " " * len(marker))


def _words(block: Tag) -> str:
    for link in block.find_all("a"):
        if (address := str(link["href"])) != link.get_text() and not address.startswith("#"):
            link.append(f" ({address})")
    return block.get_text()
