"""An author's outline, from its text. Every line ends up somewhere, or the outline is refused with that line."""

import re
from collections.abc import Mapping, Sequence
from textwrap import dedent
from typing import Any

from unfray.errors import InputError
from unfray.text import one_line
from unfray.writer.headings import unwrapped
from unfray.writer.outline_cast import read_cast
from unfray.writer.outline_lines import Line, Role, lines_of, title_and_summary, unescaped
from unfray.writer.outline_roles import CHAPTERS, Placing, looks_like_novel
from unfray.writer.outline_words import topic_of

MAX_LINES = 50_000


class UnclearOutline(InputError):
    """Code cannot tell what some lines of an outline are. `lines` holds their numbers, counted from 1."""

    def __init__(self, message: str, lines: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.lines = list(lines)


def entry(title: str, summary: str = "", **fields: Any) -> dict[str, Any]:
    """A section with all of its fields, which `Section` takes as it is."""
    return {"number": None, "title": title, "summary": summary, "volume": "", "numbered": True, "sections": []} | fields


def without_fence(text: str) -> str:
    """Without a code fence around all of it, as when it was copied from a chat. Its lines keep their numbers."""
    opening = re.match(r"(\s*+)```\w*+", text)
    if opening and text.count("```") == 2 and text.rstrip().endswith("```"):
        return opening[1] + text.rstrip()[opening.end() : -3]
    return text


def read_text(text: str, kind: str | None, roles: Mapping[int, Role] | None = None) -> dict[str, Any]:
    """The fields of an `Outline`. `roles` settles lines, by their numbers."""
    if text.count("\n") > MAX_LINES:
        raise InputError(f"The outline cannot be read: it has more than {MAX_LINES:,} lines.")
    lines = lines_of(text)
    for line in lines:
        if roles and line.number in roles and line.words:
            line.role = roles[line.number]
    is_novel = kind == "novel" if kind else looks_like_novel(lines)
    doubts = Placing(lines, is_novel=is_novel).place()
    if not any(line.role in CHAPTERS for line in lines):
        open_lines = [line for line in lines if line.words and not line.role]
        advice = "Give each chapter a heading, such as '## The storm'"
        if not open_lines:
            raise UnclearOutline(f"The outline cannot be read: it names no chapter. {advice}.")
        raise _unclear(open_lines, f"is in no chapter, and the outline names none. {advice}")
    if doubts:
        raise _unclear([doubt.line for doubt in doubts], doubts[0].cause)
    return _assembled(lines)


def _unclear(lines: list[Line], cause: str) -> UnclearOutline:
    where = f'line {lines[0].number}, "{one_line(lines[0].words, 60)}",'
    return UnclearOutline(f"The outline cannot be read: {where} {cause}.", [line.number for line in lines])


def _assembled(lines: list[Line]) -> dict[str, Any]:
    blocks: list[tuple[Line, list[Line]]] = [(Line(0, "", role="contents"), [])]
    for line in lines:
        if line.role in (None, "note"):
            blocks[-1][1].append(line)
        else:
            blocks.append((line, []))

    title, background, people, chapters = "", [], [], []
    volume: Line | None = None
    volume_depth = None  # that of its chapters
    unused: list[str] = []  # the heading of a volume that has neither chapters nor notes so far
    path: list[tuple[int, dict[str, Any]]] = []
    for head, body in blocks:
        notes = _text(body)
        if head.role == "title" and not title:
            title = _book_title(head)
            background.append(notes)
        elif head.role == "volume":
            background += unused
            volume, volume_depth = head, None
            name, said = title_and_summary(head)
            unused = [] if said or notes else [name]
            background.append(_joined(name, said, notes) if said or notes else "")
        elif head.role == "cast":
            named, others = read_cast(head, body)
            people += [{key: unescaped(words) for key, words in person.items()} for person in named]
            background.append(_joined(*others))
        elif head.role in CHAPTERS or (head.role == "section" and path):
            section = _section(head, body)
            if head.role == "section":
                path = path[:1] + [step for step in path[1:] if step[0] < head.depth]
                path[-1][1]["sections"].append(section)
                path.append((head.depth, section))
                continue
            if volume and head.depth <= volume.depth and _leaves(head, volume, volume_depth):
                volume = None
            if volume:
                section["volume"], volume_depth, unused = unescaped(title_and_summary(volume)[0]), head.depth, []
            chapters.append(section)
            path = [(0, section)]
        else:
            background.append(_joined(head.labelled[1] if head.role == "contents" else head.words, notes))
    whole = unescaped("\n\n".join(filter(None, background + unused)))
    return {"title": unescaped(title), "background": whole, "characters": people, "chapters": chapters}


def _leaves(chapter: Line, volume: Line, depth_of_chapters: int | None) -> bool:
    """Whether a chapter stands beside the volume above it, as an epilogue may."""
    return depth_of_chapters is not None and chapter.depth < depth_of_chapters and chapter.form == volume.form


def _section(head: Line, body: list[Line]) -> dict[str, Any]:
    title, said = title_and_summary(head)
    named = next((line for line in body if line.raw), None)
    if head.heading and title == head.heading.label and named and named.topic == "title" and named.labelled[1]:
        title, body = unwrapped(named.labelled[1]), [line for line in body if line is not named]
    number = head.ordinal if head.role == "chapter" and head.rank not in ("volume", "unnumbered") else None
    summary = unescaped(_joined(said, _text(body)))
    return entry(unescaped(title) or "…", summary, number=number, numbered=head.role != "unnumbered")


def _book_title(line: Line) -> str:
    """Without what calls it an outline, as in "《雾港》大纲"."""
    if line.is_literal:
        return line.words
    words = line.labelled[1] if line.topic == "title" and line.labelled[1] else line.words
    found = re.fullmatch("《([^》]+)》(.*)", words)
    return found[1] if found and topic_of(found[2]) == "contents" else unwrapped(words)


def _text(lines: list[Line]) -> str:
    return dedent("\n".join(line.raw for line in lines)).strip()


def _joined(*lines: str) -> str:
    return "\n".join(filter(None, lines))
