"""Telling a summary from a model's refusal to write one.

A summary speaks about the conversation, in its words, and carries the earlier summary forward. A refusal speaks to
its reader, in words of its own, and is short.
"""

import re

from unfray.text import count_char_classes, terms

_LONGEST_REFUSAL, _SHORTEST_TO_CARRY = 80, 12  # words
_SPEAKS_OF_ITSELF = re.compile(
    r"(?i)\A(?:\W{0,5}(?:sorry|(?:my )?apolog|as an? (?:ai|language model|assistant))"
    r"|[^\n\"“:]{0,40}\bi(?:['’]m| am)? (?:\w{1,12} )?(?:sorry|unable|not able|can ?not|can['’]t|won['’]t|will not)"
    r"|.{0,3}(?:抱歉|对不起|對不起|不好意思)|作为.{0,8}(?:AI|人工智能|模型|助手)|[^\n“：]{0,16}我.{0,3}(?:无法|無法|不能|不便))"
)
_ADDRESSES = re.compile(r"(?i)\b(?:i|we|you|your|this request)\b|[我你您]|[该此]请求")
_NEGATES = re.compile(
    r"(?i)\b(?:not|cannot|unable|decline[sd]?|refus\w{0,4}|polic\w{0,3}|guidelines?|no puedo|ne peux|nicht)\b"
    r"|n['’]t\b|不[能会便予可]|无法|無法|拒绝|违[反规]|違[反規]|ません|できない"
)


def is_refusal(reply: str, earlier_summary: str, conversation: str) -> bool:
    own = [term for term in terms(reply) if len(term) > 1]  # a single Chinese character is found in any long text
    size, grounded = _words(reply), _share(own, earlier_summary + conversation)
    if _SPEAKS_OF_ITSELF.match(reply) and (size <= _LONGEST_REFUSAL or grounded <= 0.5):
        return True
    if size > _LONGEST_REFUSAL:
        return False
    earlier = _words(earlier_summary)
    drops_the_earlier = earlier >= _SHORTEST_TO_CARRY and _share(own, earlier_summary) < 0.2
    if drops_the_earlier and (grounded <= 0.5 or earlier >= 4 * size):
        return True
    return bool(_NEGATES.search(reply)) and (grounded < 0.25 or (grounded <= 0.5 and bool(_ADDRESSES.search(reply))))


def _words(text: str) -> float:
    counts = count_char_classes(text)
    return counts.words + counts.wide / 2 + counts.other_bytes / 10


def _share(stems: list[str], text: str) -> float:
    """The share of them that the text holds."""
    lowered = text.casefold()
    return sum(stem.removesuffix("i") in lowered for stem in stems) / len(stems) if stems else 0
