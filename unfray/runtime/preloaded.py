"""A checkpointer for one run, which gives LangGraph the checkpoint that the turn has just read.

Where the state holds every message, reading it is the dearest part of a late turn. So it is read once, and not twice.
"""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

_OWN = frozenset({"_saver", "_loaded", "_take", "get_tuple", "aget_tuple"})


class PreloadedSaver(BaseCheckpointSaver[Any]):
    """Only its first read is its own. Every other call and attribute is that of the real checkpointer."""

    def __init__(self, saver: BaseCheckpointSaver[Any], latest: CheckpointTuple) -> None:
        self._saver = saver
        self._loaded: CheckpointTuple | None = latest

    def __getattribute__(self, name: str) -> Any:  # `__getattr__` would leave the base class's methods in the way
        return object.__getattribute__(self, name) if name in _OWN else getattr(self._saver, name)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._take(config) or self._saver.get_tuple(config)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._take(config) or await self._saver.aget_tuple(config)

    def _take(self, config: RunnableConfig) -> CheckpointTuple | None:
        loaded, self._loaded = self._loaded, None
        asked = config["configurable"]
        if loaded is None or asked.get("checkpoint_id") or asked.get("checkpoint_ns"):
            return None
        return loaded if str(asked["thread_id"]) == str(loaded.config["configurable"]["thread_id"]) else None
