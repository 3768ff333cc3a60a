"""The sizes in an author's words: how many chapters, and how long."""

import re
from typing import NamedTuple

from unfray.writer.counts import AMOUNT, COUNT, value
from unfray.writer.mentions import MENTION, without_mentions

_LENGTHS = (  # the surer form first
    re.compile(rf"(?i)({AMOUNT})(?: ?-?words?\b(?! (?:every|that|you|to)\b)| ?[多余]?个?字(?![符段节典母幕体]))"),
    re.compile(rf"(?i)字数(?:[:： 约为在是有]|大约|要求|不少于|控制){{0,4}}({AMOUNT})"),
)
_GAP = r"(?:[^,，;；。字]|字数){0,8}$"  # between a length and what it is the length of
_EACH_BEFORE = re.compile(
    rf"(?i)(?:(?:每一?个?|单|各)[章回]|(?<![十百零])一章){_GAP}"
    r"|(?:\b(?:each|every|per) (?:chapter|1)\b[a-z: ]{0,30}|(?:\beach(?: of| with)?|\bchapters (?:of|at)) "
    r"(?:about |around |roughly |at least )?)(?:[\d,]+(?:-| to ))?$"
)
_EACH_AFTER = re.compile(
    r"(?i)(?:左右|上下)?(?: ?/ ?|每|一)章(?!\w{0,4}\d)"
    r"|(?: long| or so)?(?: each| apiece| chapters|(?: per | a | ?/ ?)chapter)\b"
)
_IN_ALL = re.compile(r"(?i),? (?:in (?:all|total)|total|altogether|overall)\b")
_OF_A_PART = re.compile(rf"(?:每[节篇段卷]|{MENTION}){_GAP}")
_CHAPTERS = re.compile(
    rf"(?i)([每前后上下这那同哪])?({COUNT})(?: ?个?章(?![鱼回程])|[- ](?:[\d,]+-word |[a-z]+ )?chapters?\b)"
    rf"|(?:章节?数量?|\bchapters)[:：为是 ]+(\d{{1,9}})(?![\d,]*k? words)|[共分]({COUNT})回"
)
_VOLUMES = re.compile(
    rf"(?i)(?<!第)({COUNT})卷[,，、 ]*(?:每一?卷|各){COUNT}章|({COUNT}) (?:volumes|parts) of {COUNT} chapters"
)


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
    text = without_mentions(text)
    lengths: dict[bool, int] = {}  # by whether it is each chapter's
    for found in (found for form in _LENGTHS for found in form.finditer(text)):
        before = text[max(0, found.start() - 40) : found.start()]
        is_each = bool(_EACH_BEFORE.search(before) or _EACH_AFTER.match(text, found.end()))
        is_each &= not _IN_ALL.match(text, found.end())
        if (size := value(found[1])) >= 100 and (is_each or not _OF_A_PART.search(before)):
            lengths.setdefault(is_each, size)
    counts = [value(found[2] or found[3] or found[4]) for found in _CHAPTERS.finditer(text) if not found[1]]
    counts = [count for count in counts if count > 1 or (count and True not in lengths)]  # "一章" may mean "each"
    if counts and (volumes := _VOLUMES.search(text)):
        counts.append(value(volumes[1] or volumes[2]) * min(counts))
    return Sizes(max(counts, default=None), lengths.get(False), lengths.get(True))
