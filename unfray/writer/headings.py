"""What the words of a heading say that it is: a chapter, a volume, or a chapter without a number."""

import re
import unicodedata
from itertools import takewhile
from typing import Literal, NamedTuple

from unfray.writer.numerals import HAN_NUMERAL, NUMERAL, value_of

Rank = Literal["volume", "chapter", "section", "unnumbered", "number"]

_N = f"(?P<n>{NUMERAL})"
_LABELS: list[tuple[Rank, re.Pattern[str]]] = [
    ("chapter", re.compile(rf"(?:正文\s{{0,3}})?第\s{{0,3}}{_N}\s{{0,3}}(?:章节?|回(?!合)|[集话話课課讲])")),
    ("chapter", re.compile(rf"(?i:chapter|chap\.?|ch\.?|episode|lesson|章节)\s{{0,3}}{_N}")),
    ("chapter", re.compile(rf"第{_N}(?=\s?[-–—~～至到]\s?{NUMERAL}\s?章)")),  # this and the next are ranges
    ("chapter", re.compile(rf"(?i:chapters) {_N}")),
    ("section", re.compile(rf"第\s{{0,3}}{_N}\s{{0,3}}[节節]")),
    ("volume", re.compile(rf"第\s{{0,3}}{_N}\s{{0,3}}(?:部分|[卷部篇幕辑輯册季])")),
    ("volume", re.compile(rf"(?:(?i:volume|vol\.|part|book|act)\s{{1,3}}|卷\s?){_N}")),
    ("volume", re.compile(r"[上中下终終][卷部篇册]")),
    (
        "unnumbered",
        re.compile(
            r"(?:楔子|序章|序幕|序曲|序言|自序|引子|前言|尾声|尾聲|终章|終章|最终章|后记|後記|间章|間章|幕间|间奏|插曲|番外篇?|外传|外傳"
            r"|大[结結]局(?![:：])"
            r"|[序跋](?!\w)|(?i:prologue|prolog|epilogue|epilog|interlude|prelude|preface|foreword|afterword|coda"
            rf"|bonus chapter|side story|extra(?=\s?(?:[:：\d]|$)))\b)(?:\s?{_N}(?!\w))?"
        ),
    ),
    ("number", re.compile(rf"[(（]{_N}[)）]")),
    ("number", re.compile("(?P<n>[①-⑳])")),
    ("number", re.compile(rf"(?P<n>\d{{1,4}}+|{HAN_NUMERAL}|[IVXL]{{1,7}}+)(?=[、．)）:：]|\.(?!\d))[、．.)）]?")),
    ("number", re.compile(rf"(?P<n>\d{{1,4}}+|{HAN_NUMERAL})(?=\s)")),
    ("number", re.compile(f"{_N}$")),
]
SEPARATORS = " \t\u3000\xa0:：.．、,，·•|｜-–—－"
_RANGE = re.compile(rf"\s?(?:[-–—~～]|至|到|to |and )\s?(?:第{NUMERAL}|{NUMERAL}\s?(?:[章回]|(?<=\d)[:：]))")
_SENTENCE_END = re.compile(r"(?:[。；;]|(?<!\.)\.)[”’\"」』)）]?$")


class Heading(NamedTuple):
    rank: Rank
    number: int | None
    label: str  # "第十一章"
    numeral: str  # "十一"
    gap: str  # what stands between the label and the rest
    rest: str

    @property
    def is_range(self) -> bool:
        """As in "第二章至第五章"."""
        return self.label.lower().startswith("chapters") or bool(_RANGE.match(self.gap + self.rest))

    @property
    def runs_on(self) -> bool:
        """Whether the label only opens a sentence, as in "第一章捡到的灯，…" and "Chapter 1 showed the lamp"."""
        if not self.rest:
            return False
        if self.is_range or set(self.gap) & set(",，"):
            return True
        if self.label.isascii() and self.rest[0].isascii():
            return not self.gap.strip() and not (self.gap and (self.rest[0].isupper() or not self.rest[0].isalpha()))
        if self.gap or self.rest[0] in "《【“「（(":
            return False
        title = re.split("[:：]", self.rest, maxsplit=1)[0]
        return self.rank == "unnumbered" or len(title) > 16 or bool(re.search("[，。；,]|^[的里中]", title))


def read_heading(words: str) -> Heading | None:
    """The label with which a line opens, if any. The line is without its marks of Markdown."""
    for rank, pattern in _LABELS:
        if found := pattern.match(words):
            numeral = found.groupdict().get("n") or ""
            number = value_of(numeral) if numeral else None
            if numeral and number is None:
                continue
            after = words[found.end() :]
            rest = after.lstrip(SEPARATORS)
            return Heading(rank, number, found[0], numeral, after[: len(after) - len(rest)], rest)
    return None


def without_emoji(words: str) -> str:
    """Without the pictures and symbols that stand before a label."""
    symbols = takewhile(lambda character: unicodedata.category(character) in ("So", "Mn", "Cf", "Zs"), words)
    rest = words[len(list(symbols)) :]
    return rest if rest != words and read_heading(rest) else words


def is_sentence(words: str) -> bool:
    return bool(_SENTENCE_END.search(words[-3:]))


def unwrapped(words: str) -> str:
    """Without the brackets or quotation marks around the whole of it."""
    pair, inside = words[:1] + words[-1:], words[1:-1]
    is_wrapped = pair in ("《》", "【】", "「」", "“”", '""', "[]") and inside.strip() and not set(pair) & set(inside)
    return inside.strip() if is_wrapped else words
