"""A client's history against one thread."""

from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, takewhile

from langchain_core.messages import BaseMessage

from unfray.memory.transcript import Placed, Transcript, size_of
from unfray.messages.alignment import Alignment, Edit
from unfray.messages.marks import text_of
from unfray.messages.utterances import utterances
from unfray.runtime.checkpointers import thread_of
from unfray.runtime.resent import align_with, turn_at
from unfray.store import ThreadStore
from unfray.sync_bridge import run_sync


@dataclass
class Comparison:
    thread_id: str  # in the store
    transcript: Transcript
    history: list[BaseMessage]
    injected: list[BaseMessage]  # what the client put into its history that nobody said there
    alignment: Alignment

    @cached_property
    def last_turn(self) -> Placed:
        return turn_at(self.transcript, size_of(self.transcript) - 1)

    @property
    def is_same(self) -> bool:
        """Whether all that the history has answered is in the thread as it stands."""
        is_found = self.alignment.matched and all(message.type != "ai" for message in self.alignment.new)
        return bool(is_found) and all(map(self._is_trimming, self.alignment.edits))

    @property
    def needs_fork(self) -> bool:
        """Whether the history differs before the last answer. That may be regenerated, cut short or changed."""
        asked, keep = min(self.last_turn, default=0), self.alignment.keep
        if any(edit.start <= asked and not self._is_trimming(edit) for edit in self.alignment.edits):
            return True
        return keep < asked or (keep == asked and not self.repeats_last_question(self.alignment.new[:1]))

    @property
    def asks_nothing_new(self) -> bool:
        alignment = self.alignment
        return not (alignment.new or alignment.edits) and alignment.keep == size_of(self.transcript)

    @property
    def is_unanswered(self) -> bool:
        """Whether the last turn has failed, was stopped, or waits."""
        return any(each.unfinished for each in utterances(self.last_turn))

    def repeats_last_question(self, messages: list[BaseMessage]) -> bool:
        """Whether the last question among them is the thread's last."""
        sent = [each for each in utterances(dict(enumerate(messages))) if each.role == "question"]
        held = [each for each in utterances(self.last_turn) if each.role == "question"]
        return bool(sent and held) and sent[-1].repeats(held[-1])

    def _is_trimming(self, edit: Edit) -> bool:
        """A client may add search results to a question as it sends it, and leave them out from then on."""
        held = self.last_turn.get(edit.start)
        is_one = len(edit.messages) == 1 == edit.stop - edit.start
        return held is not None and is_one and text_of(edit.messages[0]).strip() in text_of(held)


def compare(store: ThreadStore, thread_id: str, history: list[BaseMessage]) -> Comparison:
    """Results of the client's tools at the end are not compared, since the thread cannot have them yet."""
    thread = thread_of(store, thread_id)
    saved = run_sync(thread.checkpoint())
    state, checkpoint_id = (saved.checkpoint["channel_values"], saved.checkpoint["id"]) if saved else ({}, None)
    transcript = thread.transcript(state, checkpoint_id)
    alignment = align_with(_without_results(history), transcript)
    if injected := _injected(history, alignment):
        history = [message for message in history if id(message) not in injected]
        alignment = align_with(_without_results(history), transcript)
    return Comparison(thread_id, transcript, history, list(injected.values()), alignment)


def _without_results(history: list[BaseMessage]) -> list[BaseMessage]:
    return list(dropwhile(lambda message: message.type == "tool", reversed(history)))[::-1]


def _injected(history: list[BaseMessage], alignment: Alignment) -> dict[int, BaseMessage]:
    """By their identity: prompts between turns, and whatever stands in the place of a history's cut-off start."""
    insertions = [edit.messages for edit in alignment.edits if edit.start == edit.stop]
    found = [m for messages in insertions if all(each.type == "human" for each in messages) for m in messages]
    edited = {id(message) for edit in alignment.edits for message in edit.messages}
    opening = list(takewhile(lambda message: id(message) in edited, history))
    if opening and (alignment.edits[0].start > 0 or alignment.edits[0].stop == 0):  # else its true start was edited
        found = [*opening, *found]
    return {id(message): message for message in found}
