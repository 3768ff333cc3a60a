"""The lines of a manuscript, and which of them look like headings."""

import re
from dataclasses import dataclass

from unfray.writer.headings import SEPARATORS, Heading, is_sentence, read_heading, unwrapped, without_emoji

_LONGEST = 120  # of a line that may be a heading
_ORNAMENTS = " \t\u3000\xa0\ufeff\u200b*_=~-–—☆★◆◇●○■□§·、"
_PUNCTUATION = re.compile(r"[，。；：！？…“”「」\",;:!?]|\.$|—$")


@dataclass(eq=False)
class Line:
    """One that is not blank."""

    start: int
    end: int  # after its line break, and after its underline if it has one
    words: str  # without marks of Markdown and ornaments. Empty if it cannot be a heading
    depth: int = 0  # as a heading of Markdown
    is_bold: bool = False
    is_indented: bool = False
    follows_blank: bool = True
    heading: Heading | None = None
    volume: str = ""  # that stands before a chapter's label in the same line

    @property
    def rank(self) -> str | None:
        """That of its label, unless the line reads as prose."""
        if not self.heading or self.depth or self.is_bold:
            return self.heading.rank if self.heading else None
        rest = self.heading.rest
        is_prose = is_sentence(rest) and not (rest.isascii() and is_in_title_case(rest))
        return None if self.heading.runs_on or is_prose or "。" in rest + self.heading.gap else self.heading.rank

    @property
    def number(self) -> int | None:
        return self.heading.number if self.heading else None

    @property
    def is_bare_title(self) -> bool:
        """Whether it is a few words that make no sentence."""
        words = self.words
        is_short = len(words.split()) <= 10 and is_in_title_case(words) if words.isascii() else len(words) <= 20
        return bool(words) and is_short and not _PUNCTUATION.search(words) and (words[0].isalnum() or words[0] == "《")


def is_in_title_case(words: str) -> bool:
    return not words[:1].islower() and not any(word[0].islower() and len(word) > 4 for word in words.split())


def lines_of(text: str) -> list[Line]:
    lines: list[Line] = []
    follows_blank, in_code = True, False
    has_code = text.count("```") % 2 == 0
    for found in re.finditer(r"([^\r\n\u2028\u2029]*+)(?:\r\n|[\r\n\u2028\u2029]|\Z)", text):
        row = found[1].strip().strip("\ufeff")
        if row and not follows_blank and _underlines(row, lines[-1]):
            lines[-1].end, lines[-1].depth = found.end(), 1 if row[0] == "=" else 2
        elif row:
            line = Line(found.start(), found.end(), "", follows_blank=follows_blank)
            line.is_indented = found[1].lstrip("\f")[0].isspace()
            in_code ^= has_code and row.startswith("```")
            if len(row) <= _LONGEST and not in_code:
                _read_words(line, row)
            lines.append(line)
        follows_blank = not row
    return lines


def _underlines(row: str, above: Line) -> bool:
    is_rule = len(row) > 2 and (not row.strip("=") or not row.strip("-"))
    return is_rule and above.follows_blank and not above.depth and bool(above.rank or above.is_bare_title)


def _read_words(line: Line, row: str) -> None:
    if hashes := re.match(r"#{1,6}+(?=\s|[^\x00-\x7f])", row):
        line.depth, row = hashes.end(), row[hashes.end() :].strip("# \t")
    elif re.match(r"[-*+]\s", row) and row[-1] != row[0]:  # an item of a list, and not "- 3 -"
        return
    line.is_bold = bool(re.fullmatch(r"\*\*[^*]+\*\*", row))
    words = without_emoji(row.replace("**", "").strip(_ORNAMENTS))
    words = re.sub("^【([^】]+)】", r"\1 ", words).strip()
    line.words = unwrapped(words) if words[:1] == "[" else words
    line.heading = read_heading(line.words)
    if line.rank == "volume":  # as in "第一卷 春 第一章 归来"
        for gap in re.finditer(r"\s+", line.words):
            inner = read_heading(line.words[gap.end() :])
            if inner and inner.rank == "chapter" and not inner.runs_on:
                line.volume, line.heading = line.words[: gap.start()].rstrip(SEPARATORS), inner
                break
