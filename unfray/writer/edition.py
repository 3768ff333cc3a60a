"""A book's HTML, made ready for a format that has a title page and a table of contents of its own."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from bs4 import BeautifulSoup, Tag

from unfray.text import Phrase
from unfray.writer.markdown import anchor

HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_BLOCKS = (*HEADINGS, "p", "ul", "ol", "pre", "table", "blockquote", "hr")
_CONTENTS = Phrase("Contents", "目录")


class Entry(NamedTuple):
    """Of the table of contents."""

    level: int  # from 1, and at most one deeper than the entry before it
    id: str
    words: str


class Edition(NamedTuple):
    title: str
    blocks: list[Tag]  # without the title. Each heading has an id, and each link leads to one or to the web
    contents: list[Entry]
    chinese: bool
    prose: bool

    @classmethod
    def of(cls, title: str, page: BeautifulSoup, *, chinese: bool, prose: bool) -> "Edition":
        blocks = blocks_in(page)
        if blocks and blocks[0].name == "h1":
            own = blocks.pop(0).get_text()
            title = title or own
        if len(blocks) > 1 and blocks[0].get_text() in _CONTENTS and blocks[1].select("li > a[href^='#']"):
            del blocks[:2]
        ids: dict[str, str] = {}
        contents: list[Entry] = []
        above: list[str] = []  # the tags of the headings that are open
        for number, heading in enumerate((block for block in blocks if block.name in HEADINGS), 1):
            heading["id"] = name = f"heading_{number}"
            ids.setdefault(anchor(heading.get_text()), name)
            above = [*(tag for tag in above if tag < heading.name), heading.name]
            if len(above) <= 3 and heading.get_text().strip():
                contents.append(
                    Entry(min(len(above), contents[-1].level + 1 if contents else 1), name, heading.get_text())
                )
        for link in page.find_all("a"):
            address = str(link["href"])
            if address.startswith("#") and (target := ids.get(unquote(address[1:]))):
                link["href"] = f"#{target}"
            elif not re.match("(?i)https?://[^/]|mailto:", address):
                link.unwrap()
        return cls(title or ("无题" if chinese else "Untitled"), blocks, contents, chinese, prose)

    @property
    def language(self) -> str:
        return "zh-CN" if self.chinese else "en"

    @property
    def contents_title(self) -> str:
        return _CONTENTS.zh if self.chinese else _CONTENTS.en


def blocks_in(parent: Tag) -> list[Tag]:
    """Its children. The bare text of a list's item is put into a paragraph."""
    blocks: list[Tag] = []
    paragraph = None
    for child in list(parent.children):
        if isinstance(child, Tag) and child.name in _BLOCKS:
            blocks.append(child)
            paragraph = None
        elif paragraph is not None:
            paragraph.append(child)
        elif isinstance(child, Tag) or child.get_text().strip():
            blocks.append(paragraph := child.wrap(Tag(name="p")))
    return blocks
