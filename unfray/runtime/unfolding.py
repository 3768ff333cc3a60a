"""A play's or a team's results show all their messages, though its steps work on the latest few."""

import weakref
from copy import deepcopy
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage

from unfray.cache import LRUCache
from unfray.kinds import OFFSET
from unfray.runtime.chunks import is_from_subgraph, payload_of
from unfray.runtime.thread import Thread
from unfray.store import cache
from unfray.store.ranges import Ranges
from unfray.sync_bridge import offload

_MESSAGE_BYTES = 2000  # about what a message takes in memory
_BATCH = 200

# By store and thread: the rows that were read last, and their messages. The next run reads only what has left since.
_read: LRUCache[tuple[Ranges, list[BaseMessage]]] = LRUCache(64, max_bytes=32_000_000)
cache.on_delete.append(_read.clear)


class Unfolding:
    """Puts the messages that have left the state back into what one run shows."""

    def __init__(self, thread: Thread, checkpoint_id: str | None) -> None:
        self._thread, self._checkpoint_id = thread, checkpoint_id
        self._shown: list[BaseMessage] = []

    async def mend(self, chunk: Any) -> None:
        payload = payload_of(chunk)
        if is_from_subgraph(chunk) or not isinstance(payload, dict):
            return
        if OFFSET in payload and "messages" in payload:
            await self.fill(payload)
        self._checkpoint_id = None  # from here on, the run's own branch is the latest
        for name, update in payload.items():  # a node's update tells of no removal, since none shows
            if isinstance(update, dict) and OFFSET in update:
                said = [m for m in update.get("messages", []) if not isinstance(m, RemoveMessage)]
                payload[name] = {key: value for key, value in update.items() if key != OFFSET} | {"messages": said}

    async def fill(self, state: dict[str, Any]) -> None:
        if (offset := state.pop(OFFSET)) > len(self._shown):
            self._shown = await offload(self._folded, offset)
        self._shown = self._shown[:offset] + state["messages"]
        state["messages"] = list(self._shown)

    def _folded(self, count: int) -> list[BaseMessage]:
        branch = self._thread.transcript({}, self._checkpoint_id).branch
        if not branch:
            return []
        thread_key, rows = branch.rows(count)
        key = (weakref.ref(branch.store), thread_key)
        known_rows, known = _read.get(key) or (Ranges(), [])
        messages = known[:count] if known_rows[:count] == rows[: len(known)] else []
        for start in range(len(messages), count, _BATCH):
            messages += deepcopy(list(branch.read(range(start, min(count, start + _BATCH))).values()))
        _read.put(key, (rows, messages), count * _MESSAGE_BYTES)
        return messages
