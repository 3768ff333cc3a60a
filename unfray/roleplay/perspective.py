"""A play's transcript as one side sees it: its own turns as the assistant's, and the other's as the user's."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import takewhile

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from unfray.memory.transcript import Placed, Transcript, size_of
from unfray.memory.withheld import screened
from unfray.messages.convert import unchecked
from unfray.messages.marks import is_accepted, marks_of, side_of, text_of
from unfray.roleplay import prompts
from unfray.roleplay.script import Script, Side, is_interrupted, turn_start
from unfray.roleplay.state import PlayState, fold_of
from unfray.search.bm25 import Corpus


class SideTranscript:
    """A `Transcript` for one side's memory and history tools.

    The other's tool rounds, past corrections and interrupted turns are blank, not removed, so that positions stay
    the thread's. Making one may block.
    """

    def __init__(self, side: Side, whole: Transcript, state: PlayState, script: Script) -> None:
        self._side, self._whole, self._fold = side, whole, fold_of(side, state)
        self._opening = state.get("opening") or script.say(prompts.OPENING)
        self._cue = script.say(prompts.NEXT)
        self._turn_start = whole.offset + turn_start(whole.messages)
        broken_off = list(takewhile(is_interrupted, reversed(whole.messages)))  # that turn is taken again
        self._size = size_of(whole) - len(broken_off)
        self._callers: dict[int, str | None] = {}
        self.branch = whole.branch
        self.offset = self._count_folded() if whole.branch else 0
        self.messages = list(self.read(range(self.offset, self._size)).values())  # all that this side has not folded

    def read(self, positions: Iterable[int]) -> Placed:
        return self._as_seen(self._whole.read(positions))

    def locate(self, ids: Sequence[str]) -> Placed:
        return self._as_seen(self._whole.locate(ids))

    def corpus(self) -> AbstractContextManager[Corpus]:
        return self._whole.corpus()

    def _count_folded(self) -> int:
        last_id = self._fold.get("to")
        return max(self._whole.locate([last_id]), default=-1) + 1 if last_id else 0

    def _as_seen(self, found: Placed) -> Placed:
        seen = {at: self._converted(at, message) for at, message in found.items() if at < self._size}
        if withheld := self._fold.get("withheld"):
            return {at: screened(message, withheld) for at, message in seen.items()}
        return seen

    def _converted(self, at: int, message: BaseMessage) -> BaseMessage:
        owner = self._caller_of(at) if message.type == "tool" else side_of(message)
        if owner == "task" and self._side == "user":
            return unchecked(HumanMessage, content=self._opening, id=message.id)
        is_current = "fault" not in marks_of(message) or at >= self._turn_start
        if owner == self._side and is_current and not is_interrupted(message):
            return _as_own(message)
        if is_accepted(message):
            return self._as_heard(message)
        return message if message.type == "system" else unchecked(SystemMessage, content="", id=message.id)

    def _as_heard(self, turn: BaseMessage) -> HumanMessage:
        said = turn.content if self._side == "assistant" else f"{text_of(turn)}\n\n{self._cue}"
        marks = {"withheld": reason} if (reason := marks_of(turn).get("withheld")) else {}
        return unchecked(HumanMessage, content=said, id=turn.id, name=turn.name, response_metadata=marks)

    def _caller_of(self, result_at: int) -> str | None:
        """A tool's result belongs to the side whose call stands before it."""
        at = result_at - 1
        while at >= 0 and at not in self._callers:
            if (message := self._whole.read([at])[at]).type != "tool":
                self._callers[at] = side_of(message)
            else:
                at -= 1
        self._callers[result_at] = self._callers.get(at)
        return self._callers[result_at]


def _as_own(message: BaseMessage) -> BaseMessage:
    """The transcript holds the user side's turns as a user's. To itself, it is the assistant."""
    if message.type != "human" or marks_of(message).get("referee"):
        return message
    kept = {name: getattr(message, name) for name in ("id", "additional_kwargs", "response_metadata")}
    return unchecked(AIMessage, content=text_of(message), **kept)
