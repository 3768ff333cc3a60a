"""Persistence and search."""

from unfray.store.copying import Copied
from unfray.store.profiles import Fact
from unfray.store.searching import Hit
from unfray.store.threads import ThreadInfo, ThreadStore
from unfray.store.usage import UsageRecord

__all__ = ["Copied", "Fact", "Hit", "ThreadInfo", "ThreadStore", "UsageRecord"]
