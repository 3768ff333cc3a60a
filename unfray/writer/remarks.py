"""What a model says about a text, before and after it: "好的，以下是第二章：", "(about 500 words)".

No one word decides, since a story may open with 好的 too. A remark is short, is not quoted, and shows several cues.
"""

import re
from itertools import takewhile

from unfray.text import length

_LONGEST, _MOST_LINES = 300, 3  # the characters of one remark, and the lines at each end


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_NUMBER = "[0-9一二两三四五六七八九十百千万零]"
_COUNT = rf"{_NUMBER}(?:{_NUMBER}|[,.k]){{0,8}} ?[多余]?个?(?:-? ?words?\b|characters\b|汉?字(?![符段节母]))"
_CHAPTER = rf"第 ?{_NUMBER}{{1,5}} ?[章节回]"

_ASSENTS = _any(
    r"(sure( thing)?|certainly|of course|absolutely|ok(ay)?|alright|understood|got it|great|no problem|with pleasure"
    r"|好的?|好嘞|当然了?(可以)?|可以|没问题|明白了?|收到|遵命)([,.!:，。！：~～—]| [-—]|\Z)"
)
_PRESENTS = _any(
    r"\bhere(['’]s| is| are| it is| you go)\b(?! (where|how|why|what)\b)",
    r"\b(below (is|you)|the following is|what follows is)\b",
    r"\b(i(['’]ve|['’]ll| have| will)|let me|happy to) (now )?(re)?(writ|continu|expand|revis|draft|tighten)",
    "(以下|下面)[就便]?[是为]|这是([你您]要|为[你您]|根据|按|重写|扩写|修改|第|本[章节])|如下[：:]",
    "我(来|将|会|这就|已经?)?(为[你您])?(接着|继续)?(写|创作|撰写|续写|重写|扩写)",
)
_NAMES_THE_WORK = _any(
    rf"\b(chapter|section|draft|continuation)\b|{_CHAPTER}|本[章节]|这一[章节]|章节|小节|正文|全文|草稿"
)
_NAMES_A_TEXT = _any(
    r"\b(story|text|part|version|opening|tutorial|here it is|here you go)\b",
    "内容|故事|小说|教程|部分|版本|开头|《",
    r"\A(好的|没问题|当然可以)\W{1,3}(以下|下面)[是为](?!我的)",
    r"\A(sure|certainly|absolutely)\W{1,3}here(['’]s| is) (?!my)",
)
_CITES_THE_ORDER = _any(
    r"\b(as (you )?(requested|asked)|you (requested|asked for)|your (outline|request|note|brief|feedback))\b",
    r"\b(revised|rewritten|expanded|tightened|longer|shorter|tighter) (version|draft|chapter|section|text)\b",
    r"\bhere(['’]s| is) (the |your )?(next |full |complete )?chapter\b",
    "(根据|按照?|依照|遵照)[你您]?(提供)?的?(要求|大纲|意见|设定)|为[你您](创作|撰写|写|续写|呈现)|(重写|扩写|改写|精简)后",
    rf"(以下|下面)[是为]{_CHAPTER}(\W|的?(正文|内容|全文)|\Z)",
    _COUNT,
)
_REPORTS_SPEECH = _any(r"\b(said|asked|replied|whispered|answered)\b|(?<!小)[说道问答][：:，。]|[他她]")
_QUOTED = tuple("\"'“‘「『>—")
_RULE = re.compile(r"([-*_—=] ?){3,}")
_ANNOUNCED = re.compile(r"[-*+] |\d{1,3}[.、)]|\||```(?!markdown|md)")  # a list, a table or code

_FRAME = (  # the words around a count
    r"全文|本章|本节|本文|正文|以上|总|共计?|大?约|字数|统计|左右|完|"
    r"\b(word count|total|length|about|approx|approximately|around|roughly|this|the|chapter|section|is)\b"
)
_COUNTS = _any(rf"{_COUNT}|(字数|word count)\D{{0,12}}\d[\d,]{{0,8}}(?: ?字| words)?")
_FILLER = _any(_FRAME, r"[\W_]", _CHAPTER)
_NOTE = _any(r"(注|备注|说明|note|全文|本章|本节|本文|字数|word count|this (chapter|section))")
_ENDS = _any(
    rf"(本章|本节|{_CHAPTER}) ?(完|结束|终)|未完 ?[，,]?待续|待续|to be continued",
    r"end of (the )?(chapter|section)( [\w.]{1,12})?",
)
_OFFERS = _any(
    r"\b(let me know|tell me if|feel free to ask|(would you like|do you want|want) me to)\b",
    r"\b(shall i (continue|go on|write)|be happy to)\b",
    "告诉我|请告知|需要我|[如若].{0,20}我可以|随时(提|说|告知)",
)
_MORE_WORK = _any(
    r"\b(adjust|revis|rewrit|expand|tweak|shorten|any (changes|edits)|(like|want|need) changes|chapter|section)",
    "修改|调整|润色|扩写|改写|重写|续写|继续写|下一[章节]",
)
_SIGNS_OFF = _any(
    r"\A(i )?hope (you (enjoy|like)d? )?(this|the) (chapter|draft)\b",
    r"\A(i )?hope (this|it) (\w{1,12} )?(meets|fits|matches) your\b",
    r"\A希望.{0,20}(符合|满足)[你您]的(要求|期[望待])|\A希望[你您](喜欢|满意)(本章|这一章)",
    rf"\A以上[就便]?[是为].{{0,20}}({_CHAPTER}|正文|{_COUNT})",
)


def without_remarks(text: str, title: str) -> str:
    """A text that is nothing but a remark stays as it is."""
    lines = text.strip().split("\n")
    return "\n".join(_without_closing(_without_opening(lines, title))).strip()


def _without_opening(lines: list[str], title: str) -> list[str]:
    said = ""
    written = [at for at, line in enumerate(lines) if line.strip()]
    for order, at in enumerate(written[:_MOST_LINES]):
        remark, rest = _split_opening(lines[at], title)
        following = rest or "".join(lines[each].strip() for each in written[order + 1 : order + 2])
        if not remark or not following:
            break
        said = f"{said} {remark}".strip()
        if _opens(said, following, title):
            start = written[order + 1] + 1 if not rest and _RULE.fullmatch(following) else at + 1
            return [rest, *lines[start:]]
        if rest or not _ASSENTS.match(remark):  # only after "Sure!" may the remark go on in another line
            break
    return lines


def _split_opening(line: str, title: str) -> tuple[str, str]:
    """The line's first sentences, as far as each has a cue, and the rest of it."""
    bare = line.strip(" \t\r*_（）()")
    sentences = re.split(r"(?<=[。！：])|(?<=[.!:] )", bare[:_LONGEST])

    def addresses_us(sentence: str) -> bool:
        return bool(_ASSENTS.match(sentence) or _PRESENTS.search(sentence) or _CITES_THE_ORDER.search(sentence))

    def has_cue(sentence: str) -> bool:
        is_title = sentence.strip(' *"“”《》.。!！').casefold() == title.casefold()
        return is_title or addresses_us(sentence) or bool(_NAMES_THE_WORK.search(sentence))

    if bare.startswith(("#", *_QUOTED)) or not addresses_us(sentences[0]):
        return "", line
    if len(bare) > _LONGEST:
        sentences.pop()
    elif bare.endswith((":", "：")):
        return bare, ""
    remark = "".join(takewhile(has_cue, sentences))
    return remark.strip(), line.partition(remark)[2].lstrip(" *_）)").strip() if remark else line


def _opens(remark: str, following: str, title: str) -> bool:
    if _REPORTS_SPEECH.search(remark.replace(title, "")) and not _CITES_THE_ORDER.search(remark):
        return False
    assents, cites = bool(_ASSENTS.match(remark)), bool(_CITES_THE_ORDER.search(remark))
    before_title = following.startswith(("#", "**")) and title.casefold() in following.casefold()
    names = bool(_NAMES_THE_WORK.search(remark) or ((assents or cites) and _NAMES_A_TEXT.search(remark)))
    set_off = bool(_RULE.fullmatch(following)) or following.startswith(("# ", "```markdown", "```md"))
    leads_in = remark.endswith((":", "：")) and not _ANNOUNCED.match(following)
    cues = assents + cites + names + bool(_PRESENTS.search(remark)) + leads_in + max(set_off, 2 * before_title)
    return cues >= 3 and (names or set_off or before_title or (assents and cites))


def _without_closing(lines: list[str]) -> list[str]:
    end = len(lines)
    for _ in range(_MOST_LINES):
        last = _last_written(lines, end)
        if last <= 0 or not _closes(lines[last]):
            break
        end = last
        if _RULE.fullmatch(lines[rule := _last_written(lines, end)].strip()) and rule > 0:
            end = rule
    *kept, line = lines[: _last_written(lines, end) + 1] or [""]
    tail = re.search(r"(?<=[.!?。！？”\"…]) ?\*?[（(【\[][^（(【\[]{1,60}\Z", line.rstrip())
    return [*kept, line[: tail.start()] if tail and _closes(tail[0]) else line]


def _last_written(lines: list[str], end: int) -> int:
    return next((at for at in reversed(range(end)) if lines[at].strip()), -1)


def _closes(line: str) -> bool:
    line = line.strip(" \t\r*_—-")
    if len(line) > _LONGEST or line.startswith((*_QUOTED, "#", "|")):
        return False
    words = line.strip("（）()【】[]*_ .。…")
    bracketed = line.startswith(tuple("（(【[")) and line.rstrip(".。").endswith(tuple("）)】]"))
    if _COUNTS.search(words):
        is_bare = not length(_FILLER.sub("", _COUNTS.sub("", words)))
        if (bracketed and is_bare) or (_NOTE.match(words) and (bracketed or is_bare)):
            return True
    if _ENDS.fullmatch(words) or _SIGNS_OFF.search(words):
        return True
    return bool(_OFFERS.search(words) and _MORE_WORK.search(words) and not _REPORTS_SPEECH.search(words))
