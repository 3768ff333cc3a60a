"""Persistence and search."""

from unfray.store.profiles import Fact
from unfray.store.searching import Hit
from unfray.store.threads import ThreadInfo, ThreadStore

__all__ = ["Fact", "Hit", "ThreadInfo", "ThreadStore"]
