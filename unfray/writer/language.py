"""The language that an author's words ask for. One that they only speak of, as in "a guide to French", is not asked."""

import re

_CODES = {
    "chinese": "zh", "english": "en", "french": "fr", "german": "de", "italian": "it", "japanese": "ja",
    "korean": "ko", "portuguese": "pt", "russian": "ru", "spanish": "es", "traditional chinese": "zh-hant",
    "中": "zh", "汉": "zh", "英": "en", "法": "fr", "德": "de", "意大利": "it", "日": "ja",
    "韩": "ko", "葡萄牙": "pt", "俄": "ru", "西班牙": "es", "繁体中": "zh-hant", "简体中": "zh",
    "simplified chinese": "zh", "繁體中": "zh-hant",
}  # fmt: skip
_NAME = "|".join(_CODES)
_START, _END = r"(?:^|[,.;:!，。；：！\n(（]|(?<![a-z]) ) ?", r"(?= ?(?:$|[,.;:!，。；：！\n)）]))"
_IN_CHINESE = rf"(?:请|請|帮我|幫我|麻烦|全文|全书|要|使){{0,3}}用({_NAME})[文语語]"
_WRITE = "来?(?:给我|帮我)?(?:[写寫]作?|撰写|创作)"
_STORY, _BOOK = "小说|小說|故事|童话", "小说|小說|故事|童话|教程|指南|手册|书"
_A_BOOK = r"(?:an?|the|this) (?:\w+ ){0,2}?(?:book|novel|novella|story|tale|tutorial|guide|handbook|manual)"
_ABOUT = r"一?[篇部本个個份][^，。；：,;:\n]{0,40}?|[a-z0-9 ]{0,20}"  # between the verb and the kind of book
_ASKED = [  # the surer form first
    re.compile(rf"(?i)\bwrite (?:it|(?:me )?{_A_BOOK}) in ({_NAME})(?:{_END}| about| on)"),
    re.compile(rf"(?i){_START}{_IN_CHINESE}(?:{_WRITE})?{_END}"),
    re.compile(rf"(?i){_START}{_IN_CHINESE}{_WRITE}(?:{_ABOUT})(?:{_BOOK})"),
    re.compile(rf"[写寫]一?[篇部本个個]({_NAME})[文语語](?:{_STORY})"),
    re.compile(rf"(?i)[,.;(] ?(?:please )?(?:write )?in ({_NAME})(?:,? please)?[.)!]?$"),
]


def language_asked(text: str) -> str | None:
    """Its code."""
    found = next(filter(None, (form.search(text) for form in _ASKED)), None)
    return _CODES.get(found[1].lower()) if found else None
