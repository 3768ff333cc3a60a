"""A durable note that a tool has begun, so that after a crash it is not run a second time unawares."""

import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple, PendingWrite

from unfray.messages.marks import calls_of, marked, stamped
from unfray.runs import Usage, checkpoint_of, total
from unfray.runtime.checkpointers import thread_of
from unfray.runtime.late_saves import arrives
from unfray.store.saver import config_of
from unfray.sync_bridge import call_sync_or_async
from unfray.upstream import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_DURABILITY, CONFIG_KEY_RESUMING, INTERRUPT, TASKS

BEGUN, PAUSED, USED = "__tool_begun__", "__tool_paused__", "__tool_used__"

UNKNOWN = "Outcome unknown: the run was cut off while this tool was working. Check before you call it again."
NOT_RUN = "Not run: the user sent a new message first."


async def note_begun(config: RunnableConfig, call_id: str) -> None:
    """The note is of no use without the checkpoint that it belongs to."""
    if config["configurable"].get(CONFIG_KEY_DURABILITY) == "async" and (found := _step(config)):
        namespace, checkpoint_id = checkpoint_of(config)
        thread = thread_of(found[0], str(config["configurable"]["thread_id"]), namespace)
        if branch := thread.transcript({}, checkpoint_id).branch:
            await arrives(branch)
    await _note(config, [(BEGUN, call_id)])


async def note_paused(config: RunnableConfig, call_id: str, usage: Usage) -> None:
    """`usage` is all that the call has used so far. A sub-agent that goes on does not make those calls again."""
    await _note(config, [(PAUSED, call_id), (USED, [call_id, usage])])


async def so_far(config: RunnableConfig) -> Sequence[PendingWrite]:
    """What this step had written before it was resumed."""
    if not config["configurable"].get(CONFIG_KEY_RESUMING) or not (found := _step(config)):
        return ()
    saver, step = found
    saved = await call_sync_or_async(saver.get_tuple, saver.aget_tuple, step)
    return (saved and saved.pending_writes) or ()


def asked_about(writes: Iterable[PendingWrite]) -> set[str]:
    """The calls that were put up for approval. The decision holds even in a graph that would not have asked."""
    questions = (pause.value for _, event, pauses in writes if event == INTERRUPT for pause in pauses)
    approvals = (each for each in questions if isinstance(each, dict) and each.get("type") == "approval")
    return {each["id"] for each in approvals if "id" in each}


def begun(writes: Iterable[PendingWrite]) -> set[str]:
    """The calls whose tool began, and did not then pause by an interrupt of its own."""
    events = Counter((event, call_id) for _, event, call_id in writes if event in (BEGUN, PAUSED))
    return {call_id for _, call_id in events if events[BEGUN, call_id] > events[PAUSED, call_id]}


def used(writes: Iterable[PendingWrite], call_id: str) -> Usage:
    """What a call had used by its last pause."""
    noted = (value[1] for _, event, value in writes if event == USED and value[0] == call_id)
    return total(max(noted, key=itemgetter("calls"), default=None))


def closing_results(cut_off: CheckpointTuple, messages: Sequence[Any]) -> list[BaseMessage]:
    """A result for each call of the last round that has none."""
    tasks = cut_off.checkpoint["channel_values"].get(TASKS, ())
    waiting = {task.arg.get("id") for task in tasks if isinstance(task.arg, dict)}
    not_run = waiting - begun(cut_off.pending_writes or ())
    is_before_tools = any(name.endswith(".after_model") for name in cut_off.checkpoint["channel_values"])  # in a hook

    def result(call: dict[str, Any]) -> BaseMessage:
        may_have_run = not (is_before_tools or call["id"] in not_run)
        text = UNKNOWN if may_have_run else NOT_RUN
        closing = ToolMessage(text, tool_call_id=call["id"] or "", name=call["name"], status="error")
        return marked(stamped(closing), outcome="unknown" if may_have_run else "not_run")

    answered = set()
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif getattr(message, "type", None) == "ai":
            return [result(call) for call in calls_of(message) if call["id"] not in answered]
    return []


async def _note(config: RunnableConfig, notes: list[tuple[str, Any]]) -> None:
    """Add to the step's pending writes, under a task that LangGraph does not know and so passes over."""
    if found := _step(config):
        saver, step = found
        await call_sync_or_async(saver.put_writes, saver.aput_writes, step, notes, str(uuid.uuid4()))


def _step(config: RunnableConfig) -> tuple[BaseCheckpointSaver[int], RunnableConfig] | None:
    given = config["configurable"]
    if not isinstance(saver := given.get(CONFIG_KEY_CHECKPOINTER), BaseCheckpointSaver):
        return None
    return saver, config_of(str(given["thread_id"]), *checkpoint_of(config))
