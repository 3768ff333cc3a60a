"""English words for time, and dates in digits. The text is in lower case. The first rule that matches counts."""

import re

from unfray.periods import pieces as p
from unfray.periods.pieces import Pieces, Rules
from unfray.periods.units import DAY, HOUR, MINUTE, MONTH, QUARTER, WEEK, YEAR


def _numbered(words: str, first: int = 1) -> dict[str, int]:
    return {word: number for number, same in enumerate(words.split(), first) for word in same.split("/")}


MONTHS = _numbered("jan feb mar apr may jun jul aug sep oct nov dec")
WEEKDAYS = _numbered("mon tue wed thu fri sat sun")
SEASONS = _numbered("spring summer autumn/fall winter", 0)
ORDINALS = _numbered(
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth "
    "sixteenth seventeenth eighteenth nineteenth twentieth"
) | {"thirtieth": 30}
PLACES = _numbered("first/1st second/2nd third/3rd fourth/4th") | {"last": -1, "final": -1}
NUMBERS = _numbered(
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
) | {word: 10 * n for word, n in _numbered("twenty thirty forty fifty sixty seventy eighty ninety", 2).items()}
VAGUE = {"couple": (2, 3), "few": (2, 5), "several": (3, 7), "half": (0.5, 0.5)}
UNITS = {"hour": HOUR, "day": DAY, "week": WEEK, "fortnight": 2 * WEEK, "month": MONTH, "quarter": QUARTER}
UNITS |= {"year": YEAR, "minute": MINUTE}
SHIFTS = {"last": -1, "previous": -1, "this past": -1, "this": 0, "next": 1, "coming": 1}
DAYS = {"day before yesterday": -2, "yesterday": -1, "today": 0, "tomorrow": 1}
DAYTIMES = {"morning": p.MORNING, "afternoon": p.AFTERNOON, "evening": p.EVENING, "night": p.NIGHT}
PARTS = {"early": p.EARLY, "beginning": p.EARLY, "start": p.EARLY, "mid": p.MIDDLE, "middle": p.MIDDLE}
PARTS |= {"late": p.LATE, "end": p.LATE}
HOLIDAYS = {"christmas eve": (12, 24), "christmas": (12, 25), "new year's eve": (12, 31), "new year's day": (1, 1)}
HOLIDAYS |= {"valentine's day": (2, 14), "halloween": (10, 31), "boxing day": (12, 26)}

# Words with another meaning, and the words after which they name a time
ALSO_WORDS = {"march", "april", "may", "june", "august", "weekend", *MONTHS, *WEEKDAYS, *SEASONS}
YEAR_CUES = {"in", "during", "since", "throughout", "from", "between", "until"}
NAME_CUES = {*YEAR_CUES, "over", "before", "after", "around", "about"}
DAY_CUES = {"on", "since", "from", "between", "until"}

# Parts of patterns
MONTH_NAME = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|(?:nov|dec)(?:ember)?)\b"
)
# A next word that could be a noun or a verb, as in "the 5th floor" or "step 2 may fail"
CONTENT_WORD = r" (?!(?:and|or|to|of|at|in|i|we|you|when|with|about|the|this|last|night|morning)\b)[a-z]"
NO_NOUN = f"(?!{CONTENT_WORD})"
WEEKDAY_NAME = "(?:mon|tues|wednes|thurs|fri|satur|sun)day|weekend"
NAME = (
    rf"{MONTH_NAME}|{WEEKDAY_NAME}|(?:mon|tues?|wed|thu|thurs|fri|sat|sun)\b{NO_NOUN}"
    f"|{'|'.join([*SEASONS, *DAYTIMES, *HOLIDAYS])}"
)
NUMBER = rf"(?:\d{{1,4}}(?:\.\d)?|{'|'.join(NUMBERS)})"
AMOUNT = rf"(?:half an?|(?:a )?(?:couple(?: of)?|few)|several|an?|{NUMBER}(?:(?:[ -]| or | to ){NUMBER}| and a half)?)"
UNIT = "|".join(UNITS)
START, END = r"(?<![$€£¥#./:-])(?<!\d,)", r"(?![./:-]?\d|%)"  # not in a price or a longer number
DATES = r"\d\d?(?:st|nd|rd|th)?(?:(?: ?- ?| to | and | through )\d\d?(?:st|nd|rd|th)?)?"
FULL_YEAR = r"[12]\d\d\d"
PLURAL = r"(?!was|has|does|this)[a-z]{2,12}s\b"
ORDINAL = f"(?:(?:twenty|thirty)[ -])?(?:{'|'.join(ORDINALS)})"
PLACE, SHIFT = "|".join(PLACES), "|".join(SHIFTS)


def amount(words: str) -> tuple[float, float]:
    """The least and the most that is meant."""
    parts = re.split("[ -]", words)
    if vague := [VAGUE[word] for word in parts[:2] if word in VAGUE]:
        return vague[0]
    values = [NUMBERS.get(word) or float(word) for word in parts if word in NUMBERS or word[:1].isdigit()] or [1]
    if values[0] > values[-1]:  # "twenty-one", not "two or three"
        values = [sum(values)]
    if "half" in parts:
        values = [values[0] + 0.5]
    return values[0], values[-1]


def named(word: str) -> Pieces:
    if word in HOLIDAYS:
        return p.month(HOLIDAYS[word][0]) + p.day(HOLIDAYS[word][1])
    if word in DAYTIMES:
        return p.daytime(*DAYTIMES[word])
    if word in SEASONS:
        return p.season(SEASONS[word])
    if word == "weekend":
        return p.weekday(6, 7)
    return p.month(MONTHS[word[:3]]) if word[:3] in MONTHS else p.weekday(WEEKDAYS[word[:3]])


def alone(word: str) -> Pieces:
    """A name with no number, "last" or "this"."""
    cues = {*NAME_CUES, "on"} if word in WEEKDAYS or word == "weekend" else NAME_CUES
    return p.doubtful(named(word), cues) if word in ALSO_WORDS else named(word)


def days(words: str) -> Pieces:
    return p.day(*map(int, re.findall(r"\d\d?", words)))


def spelled_day(words: str) -> Pieces:
    return p.day(sum(ORDINALS.get(word) or NUMBERS[word] for word in re.split("[ -]", words)))


def ago(count: str, unit: str, and_a_half: str = "") -> Pieces:
    least, most = (each + (0.5 if and_a_half else 0) for each in amount(count))
    return p.ago(least, most, UNITS[unit])


def written(*numbers: str) -> Pieces:
    """A year, a month and perhaps a day."""
    year, *rest = map(int, numbers)
    pieces = p.year(year) if len(numbers[0]) == 4 else p.short_year(year)
    return pieces + [piece for kind, number in zip((p.month, p.day), rest, strict=False) for piece in kind(number)]


def both_orders(first: str, second: str, year: str) -> Pieces:
    return p.either(written(year, first, second), written(year, second, first))


def fraction(first: str, second: str) -> Pieces:
    """3/4 is a date only after a cue."""
    readings = p.month(int(first)) + days(second), p.month(int(second)) + days(first)
    return p.doubtful(p.either(*readings), {"on", "since"})


def counted(place: str, unit: str) -> Pieces:
    if unit == "half":
        return p.part(0, 0.5) if PLACES[place] == 1 else p.part(0.5, 1)
    return p.doubtful(p.nth(UNITS[unit], PLACES[place], cycle=YEAR if unit == "quarter" else 0), YEAR_CUES)


RULES: Rules = {
    # Habits and look-alikes
    "(?:every|each|(?:my|his|her|our|their|your) last) [a-z]{3,9}": p.nothing,
    "this may(?= [a-z])|may (?:fall|march|spring)|spring boot": p.nothing,
    rf"(?<!on )\d\d? may(?={CONTENT_WORD})": p.nothing,
    # Dates
    rf"{START}({FULL_YEAR})[-/.](\d\d?)[-/.](\d\d?)(?:t\d\d|(?![./]?\d))": written,
    rf"{START}({FULL_YEAR})[-/](0\d|1[0-2]){END}": written,
    rf"{START}(\d\d?)[-/.](\d\d?)[-/.]({FULL_YEAR}){END}": both_orders,
    rf"{START}(\d\d?)/(\d\d?)/(\d\d){END}": both_orders,
    rf"{START}(\d\d?)/(\d\d?){END}(?! of){NO_NOUN}": fraction,
    rf"{START}({DATES})(?: of |[ -])?({MONTH_NAME})": lambda n, name: named(name) + days(n),
    rf"({MONTH_NAME})\.? (?:the )?({DATES}){END}(?! (?:{UNIT}))": lambda name, n: named(name) + days(n),
    rf"({MONTH_NAME})\.? (?:of )?({FULL_YEAR}){END}": lambda name, year: named(name) + written(year),
    f"({MONTH_NAME}) (?:the )?({ORDINAL}){NO_NOUN}": lambda name, words: named(name) + spelled_day(words),
    f"({ORDINAL})(?= of {MONTH_NAME})": spelled_day,
    rf"(\d\d?(?:st|nd|rd|th)){NO_NOUN}": lambda number: p.doubtful(days(number), DAY_CUES),
    rf"(?<![$€£¥#.])({FULL_YEAR})(?![.,]?\d|%| {PLURAL})": lambda year: p.doubtful(written(year), YEAR_CUES),
    # Parts
    rf"({PLACE}) (day|week|month|quarter|half)(?= of\b| in {MONTH_NAME})": counted,
    rf"({PLACE}) ({WEEKDAY_NAME})(?= of\b| in {MONTH_NAME})": lambda at, name: p.nth_weekday(PLACES[at], named(name)),
    "(?<=the )week(?= of )": p.its_week,
    f"(?!last)({PLACE}) (quarter)": counted,
    "q([1-4])": lambda number: p.doubtful(p.nth(QUARTER, int(number), cycle=YEAR), YEAR_CUES),
    "(beginning|start|middle|end) of the (week|month|year)": lambda word, unit: p.part(*PARTS[word], UNITS[unit]),
    "(early|mid|late|(?:beginning|start|middle|end)(?= of))": lambda word: p.doubtful(p.part(*PARTS[word])),
    # Counted from now
    "this time last year|(?:a|one) year ago today": lambda: p.this_time(1),
    f"{START}({AMOUNT}) ({UNIT})s?( and a half)? (?:ago|back)": ago,
    f"(?:past|last|previous) ({AMOUNT}) ({UNIT})s?": lambda count, unit: p.past(amount(count)[1], UNITS[unit]),
    f"(?:(?:this )?past|(?<=the )last) ({UNIT})": lambda unit: p.past(1, UNITS[unit]),
    "(week|month|year) before last": lambda unit: p.current(UNITS[unit], -2),
    f"({SHIFT}) (week|month|quarter|year)": lambda word, unit: p.current(UNITS[unit], SHIFTS[word]),
    f"({SHIFT}) ({NAME})": lambda word, name: p.relative(named(name), SHIFTS[word]),
    f"({'|'.join(DAYS)})": lambda word: p.current(DAY, DAYS[word]),
    "night before last": lambda: p.current(DAY, -2) + named("night"),
    "tonight": lambda: p.relative(named("night"), 0),
    "other day": lambda: p.doubtful(p.ago(2, 7, DAY), {"the"}),
    f"({NAME})": alone,
}
