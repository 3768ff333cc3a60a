"""A play's or a team's results show all their messages, though its steps work on the latest few."""

import weakref
from copy import deepcopy
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage

from unfray.cache import LRUCache
from unfray.kinds import OFFSET
from unfray.runtime.chunks import is_from_subgraph, mode_of, payload_of, with_payload
from unfray.runtime.thread import Thread
from unfray.store import cache
from unfray.store.branch import Branch
from unfray.store.ranges import Ranges
from unfray.sync_bridge import offload

_MESSAGE_BYTES = 2000  # about what a message takes in memory
_BATCH = 200

# By store and thread: the rows that were read last, and their messages. The next run reads only what has left since.
_read: LRUCache[tuple[Ranges, list[BaseMessage]]] = LRUCache(64, max_bytes=32_000_000)
cache.on_delete.append(_read.clear)


class Unfolding:
    """Puts the messages that have left the state back into what one run, or one snapshot, shows."""

    def __init__(self, thread: Thread | None = None, checkpoint_id: str | None = None) -> None:
        self._thread, self._checkpoint_id = thread, checkpoint_id
        self._shown: list[BaseMessage] = []  # so that only a run's first state needs the store
        self._modes: Any = None
        self._is_messages_alone = False

    def prepare(self, options: dict[str, Any], default_mode: Any) -> dict[str, Any]:
        """The options with which to stream. Whoever asks for `messages` needs their offset too."""
        self._modes, keys = options.get("stream_mode") or default_mode, options.get("output_keys") or ()
        self._is_messages_alone = keys == "messages"
        keys = [keys] if isinstance(keys, str) else keys
        return options | {"output_keys": list(dict.fromkeys([*keys, OFFSET]))} if "messages" in keys else options

    async def mend(self, chunk: Any) -> Any:
        """The chunk as it would be if no message ever left the state."""
        mode, payload = mode_of(chunk, self._modes), payload_of(chunk)
        if is_from_subgraph(chunk) or mode not in ("values", "updates") or not isinstance(payload, dict):
            return chunk
        if mode == "values":
            return with_payload(chunk, self._as_asked(await self.whole(payload)))
        return with_payload(chunk, {node: self._as_asked(_without_folding(update)) for node, update in payload.items()})

    async def whole(self, state: dict[str, Any]) -> dict[str, Any]:
        """The state with all its messages, and no offset."""
        state = state.copy()
        offset = state.pop(OFFSET, 0)
        if "messages" not in state:
            return state
        if offset > len(self._shown) and self._thread:
            branch = self._thread.transcript({}, self._checkpoint_id).branch
            self._shown = await offload(_first_messages, branch, offset) if branch else []
        self._shown[offset:] = state["messages"]
        return state | {"messages": self._shown.copy()}

    def _as_asked(self, values: Any) -> Any:
        return values.get("messages", values) if self._is_messages_alone and isinstance(values, dict) else values


def _without_folding(update: Any) -> Any:
    """A node's update tells of no removal, since none shows."""
    if not isinstance(update, dict) or OFFSET not in update:
        return update
    shown = {name: value for name, value in update.items() if name not in (OFFSET, "messages")}
    said = [message for message in update.get("messages", []) if not isinstance(message, RemoveMessage)]
    return shown | {"messages": said} if said else shown or None


def _first_messages(branch: Branch, count: int) -> list[BaseMessage]:
    """The list is the caller's own. Its messages are copies of the store's, which later results share."""
    thread_key, rows = branch.rows(count)
    key = (weakref.ref(branch.store), thread_key)
    known_rows, known = _read.get(key) or (Ranges(), [])
    messages = known[:count] if known_rows[:count] == rows[: len(known)] else []
    for start in range(len(messages), count, _BATCH):
        messages += deepcopy(list(branch.read(range(start, min(count, start + _BATCH))).values()))
    _read.put(key, (rows, messages), count * _MESSAGE_BYTES)
    return messages.copy()
