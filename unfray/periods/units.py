"""Calendar arithmetic. A unit is named by its mean length in days."""

from datetime import datetime, timedelta
from typing import NamedTuple

MINUTE, HOUR, DAY, WEEK, YEAR = 1 / 1440, 1 / 24, 1.0, 7.0, 365.25
MONTH, QUARTER, HALF_YEAR = YEAR / 12, YEAR / 4, YEAR / 2


class Period(NamedTuple):
    """Naive wall-clock times. `stop` is excluded."""

    start: datetime
    stop: datetime


def moved(start: datetime, count: int, unit: float) -> datetime:
    """Some units later. Months and longer units move to the first of a month."""
    if unit < MONTH:
        return start + timedelta(count * unit)
    year, month = divmod(start.year * 12 + start.month - 1 + count * round(unit / MONTH), 12)
    return datetime(year, month + 1, 1)


def whole(unit: float, moment: datetime, shift: int = 0) -> Period:
    """The calendar unit that holds a moment, or the one `shift` units later. Weeks begin on Monday."""
    start = datetime(moment.year, moment.month, moment.day, moment.hour if unit == HOUR else 0)
    if unit == WEEK:
        start -= timedelta(start.weekday())
    elif unit >= MONTH:
        start = moved(start, -((start.month - 1) % round(unit / MONTH)), MONTH)
    return Period(moved(start, shift, unit), moved(start, shift + 1, unit))
