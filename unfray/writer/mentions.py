"""Which chapters an author's words name. A number means the one that the author sees in the heading."""

import re
from collections import defaultdict
from itertools import groupby

from unfray.writer.book import Book
from unfray.writer.counts import COUNT, in_digits, value
from unfray.writer.headings import read_heading
from unfray.writer.house_style import chapter_numbers
from unfray.writer.numerals import HAN_NUMERAL, value_of

MENTION = "§"  # stands for the chapters that a sentence names

_NUMBER = rf"(?:\d{{1,5}}+|{HAN_NUMERAL}|\b(?-i:[IVXLC]{{2,7}}|[VX]|I(?! [a-z]|['’]))\b)"
_RANGE, _AND = r"(?: ?(?:到|至|-|–|~|\bto\b|\bthrough\b) ?)", r"(?:,? ?(?:、|和|与|跟|及|&|\band\b) ?|[,，] ?)"
_FURTHER = rf"{_NUMBER}(?![\d,]*k?[- ](?:words?|more|new)\b)"  # "chapter 2 to 500 words" is no range
_VOLUME = rf"(?:第 ?{_NUMBER} ?[卷部]|卷{_NUMBER}|\b(?:volume|vol\.|part|book) {_NUMBER})"
_SECTION = r"\d{1,4}(?:\.\d{1,2}){1,3}(?!\d)"
_MENTIONED = re.compile(
    rf"(?i)(?:(?:第|\b(?:section|chapter) )(?P<key>{_SECTION})(?:小?节)?|(?P<key_2>{_SECTION}) ?小?节)"
    rf"|第(?P<whole>{_NUMBER})章的?第(?P<part>{_NUMBER})小?节"
    rf"|\bsection (?P<part_2>\d+) (?:of|in) chapter (?P<whole_2>\d+)"
    rf"|倒数第(?P<back>{COUNT})章|\b(?:the )?(?P<back_2>\d+|next)[a-z]*(?:[- ]to)?[- ]last chapter\b"
    r"|\b(?:the )?(?P<back_3>penultimate) chapter\b"
    rf"|(?P<end>最后那?(?P<many>{COUNT})?章|最新一章"
    r"|\b(?:the )?(?:last|final|latest) (?:(?P<many_2>\d+) chapters|chapter)\b)"
    rf"|前(?!一章)(?P<first>{COUNT})章|\b(?:the )?(?:first|opening) (?P<first_2>\d+) chapters\b"
    rf"|(?:(?P<volume>{_VOLUME})[的,，· ]{{0,2}})?"
    rf"(?P<numbers>第 ?{_NUMBER} ?(?:[章回]?(?:{_RANGE}|{_AND})第? ?{_NUMBER} ?){{0,20}}(?:章|回(?!合))"
    rf"|\bchapters {_NUMBER}(?:(?:{_RANGE}|{_AND}){_FURTHER}){{1,20}}"
    rf"|\bch(?:apter|\.)? ?{_NUMBER}(?![\d,]*k?[- ]words?\b)(?:(?:{_RANGE}| and )(?:chapter )?{_FURTHER}){{0,20}}"
    rf"|\b(?:the )?\d{{1,4}}(?:st|nd|rd|th) chapter\b)"
    rf"(?: (?:of|in) (?P<volume_2>{_VOLUME}))?(?: ?《[^》]{{1,40}}》)?"
)
_STEP = re.compile(rf"(?i)({_RANGE})?[第 ]{{0,3}}(?:chapter )?({_NUMBER})")
_MOST_IN_A_RANGE = 2001


def without_mentions(text: str) -> str:
    """`in_digits`, and with a MENTION wherever it names chapters."""
    return _MENTIONED.sub(MENTION, in_digits(text.replace(MENTION, " ")))


def mentioned(said: str, book: Book) -> tuple[str, list[list[str]]]:
    """As `without_mentions`, and what each stands for: labels of chapters, and keys of sections.

    Words that fit no chapter, or several, stand for themselves.
    """
    text, mentions = in_digits(said.replace(MENTION, " ")), list[list[str]]()
    names = {name: labels for name, labels in _names(book).items() if name in text.lower()}
    either = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    numbers = chapter_numbers(book)

    def noted(found: re.Match[str]) -> str:
        parts = {name.split("_")[0]: part for name, part in found.groupdict().items() if part}
        if "name" in parts:
            labels = names.get(parts["name"].lower(), [])
            mentions.append(labels if len(labels) == 1 else [found[0]])
        else:
            mentions.append(_labels(parts, book, numbers) or [found[0]])
        return MENTION

    by_name = rf"|(?:\bthe )?(?<![a-z\d.])(?P<name>{either})(?![a-z\d]|\.\d)(?:[那这]一?章| chapter\b)?"
    return re.sub(_MENTIONED.pattern + by_name, noted, text), mentions


def _names(book: Book) -> dict[str, list[str]]:
    """What chapters and sections go by, other than a chapter's number. In small letters."""
    names = defaultdict[str, list[str]](list)
    for at, entry in book.entries:
        key, title = book.key(at), entry.title
        own = {f"《{title}》", f"“{title}”", f'"{title}"', f"{title}那章", f"{title}那一章", f"{title}这一章"}
        if at[1:]:
            own.add(key)
        elif not entry.numbered:
            heading = read_heading(title)
            own |= {name for name in (key, heading.label if heading else key) if name[1:]}  # 序 is in many words
        for name in {in_digits(name).lower() for name in own}:
            names[name].append(key)
    return names


def _labels(parts: dict[str, str], book: Book, numbers: dict[str, int]) -> list[str]:
    numbered = list(numbers) or book.labels
    so_far = [label for label in numbered if book.is_begun(label)] or numbered  # the last chapter is the last written
    if "key" in parts:
        return [parts["key"]]
    if "part" in parts:
        return [f"{value_of(parts['whole'])}.{value_of(parts['part'])}"]
    if "back" in parts:
        back = 2 if parts["back"].lower() in ("next", "penultimate") else value(parts["back"])
        return so_far[::-1][back - 1 : back]
    if "end" in parts:
        return so_far[::-1][: value(parts.get("many", "1"))][::-1]
    if "first" in parts:
        return numbered[: value(parts["first"])]
    among = _volume(book, numbered, parts["volume"]) if "volume" in parts else list(numbers)
    by_number = defaultdict[int | None, list[str]](list)
    for label in among:
        by_number[numbers.get(label)].append(label)
    wanted = _numbers(parts["numbers"])
    if "volume" in parts and not any(number in by_number for number in wanted):  # counted from the volume's start
        by_number.update({place: [label] for place, label in enumerate(among, 1)})
    found = [by_number[number] for number in wanted]
    return [labels[0] for labels in found] if all(len(labels) == 1 for labels in found) else []


def _volume(book: Book, labels: list[str], words: str) -> list[str]:
    """The chapters of the volume with that number, or else in that place."""
    wanted = _numbers(words)[0]
    runs = [(name, list(run)) for name, run in groupby(labels, book.volume_of) if name]
    numbers = [heading.number if (heading := read_heading(name)) else None for name, _ in runs]
    places = numbers if any(numbers) else range(1, len(runs) + 1)
    return next((run for place, (_, run) in zip(places, runs, strict=True) if place == wanted), [])


def _numbers(mention: str) -> list[int]:
    numbers: list[int] = []
    for is_range, numeral in _STEP.findall(mention):
        number = value_of(numeral) or 0
        start = numbers[-1] + 1 if is_range and numbers and numbers[-1] < number else number
        numbers += range(start, number + 1)[:_MOST_IN_A_RANGE]
    return list(dict.fromkeys(numbers))
