"""How a history that a client sends relates to its thread. docs/messages.md states the rules.

It is a diff of utterances, made from the end: find the stretches that the client repeats, then
read what lies between them as edits, and what follows the last one as the new turn.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from unfray.messages.convert import type_of
from unfray.messages.marks import calls_of, full_text, text_of
from unfray.messages.utterances import Utterance, is_answer, utterances

_MOST_CANDIDATES = 32  # of the places where the same words were said, the latest are tried
_MOST_FORGOTTEN = 8  # unfinished utterances in a row, within one stretch
_DISTINCTIVE_BYTES = 20  # a shorter text is often said again by chance
_NEAR = 2  # finished utterances: one turn


class Edit(NamedTuple):
    """These messages take the place of the thread's from `start` up to `stop`."""

    start: int
    stop: int
    messages: list[BaseMessage]


@dataclass(frozen=True)
class Alignment:
    """The thread that the client means: the first `keep` messages, with the `edits` made, and then the `new`."""

    keep: int
    edits: list[Edit]
    new: list[BaseMessage]
    exact: bool  # whether all up to the client's last answer was found, unchanged and in order
    matched: int  # how many of the history's utterances were found


class _Match(NamedTuple):
    sent: int
    held: int


def align(history: Sequence[BaseMessage], thread: Mapping[int, BaseMessage]) -> Alignment:
    """`thread` gives messages by position. It may be an excerpt, but must have the last one."""
    diff = _Diff(history, thread)
    matches = diff.matches()
    edits = list(diff.edits(matches))
    keep, first_new = diff.continuation(matches[-1] if matches else None)
    exact = len(matches) == diff.answered

    first_new = first_new or len(list(takewhile(lambda message: type_of(message) == "system", history)))
    rules = _known_rules(history, [thread[at] for at in sorted(thread) if at < keep])
    new_rules = [m for m in history[:first_new] if type_of(m) == "system" and text_of(m) not in rules]
    return Alignment(keep, edits, [*new_rules, *history[first_new:]], exact, len(matches))


def _known_rules(history: Sequence[BaseMessage], kept: Sequence[BaseMessage]) -> set[str]:
    """The system texts that need not be added. None, if the client goes back from the latest to earlier ones."""
    sent = {text_of(message) for message in history if type_of(message) == "system"}
    held = [text_of(message) for message in kept if type_of(message) == "system"]
    goes_back = held and held[-1] not in sent and sent <= set(held)
    return set() if goes_back else set(held)


class _Diff:
    """The utterances that were `sent`, against those that the thread has `held`."""

    def __init__(self, history: Sequence[BaseMessage], thread: Mapping[int, BaseMessage]) -> None:
        self.sent = utterances(dict(enumerate(history)))
        self.held = utterances(thread)
        self.size = max(thread, default=-1) + 1
        self.answered = max((at + 1 for at, each in enumerate(self.sent) if each.role == "reply"), default=0)
        self._by_id = {known: at for at, each in enumerate(self.held) for known in each.ids}
        self._by_wording: dict[tuple[str, str], list[int]] = defaultdict(list)
        self._finished_before = [0]
        for at, each in enumerate(self.held):
            self._finished_before.append(self._finished_before[-1] + (not each.unfinished))
            for wording in each.wordings:
                self._by_wording[each.role, wording].append(at)

    def matches(self) -> list[_Match]:
        """What the client repeats up to its last answer, in order."""
        found: list[_Match] = []
        sent, before = self.answered - 1, len(self.held)
        while sent >= 0:
            stretch = self._longest_stretch(sent, before)
            if len(stretch) > 1 or (stretch and self._is_no_accident(stretch[0], before)):
                found += stretch
                sent, before = stretch[-1]
            sent -= 1
        return found[::-1]

    def edits(self, matches: list[_Match]) -> Iterator[Edit]:
        """What the client says before or between its matches replaces its counterpart, or else is put in."""
        for earlier, later in pairwise([_Match(-1, -1), *matches]):
            sent, held = self.sent[earlier.sent + 1 : later.sent], self.held[earlier.held + 1 : later.held]
            if earlier.sent < 0 and len(sent) == 1:  # a window begins here, perhaps in the middle of a message
                held = held[-1:]
                if held and sent[0].text in held[0].text and sent[0].attachments in ([], held[0].attachments):
                    continue
            if len(sent) != len(held):
                held = [each for each in held if not each.unfinished]
            if [each.role for each in sent] == [each.role for each in held]:
                yield from (_revision(new, old) for new, old in zip(sent, held, strict=True) if not new.repeats(old))
            elif not all((each.role, each.ending) in self._by_wording for each in sent):
                at = self.held[later.held].start
                yield Edit(at, at, [message for each in sent for message in each.messages])

    def continuation(self, last: _Match | None) -> tuple[int, int]:
        """How many of the thread's messages stay, and where in the history the new ones begin."""
        if not (last := self._extended(last or self._start_of_questions())):
            return self.size, 0
        sent, held = self.sent[last.sent + 1 :], self.held[last.held + 1 :]
        first_new = self.sent[last.sent].stop if last.sent >= 0 else 0
        if not sent:
            return self._resumption(last), first_new
        if sent[0].role == "reply" and held and held[0].role == "reply":
            edit = _revision(sent[0], held[0])
            return edit.start, sent[0].positions[-len(edit.messages)] if edit.messages else sent[0].stop
        if len(sent) == 1 and (asked := self._find_next(sent[0], last.held)) is not None:
            return self._asked_again(sent[0], asked)
        if all(each.unfinished for each in held) and not (held and sent[0].ids & self._by_id.keys()):
            return self.size, first_new
        return held[0].start, first_new

    def _is_copy(self, sent: Utterance, held: int) -> bool:
        named = {self._by_id[known] for known in sent.ids if known in self._by_id}
        return (not named or held in named) and sent.repeats(self.held[held])

    def _longest_stretch(self, sent: int, before: int) -> list[_Match]:
        """The most matches in a row that end with this utterance, the last one first. Of equals, the latest."""
        last = self.sent[sent]
        candidates = {before - 1, sent, *(self._by_id.get(known, -1) for known in last.ids)}
        for wording in (last.text, last.ending):
            places = self._by_wording.get((last.role, wording), [])
            stop = bisect_left(places, before)
            candidates.update(places[max(0, stop - _MOST_CANDIDATES) : stop])
        longest: list[_Match] = []
        for held in sorted(candidates, reverse=True):
            if 0 <= held < before and len(longest) <= sent and self._is_copy(last, held):
                longest = max(longest, self._stretch(sent, held), key=len)
        return longest

    def _stretch(self, sent: int, held: int) -> list[_Match]:
        found, forgotten = [], 0
        while sent >= 0 and held >= 0 and forgotten <= _MOST_FORGOTTEN:
            if self._is_copy(self.sent[sent], held):
                found.append(_Match(sent, held))
                sent, forgotten = sent - 1, 0
            elif self.held[held].unfinished:
                forgotten += 1
            else:
                break
            held -= 1
        return found

    def _is_no_accident(self, match: _Match, before: int) -> bool:
        """A match that has no neighbour counts if two more things speak for it."""
        sent = self.sent[match.sent]
        passed_over = self._finished_before[before] - self._finished_before[match.held + 1]
        asks_the_same = match.sent + 2 == len(self.sent) and self._find_next(self.sent[-1], match.held) is not None
        signs = [
            match.sent == 0,
            match.held == 0 or passed_over <= _NEAR,
            len(sent.text.encode(errors="replace")) >= _DISTINCTIVE_BYTES,
            bool(sent.ids & self.held[match.held].ids),
            asks_the_same,
        ]
        return sum(signs) >= 2

    def _start_of_questions(self) -> _Match | None:
        """Where a history without answers begins: among the unanswered, or at the question that it names by id.

        A lone question names only the last or, unchanged, the first: a caller may just be using an object again.
        """
        if self.answered or not self.sent:
            return None
        if len(self.sent) == 1:
            for known in self.sent[0].ids & self._by_id.keys():
                named = self._by_id[known]
                is_last = all(each.role == "reply" for each in self.held[named + 1 :])
                is_first = named == 0 and self._is_copy(self.sent[0], named)
                return _Match(-1, named - 1) if is_last or is_first else None
            if any(each.role != "question" for each in self.held):
                return None
        return _Match(-1, max((at for at, each in enumerate(self.held) if not each.unfinished), default=-1))

    def _extended(self, last: _Match | None) -> _Match | None:
        """The last match, once all that follows it in both is matched too, short of the question to be answered."""
        stop = max(self.answered, len(self.sent) - 1)
        while last and last.sent + 1 < stop:
            if (held := self._find_next(self.sent[last.sent + 1], last.held)) is None:
                break
            last = _Match(last.sent + 1, held)
        return last

    def _find_next(self, sent: Utterance, after: int) -> int | None:
        """Where the thread goes on with this utterance, past any that the client has forgotten."""
        for held in range(after + 1, len(self.held)):
            if self._is_copy(sent, held):
                return held
            if not self.held[held].unfinished:
                break
        return None

    def _asked_again(self, sent: Utterance, asked: int) -> tuple[int, int]:
        """A failed turn is taken up where it stopped, so that no tool runs twice. Any other is regenerated."""
        question, *later = self.held[asked:]
        is_whole = sent.attachments == question.attachments and "withheld" not in question.messages[0].response_metadata
        if question.unfinished and any(each.role == "question" for each in later):
            return self.size, sent.start
        if question.unfinished and is_whole and not any(each.interrupted for each in later):
            return self.size, sent.stop
        return question.start, sent.start

    def _resumption(self, last: _Match) -> int:
        """A history that ends with a tool's result asks for what follows that. One that ends otherwise cuts nothing."""
        sent, held = self.sent[last.sent], self.held[last.held]
        if sent.messages[-1].type == "tool" and _shared(sent, held) == len(sent.messages):
            return held.positions[len(sent.messages) - 1] + 1
        return self.size


def _revision(sent: Utterance, held: Utterance) -> Edit:
    """The least change that makes `held` say what was `sent`. Tool rounds that the client never had are kept."""
    if sent.role == "question":
        return Edit(held.start, held.stop, sent.messages)
    shared = _shared(sent, held)
    if shared == len(held.messages):
        start = held.stop
    elif shared or any(map(calls_of, sent.messages)):
        start = held.positions[shared]
    else:
        start = held.positions[-1] if is_answer(held.messages[-1]) else held.stop
    return Edit(start, held.stop, sent.messages[shared:])


def _shared(sent: Utterance, held: Utterance) -> int:
    """How many messages the two begin with alike."""
    count = 0
    for new, old in zip(sent.messages, held.messages, strict=False):
        if (type_of(new), full_text(new).strip()) != (type_of(old), full_text(old).strip()):
            break
        count += 1
    return count
