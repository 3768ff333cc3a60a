"""A history that a client sends again: reading enough of the thread to align it, and branching where it differs."""

import heapq
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import dropwhile
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointMetadata, CheckpointTuple, copy_checkpoint
from langgraph.checkpoint.base.id import uuid6

from unfray.kinds import AGENT, kind_of
from unfray.memory.archive import Archive
from unfray.messages.alignment import Alignment, align
from unfray.messages.convert import type_of
from unfray.messages.marks import text_of
from unfray.nodes.viewing import count_through
from unfray.runtime.intake import entered
from unfray.store.records import is_trigger
from unfray.sync_bridge import call_sync_or_async
from unfray.text import terms

Excerpt = dict[int, BaseMessage]  # messages by their position in the transcript

_SPARE_TURNS = 4  # read beyond the history's own length, for those that the client forgot or takes back
_CLUES = 3  # how many of the history's last messages are looked up, and how many hits of each are tried


class Rewrite(NamedTuple):
    """A new branch's transcript, as ranges of the old one and new messages."""

    pieces: list[range | Sequence[BaseMessage]]
    undone: list[str]  # ids from the first turns that are taken back. Several, since an edit may have replaced one


def may_repeat(messages: Sequence[BaseMessage], thread: Archive) -> bool:
    """False for the usual input, one more question, and for one that removes messages: that says what it means."""
    match messages:
        case [HumanMessage(id=named)] if not named or not (thread.offset or thread.locate([named])):
            return all(message.type != "ai" for message in reversed(thread.messages))
    return not any(isinstance(message, RemoveMessage) for message in messages)


def read_history(
    history: list[BaseMessage], thread: Archive, pinned: Sequence[str], *, may_branch: bool
) -> tuple[list[BaseMessage], Rewrite | None]:
    """The messages that are new, and the branch that they follow if it is not the thread as it stands."""
    alignment = _align(history, thread, pinned)
    if not may_branch or (alignment.keep == _size(thread) and not alignment.edits):
        return alignment.new, None

    pieces: list[range | Sequence[BaseMessage]] = []
    start = 0
    for edit in alignment.edits:
        pieces += [range(start, edit.start), list(map(entered, edit.messages))]
        start = edit.stop
    pieces.append(range(start, alignment.keep))
    gone = _read_turns(thread, range(alignment.keep, _size(thread)), 2).values()
    undone = dropwhile(lambda message: type_of(message) != "human", gone)
    return alignment.new, Rewrite(pieces, [str(message.id) for message in undone])


async def branch_off(saver: BaseCheckpointSaver[Any], saved: CheckpointTuple, rewrite: Rewrite) -> str:
    """`Branch.rewrite` for any checkpointer, whose state holds every message."""
    old = saved.checkpoint["channel_values"]["messages"]
    messages = [
        m for part in rewrite.pieces for m in (old[part.start : part.stop] if isinstance(part, range) else part)
    ]
    while saved.parent_config and Archive(saved.checkpoint["channel_values"].get("messages", [])).locate(
        rewrite.undone
    ):
        if not (parent := await call_sync_or_async(saver.get_tuple, saver.aget_tuple, saved.parent_config)):
            break
        saved = parent

    before = saved.checkpoint["channel_values"]
    values = {name: value for name, value in before.items() if not is_trigger(name)}
    values["messages"] = messages
    kind = kind_of(saved.metadata, saved.checkpoint["channel_versions"])
    if kind is AGENT and "fold" in values:
        values["fold"] = _still_true(values["fold"], before["messages"], messages)
    checkpoint = copy_checkpoint(saved.checkpoint)
    version = saver.get_next_version(max(checkpoint["channel_versions"].values()), None)
    changed = {name: version for name in before.keys() | values.keys() if before.get(name) is not values.get(name)}
    checkpoint["channel_versions"] |= changed
    checkpoint |= {"id": str(uuid6()), "ts": datetime.now(UTC).isoformat(), "channel_values": values}
    metadata = CheckpointMetadata(source="update", step=saved.metadata.get("step", -1) + 1, parents={})
    await call_sync_or_async(saver.put, saver.aput, saved.config, checkpoint, metadata, changed)
    return checkpoint["id"]


def _still_true(fold: dict[str, Any], old: list[BaseMessage], new: list[BaseMessage]) -> dict[str, Any]:
    """Without the mark of how far it has read, memory makes its summary, or its entities, anew."""
    counts = {mark: count_through(old, fold.get(mark)) for mark in ("to", "read")}
    return fold | {mark: None for mark, count in counts.items() if old[:count] != new[:count]}


def _align(history: list[BaseMessage], thread: Archive, pinned: Sequence[str]) -> Alignment:
    """Try the thread's end. If that does not explain the history, add its start and wherever a search points."""
    kinds, size = list(map(type_of, history)), _size(thread)
    turns = kinds.count("human") + _SPARE_TURNS
    excerpt = thread.read(range(max(0, size - len(history) - 2 * _SPARE_TURNS), size))
    if "ai" in kinds:
        excerpt |= _read_turns(thread, range(size)[::-1], turns)
    if "system" in kinds:
        excerpt |= thread.locate(pinned)
        excerpt |= {at: m for at, m in enumerate(thread.messages, thread.offset) if type_of(m) == "system"}
    for at in thread.locate([message.id for message in history[-_CLUES:] if message.id]).keys() - excerpt.keys():
        excerpt |= _read_around(thread, at, turns)
    alignment = align(history, excerpt)
    if alignment.exact or len(excerpt) == size:
        return alignment

    excerpt |= _read_turns(thread, range(size)[::-1], 2 * turns)
    for at in (0, *_search(history, thread)):
        excerpt |= _read_around(thread, at, turns)
    return align(history, excerpt)


def _search(history: list[BaseMessage], thread: Archive) -> set[int]:
    """The positions of the thread's messages that are most like the history's last."""
    texts = [text for message in history if type_of(message) in ("human", "ai") and (text := text_of(message))]
    found = set()
    for text in texts[-_CLUES:]:
        scores = thread.search(dict.fromkeys(terms(text[:300]), 1.0), _size(thread))
        found |= {at for _, at in heapq.nlargest(_CLUES, zip(scores.values(), scores, strict=True))}
    return found


def _read_around(thread: Archive, at: int, turns: int) -> Excerpt:
    return _read_turns(thread, range(at)[::-1], turns) | _read_turns(thread, range(at, _size(thread)), turns)


def _read_turns(thread: Archive, positions: range, turns: int) -> Excerpt:
    """Read on until that many questions have come, however long their tool rounds are."""
    found: Excerpt = {}
    while positions and turns > 0:
        batch, positions = thread.read(positions[: 2 * turns + 2]), positions[2 * turns + 2 :]
        turns -= sum(type_of(message) == "human" for message in batch.values())
        found |= batch
    return found


def _size(thread: Archive) -> int:
    return thread.offset + len(thread.messages)
