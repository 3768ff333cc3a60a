"""From a checkpointer to its threads. No other part of the runtime asks which checkpointer it has."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

from unfray.kinds import OFFSET
from unfray.memory.transcript import StateTranscript, StoredTranscript, Transcript
from unfray.runs import checkpoint_of, run_of
from unfray.runtime.nesting import shared_memory
from unfray.runtime.state_thread import StateThread
from unfray.runtime.stored_thread import StoredThread
from unfray.runtime.thread import Thread
from unfray.store import ThreadStore
from unfray.upstream import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_DURABILITY, build_serde_allowlist


def thread_of(saver: BaseCheckpointSaver[Any], thread_id: str, namespace: str = "") -> Thread:
    """With a namespace, the part of the thread that a subgraph's run writes."""
    if isinstance(saver, ThreadStore):
        return StoredThread(saver, thread_id, namespace)
    return StateThread(saver, thread_id, namespace)


def allow_loading(saver: object, types: list[type]) -> None:
    """Let a ThreadStore build these classes, and those that they hold. LangGraph sees to other checkpointers."""
    if isinstance(saver, ThreadStore):
        saver.with_allowlist(build_serde_allowlist(schemas=types))


def transcript_in(state: Mapping[str, Any], config: RunnableConfig) -> Transcript:
    """All the messages of the thread, for a node or a tool that was given this state and this config."""
    if (shared := shared_memory(config)) and shared.transcript.branch:
        return StoredTranscript(state["messages"], shared.transcript.offset, shared.transcript.branch)
    given = config.get("configurable", {})
    saver = given.get(CONFIG_KEY_CHECKPOINTER)
    if not isinstance(saver, BaseCheckpointSaver) or not (_is_saved(state, config) or state.get(OFFSET)):
        return StateTranscript(state["messages"])
    namespace, checkpoint_id = checkpoint_of(config)
    return thread_of(saver, str(given["thread_id"]), namespace).transcript(state, checkpoint_id)


def may_fold_away(state: Mapping[str, Any], config: RunnableConfig) -> bool:
    """Not in a subgraph, which has to hand its new messages to its parent."""
    return _is_saved(state, config) and not checkpoint_of(config)[0]


def _is_saved(state: Mapping[str, Any], config: RunnableConfig) -> bool:
    """Whether each message was saved before this step, and the state has a field to count those that leave it."""
    saves_each_step = config.get("configurable", {}).get(CONFIG_KEY_DURABILITY) == "sync"
    return saves_each_step and (OFFSET in state or OFFSET in run_of(config).fields)
