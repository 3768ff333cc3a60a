"""The lines of an author's outline: how each is dressed, and what its words say. None is placed yet."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, cast

from unfray.writer.headings import Heading, is_sentence, read_heading, unwrapped, without_emoji
from unfray.writer.outline_words import KEYS, Topic, topic_of

Form = Literal["heading", "bold", "plain", "item", "text"]  # "text" is never structure: blank, quoted or code
Role = Literal["title", "volume", "chapter", "unnumbered", "section", "background", "cast", "contents", "note"]

PLAIN, _LISTED = 100, 200  # the depths of a line without marks and of a list. A heading's is its number of #
_HASHES = re.compile(r"(#{1,30}+)(?:\s+|(?=[^\x00-\x7f]))")
_BULLET = re.compile(r"[-*+–]\s+|[•·●○▪■◆]\s*|-(?=[一-鿿])")
_DOTTED = re.compile(r"\d{1,3}((?:\.[1-9]\d?){1,5}+)(?! [a-z]|\d)[\s.、:：]*")
_BOLD = re.compile(r"\*\*([^*]+)\*\*|__([^_]+)__|【([^】]+)】")
_MARK = re.compile(r"\{(title|volume|chapter|unnumbered|background|note)\}$")
_RULE = re.compile(r"(?:[-*_=—─]\s?){3,}+")
_ENTITY = re.compile(r"&#(\d{1,7});")


@dataclass(eq=False)
class Line:
    number: int
    raw: str  # as it goes into a summary
    form: Form = "text"
    depth: int = PLAIN
    words: str = ""
    role: Role | None = None
    is_literal: bool = False  # its words are the title, whatever they look like
    is_dotted: bool = False  # numbered as in "2.1"
    cells: dict[str, str] | None = None  # a row of a table, by its columns' names

    @cached_property
    def heading(self) -> Heading | None:
        return None if self.is_literal else read_heading(self.words)

    @cached_property
    def rank(self) -> str | None:
        """That of its label, unless the label only opens a sentence."""
        if not self.heading:
            return None
        is_title = self.form == "heading" and self.heading.rank == "chapter" and not self.heading.is_range
        is_clear = is_title or self.heading.rank == "number"
        return self.heading.rank if is_clear or not self.heading.runs_on else None

    @cached_property
    def ordinal(self) -> int | None:
        return self.heading.number if self.heading else None

    @property
    def has_bare_number(self) -> bool:
        """As "3 The Storm" has, but also "1984" and "7 Days"."""
        heading = self.heading
        return bool(heading and heading.label == heading.numeral and not heading.gap.strip())

    @cached_property
    def labelled(self) -> tuple[str, str]:
        """What stands before a colon, without a number, and what stands after it."""
        words = self.heading.rest if self.heading and self.rank == "number" else self.words
        label, *rest = re.split("[:：]", words, maxsplit=1)
        return label.strip(), "".join(rest).strip()

    @cached_property
    def topic(self) -> Topic | None:
        return None if self.is_literal or self.form == "text" else topic_of(self.labelled[0])


def rows_of(text: str) -> list[str]:
    return [row.rstrip() for row in re.split("\r\n|[\n\r\v\u2028\u2029]", text.removeprefix("\ufeff"))]


def lines_of(text: str) -> list[Line]:
    rows = rows_of(text)
    lines: list[Line] = []
    at = 0
    unclosed = set()
    above = Line(0, "")  # the last heading or label
    while at < len(rows):
        row, stop = rows[at].strip(), at + 1
        if (fence := row[:3]) in ("```", "~~~") and fence not in unclosed:
            end = next((end for end in range(stop, len(rows)) if rows[end].strip().startswith(fence)), None)
            if end is None:
                unclosed.add(fence)
            stop = (end or at) + 1
            lines += [Line(number + 1, rows[number]) for number in range(at, stop)]
        elif _opens_table(rows[at : at + 2]):
            stop = next((end for end in range(stop, len(rows)) if _bar(row) not in rows[end]), len(rows))
            lines += _table(at + 1, rows[at:stop], above)
        elif _RULE.fullmatch(row):
            if lines and _is_underlined(lines[-2:], row):
                lines[-1].form, lines[-1].depth = "heading", 1 if row[0] == "=" else 2
        else:
            lines.append(line := line_of(at + 1, rows[at]))
            above = (
                line
                if line.form == "heading" or line.rank == "chapter" or (line.topic and not line.labelled[1])
                else above
            )
        at = stop
    return lines


def line_of(number: int, row: str) -> Line:
    words = row.strip(" \t\u3000\xa0\ufeff\u200b")
    if not words or words.startswith(">"):
        return Line(number, words[1:].removeprefix(" "))
    line = Line(number, row, "plain")
    indent = len(row[: len(row) - len(row.lstrip())].expandtabs(4))
    if found := _HASHES.match(words):
        words = words[found.end() :]
        if words.rstrip("#").endswith(" "):
            words = words.rstrip("#").rstrip()
        line.form, line.depth, line.raw = "heading", len(found[1]), words
    elif found := _BULLET.match(words):
        words = words[found.end() :]
        line.form, line.depth = "item", _LISTED + 10 * indent + 7
    if mark := _MARK.search(words):
        line.role, line.is_literal = cast(Role, mark[1]), line.form == "heading"
        line.raw = words = words[: mark.start()].strip()
    elif line.form == "heading" and words.startswith("§"):
        line.role, line.is_literal, words = "section", True, words[1:].strip()
    if line.is_literal:
        line.words = words
        return line
    if line.form == "plain" and _BOLD.fullmatch(words.rstrip(":：")):
        line.form = "bold"
    words = without_emoji(_undressed(without_emoji(words)))
    if found := _DOTTED.match(words):
        words, line.is_dotted = words[found.end() :] or words, True
        if line.form in ("plain", "bold"):
            line.form, line.depth = "item", _LISTED + 10 * indent + found[1].count(".")
    line.words = words
    if line.form == "plain" and (heading := line.heading) and heading.rank == "number":
        if heading.label[0] in "(（" or "①" <= heading.label <= "⑳":
            line.form, line.depth = "item", _LISTED + 10 * indent + 6
        elif heading.numeral.isdecimal() and (
            heading.label != heading.numeral or heading.number == 0 or _is_low(heading)
        ):
            line.form, line.depth = "item", _LISTED + 10 * indent
        elif heading.label != heading.numeral or not heading.rest:
            line.form = "bold"  # 一、 and II. stand above a list
    return line


def _is_low(heading: Heading) -> bool:
    """A bare "3 The Storm" is an entry, but "1912 was cold" and "3 men drown" are not."""
    return (heading.number or 0) < 200 and not heading.rest[:1].islower() and not heading.rest[:1].isdecimal()


def _undressed(words: str) -> str:
    """Without bold. Where a title in bold is followed by its summary, a colon takes the place of the marks."""
    if found := _BOLD.match(words):
        inside, after = found[found.lastindex or 0].strip(), words[found.end() :]
        heading = read_heading(inside)
        is_joined = (
            inside.endswith((":", "：")) or after.lstrip()[:1] in "（(:：-–—,，" or (heading and not heading.rest)
        )
        words = (
            f"{inside}{' ' * bool(heading and after[:1].isalnum())}{after}"
            if is_joined
            else f"{inside}: {after.strip()}"
        )
    if len(words) > 2 and words[0] == words[-1] in "*_" and words[0] not in words[1:-1]:
        words = words[1:-1]
    return words.replace("**", "").strip()


def _is_underlined(last: list[Line], rule: str) -> bool:
    *before, line = last
    is_title = line.form == "plain" and len(line.words) < 80 and not is_sentence(line.words)
    return is_title and (
        rule[0] == "=" or (rule[0] == "-" and bool(before) and not before[0].raw and not line.labelled[1])
    )


# Tables


def _bar(row: str) -> str:
    return next((bar for bar in "|\t,;" if bar in row.strip()), "|")


def _cells(row: str, bar: str) -> list[str]:
    if bar == "|":
        cells = re.split(r"(?<!\\)\|", row.strip().removeprefix("|").removesuffix("|"))
    else:
        cells = next(csv.reader([row], delimiter=bar)) if len(row) < csv.field_size_limit() else row.split(bar)
    return [cell.replace("**", "").replace("\\|", "|").replace("<br>", " ").strip() for cell in cells]


def _is_ruler(row: str) -> bool:
    return "|" in row and "-" in row and not row.strip("|-: \t")


def _opens_table(rows: list[str]) -> bool:
    """One of Markdown, or one from a spreadsheet, with tabs or commas."""
    if len(rows) < 2 or rows[0].lstrip().startswith((">", "#")) or _bar(rows[0].strip()) not in rows[0].strip():
        return False
    names = _cells(rows[0], _bar(rows[0]))
    return ("|" in rows[0] and _is_ruler(rows[1])) or bool(
        _column(names, "number", "title") and _column(names, "summary")
    )


def _column(names: list[str], *fields: str) -> str | None:
    return next((name for field in fields for name in names if re.fullmatch(KEYS[field], name.lower())), None)


def _table(first: int, rows: list[str], above: Line) -> Iterator[Line]:
    """A table of chapters becomes their headings and notes. Any other stays as it is."""
    bar = _bar(rows[0])
    names = _cells(rows[0], bar)
    names = [f"{name} {at + 1}" if name in names[:at] else name for at, name in enumerate(names)]
    body = [(number, _cells(row, bar)) for number, row in enumerate(rows[1:], first + 1) if not _is_ruler(row)]
    tables = {
        number: dict(zip([*names, *map(str, range(len(names) + 1, len(cells) + 1))], cells, strict=False))
        for number, cells in body
    }
    numbers, titles, volumes = (_column(names, field) for field in ("number", "title", "volume"))
    names_chapters = any(re.match("(?i)章|回目|chapter", name) for name in names[:2])
    if above.topic in ("cast", "story", "general") or above.rank == "chapter" or above.role == "chapter":
        is_of_chapters = names_chapters and bool(titles) and above.rank != "chapter"
    else:
        is_of_chapters = bool(numbers or (titles and titles != _column(names, "name")))
    if not is_of_chapters:
        yield from (Line(number, row, cells=tables.get(number, {})) for number, row in enumerate(rows, first))
        return
    volume = ""
    for place, (number, cells) in enumerate(tables.items(), 1):
        if (named := cells.pop(volumes or "\n", "")) and named != volume:
            volume = named
            yield Line(number, named, "plain", PLAIN, named, "volume")
        label, title = cells.pop(numbers or "\n", ""), cells.pop(titles or "\n", "")
        heading = read_heading(label or title)
        if heading and heading.rank == "number" and label:
            label = (
                f"Chapter {heading.number} {heading.rest}"
                if label.isascii()
                else f"第{heading.number}章 {heading.rest}"
            )
        elif not heading and (label or title):
            label = f"Chapter {place}: {label}"
        words = f"{label.strip()} {title}".strip()
        yield Line(number, words, "bold" if words else "text", PLAIN, words)
        summary = cells.pop(_column(list(cells), "summary") or "\n", "")
        notes = [summary, *(f"{name}: {cell}" for name, cell in cells.items() if cell)]
        yield from (Line(number, note) for note in notes if note)


# Titles


def title_and_summary(line: Line) -> tuple[str, str]:
    """The title of an entry without its number, and what follows it in the line."""
    if line.is_literal:
        return line.words, ""
    heading = line.heading if line.rank or line.role == "chapter" else None
    if not heading or (line.has_bare_number and line.role == "section" and line.form != "item"):
        title, summary = _split(line.words, line.form)
        return (title, summary) if title else (_opening(line.words), line.words)
    title, summary = _split(heading.rest, line.form)
    if heading.rank in ("volume", "unnumbered"):
        return (
            line.words[: line.words.index(title, len(heading.label)) + len(title)] if title else heading.label
        ), summary
    if not title and heading.rank == "number" and summary:
        return _opening(summary), summary
    return unwrapped(title) or heading.label, summary


def _split(words: str, form: Form) -> tuple[str, str]:
    """A title and a summary. The title is empty if the words are all one sentence."""
    is_prose = is_sentence(words) or len(words) > (120 if words.isascii() else 40)
    cuts = [r": |：|(?<=[一-鿿]):| [-–—|]{1,2} |——|\t"] if is_prose or form in ("plain", "item") else []
    cuts += [
        r"(?=[(（][^()（）]{0,12}\d[^()（）]{0,12}[)）])" if not words.isascii() else r" (?=\([\d,~ ]{1,9}words\))"
    ]
    if is_prose:
        cuts += [r"(?<=[一-鿿》])\s|(?<=》)|。(?=.)|(?<!\b[DMS][rst])(?<!Mrs)\. |(?=（)| (?=\()"]
    for cut in cuts:
        title, *rest = re.split(cut, words[:400], maxsplit=1)
        if (
            rest
            and title.strip()
            and len(title) <= (80 if title.isascii() else 30)
            and not (is_prose and "，" in title)
        ):
            return title.strip(), (rest[0] + words[400:]).strip()
    is_short = len(words.split()) <= 3 if words.isascii() else len(words) <= 5
    if is_prose and (form != "heading" or len(words) > 200):
        return (words.rstrip(".。;；"), "") if is_short and len(words) < 40 else ("", words)
    return words.rstrip(":："), ""


def _opening(sentence: str) -> str:
    """A title for an entry that has only a summary."""
    clause = re.split("[，。；,.;]", sentence, maxsplit=1)[0] or sentence
    return " ".join(clause.split()[:8])[:60] if clause.isascii() else clause[:20]


def unescaped(text: str) -> str:
    """With each `&#10;` as its character."""

    def character(found: re.Match[str]) -> str:
        code = int(found[1])
        return chr(code) if code < 0xD800 or 0xE000 <= code < 0x110000 else found[0]

    return _ENTITY.sub(character, text)
