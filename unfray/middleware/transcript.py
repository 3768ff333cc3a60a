"""The thread of a graph that is not ours. Its state holds every message, and it saves them in the background."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from unfray.memory.transcript import StateTranscript, Transcript
from unfray.runs import checkpoint_of
from unfray.runtime.checkpointers import thread_of
from unfray.runtime.late_saves import arrives
from unfray.store import ThreadStore
from unfray.upstream import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_DURABILITY


async def transcript_of(messages: Sequence[BaseMessage], config: RunnableConfig) -> Transcript:
    """With the store's index, vectors and user, if a ThreadStore saves each step."""
    given = config["configurable"]
    store, (namespace, checkpoint_id) = given.get(CONFIG_KEY_CHECKPOINTER), checkpoint_of(config)
    if isinstance(store, ThreadStore) and given.get(CONFIG_KEY_DURABILITY) != "exit":
        stored = thread_of(store, str(given["thread_id"]), namespace).transcript({"messages": messages}, checkpoint_id)
        if stored.branch and await arrives(stored.branch):
            return stored
    return StateTranscript(messages)
