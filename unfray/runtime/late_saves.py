"""With `durability="async"`, a step may begin before the checkpoint that it follows is saved."""

import time

from unfray.cache import LRUCache
from unfray.store.branch import Branch
from unfray.sync_bridge import offload, sleep

_PATIENCE, _NESTED_PATIENCE = 60.0, 2.0  # seconds

# Runs of subgraphs that were made with checkpointer=False. Their config does not say so.
_never_saved: LRUCache[bool] = LRUCache(1024)


async def arrives(branch: Branch) -> bool:
    """Wait for the checkpoint that this step follows. LangGraph gives a step no way to be told."""
    key = (branch.thread_id, branch.ns)
    deadline, pause = time.monotonic() + (_NESTED_PATIENCE if branch.ns else _PATIENCE), 0.001
    while not await offload(branch.is_saved):
        if _never_saved.get(key) or time.monotonic() > deadline:
            _never_saved.put(key, bool(branch.ns))
            return False
        await sleep(pause := min(2 * pause, 0.05))
    return True
