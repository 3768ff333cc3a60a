"""Finds the pieces in a text, and joins them into expressions, ranges and lists."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from unfray.periods import chinese, english
from unfray.periods.pieces import ONCE, Pieces, Rules, largest, latest, occurrences
from unfray.periods.units import MONTH, Period

HEAD, TAIL = 2000, 400  # the characters that are read at each end of a text
NEAR = 6  # how far an item of a list looks for what it lacks
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F) if chr(code) != "，"}
PLAIN = FULL_WIDTH | chinese.SIMPLIFIED | str.maketrans("’–—〜○\u3000\xa0İ", "'--~〇  i")  # each keeps its length

# What may stand between two pieces, and around an expression
WITHIN = {"", "的", ",", "-", "(", "of", "of the", "in", "in the", "on", "the", ", the", "at"}
RANGE = {"-", "~", "--", "to", "to the", "through", "until", "till", "到", "至", "一直到"}
LIST = {",", "and", ", and", "and the", "or", "、", "和", "与", "及", "或", "跟", "以及", "或者", "还是"}
WORD_BEFORE = re.compile(r"([a-z]{1,12}|[^ ])(?: the)? ?$")
UNTIL_NOW = re.compile(r" ?(?:以来|[至到]今|到现在|开始(?=[，,我])|(?:to|until|till) now)")
BETWEEN = re.compile(" ?之间")


def _any_of(rules: Rules) -> str:
    """An empty named group ends each rule, and so tells which one matched."""
    return "|".join(f"(?:{pattern})(?P<_{index}>)" for index, pattern in enumerate(rules))


# These are large, so they are compiled on first use. The lookaheads pass quickly over other text.
CHINESE_CHARACTERS = "".join(sorted({each for each in "".join(chinese.RULES) if not each.isascii()}))
ENGLISH = rf"\b(?=\w)(?:{_any_of(english.RULES)})\b"
CHINESE = rf"(?=[\d{CHINESE_CHARACTERS}])(?:{_any_of(chinese.RULES)})"


class Expression(NamedTuple):
    start: int
    stop: int
    pieces: Pieces


def periods_in(text: str, now: datetime) -> list[Period]:
    """The periods that a text names, without those that lie wholly after `now`, its naive wall-clock time."""
    return list(dict.fromkeys(period for _, _, periods in _read(text, now) for period in periods))


def without_periods(text: str, now: datetime) -> str:
    """The text, with spaces in place of the expressions that named those periods."""
    for start, stop, _ in list(_read(text, now)):
        text = text[:start] + " " * (stop - start) + text[stop:]
    return text


def _read(text: str, now: datetime) -> Iterator[tuple[int, int, list[Period]]]:
    windows = [(0, len(text))] if len(text) <= HEAD + TAIL else [(0, HEAD), (len(text) - TAIL, len(text))]
    cuts = {edge for window in windows for edge in window} - {0, len(text)}
    for offset, end in windows:
        plain = text[offset:end].translate(PLAIN).lower()
        for chain in _chains(plain):
            start, stop = offset + chain[0].start, offset + chain[-1].stop
            with suppress(ValueError, OverflowError):  # outside the calendar
                periods = [period for period in _periods(chain, plain, now) if period.start <= now]
                if periods and not cuts & {start, stop}:
                    yield start, stop, periods


def _pieces(text: str) -> Iterator[Expression]:
    """What each match of a rule means, in the order of the text."""
    matches = [(match, english.RULES) for match in re.finditer(ENGLISH, text, re.ASCII)]
    if not text.isascii():
        matches = [(match, chinese.RULES) for match in re.finditer(CHINESE, text, re.ASCII)] + matches
    position = 0
    for match, rules in sorted(matches, key=lambda found: found[0].start()):
        if match.start() >= position:
            position = match.end()
            read = list(rules.values())[int(str(match.lastgroup)[1:])]
            *groups, _ = (group for group in match.groups() if group is not None)
            with suppress(ValueError):  # not a number, such as 十十十
                if pieces := read(*groups):
                    yield Expression(*match.span(), pieces)


def _gap(text: str, left: Expression, right: Expression) -> str:
    return text[left.stop : right.start].strip(" ")


def _fit(pieces: Pieces) -> bool:
    """Whether they can be one expression: each has its own size, and only the largest is fixed in time."""
    _, *smaller = sorted(pieces, key=lambda piece: -piece.size)
    return len({piece.size for piece in pieces}) == len(pieces) and all(piece.cycle != ONCE for piece in smaller)


def _chains(text: str) -> list[list[Expression]]:
    """The expressions. Those of one range or list are together."""
    expressions: list[Expression] = []
    for found in _pieces(text):
        if expressions and _gap(text, last := expressions[-1], found) in WITHIN and _fit(last.pieces + found.pieces):
            expressions[-1] = Expression(last.start, found.stop, last.pieces + found.pieces)
        else:
            expressions.append(found)
    chains: list[list[Expression]] = []
    for found in (each for each in expressions if largest(each.pieces).cycle):
        if chains and _gap(text, chains[-1][-1], found) in RANGE | LIST:
            chains[-1].append(found)
        else:
            chains.append([found])
    return chains


def _periods(chain: list[Expression], text: str, now: datetime) -> list[Period]:
    first, last = chain[0], chain[-1]
    lead = text[max(0, first.start - 20) : first.start]
    before = found[1] if (found := WORD_BEFORE.search(lead)) else ""
    if not _names_a_time(chain, {before, *lead.split()[-1:]}):
        return []
    if len(chain) == 2 and (_gap(text, *chain) in RANGE or before == "between" or BETWEEN.match(text, last.stop)):
        return _range(first.pieces, last.pieces, now)
    periods = _list([each.pieces for each in chain], now)
    if before == "since" or lead.endswith("自从") or UNTIL_NOW.match(text, last.stop):
        return [Period(start, now) for start, _ in periods if start < now]
    return periods


def _names_a_time(chain: list[Expression], before: set[str]) -> bool:
    """Doubtful words such as "may" need a cue before them, or the company of another piece."""
    pieces = [piece for each in chain for piece in each.pieces]
    if any(piece.cues is None or before.intersection(piece.cues) for piece in pieces):
        return True
    return len(pieces) > len(chain) or sum(piece.size == MONTH for piece in pieces) > 1


def _range(first: Pieces, last: Pieces, now: datetime) -> list[Period]:
    """The end that says more is placed first. The other end is its nearest occurrence."""
    if largest(first).cycle < largest(last).cycle:
        pairs = [(start, end) for end in latest(last, now) for start in latest(first, end.start)]
    elif largest(last).cycle == ONCE:
        pairs = [(start, end) for start in latest(first, now) for end in latest(last, now)]
    else:
        pairs = []
        for start in latest(first, now):
            later = [end for end in occurrences(last, start.start, 0, 1) if end.stop > start.start]
            pairs += [(start, end) for end in later[:1]]
    return [Period(start.start, end.stop) for start, end in pairs if start.start < end.stop]


def _list(items: list[Pieces], now: datetime) -> list[Period]:
    """An item takes what it lacks from a neighbour that says more: "2024年3月和5月", "March and May 2024"."""
    periods = []
    for index, pieces in enumerate(items):
        head = largest(pieces)
        neighbours = [*reversed(items[max(0, index - NEAR) : index]), *items[index + 1 : index + 1 + NEAR]]
        lenders = (
            other
            for other in neighbours
            if largest(other).cycle > head.cycle and any(piece.size == head.size for piece in other)
        )
        if lender := next(lenders, None):
            periods += [each for near in latest(lender, now) for each in occurrences(pieces, near.start, 0)]
        else:
            periods += latest(pieces, now)
    return periods
