"""Counts and amounts as an author writes them in a sentence: 17,000, 1.7万, 两三, fifty thousand, the third."""

import re

from unfray.writer.numerals import NUMERAL, value_of

_DIGITS = {"两": 2} | {sign: value for value, sign in enumerate("零一二三四五六七八九")}
_UNITS = {"十": 10, "百": 100, "千": 1000, "k": 1000, "万": 10_000, "w": 10_000}
_ARABIC, _SIGN = r"(?<![\d.])(?<!\d,)\d(?:\d|,(?=\d{3})){0,11}(?:\.\d{1,4})?", "[一二两三四五六七八九]"
_WITH_UNIT = rf"(?:{_ARABIC} ?|{_SIGN})(?:[百千]?万|[百千]|[kw](?![a-z]))|{_SIGN}?十万?|零"

# Both are for a text that is `in_digits`.
AMOUNT = rf"(?=\d|十|{_SIGN})(?:{_WITH_UNIT}){{0,6}}(?:{_ARABIC}|{_SIGN})?"
COUNT = r"(?:(?<!\d)\d{1,9}+|[零一二两三四五六七八九十百千]{1,7})"

_IRREGULAR = {
    "first": "one", "second": "two", "third": "three", "fifth": "five", "eighth": "eight", "ninth": "nine",
    "twelfth": "twelve",
}  # fmt: skip
_ORDINAL = re.compile(r"(?i)\b([a-z]+ty[- ])?([a-z]+(?:st|nd|rd|th))(?= chapter\b|[- ](?:to[- ])?last chapter)")
_CARDINAL = re.compile(rf"(?i)\b(?=[a-z])(?![ivxlc]+\b){NUMERAL}")  # "I" is no number
_TIMES = {"dozen": 12, "hundred": 100, "thousand": 1000}


def in_digits(text: str) -> str:
    """With English numbers in digits: "the 3th chapter", "chapter 21", "2500 words"."""
    text = re.sub(r"(?i)\ba (?=dozen|hundred|thousand)", "one ", _ORDINAL.sub(_ordinal, text))
    text = _CARDINAL.sub(lambda found: str(value_of(found[0]) or 0), text)
    for word, times in _TIMES.items():
        parts = re.split(rf"(?i)\b(\d{{1,4}})[- ]{word}\b(?: (?:and )?(\d00)\b)?", text)
        sums = (str(int(count) * times + int(more or 0)) for count, more in zip(parts[1::3], parts[2::3], strict=True))
        text = parts[0] + "".join(number + after for number, after in zip(sums, parts[3::3], strict=True))
    return text


def value(amount: str) -> int:
    """Of 17,000, 1.7万, 一万七千 or 1万7, where a last digit counts in the next unit down."""
    total, number, unit = 0.0, 0.0, 0
    for part in re.findall(r"\d+(?:\.\d+)?|[^\s.]", amount.replace(",", "").lower()[:24]):
        if part not in _UNITS:
            number, unit = float(_DIGITS.get(part, part)), 0 if part == "零" else unit
        elif (unit := _UNITS[part]) == 10_000:
            total, number = ((total + number) or 1) * unit, 0
        else:
            total, number = total + (number or 1) * unit, 0
    return round(total + number * (unit / 10 if unit and number < 10 else 1))


def _ordinal(found: re.Match[str]) -> str:
    before, word = found[1] or "", found[2].lower()
    cardinal = _IRREGULAR.get(word) or re.sub("ie$", "y", word.removesuffix("th"))
    if not _CARDINAL.fullmatch(cardinal):
        return found[0]
    return f"{number}th" if (number := value_of(before + cardinal)) else f"{before}{value_of(cardinal)}th"
