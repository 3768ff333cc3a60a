"""A nested agent's memory. LangGraph gives a subgraph a new state for each run, with no summary in it.

Either the parent graph keeps that memory in its own state, or a ThreadStore keeps it beside the thread.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig

from unfray.kinds import OFFSET
from unfray.memory.state import fold_within
from unfray.memory.transcript import Transcript
from unfray.runs import checkpoint_of
from unfray.store.branch import Branch
from unfray.store.ranges import Ranges
from unfray.sync_bridge import offload
from unfray.upstream import patch_configurable

MEMORY_FIELDS = ("summary", "entities", "fold")

_SHARED = "__unfray_shared_memory"


class SharedMemory(NamedTuple):
    """What a parent graph keeps for the agent in one of its nodes."""

    namespace: str  # of that node, so that an agent further down does not take it for its own
    fields: dict[str, Any]
    transcript: Transcript


def sharing_memory(state: Mapping[str, Any], transcript: Transcript, config: RunnableConfig) -> RunnableConfig:
    """A node's config, for the agent that it runs."""
    fields = {name: state[name] for name in MEMORY_FIELDS if name in state}
    shared = SharedMemory(config["configurable"]["checkpoint_ns"], fields, transcript)
    return patch_configurable(config, {_SHARED: shared})


def shared_memory(config: RunnableConfig) -> SharedMemory | None:
    """For a step of the nested agent."""
    given = config.get("configurable", {})
    shared: SharedMemory | None = given.get(_SHARED)
    return shared if shared and given["checkpoint_ns"].rpartition("|")[0] == shared.namespace else None


async def earlier_memory(state: Mapping[str, Any], transcript: Transcript, config: RunnableConfig) -> dict[str, Any]:
    """The fields that an agent's first step starts from. At the top level the state holds them already."""
    if "fold" in state:
        return {}
    if shared := shared_memory(config):
        return shared.fields
    if transcript.branch and (name := _memo_name(config)) and len(transcript.messages) > 1:
        return await offload(_restored, transcript.branch, name, transcript)
    return {}


async def keep_memory(state: Mapping[str, Any], transcript: Transcript, config: RunnableConfig) -> None:
    """For the next run of a nested agent, in this process or another."""
    if (branch := transcript.branch) and (name := _memo_name(config)) and not shared_memory(config):
        _, rows = await offload(branch.rows, len(transcript.messages))
        fields = {name: state[name] for name in MEMORY_FIELDS if name in state}
        await offload(branch.keep_memo, name, {"rows": rows.runs, "fields": fields})


def outputs_for_parent(names: str | Sequence[str], given: Any) -> str | Sequence[str]:
    """A parent with a memory of its own may hand down only its latest messages, and must keep that memory."""
    has_own = isinstance(given, Mapping) and "fold" in given and not isinstance(names, str)
    return [name for name in names if name not in (*MEMORY_FIELDS, OFFSET)] if has_own else names


def _memo_name(config: RunnableConfig) -> str:
    """The nodes that lead to the agent, without the ids of this run's tasks. Empty at the top level."""
    return re.sub(r":[^|]*", "", checkpoint_of(config)[0])


def _restored(branch: Branch, name: str, transcript: Transcript) -> dict[str, Any]:
    """What was kept, as far as it was made of messages that are still the same."""
    if not (memo := branch.memo(name)):
        return {}
    _, rows = branch.rows(len(transcript.messages))
    if not (same := rows.common_start(Ranges.joining(memo["rows"]))):
        return {}
    fields: dict[str, Any] = memo["fields"]
    return fields | {"fold": fold_within(fields["fold"], transcript.messages[:same])}
