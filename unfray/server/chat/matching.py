"""Which thread a request without ids belongs to: the one in which we gave the answers that it sends back.

Whoever was given an answer has a thread that holds it, unless that was deleted. So if just one thread matches, it is
theirs. If several do, none is chosen: the request may be any of those people's.
"""

from collections.abc import Iterator, Sequence

from langchain_core.messages import BaseMessage

from unfray.messages.marks import calls_of, text_of
from unfray.messages.utterances import checksum
from unfray.server.chat.comparing import Comparison, compare
from unfray.server.chat.pauses import reference_in, without_pauses
from unfray.store import ThreadStore
from unfray.store.answers import AnswerIndex

_ANSWERS_TRIED = 4  # from the last. A client may have stopped or edited one, or have it from another model
_MOST_THREADS = 16  # that are compared
_TELLING_BYTES = 80


class Matcher:
    """Among the threads of one caller. Every method blocks."""

    def __init__(self, store: ThreadStore, prefix: str) -> None:
        self._store, self._index = store, AnswerIndex(store, prefix)

    def find(self, history: list[BaseMessage]) -> Comparison | None:
        plain = without_pauses(history)
        for answer, question in list(_answers_in(history))[::-1][:_ANSWERS_TRIED]:
            origins = self._origins(_key(answer), question) or self._origins(_stopped_key(question), question)
            if len(origins) > _MOST_THREADS:
                return None
            compared = [compare(self._store, name, plain) for name in origins]
            if reference_in(answer) and compared:  # it was given once, and is no message of its thread
                return compared[0]
            is_telling = question or len(_key(answer).encode()) >= _TELLING_BYTES  # else it may be a preset greeting
            same = [each for each in compared if each.is_same and (is_telling or each.alignment.matched > 1)]
            similar = [each for each in compared if each.alignment.matched + origins[each.thread_id] > 1]
            if matching := same or similar:
                return self._or_its_fork(matching[0], plain) if len(matching) == 1 else None
        return None

    def without_opening_decision(self, history: list[BaseMessage]) -> list[BaseMessage]:
        """A client's window may have cut off the pause that its first message answered."""
        if [message.type for message in history[:2]] == ["human", "ai"]:
            origins = self._index.threads(_decided_key(history[1]), checksum(history[0]), 1)
            return history[1:] if any(origins.values()) else history
        return history

    def was_shown(self, thread_id: str, reference: str) -> bool:
        return thread_id in self._index.threads(reference, 0, 1)

    def position_of_pause(self, thread_id: str, reference: str) -> int | None:
        return self._index.position(thread_id, reference)

    def note_answer(
        self, thread_id: str, history: Sequence[BaseMessage], answer: BaseMessage, *, is_whole: bool
    ) -> None:
        """`answer` is as the client was given it, with the id of the thread's message."""
        question = next((message for message in reversed(history) if message.type == "human"), None)
        keys = [_key(answer) if is_whole else _stopped_key(question)]
        if history[-1].type == "ai" and not calls_of(answer):  # the client asked for more of it, and will join the two
            keys.append(_key(history[-1]) + _key(answer))
        if history[1:] and reference_in(history[-2]):
            keys.append(_decided_key(answer))
        self._index.add(thread_id, keys, checksum(question) if question else 0, str(answer.id))

    def note_fork(self, thread_id: str, history: Sequence[BaseMessage], message_id: str) -> None:
        """So that the same request, sent again, regenerates in the fork."""
        self._index.add(thread_id, [_fork_key(without_pauses(history))], 0, message_id)

    def _origins(self, key: str, question: BaseMessage | None) -> dict[str, bool]:
        """The threads that gave an answer. Of a great many, those that gave it to this question."""
        found = self._index.threads(key, checksum(question) if question else 0, _MOST_THREADS + 1)
        return {name: is_same for name, is_same in found.items() if is_same or len(found) <= _MOST_THREADS}

    def _or_its_fork(self, origin: Comparison, history: list[BaseMessage]) -> Comparison:
        if not origin.needs_fork:
            return origin
        forks = (compare(self._store, name, history) for name in self._index.threads(_fork_key(history), 0, 2))
        fitting = [fork for fork in forks if fork.is_same and not fork.needs_fork]
        return fitting[0] if len(fitting) == 1 else origin


def _answers_in(history: Sequence[BaseMessage]) -> Iterator[tuple[BaseMessage, BaseMessage | None]]:
    """Each with its question, if the history has that."""
    question = None
    for message in history:
        question = message if message.type == "human" else question
        if message.type == "ai" and _key(message):
            yield message, question


def _key(answer: BaseMessage) -> str:
    calls = " ".join(sorted(str(call["id"]) for call in calls_of(answer)))
    return calls or reference_in(answer) or "".join(text_of(answer).split())


def _stopped_key(question: BaseMessage | None) -> str:
    """We cannot know how much of a stopped answer the client has kept."""
    return f"stopped {checksum(question) if question else 0}"


def _decided_key(answer: BaseMessage) -> str:
    return f"decided {_key(answer)}"


def _fork_key(history: Sequence[BaseMessage]) -> str:
    return "fork " + " ".join(map(_key, history[-3:]))
