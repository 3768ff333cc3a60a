"""The numbers in an author's words: which chapters are meant, how many, and how long."""

import re
from collections.abc import Sequence
from typing import NamedTuple

MENTION = "§"  # stands for the chapters that a sentence names

_ENGLISH = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty"
)
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_WORDS = {word: value for words in (_ENGLISH, _ORDINALS) for value, word in enumerate(words.split(), 1)}
_WORDS |= {"a": 1, "an": 1, "another": 1, "thirty": 30, "forty": 40, "fifty": 50}
_DIGITS = {"两": 2} | {sign: value for value, sign in enumerate("零一二三四五六七八九")}
_UNITS = {"十": 10, "百": 100, "千": 1000, "k": 1000, "万": 10_000, "w": 10_000}

_ARABIC, _SIGN = r"(?<![\d.])(?<!\d,)\d(?:\d|,(?=\d{3})){0,11}(?:\.\d{1,4})?", "[一二两三四五六七八九]"
_WITH_UNIT = rf"(?:{_ARABIC} ?|{_SIGN})(?:[百千]?万|[百千]|[kw](?![a-z]))|{_SIGN}?十万?|零"
_NUMERAL = rf"(?=\d|十|{_SIGN})((?:{_WITH_UNIT}){{0,6}}(?:{_ARABIC}|{_SIGN})?)"
_TENS = rf"(?:twenty|thirty|forty|fifty)(?:[- ](?:{'|'.join(_ENGLISH.split()[:9])}))?"
COUNT = rf"(?:\d{{1,6}}|[零一二两三四五六七八九十百千]{{1,7}}|\b(?:{_TENS}|{_ENGLISH.replace(' ', '|')})\b)"

_LENGTHS = (  # the surer form first
    re.compile(rf"(?i){_NUMERAL}(?: ?-?words?\b(?! (?:every|that|you|to)\b)| ?[多余]?个?字(?![符段节典母幕体]))"),
    re.compile(rf"(?i)字数(?:[:： 约为在是有]|大约|要求|不少于|控制){{0,4}}{_NUMERAL}"),
)
_EACH_BEFORE = re.compile(
    r"(?i)(?:(?:每一?个?|单|各)[章回]|一章(?![,，]))[^,，;；。]{0,8}$"
    r"|(?:\b(?:each|every|per)\b[a-z: ]{0,30}|\bchapters (?:of|at) (?:about |around |roughly )?)$"
)
_EACH_AFTER = re.compile(
    r"(?i)(?:左右|上下)?(?: ?/ ?|每|一)章(?!\w{0,4}\d)|(?: long| or so)? (?:each|apiece|chapters|(?:per|a) chapter)\b"
)
_OF_A_PART = re.compile(rf"(?:每[节篇段]|{MENTION})[^,，;；。]{{0,8}}$")
_CHAPTERS = re.compile(
    rf"(?i)([每前后上下这那同哪]|first |last )?({COUNT})(?: ?个?章(?!鱼)|[- ](?:short |long |more )?chapters?\b)"
    rf"|(?:章节?数量?|\bchapters)[:：为是 ]+(\d+)|[共分]({COUNT})回"
)

_RANGE, _AND = r"(?: ?(?:到|至|-|–|~|\bto\b|\bthrough\b) ?)", r"(?:,? ?(?:、|和|与|跟|及|&|\band\b) ?|[,，] ?)"
_MENTIONED = re.compile(
    rf"(?i)第 ?{COUNT} ?(?:[章回]?(?:{_RANGE}|{_AND})第? ?{COUNT} ?){{0,20}}[章回]"
    rf"|\bchapters {COUNT}(?:(?:{_RANGE}|{_AND}){COUNT}){{1,20}}"
    rf"|\bch(?:apter|\.)? ?{COUNT}(?:(?:{_RANGE}| and )(?:chapter )?{COUNT}){{0,20}}"
    rf"|\b(?:the )?(?:{_ORDINALS.replace(' ', '|')}|\d{{1,4}}(?:st|nd|rd|th)) chapter\b"
    r"|(?P<last>最后那?一?章|最新一章|\b(?:the )?(?:last|final|latest) chapter\b)"
)
_STEP = re.compile(rf"(?i)({_RANGE})?[第 ]*(?:chapter )?({COUNT}|{_ORDINALS.replace(' ', '|')})")
_MOST_IN_A_RANGE = 2001


class Sizes(NamedTuple):
    chapters: int | None = None
    length: int | None = None
    chapter_length: int | None = None

    @property
    def disagree(self) -> bool:
        if not (self.chapters and self.length and self.chapter_length):
            return False
        return not 0.75 <= self.chapters * self.chapter_length / self.length <= 1.33


def sizes_in(text: str) -> Sizes:
    """As in "共8章，17000字" or "ten chapters of 2,000 words each"."""
    text, _ = without_mentions(text)
    lengths: dict[bool, int] = {}  # by whether it is each chapter's
    for found in (found for form in _LENGTHS for found in form.finditer(text)):
        before = text[max(0, found.start() - 40) : found.start()]
        is_each = bool(_EACH_BEFORE.search(before) or _EACH_AFTER.match(text, found.end()))
        if (size := value(found[1])) >= 100 and (is_each or not _OF_A_PART.search(before)):
            lengths.setdefault(is_each, size)
    counts = [value(found[2] or found[3] or found[4]) for found in _CHAPTERS.finditer(text) if not found[1]]
    counts = [count for count in counts if count > 1 or (count and True not in lengths)]  # "一章" may mean "each"
    return Sizes(max(counts, default=None), lengths.get(False), lengths.get(True))


def without_mentions(text: str, *, last: str = "", names: Sequence[str] = ()) -> tuple[str, list[list[str]]]:
    """The text with a MENTION wherever it names chapters, and the labels that each stands for."""
    named = {name.casefold(): name for name in sorted(names, key=len, reverse=True)}
    by_name = "".join(rf"|(?:\bthe )?{re.escape(name)}" for name in named)
    mentions: list[list[str]] = []

    def noted(found: re.Match[str]) -> str:
        name = named.get(found[0].casefold()) or named.get(found[0].casefold().removeprefix("the "))
        mentions.append([name or last] if name or found["last"] else _numbers(found[0]))
        return MENTION

    return re.sub(_MENTIONED.pattern + by_name, noted, text.replace(MENTION, " ")), mentions


def _numbers(mention: str) -> list[str]:
    numbers: list[int] = []
    for is_range, numeral in _STEP.findall(mention):
        number = value(numeral)
        start = numbers[-1] + 1 if is_range and numbers and numbers[-1] < number else number
        numbers += range(start, number + 1)[:_MOST_IN_A_RANGE]
    return list(dict.fromkeys(map(str, numbers)))


def value(numeral: str) -> int:
    """Of twelve, 17,000, 1.7万, 一万七千 or 1万7, where a last digit counts in the next unit down."""
    if all(word in _WORDS for word in re.split("[- ]", numeral.lower())):
        return sum(_WORDS[word] for word in re.split("[- ]", numeral.lower()))
    total, number, unit = 0.0, 0.0, 0
    for part in re.findall(r"\d+(?:\.\d+)?|[^\s.]", numeral.replace(",", "").lower()[:24]):
        if part not in _UNITS:
            number, unit = float(_DIGITS.get(part, part)), 0 if part == "零" else unit
        elif (unit := _UNITS[part]) == 10_000:
            total, number = ((total + number) or 1) * unit, 0
        else:
            total, number = total + (number or 1) * unit, 0
    return round(total + number * (unit / 10 if unit and number < 10 else 1))
