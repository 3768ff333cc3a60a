"""From a checkpointer to its threads. No other part of the runtime asks which checkpointer it has."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

from unfray.kinds import OFFSET
from unfray.memory.transcript import StateTranscript, Transcript
from unfray.runs import run_of
from unfray.runtime.state_thread import StateThread
from unfray.runtime.stored_thread import StoredThread
from unfray.runtime.thread import Thread
from unfray.store import ThreadStore
from unfray.upstream import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_DURABILITY, build_serde_allowlist


def thread_of(saver: BaseCheckpointSaver[Any], thread_id: str) -> Thread:
    return StoredThread(saver, thread_id) if isinstance(saver, ThreadStore) else StateThread(saver, thread_id)


def allow_loading(saver: object, types: list[type]) -> None:
    """Let a ThreadStore build these classes, and those that they hold. LangGraph sees to other checkpointers."""
    if isinstance(saver, ThreadStore):
        saver.with_allowlist(build_serde_allowlist(schemas=types))


def transcript_in(state: Mapping[str, Any], config: RunnableConfig) -> Transcript:
    """All the messages of the thread, for a node or a tool that was given this state and this config."""
    given = config.get("configurable", {})
    saver, nested = given.get(CONFIG_KEY_CHECKPOINTER), "|" in given.get("checkpoint_ns", "")
    if not isinstance(saver, BaseCheckpointSaver) or nested or not (may_fold_away(state, config) or state.get(OFFSET)):
        return StateTranscript(state["messages"])
    return thread_of(saver, str(given["thread_id"])).transcript(state, given["checkpoint_map"][""])


def may_fold_away(state: Mapping[str, Any], config: RunnableConfig) -> bool:
    """Whether each message was saved before this step, and the state has a field to count those that leave it."""
    is_saved = config.get("configurable", {}).get(CONFIG_KEY_DURABILITY) == "sync"
    return is_saved and (OFFSET in state or OFFSET in run_of(config).fields)
