"""Text in any script: cleaning it, counting it, and cutting it into search terms."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from operator import add
from typing import Any, NamedTuple

import Stemmer

from unfray.forks import ForkSafeLock

_HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_KANA = "\u3041-\u30fa\u30fc"
_UNSPACED = _HAN + _KANA + "\uac00-\ud7af\u0e00-\u0e7f"  # and Hangul and Thai
_WIDE = _HAN + "\u3000-\u30ff\uff00-\uffef"

_SURROGATE = re.compile("[\ud800-\udfff]")
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]+`", re.DOTALL)


def well_formed(value: Any) -> Any:
    """A text, or nested lists and dicts of texts, with every lone surrogate replaced."""
    if isinstance(value, str):
        if value.isascii() or not _SURROGATE.search(value):
            return value
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, list | tuple):
        return [well_formed(item) for item in value]
    if isinstance(value, dict):
        return {well_formed(key): well_formed(item) for key, item in value.items()}
    return value


def mask_code(text: str) -> str:
    """The text with Markdown code blanked out, so that a search finds only what is not quoted."""
    return _CODE.sub(lambda code: " " * len(code[0]), text) if "`" in text else text


def harmless(text: str) -> str:
    """The text without the control characters that would command a terminal."""
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", well_formed(text).replace("\r\n", "\n"))


def one_line(text: str, limit: int) -> str:
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def filled(template: str, values: Mapping[str, object]) -> str:
    """Unlike `format`, it leaves other braces alone, such as those of JSON in a user's own prompt."""
    return re.sub(r"\{(\w+)\}", lambda name: str(values.get(name[1], name[0])), template)


# Language


def is_chinese(text: str) -> bool:
    sample = mask_code(text)[:2000]
    han = len(re.findall(f"[{_HAN}]", sample))
    return han > len(re.findall("[A-Za-z]+", sample)) / 2 + 4 * len(re.findall(f"[{_KANA}]", sample))


class Phrase(NamedTuple):
    """Words for a model to read, in English and Chinese."""

    en: str
    zh: str

    def like(self, text: str) -> str:
        """The version in the language of `text`."""
        return self.zh if is_chinese(text) else self.en


_LANGUAGES = {
    "de": "German", "en": "English", "es": "Spanish", "fr": "French", "it": "Italian", "ja": "Japanese",
    "ko": "Korean", "pt": "Portuguese", "ru": "Russian", "英文": "English", "英语": "English",
}  # fmt: skip


def language_rule(language: str) -> str:
    """The instruction to answer in a language, given by its code or its name."""
    key = language.strip().lower().replace("_", "-")
    if key in {"zh-tw", "zh-hk", "zh-hant", "繁體中文", "繁体中文"}:
        return "請一律用繁體中文回答。"
    if key.split("-")[0] in {"zh", "cn", "chinese", "中文", "汉语", "简体中文"}:
        return "请一律用中文回答。"
    return f"Always answer in {_LANGUAGES.get(key.split('-')[0], language.strip())}."


# Counting


def length(text: str) -> int:
    """As writers count: Han characters and kana, and the words of other scripts."""
    return len(re.findall(f"[{_HAN}{_KANA}]|[^\\W{_HAN}{_KANA}]+(?:['’-][^\\W{_HAN}{_KANA}]+)*", text))


class CharClasses(NamedTuple):
    """What a text is made of, in the kinds that tokenizers price differently."""

    words: int
    letters: int
    wide: int
    digits: int
    symbols: int
    breaks: int
    other_bytes: int


def _kind_of(sign: str) -> str:
    if not sign.isascii():
        return "o"
    if sign.isalnum():
        return "d" if sign.isdigit() else "U" if sign.isupper() else "l"
    return "n" if sign in "\n\t\r" else " " if sign == " " else "." if sign.isspace() else "s"


_KINDS = "".join(_kind_of(chr(byte)) for byte in range(256)).encode()
_SMALL_LETTERS = bytes(kind if kind == ord("l") else ord(" ") for kind in _KINDS)
_LONG_WORD, _BREAK, _INDENT = re.compile(b"l" * 10 + b"l*"), re.compile(b"nn{0,2} {0,16}"), re.compile(b"   {0,14}")
_NOT_WIDE = re.compile(f"[^{_WIDE}]+")


_LONGEST_COUNTED, _SAMPLES, _SAMPLE = 1_000_000, 40, 1000


def count_char_classes(text: str) -> CharClasses:
    if len(text) > _LONGEST_COUNTED:  # it is counted again in every turn until it is folded, so samples must do
        sample = "".join(text[at : at + _SAMPLE] for at in range(0, len(text), len(text) // _SAMPLES))
        return CharClasses(*(count * len(text) // len(sample) for count in _count_long(sample)))
    return (_count_short if len(text) < 2000 else _count_long if len(text) < 50_000 else _count)(text)


def forget_texts() -> None:
    """Empty the caches of `count_char_classes`, which hold the texts themselves."""
    _count_short.cache_clear()
    _count_long.cache_clear()


def _count(text: str) -> CharClasses:
    """It counts in a copy that has one letter for each kind of byte, many times faster than a pattern would."""
    data = text.encode(errors="surrogatepass")
    kinds, small = data.translate(_KINDS), b" " + data.translate(_SMALL_LETTERS)
    lower, upper, digits, symbols, foreign = map(kinds.count, b"lUdso")
    # No vocabulary has very long words: a piece is nine small letters, or three more, or three capitals.
    words = small.count(b" l") + sum((len(word) - 7) // 3 for word in _LONG_WORD.findall(small))
    if upper:
        capitals = kinds.replace(b"UUU", b"X").replace(b"UU", b"X")
        words += capitals.count(b"X") + capitals.count(b"U") - capitals.count(b"Ul")
    rest, breaks = _BREAK.subn(b".", kinds)
    rest, indents = _INDENT.subn(b".", rest)
    wide = len(_NOT_WIDE.sub("", text)) if foreign else 0
    breaks += indents + (rest.count(b" d") if digits else 0)
    return CharClasses(words, lower + upper, wide, digits, symbols, breaks, foreign - 3 * wide)


_count_short, _count_long = lru_cache(maxsize=1024)(_count), lru_cache(maxsize=32)(_count)


# Search terms

_WORD, _RUN = re.compile(f"[^\\W_{_UNSPACED}]+"), re.compile(f"[{_UNSPACED}]+")
_STOP_WORDS = frozenset(
    re.split(
        r"\s+",
        """a about after again all also am an and any are as at be because been before being both but by can
        could d did didn do does doesn doing don for from had has have having he hello her here hers hey hi
        him his how i if in into is isn it its just ll m me my no nor not of off oh ok okay on once only or
        our ours out over please re s she should so some such t than thank thanks that the their theirs them
        then there these they this those to too up us ve very was wasn we were what when where which while
        who whom why will with would yeah yes you your yours
        你好 您好 谢谢 好的 什么 怎么 可以 一个 一下 没有 因为 所以 但是 如果 请问 多少""",
    )
)
_STOP_SIGNS = frozenset("的了是我你您他她它们吗呢吧啊呀哦嗯哈么什这那在有和也都就很不个一好谢请") | {
    chr(hiragana) for hiragana in range(0x3041, 0x3097)
}
_STOP_PAIRS = _STOP_WORDS | {first + second for first in _STOP_SIGNS for second in _STOP_SIGNS}
_stemmer, _stemmer_lock = Stemmer.Stemmer("english", maxCacheSize=0), ForkSafeLock()


def terms(text: str) -> Mapping[str, int]:
    """Search terms with their counts: stems of words; single signs and pairs where there are no spaces."""
    text = unicodedata.normalize("NFKC", text).casefold()
    words = [word[:40] for word in _WORD.findall(text) if word not in _STOP_WORDS]
    with _stemmer_lock:
        found = _stemmer.stemWords(words)
    for run in () if text.isascii() else _RUN.findall(text):
        found += (sign for sign in run if sign not in _STOP_SIGNS)
        found += (pair for pair in map(add, run, run[1:]) if pair not in _STOP_PAIRS)
    return Counter(found)
