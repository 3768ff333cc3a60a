"""The language that an author's words ask for. One that they only speak of, as in "a guide to French", is not asked."""

import re

_CODES = {
    "chinese": "zh", "english": "en", "french": "fr", "german": "de", "italian": "it", "japanese": "ja",
    "korean": "ko", "portuguese": "pt", "russian": "ru", "spanish": "es", "traditional chinese": "zh-hant",
    "中": "zh", "汉": "zh", "英": "en", "法": "fr", "德": "de", "意大利": "it", "日": "ja",
    "韩": "ko", "葡萄牙": "pt", "俄": "ru", "西班牙": "es", "繁体中": "zh-hant", "简体中": "zh",
}  # fmt: skip
_NAME = "|".join(_CODES)
_CLAUSE_START, _CLAUSE_END = r"(?:^|[,.;:!，。；：！\n(（]) ?", r"(?= ?(?:$|[,.;:!，。；：！\n)）]))"
_ASKED = re.compile(
    rf"(?i){_CLAUSE_START}(?:(?:请|帮我|麻烦|全文|全书|要|使){{0,3}}用({_NAME})[文语]"
    rf"(?:来?(?:给我|帮我)?(?:写作?|撰写|创作)(?:{_CLAUSE_END}|一?[篇部本个份])|{_CLAUSE_END})"
    rf"|(?:please )?(?:write (?:it |the book )?|written )?in ({_NAME})(?: please)?{_CLAUSE_END})"
)


def language_asked(text: str) -> str | None:
    """Its code, from a clause that is about nothing else."""
    found = _ASKED.search(text)
    return _CODES.get((found[1] or found[2]).lower()) if found else None
