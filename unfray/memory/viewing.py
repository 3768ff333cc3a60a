"""From a state to what its model is to see."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from unfray.memory.clock import Clock
from unfray.memory.entities import Ledger
from unfray.memory.options import Memory
from unfray.memory.passage import Passage, read_sources
from unfray.memory.state import MemoryState
from unfray.memory.transcript import Transcript, count_through
from unfray.memory.view import View
from unfray.memory.window import latest_question
from unfray.memory.withheld import screened
from unfray.messages.documents import own_words
from unfray.models.request import Schema
from unfray.sync_bridge import offload, offload_if_blocking


class Preamble(NamedTuple):
    """What every request holds beside the conversation."""

    prompt: str
    prompt_blocks: BaseMessage | None  # the prompt as it was given, if that was in blocks
    tools: Sequence[Schema]
    history_tools: Mapping[str, Schema]  # offered only once they have something to find


async def build_view(memory: Memory, preamble: Preamble, state: MemoryState, transcript: Transcript) -> View:
    """Without the recalled messages, which are chosen by the room that this view leaves."""
    fold = state.get("fold", {})
    count = count_through(state["messages"], fold.get("to"))
    folded = transcript.offset + count
    messages = await offload_if_blocking(partial(transcript.locate, pinned)) if (pinned := fold.get("pinned")) else {}
    messages |= enumerate(state["messages"][count:], folded)
    if withheld := fold.get("withheld"):
        messages = {at: screened(message, withheld) for at, message in messages.items()}
    return View(
        memory,
        preamble.prompt,
        messages,
        tools=preamble.tools,
        own_tools=preamble.history_tools,
        folded=folded,
        summary=state.get("summary", ""),
        entities=await _ledger(memory, state, transcript),
        prompt_blocks=preamble.prompt_blocks,
    )


async def _ledger(memory: Memory, state: MemoryState, transcript: Transcript) -> Ledger:
    """The user's profile is read for each request, and never kept in a state."""
    branch = transcript.branch if memory.entities and memory.scope == "user" else None
    if not branch or (profile := await offload(branch.ledger)) is None:
        return state.get("entities", {})
    return {} if state.get("fold", {}).get("profile_refused") else profile


async def with_recalled(view: View, state: MemoryState, transcript: Transcript, config: RunnableConfig) -> View:
    passages = [Passage.from_state(each) for each in state.get("recalled") or ()]
    if not (passages := [passage for passage in passages if view.across_threads or not passage.thread]):
        return view
    found = await offload_if_blocking(partial(read_sources, transcript, passages))
    if withheld := state.get("fold", {}).get("withheld"):
        found = {key: source for key, source in found.items() if screened(source.message, withheld) is source.message}
    return replace(view, recalled=found, clock=clock_of(state, config))


def clock_of(state: MemoryState, config: RunnableConfig) -> Clock:
    at = latest_question(state["messages"])
    return Clock.at(None if at is None else state["messages"][at], config)


def question_of(state: MemoryState) -> str:
    return "" if (at := latest_question(state["messages"])) is None else own_words(state["messages"][at])
