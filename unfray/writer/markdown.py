"""A section's Markdown: code writes the titles, so the model's own headings are dropped or moved below them."""

import re
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

from unfray.text import mask_code, one_line
from unfray.writer.remarks import without_remarks

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")
_GONE = "\n"  # in the place of a line that was joined to the one above
_CHAPTER = re.compile(
    r"(?i)(chapter|part) (\d+|[ivx]+|one|two|three|four|five)\b"
    r"|第[\d一二三四五六七八九十百零]+([章节回]|部分)([\s:：]|$)"
)


def literal(title: str) -> str:
    """One line that Markdown shows as it is."""
    return re.sub(r"([\\\[\]<>*#])", r"\\\1", one_line(title, 200))


def anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def as_html(document: str) -> str:
    """With raw HTML as text and images as links, so that a converter has nothing to fetch."""
    return str(_PARSER.render(document))


def tidied(text: str, title: str, level: int) -> str:
    """A body for a heading of this level. Code fences are untouched, but for closing one that was left open."""
    text = without_remarks(text, title)
    if wrapped := re.fullmatch(r"(?s)\s*(`{3,})(?:markdown|md)\n(.*)\n\1\s*", text):
        text = without_remarks(wrapped[2], title)
    lines = _without_title(text, title)
    tokens = _PARSER.parse("\n".join(lines))
    found = [
        (t.map, int(t.tag[1]), after.content) for t, after in pairwise(tokens) if t.type == "heading_open" and t.map
    ]
    shift = level + 1 - min((depth for _, depth, _ in found), default=0)
    if tokens and _is_open_fence(tokens[-1]):
        lines.append(tokens[-1].markup)
    for (start, stop), depth, words in reversed(found):
        lead = lines[start][: lines[start].find("#")] if stop == start + 1 else ""  # of a quotation or a list
        is_rule = stop > start + 1 and depth == 2 and re.search(r"[.!?。！？”\"]$", words)  # prose, then a scene break
        heading = f"{lead}{'#' * min(6, depth + shift)} {one_line(words, 500)}"
        lines[start:stop] = [f"{words}\n\n---" if is_rule else heading] + [_GONE] * (stop - start - 1)
    return "\n".join(line for line in lines if line != _GONE).strip()


def _without_title(text: str, title: str) -> list[str]:
    lines = re.split(r"\r\n?|\n", text.strip())
    alone = len(re.findall("(?m)^# ", mask_code(text))) == 1
    at = 0
    while at < len(lines) and (not lines[at].strip() or _is_title(lines[at], title, alone=alone)):
        underlined = at + 1 < len(lines) and re.fullmatch(r"=+|-+", lines[at + 1].strip())
        at += 2 if underlined else 1
    return lines[at:]


def _is_open_fence(token: Token) -> bool:
    if token.type != "fence" or not token.map:
        return False
    start, stop = token.map
    inside = re.findall(r".*\n|.+", token.content)  # splitlines would also break at a form feed, as Markdown does not
    return stop - start < len(inside) + 2


def _is_title(line: str, title: str, *, alone: bool) -> bool:
    words = line.strip("#*_《》 \t")
    if len(words) > len(title) + 30:
        return False
    dressed = line.lstrip().startswith(("#", "**"))
    names_chapter = _CHAPTER.match(words) and (dressed or not re.search('[.。!！?？，,…:：”"]$', words))
    if names_chapter or (alone and line.startswith("# ")):
        return True
    bare = re.sub(r"^[\d.、\s]+|[\W_]", "", words).casefold()
    return bool(bare) and bare == re.sub(r"[\W_]", "", title).casefold()
