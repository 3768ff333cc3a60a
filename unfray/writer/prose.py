"""A novel's text as its author meant it: a line is a paragraph, and little of it is Markdown."""

import re
import unicodedata
from collections.abc import Iterator
from html import escape
from itertools import groupby, pairwise
from typing import NamedTuple

_HEADING = re.compile(r"(#{1,6}+)[ \t]++(?=\S)")
_ENDS_SENTENCE = tuple('。！？…”」』.!?"’:：—）)')
_NARROWEST, _WIDEST = 40, 132  # the columns at which text may be hard-wrapped
# Speech comes first, so that its stars stay: they are as often a curse or a gesture as they are emphasis.
_SPEECH_OR_EMPHASIS = re.compile(
    r"“[^“”]*+”|「[^「」]*+」|\"[^\"]*+\""
    r"|(?<![\w*\\])(?:\*\*(?P<strong>\w[^*]*+)(?<!\s)\*\*|([*_])(?P<em>[A-Za-z][^*_]*+)(?<!\s)\2)(?![\w*])"
)


class Block(NamedTuple):
    tag: str  # p, blockquote, hr, or h1 to h6
    text: str


def as_html(text: str) -> str:
    return "".join(f"{_html(block)}\n" for block in _blocks(text))


def as_markdown(text: str) -> str:
    """Markdown that any reader shows as `as_html` does."""
    return "\n\n".join(map(_markdown, _blocks(text))) + "\n"


def _blocks(text: str) -> Iterator[Block]:
    for is_heading, group in groupby(text.split("\n"), lambda row: bool(_HEADING.match(row))):
        if is_heading:
            yield from (Block(f"h{len(row) - len(row.lstrip('#'))}", row.lstrip("#").strip()) for row in group)
            continue
        for paragraph in _paragraphs([row.rstrip() for row in group]):
            if len(paragraph) > 2 and not paragraph.strip("-"):
                yield Block("hr", "")
            elif paragraph.startswith("> "):
                yield Block("blockquote", paragraph[2:].strip())
            elif paragraph != ">":
                yield Block("p", paragraph)


def _paragraphs(rows: list[str]) -> list[str]:
    if not (width := _wrapping_width(rows)):
        return [row.strip() for row in rows if row]
    paragraphs: list[list[str]] = []
    for above, row in pairwise(["", *rows]):
        if not row:
            continue
        is_indented = _indent(row) > _indent(above)
        had_room = _width(above) + _width(row.split()[0] if row.isascii() else "字字") < 0.8 * width
        if not above or is_indented or had_room or (_indent(row) and row[0] == "\u3000"):
            paragraphs.append([row.strip()])
        else:
            is_unspaced = _is_wide(above[-1]) or _is_wide(row.strip()[0])
            paragraphs[-1].append(row.strip() if is_unspaced else f" {row.strip()}")
    return ["".join(parts) for parts in paragraphs]


def _wrapping_width(rows: list[str]) -> int | None:
    """The width of hard-wrapped text, most of whose lines break at that width and within a sentence."""
    continued = [row for row, below in pairwise(rows) if row and below]
    if len(continued) < 2 or any(len(row) > _WIDEST for row in continued):
        return None
    width = max(map(_width, continued))
    broken = sum(_width(row) >= 0.8 * width and not row.endswith(_ENDS_SENTENCE) for row in continued)
    return width if _NARROWEST <= width <= _WIDEST and broken >= max(2, 0.4 * len(continued)) else None


def _indent(row: str) -> int:
    return len(row) - len(row.lstrip())


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in "WF"


def _width(row: str) -> int:
    return len(row) if row.isascii() else len(row) + sum(map(_is_wide, row))


def _spans(text: str) -> Iterator[tuple[str, str]]:
    """Stretches of a paragraph, each with the tag of its emphasis or with none."""
    at = 0
    for found in _SPEECH_OR_EMPHASIS.finditer(text):
        if tag := found.lastgroup:
            yield from (("", text[at : found.start()]), (tag, found[tag]))
            at = found.end()
    yield "", text[at:]


def _html(block: Block) -> str:
    if block.tag == "hr":
        return "<hr />"
    if block.tag.startswith("h"):
        words = re.sub(r"\\([\\\[\]<>*#])", r"\1", block.text)  # as `literal` wrote them
        return f"<{block.tag}>{escape(words, quote=False)}</{block.tag}>"
    spans = ((tag, escape(words, quote=False)) for tag, words in _spans(block.text))
    paragraph = "<p>" + "".join(f"<{tag}>{words}</{tag}>" if tag else words for tag, words in spans) + "</p>"
    return paragraph if block.tag == "p" else f"<blockquote>{paragraph}</blockquote>"


def _markdown(block: Block) -> str:
    if block.tag == "hr":
        return "---"
    if block.tag.startswith("h"):
        return f"{'#' * int(block.tag[1])} {block.text}"
    marks = {"": "", "em": "*", "strong": "**"}
    spans = (
        (marks[tag], re.sub(r"[\\*_`<\[~]|&(?=#?\w{1,32};)", r"\\\g<0>", words)) for tag, words in _spans(block.text)
    )
    text = "".join(mark + words + mark for mark, words in spans)
    text = re.sub(r"^(\d{1,9}(?=[.)](?:\s|$))|(?=[-+>#]))", r"\1\\", text)
    return text if block.tag == "p" else f"> {text}"
