"""The thread of a graph that is not ours. Its state holds every message, and it saves them in the background."""

import time
from collections.abc import Sequence

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from unfray.cache import LRUCache
from unfray.memory.transcript import StateTranscript, Transcript
from unfray.runs import checkpoint_of
from unfray.runtime.checkpointers import thread_of
from unfray.store import ThreadStore
from unfray.store.branch import Branch
from unfray.sync_bridge import offload, sleep
from unfray.upstream import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_DURABILITY

_PATIENCE, _NESTED_PATIENCE = 60.0, 2.0  # seconds

# Runs of subgraphs that were made with checkpointer=False. Their config does not say so.
_never_saved: LRUCache[bool] = LRUCache(1024)


async def transcript_of(messages: Sequence[BaseMessage], config: RunnableConfig) -> Transcript:
    """With the store's index, vectors and user, if a ThreadStore saves each step."""
    given = config["configurable"]
    store, (namespace, checkpoint_id) = given.get(CONFIG_KEY_CHECKPOINTER), checkpoint_of(config)
    if isinstance(store, ThreadStore) and given.get(CONFIG_KEY_DURABILITY) != "exit":
        stored = thread_of(store, str(given["thread_id"]), namespace).transcript({"messages": messages}, checkpoint_id)
        if stored.branch and await _arrives(stored.branch):
            return stored
    return StateTranscript(messages)


async def _arrives(branch: Branch) -> bool:
    """Wait for the checkpoint that this step follows. LangGraph gives a step no way to be told."""
    key = (branch.thread_id, branch.ns)
    deadline, pause = time.monotonic() + (_NESTED_PATIENCE if branch.ns else _PATIENCE), 0.001
    while not await offload(branch.is_saved):
        if _never_saved.get(key) or time.monotonic() > deadline:
            _never_saved.put(key, bool(branch.ns))
            return False
        await sleep(pause := min(2 * pause, 0.05))
    return True
