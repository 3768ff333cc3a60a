"""Persistence and search."""

from unfray.store.searching import Hit
from unfray.store.threads import ThreadInfo, ThreadStore

__all__ = ["Hit", "ThreadInfo", "ThreadStore"]
