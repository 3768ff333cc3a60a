"""A thread in a ThreadStore. Folded messages leave its state, and are read from the store when they are wanted."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from unfray.kinds import OFFSET
from unfray.memory.transcript import Placed, StoredTranscript, Transcript
from unfray.runtime.thread import Rewrite
from unfray.store import ThreadStore
from unfray.store.branch import Branch
from unfray.store.database import NoSuchThread
from unfray.store.locks import Waiter
from unfray.sync_bridge import offload, offload_if_blocking


@dataclass(frozen=True)
class StoredThread:
    saver: ThreadStore
    id: str
    namespace: str = ""

    def lock(self) -> AbstractAsyncContextManager[Waiter]:
        return self._branch().lock()

    async def checkpoint(self, checkpoint_id: str | None = None) -> CheckpointTuple | None:
        return await offload_if_blocking(self._branch(checkpoint_id).checkpoint)

    def preloaded(self, latest: CheckpointTuple) -> None:
        """The state is small, and the store has a cache."""

    async def messages(self, last: int | None = None) -> list[BaseMessage]:
        return await offload(self.saver.messages, self.id, last=last)

    async def read(self, positions: Iterable[int]) -> Placed:
        with suppress(NoSuchThread):
            return await offload(self._branch().read, positions)
        return {}

    async def position_of(self, message_id: str) -> int | None:
        with suppress(NoSuchThread):
            return min(await offload(self._branch().locate, [message_id], sys.maxsize), default=None)
        return None

    def transcript(self, state: Mapping[str, Any], checkpoint_id: str | None = None) -> Transcript:
        return StoredTranscript(state.get("messages", []), state.get(OFFSET) or 0, self._branch(checkpoint_id))

    async def change_folded(self, changes: Sequence[BaseMessage], checkpoint_id: str | None) -> str:
        branch = self._branch(checkpoint_id)
        if any(change.id == REMOVE_ALL_MESSAGES for change in changes):
            return await offload(branch.forget_folded)
        return await offload(branch.amend, changes)

    async def rewrite(self, saved: CheckpointTuple, rewrite: Rewrite) -> str:
        return await offload(self._branch(saved.checkpoint["id"]).rewrite, *rewrite)

    async def end_turn(self, *, abandoned: bool = False) -> None:
        await offload_if_blocking(partial(self._branch().end_turn, abandoned=abandoned))

    def _branch(self, checkpoint_id: str | None = None) -> Branch:
        return Branch(self.saver, self.id, checkpoint_id, self.namespace)
