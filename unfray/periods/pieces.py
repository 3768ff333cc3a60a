"""What the words of any language mean. "去年3月初" and "early March last year" are the same three pieces.

An expression is a list of pieces. The largest is placed in time, and each of the others narrows it.
"""

from collections.abc import Callable, Collection
from datetime import datetime, time, timedelta
from itertools import pairwise
from math import inf
from typing import NamedTuple

from unfray.periods.units import DAY, HOUR, MONTH, QUARTER, WEEK, YEAR, Period, moved, whole

ONCE = inf  # the cycle of what does not repeat
WEEKDAY, DAYTIME, PART = 0.9, 0.3, 0.0  # sizes that only set the order of narrowing
EARLY, MIDDLE, LATE = (0, 1 / 3), (1 / 3, 2 / 3), (2 / 3, 1)
MORNING, NOON, AFTERNOON, EVENING, NIGHT = (4, 12), (11, 14), (12, 18), (17, 24), (18, 30)


class Piece(NamedTuple):
    size: float
    cycle: float  # the unit in which it repeats; 0 if it means nothing alone
    select: Callable[[Period], list[Period]]  # its readings in a larger period, which is the present if it is ONCE
    cues: Collection[str] | None = None  # if its words have other meanings: alone, it must follow one of these


Pieces = list[Piece]
Rules = dict[str, Callable[..., Pieces]]  # a pattern, and what reads those of its groups that matched


def largest(pieces: Pieces) -> Piece:
    return max(pieces, key=lambda piece: piece.size)


def nothing() -> Pieces:
    return []


def doubtful(pieces: Pieces, cues: Collection[str] = ()) -> Pieces:
    return [piece._replace(cues=cues) for piece in pieces]


# Placing an expression in time


def occurrences(pieces: Pieces, moment: datetime, *shifts: int) -> list[Period]:
    """What an expression names in the cycles that lie `shifts` away from a moment."""
    pieces = sorted(pieces, key=lambda piece: -piece.size)
    head = pieces[0]
    cycles = [Period(moment, moment)] if head.cycle == ONCE else [whole(head.cycle, moment, n) for n in shifts]
    found = [period for cycle in cycles for period in head.select(cycle)]
    for outer, piece in pairwise(pieces):
        if 0 < piece.cycle < outer.size or (outer.size, piece.size) == (DAY, WEEKDAY):
            break  # "Tuesday" says no more about "March", or about "March 4"
        if piece.cycle and piece.size != DAYTIME:
            found = [whole(piece.cycle, start + (stop - start) / 2) for start, stop in found]
        found = [period for larger in found for period in piece.select(larger)]
    return found


def latest(pieces: Pieces, now: datetime) -> list[Period]:
    """The readings of an expression. If it repeats, its latest occurrence that has begun."""
    if largest(pieces).cycle == ONCE:
        return occurrences(pieces, now)
    for shift in range(0, -9, -1):  # February 29 can be eight years ago
        if begun := [period for period in occurrences(pieces, now, shift) if period.start <= now]:
            return [max(begun)]
    return []


# Pieces that do not repeat


def once(size: float, read: Callable[[datetime], list[Period]]) -> Pieces:
    return [Piece(size, ONCE, lambda present: read(present.start))]


def year(number: int) -> Pieces:
    return once(YEAR, lambda _: [whole(YEAR, datetime(number, 1, 1))])


def short_year(number: int) -> Pieces:
    """A year of two digits. It may be up to ten years ahead."""
    return once(YEAR, lambda now: [whole(YEAR, now, 10 - (now.year + 10 - number) % 100)])


def current(unit: float, shift: int = 0) -> Pieces:
    return once(unit, lambda now: [whole(unit, now, shift)])


def ago(least: float, most: float, unit: float) -> Pieces:
    """Days are exact. Other units are meant roughly, so they get up to half a unit on each side."""
    slack = 0 if unit == DAY else min(0.5, 0.4 * least)
    return once(unit, lambda now: [_back(now, most + slack, least - slack, unit)])


def this_time(years: int) -> Pieces:
    """Within a week of today's date, in an earlier year."""
    return ago(years * YEAR - WEEK, years * YEAR + WEEK, DAY)


def past(count: float, unit: float) -> Pieces:
    return once(unit, lambda now: [_back(now, count, 0, unit)])


def _back(now: datetime, first: float, last: float, unit: float) -> Period:
    start, stop = (whole(HOUR if unit < DAY else DAY, now - timedelta(count * unit)) for count in (first, last))
    return Period(start.start, stop.stop)


def relative(pieces: Pieces, shift: int) -> Pieces:
    """A name after "last", "this" or "next". "Last Tuesday" is both the latest that is over, and last week's."""

    def read(now: datetime) -> list[Period]:
        near = occurrences(pieces, now, -1, 0)
        if shift < 0:
            over = [period for period in near if period.stop <= now]
            return [*sorted(over)[-1:], *occurrences(pieces, now, -1)[-1:]]
        if shift == 0:
            return [period for period in near if period.start <= now < period.stop] or occurrences(pieces, now, 0)
        return []

    return once(min(piece.size for piece in pieces), read)


def either(*readings: Pieces) -> Pieces:
    return once(DAY, lambda now: [period for pieces in readings for period in latest(pieces, now)])


# Pieces that narrow a larger period


def nth(unit: float, first: int, last: int | None = None, cycle: float = 0) -> Pieces:
    """A unit, or a run of them, counted from 1. The last is -1."""

    def select(larger: Period) -> list[Period]:
        if first < 0:
            return [Period(moved(larger.stop, first, unit), larger.stop)]
        start, stop = moved(larger.start, first - 1, unit), moved(larger.start, last or first, unit)
        if stop <= start and cycle:  # November to February
            stop = moved(larger.stop, last or first, unit)
        elif stop > larger.stop:
            stop = larger.stop
        return [Period(start, stop)] if larger.start <= start < larger.stop else []

    return [Piece(unit, cycle, select)]


def month(first: int, last: int | None = None) -> Pieces:
    return nth(MONTH, first, last, YEAR)


def day(first: int, last: int | None = None) -> Pieces:
    return nth(DAY, first, last, MONTH)


def weekday(first: int, last: int | None = None) -> Pieces:
    return [nth(DAY, first, last, WEEK)[0]._replace(size=WEEKDAY)]


def nth_weekday(count: int, weekdays: Pieces) -> Pieces:
    """Such as the second Friday of a month. The last is -1."""

    def select(larger: Period) -> list[Period]:
        edge, weeks = (larger.start, range(count + 1)) if count > 0 else (larger.stop, range(-1, 1))
        inside = [each for each in occurrences(weekdays, edge, *weeks) if larger.start <= each.start < larger.stop]
        return inside[count - 1 : count] if count > 0 else inside[-1:]

    return [Piece(WEEK, 0, select)]


def its_week() -> Pieces:
    """The week of a day."""
    return [Piece(PART, WEEK, lambda week: [week], cues=())]


def lunar(month: int, day: int, before: int, after: int) -> Pieces:
    """A day of the Chinese calendar, and some days around it."""

    def select(year: Period) -> list[Period]:
        from borax.calendars.lunardate import LunarDate  # slow to import, and seldom needed

        date = datetime.combine(LunarDate(year.start.year, month, day).to_solar_date(), time())
        return [Period(moved(date, -before, DAY), moved(date, after + 1, DAY))]

    return [Piece(WEEK, YEAR, select)]


def season(index: int) -> Pieces:
    """Northern seasons, from spring as 0. A year has two winters."""
    starts = (-1, 11) if index == 3 else (3 * index + 2,)

    def select(larger: Period) -> list[Period]:
        return [Period(moved(larger.start, start, MONTH), moved(larger.start, start + 3, MONTH)) for start in starts]

    return [Piece(QUARTER, YEAR, select)]


def daytime(first_hour: int, last_hour: int) -> Pieces:
    def select(larger: Period) -> list[Period]:
        last_day = larger.stop - timedelta(DAY)
        return [Period(moved(larger.start, first_hour, HOUR), moved(last_day, last_hour, HOUR))]

    return [Piece(DAYTIME, DAY, select, cues=())]


def part(first: float, last: float, cycle: float = 0) -> Pieces:
    """A share of a period, in whole days or months. The thirds of any month begin on the 1st, 11th and 21st."""

    def select(larger: Period) -> list[Period]:
        days = (larger.stop - larger.start).days
        days = 30 if 28 <= days <= 31 else days
        unit = MONTH if days > 150 else DAY
        start, stop = (moved(larger.start, round(days / unit * share), unit) for share in (first, last))
        return [Period(start, larger.stop if last == 1 else stop)] if days > 2 else [larger]

    return [Piece(PART, cycle, select)]
