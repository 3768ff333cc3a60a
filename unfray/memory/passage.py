"""How recall names a passage, and reads its message."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from unfray.memory.transcript import Transcript


class Passage(NamedTuple):
    at: int  # its message's position in this thread, or its row in another
    thread: int = 0  # the store's key of that other thread
    start: int = 0  # in the message's text. Both are 0 for the whole
    stop: int = 0

    @classmethod
    def from_state(cls, stored: int | Sequence[int]) -> "Passage":
        return cls(stored) if isinstance(stored, int) else cls(*stored)

    def for_state(self) -> int | list[int]:
        return list(self) if self.stop else [self.at, self.thread] if self.thread else self.at


class Source(NamedTuple):
    message: BaseMessage
    position: int
    thread_id: str = ""  # unless it is this thread


def read_sources(transcript: Transcript, passages: Iterable[Passage]) -> dict[Passage, Source]:
    """In the order given, without those whose messages are gone. It may block."""
    passages = list(passages)
    own = transcript.read(passage.at for passage in passages if not passage.thread)
    found = {(0, at): Source(message, at) for at, message in own.items()}
    if transcript.branch and (wanted := {(passage.thread, passage.at) for passage in passages if passage.thread}):
        for key, (thread_id, position, message) in transcript.branch.read_elsewhere(wanted).items():
            found[key] = Source(message, position, thread_id)
    return {passage: source for passage in passages if (source := found.get((passage.thread, passage.at)))}
