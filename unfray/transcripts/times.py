"""Times as spreadsheets and programs write them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Literal

from dateutil import parser

from unfray.errors import InputError

Order = Literal["%d/%m/%Y", "%m/%d/%Y"] | None

_YEAR_LAST = re.compile(r"(?<![\d/.:-])(\d\d?)([/. -])(\d\d?)\2\d{4}\b")
_UNIX = re.compile(r"(\d{9,10})(?:[.,](\d+)|(\d{3}))?", re.ASCII)
_CHINESE = str.maketrans("年月日", "// ")
_HOURS_FROM_UTC = re.compile(r"(?:GMT|UTC)(?=[+-]\d)")  # dateutil would reverse the sign, as POSIX does
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)


def order_of(column: Iterable[str]) -> Order:
    """Whether days or months come first, if the column's dates show it."""
    dates = [date for cell in column if (date := _YEAR_LAST.search(cell))]
    day_first, month_first = (any(int(date[part]) > 12 for date in dates) for part in (1, 3))
    if day_first == month_first:
        return None
    return "%d/%m/%Y" if day_first else "%m/%d/%Y"


def parse(cell: str, order: Order) -> datetime:
    if unix := _UNIX.fullmatch(cell):
        return datetime.fromtimestamp(float(f"{unix[1]}.{unix[2] or unix[3] or 0}"), UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(cell.upper())
    if date := _YEAR_LAST.search(cell):
        order = order or ("%d/%m/%Y" if date[2] == "." else None)
        if not order and int(date[1]) != int(date[3]):
            raise InputError(f"In the time {cell!r:.40}, the day or the month could be first. Write it as 2025-01-31.")
    with suppress(ValueError, ArithmeticError):
        return _whole_date(cell, day_first=bool(date) and order == "%d/%m/%Y")
    raise InputError(
        f"{cell!r:.40} is not a time. Write it as 2025-01-31 09:30; if it belongs to the text, put that in quotes."
    )


def _whole_date(cell: str, *, day_first: bool) -> datetime:
    """dateutil fills in what is missing, so the text is read with two different defaults."""
    text = _HOURS_FROM_UTC.sub("", cell.translate(_CHINESE))
    first, second = (parser.parse(text, default=default, dayfirst=day_first, tzinfos=_zone) for default in _DEFAULTS)
    if first != second or str(first.year) not in cell:
        raise ValueError("The day, the month or the century is missing.")
    return first


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if name and offset is None:
        raise ValueError("A name such as CST stands for several zones.")
    return None if offset is None else timezone(timedelta(seconds=offset))
