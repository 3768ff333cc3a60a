"""A role's memory: the messages of its thread that it made, noted or took in.

The ids of those that it has observed are listed in pages. The last page lies in the team's state. A full one moves
onto a new message, as a mark, and the next page names that message. So the state stays small, and the latest memories
are found without reading what other roles said between them.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from itertools import islice, takewhile
from typing import Any

from langchain_core.messages import BaseMessage

from unfray.memory.transcript import StateTranscript, Transcript, size_of
from unfray.messages.marks import MemoryPage, marks_of

USER = "user"  # the cause of a message that came from outside

_BATCH = 16  # messages that are read at once

_Entry = tuple[int, BaseMessage]  # a message's position in the transcript, and the message


class _PageIsGone(Exception):
    """The message that held it was removed or replaced."""


def cause_of(message: BaseMessage) -> str:
    """The name of the action that made a message, or `user`."""
    return str(marks_of(message).get("cause", USER))


class RoleMemory:
    """As of one state of a team. Its methods block if they read messages that have left the state."""

    def __init__(
        self, role: str = "", state: Mapping[str, Any] | None = None, transcript: Transcript | None = None
    ) -> None:
        self.role = role
        self.seen: int = (state or {}).get("seen", {}).get(role, 0)
        self.notes: list[BaseMessage] = []  # added in this step, and not yet in the thread
        self._stored: MemoryPage | list[str] = (state or {}).get("memories", {}).get(role, [])
        self._transcript = transcript or StateTranscript([])

    @cached_property
    def page(self) -> MemoryPage:
        """The last page. Release 0.1 stored a list in its place, of all that the role took in but not of its own."""
        if isinstance(self._stored, dict):
            return self._stored
        entries = self._scan(self.seen, self._stored)
        return {"ids": [str(message.id) for _, message in reversed(entries)], "previous": None}

    def latest(self, count: int = 0, cause: str | None = None) -> list[BaseMessage]:
        """Copies of the last `count` messages, or of all, oldest first."""
        entries = self._newest_first() if count > 0 else self._scan(size_of(self._transcript), self.page["ids"])
        messages = (m for part in (reversed(self.notes), (m for _, m in entries)) for m in part)
        wanted = (message for message in messages if cause is None or cause_of(message) == cause)
        return deepcopy(list(islice(wanted, count if count > 0 else None))[::-1])

    def news(self) -> list[BaseMessage]:
        """Copies of what others have said since the role last observed."""
        return deepcopy([message for message in self._unseen.values() if self._is_news(message)])

    def take_in(self, taken: Iterable[BaseMessage]) -> None:
        """Remember these messages and the role's own, and count the whole thread as observed."""
        ids = {message.id for message in taken if message.id}
        new = {at: m for at, m in self._unseen.items() if m.id in ids or self._is_own(m)}
        if older := self._transcript.locate(list(ids - {message.id for message in new.values()})):
            first = min(older)  # it was held back. All after it are listed again, to keep the thread's order
            new |= older | dict(takewhile(lambda entry: entry[0] > first, self._newest_first()))
        listed = dict.fromkeys(str(new[at].id) for at in sorted(new))
        earlier = [each for each in self.page["ids"] if each not in listed]
        self.page = {"ids": [*earlier, *listed], "previous": self.page["previous"]}
        self.seen = size_of(self._transcript)

    def take_in_own(self) -> None:
        """List what the role has said while at work, unless news came between. It reads the state alone."""
        if self.seen >= self._transcript.offset and not any(map(self._is_news, self._unseen.values())):
            self.take_in(())

    @cached_property
    def _unseen(self) -> dict[int, BaseMessage]:
        return self._transcript.read(range(self.seen, size_of(self._transcript)))

    def _newest_first(self) -> Iterator[_Entry]:
        end = size_of(self._transcript)
        if self._transcript.offset:
            with suppress(_PageIsGone):
                for at, message in self._by_pages():
                    if at < end:  # a message may be listed twice
                        end = at
                        yield at, message
                return
        yield from self._scan(end, self.page["ids"])

    def _by_pages(self) -> Iterator[_Entry]:
        transcript = self._transcript
        for positions in _batches(range(self.seen, size_of(transcript))):
            yield from (entry for entry in reversed(transcript.read(positions).items()) if self._is_own(entry[1]))
        page: MemoryPage | None = self.page
        while page:
            for ids in _batches(page["ids"]):
                yield from reversed(transcript.locate(ids).items())
            page = self._page_on(page["previous"]) if page["previous"] else None

    def _page_on(self, message_id: str) -> MemoryPage:
        for message in self._transcript.locate([message_id]).values():
            if page := self._page_in(message):
                return page
        raise _PageIsGone

    def _scan(self, end: int, last_ids: Sequence[str]) -> list[_Entry]:
        """All memories before a position, newest first. It reads the whole thread."""
        messages = self._transcript.read(range(size_of(self._transcript))) if end else {}
        pages = filter(None, map(self._page_in, messages.values()))
        listed = {*last_ids, *(each for page in pages for each in page["ids"])}
        return [(at, m) for at, m in reversed(messages.items()) if at < end and (m.id in listed or self._is_own(m))]

    def _page_in(self, message: BaseMessage) -> MemoryPage | None:
        return marks_of(message).get("memory_pages", {}).get(self.role)

    def _is_own(self, message: BaseMessage) -> bool:
        return marks_of(message).get("role") == self.role

    def _is_news(self, message: BaseMessage) -> bool:
        return not (self._is_own(message) or marks_of(message).get("private"))


def _batches(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """The last batch first."""
    for stop in range(len(items), 0, -_BATCH):
        yield items[max(0, stop - _BATCH) : stop]
