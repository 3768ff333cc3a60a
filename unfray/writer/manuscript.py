"""An author's own book, cut into its chapters without changing a character of it."""

import re
from collections.abc import Container, Mapping
from typing import NamedTuple

from unfray.text import Phrase
from unfray.writer.headings import is_sentence, unwrapped
from unfray.writer.manuscript_chapters import Finder, Role
from unfray.writer.manuscript_lines import Line, lines_of
from unfray.writer.numerals import written_like
from unfray.writer.outline import Section
from unfray.writer.outline_text import entry
from unfray.writer.outline_words import topic_of

_LABEL = Phrase("Chapter {}", "第{}章")
_GAP = Phrase(": ", " ")
_LONGEST_FRONT = 500  # in characters, before a book that opens with its second chapter


class Chapter(NamedTuple):
    entry: Section
    heading: str  # with the blank lines around it, and after a volume's heading and text if these come just before
    text: str


class Manuscript(NamedTuple):
    title: str
    front: str  # all before the first chapter
    chapters: list[Chapter]


def read_manuscript(text: str) -> Manuscript:
    """`front` and each chapter's `heading` and `text` add up to the input. Text without headings is one chapter."""
    lines = lines_of(text)
    roles = Finder(lines).roles()
    heads: list[tuple[Section, int, int]] = []  # each chapter, and where its heading starts and ends
    volume, opening, volume_depth, depth = "", None, 0, 0
    titles = _titles_below(lines, roles)
    for at, line in enumerate(lines):
        if line not in roles:
            continue
        start = max(lines[at - 1].end if at else 0, heads[-1][2] if heads else 0)
        below = titles.get(line)
        name = f"{line.words} {below.words}" if below and below.words != line.words else line.words
        if roles[line] == "volume":
            volume, opening, volume_depth = name, start, line.depth
            continue
        if opening is None and 0 < line.depth <= volume_depth < depth:  # it stands beside the volume
            volume = ""
        depth, volume = line.depth, line.volume or volume
        is_numbered = roles[line] == "chapter" and not (line.rank == "chapter" and line.number == 0)
        title = _title(line, below) if roles[line] == "chapter" else name
        number = line.number if is_numbered and _is_counted(line) else None
        section = Section.model_validate(entry(title, number=number, volume=volume, numbered=is_numbered))
        body = at + (2 if below else 1)
        heads.append(
            (section, start if opening is None else opening, lines[body].start if body < len(lines) else len(text))
        )
        opening = None
    if not heads:
        return _undivided(text, lines)
    if heads[0][0].number == 2 and heads[0][1] > _LONGEST_FRONT:  # the first chapter has no heading
        first = _undivided(text[: heads[0][1]], [line for line in lines if line.start < heads[0][1]])
        heads.insert(0, (first.chapters[0].entry, len(first.front), len(first.front)))
    stops = [*(start for _, start, _ in heads[1:]), len(text)]
    chapters = [
        Chapter(section, text[start:end], text[end:stop])
        for (section, start, end), stop in zip(heads, stops, strict=True)
    ]
    front = heads[0][1]
    return Manuscript(_book_title([line for line in lines[:20] if line.end <= front]), text[:front], chapters)


def heading_like(sample: str, number: int, title: str) -> str:
    """A chapter's heading in the style of another, which may be a `Chapter.heading`. It has a title if that has one."""
    lines, title = lines_of(sample), " ".join(title.split())
    lines = [line for line in lines if line.words]
    if not lines:
        return _numbered(number, title, like=title)
    is_split = len(lines) > 1 and lines[-2].rank in ("chapter", "section", "number") and not _title_in(lines[-2])
    line, below = (lines[-2], lines[-1]) if is_split and not lines[-1].rank else (lines[-1], None)
    written = sample[line.start : (below or line).end].rstrip("\r\n\u2028\u2029").lstrip("\ufeff\f")
    old = unwrapped(below.words) if below else _title_in(line)
    new = title.upper() if old.isupper() and old.isascii() else title
    if line.rank == "unnumbered":
        return written.replace(line.words, _numbered(number, title, like=line.words), 1)
    if not (line.heading and _is_counted(line)):
        return _with_title(written, old, new or _numbered(number, "", like=old))
    label, numeral = line.heading.label, line.heading.numeral
    before, _, after = written.partition(label)
    new_label = written_like(numeral, number).join(label.rsplit(numeral, 1)) if numeral else label
    return (before + new_label + _with_title(after, old, new)).rstrip()


def _numbered(number: int, title: str, *, like: str) -> str:
    label = _LABEL.like(like).format(number if like.isascii() else written_like("一", number))
    return f"{label}{_GAP.like(like)}{title}" if title else label


def _with_title(written: str, old: str, new: str) -> str:
    before, found, after = written.rpartition(old) if old else ("", "", written)
    if not found:
        return written
    return before + new + after if new else before.rstrip(" \t\r\n\u3000:：.-–—《") + after.lstrip("》")


def _is_counted(line: Line) -> bool:
    """Whether it opens with the chapter's number. "## 1984" does not."""
    heading = line.heading
    if not heading or heading.rank != "number":
        return heading is not None
    return (heading.number or 0) < 1000


def _title_in(line: Line) -> str:
    words = line.heading.rest if line.heading and _is_counted(line) else line.words
    return unwrapped(words.removesuffix(".") if not words.endswith("..") else words)


def _title(line: Line, below: Line | None) -> str:
    title = _title_in(line) or (unwrapped(below.words) if below and below.words != line.words else "")
    return title or line.words.rstrip(".、") or line.words


def _titles_below(lines: list[Line], roles: Mapping[Line, Role]) -> dict[Line, Line]:
    """The second line of each heading. Where few chapters have one, it is their first line of prose."""
    found = {
        line: below for at, line in enumerate(lines) if line in roles and (below := _second_line(lines, at, roles))
    }
    chapters = [line for line, role in roles.items() if role == "chapter"]
    if 2 * sum(line in found for line in chapters) >= len(chapters):
        return found
    return {line: below for line, below in found.items() if roles[line] == "volume" or below.words == line.words}


def _second_line(lines: list[Line], at: int, taken: Container[Line]) -> Line | None:
    """The title, where it has a line of its own below the number; or the heading once more."""
    line, *rest = lines[at : at + 3]
    if not rest or rest[0] in taken:
        return None
    below, *after = rest
    if below.words == line.words:
        return below
    is_set_apart = not after or after[0].follows_blank or not below.words.isascii()
    is_title = below.is_bare_title and not below.heading and is_set_apart and bool(after)
    return below if is_title and line.heading and not line.heading.rest else None


def _undivided(text: str, lines: list[Line]) -> Manuscript:
    has_title = len(lines) > 1 and (
        lines[0].depth or _topic(lines[0]) == "title" or re.fullmatch("《.+》", lines[0].words)
    )
    title, start = (_book_title(lines[:1]), lines[1].start) if has_title else ("", 0)
    section = Section.model_validate(entry(_LABEL.like(text[:2000]).format(1)))
    return Manuscript(title, text[:start], [Chapter(section, "", text[start:])])


def _book_title(front: list[Line]) -> str:
    for line in front:
        if _topic(line) == "title":
            return unwrapped(re.split("[:：]", line.words, maxsplit=1)[-1].strip())
    for line in [*(line for line in front if line.depth == 1), *front[:1]]:
        if found := re.match("《([^》]+)》", line.words):
            return found[1]
        is_name = line.depth or (len(line.words) <= 60 and not is_sentence(line.words))
        if line.words and is_name and line.rank in (None, "number") and _topic(line) not in ("contents", "general"):
            return line.words
    return ""


def _topic(line: Line) -> str | None:
    label = re.split("[:：]", line.words)[0].strip()
    return topic_of(label if label.isascii() else "".join(label.split()))  # as in "目　录"
