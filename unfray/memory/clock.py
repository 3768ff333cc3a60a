"""When a message was asked, in its user's zone."""

from datetime import UTC, datetime, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from unfray.errors import ConfigError
from unfray.messages.marks import time_of


class Clock(NamedTuple):
    zone: tzinfo | None  # None is this machine's
    now: datetime  # on the user's wall clock, with no zone

    @classmethod
    def at(cls, question: BaseMessage | None, config: RunnableConfig) -> "Clock":
        """The zone is the run's `timezone`, or else the question's own. UTC names none: most clients send only that."""
        asked = (time_of(question) if question else None) or datetime.now(UTC)
        zone = zone_in(config) or (asked.tzinfo if asked.utcoffset() else None)
        return cls(zone, _on_the_wall(asked, zone))

    def local(self, time: datetime) -> datetime:
        return _on_the_wall(time, self.zone)

    def absolute(self, local: datetime) -> datetime:
        try:
            return local.replace(tzinfo=self.zone).astimezone(UTC)
        except (OverflowError, ValueError, OSError):  # at the ends of the calendar
            return local


def zone_in(config: RunnableConfig) -> tzinfo | None:
    name = config.get("configurable", {}).get("timezone")
    if not name or isinstance(name, tzinfo):
        return name or None
    try:
        return ZoneInfo(str(name))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ConfigError(f"There is no timezone {str(name)[:60]!r}. Use an IANA name such as Asia/Shanghai.") from None


def _on_the_wall(time: datetime, zone: tzinfo | None) -> datetime:
    try:
        return time.astimezone(zone).replace(tzinfo=None) if time.tzinfo else time
    except (OverflowError, ValueError, OSError):
        return time.replace(tzinfo=None)
