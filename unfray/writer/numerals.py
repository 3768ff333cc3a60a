"""The numbers of chapters, as authors write them: 12, １２, 十二, 拾贰, XII, Twelve."""

import re
from functools import cache

_HAN, _FORMAL = "零一二三四五六七八九十百千", "零壹贰叁肆伍陆柒捌玖拾佰仟"
_PLAIN_HAN = str.maketrans(_FORMAL + "〇○两兩貳參陸", _HAN + "零零二二二三六") | str.maketrans(
    {"廿": "二十", "卅": "三十"}
)
_ROMAN = {"C": 100, "XC": 90, "L": 50, "XL": 40, "X": 10, "IX": 9, "V": 5, "IV": 4, "I": 1}
_ONES = [
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve",
    "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
]  # fmt: skip
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]

_BELOW_100 = f"(?:(?:{'|'.join(_TENS)})(?:[- ](?:{'|'.join(_ONES[1:10])}))?|{'|'.join(_ONES)})"
HAN_NUMERAL = f"[{_HAN}{_FORMAL}〇○两兩貳參陸廿卅]{{1,8}}+"
NUMERAL = (
    rf"(?:\d{{1,5}}+(?!\d)|{HAN_NUMERAL}|[Ⅰ-Ⅻ]"
    rf"|(?i:(?:{'|'.join(_ONES[1:10])})[- ]hundred(?: (?:and )?{_BELOW_100})?|{_BELOW_100}|[ivxlc]{{1,9}})\b)"
)


def value_of(numeral: str) -> int | None:
    """The value of what `NUMERAL` matches. None for a word that only looks like a Roman numeral, such as "civil"."""
    if numeral.isdecimal():
        return int(numeral)
    if "Ⅰ" <= numeral <= "Ⅻ":
        return ord(numeral) - ord("Ⅰ") + 1
    if "①" <= numeral <= "⑳":
        return ord(numeral) - ord("①") + 1
    if numeral.isascii():
        return _lettered().get(numeral.lower().replace("-", " ").replace(" and ", " "))
    total = digits = 0
    for place in map(_HAN.index, numeral.translate(_PLAIN_HAN)):
        if place < 10:
            digits = digits * 10 + place
        else:
            total, digits = total + (digits or 1) * 10 ** (place - 9), 0
    return total + digits


def written_like(sample: str, number: int) -> str:
    """A number in the script, case and width of a sample numeral."""
    if sample.isdecimal():
        digits = str(number).zfill(len(sample) if int(sample[0]) == 0 else 1)
        return digits if sample.isascii() else "".join(chr(ord("０") + int(digit)) for digit in digits)
    if "Ⅰ" <= sample <= "Ⅻ":
        return chr(ord("Ⅰ") + number - 1) if 0 < number <= 12 else _roman(number)
    if "①" <= sample <= "⑳":
        return chr(ord("①") + number - 1) if 0 < number <= 20 else f"({number})"
    if sample.isascii():
        words = _roman(number) if re.fullmatch("(?i)[ivxlc]+", sample) else _english(number)
        if sample.isupper() or sample.islower():
            return words.upper() if sample.isupper() else words.lower()
        return words.title() if sample.istitle() else words.capitalize()
    plain = sample.translate(_PLAIN_HAN)
    if len(plain) > 1 and not set(plain) & set("十百千"):  # digit by digit, as in 一〇五
        return "".join(
            ("零" if "零" in sample else "〇") if digit == "0" else _HAN[int(digit)] for digit in str(number)
        )
    is_formal = set(sample) & set(_FORMAL[1:])
    return _chinese(number).translate(str.maketrans(_HAN, _FORMAL)) if is_formal else _chinese(number)


@cache
def _lettered() -> dict[str, int]:
    romans = {_roman(number).lower(): number for number in range(1, 400)}
    return romans | {_english(number).replace("-", " "): number for number in range(1000)}


def _roman(number: int) -> str:
    letters = ""
    for letter, value in _ROMAN.items():
        times, number = divmod(number, value)
        letters += letter * times
    return letters


def _english(number: int) -> str:
    if number >= 1000:
        return str(number)
    if number >= 100:
        return f"{_ONES[number // 100]} hundred {_english(number % 100)}".removesuffix(" zero")
    return _ONES[number] if number < 20 else f"{_TENS[number // 10 - 2]}-{_ONES[number % 10]}".removesuffix("-zero")


def _chinese(number: int) -> str:
    if not 0 < number < 10_000:
        return str(number)
    places = zip(f"{number:04}", ("千", "百", "十", ""), strict=True)
    words = "".join("零" if digit == "0" else _HAN[int(digit)] + unit for digit, unit in places)
    words = re.sub("零+", "零", words).strip("零")
    return words[1:] if words.startswith("一十") else words
