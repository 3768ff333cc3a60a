"""The periods that a message names, in English or Chinese: "last Tuesday", "上个月5号"."""

from unfray.periods.reader import periods_in, without_periods
from unfray.periods.units import Period

__all__ = ["Period", "periods_in", "without_periods"]
