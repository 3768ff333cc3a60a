"""A history that a client sends again: reading enough of the thread to align it, and finding where it differs."""

from collections.abc import Sequence
from itertools import dropwhile

from langchain_core.messages import BaseMessage, HumanMessage, RemoveMessage, ToolMessage

from unfray.memory.ranking import best_first
from unfray.memory.transcript import Placed, Transcript, size_of
from unfray.messages.alignment import Alignment, align
from unfray.messages.convert import type_of
from unfray.messages.documents import with_documents_read
from unfray.messages.marks import open_calls, text_of
from unfray.runtime.intake import entered
from unfray.runtime.thread import Rewrite
from unfray.text import terms

_SPARE_TURNS = 4  # read beyond the history's own length, for those that the client forgot or takes back
_CLUES = 3  # how many of the history's last messages are looked up, and how many hits of each are tried
_MOST_POSTINGS = 10_000


def may_repeat(messages: Sequence[BaseMessage], transcript: Transcript) -> bool:
    """False for input that says what it means: one more question, the result of an open call, or a removal."""
    match messages:
        case [HumanMessage(id=named)] if not named or not (transcript.offset or transcript.locate([named])):
            return all(message.type != "ai" for message in reversed(transcript.messages))
        case [ToolMessage(tool_call_id=named), *_] if any(c["id"] == named for c in open_calls(transcript.messages)):
            return False
    return not any(isinstance(message, RemoveMessage) for message in messages)


def read_history(
    history: list[BaseMessage], transcript: Transcript, pinned: Sequence[str], *, may_branch: bool
) -> tuple[list[BaseMessage], Rewrite | None]:
    """The messages that are new, and the branch that they follow if it is not the thread as it stands."""
    alignment = align_with(history, transcript, pinned)
    if not may_branch or (alignment.keep == size_of(transcript) and not alignment.edits):
        return alignment.new, None

    pieces: list[range | Sequence[BaseMessage]] = []
    start = 0
    for edit in alignment.edits:
        pieces += [range(start, edit.start), [entered(with_documents_read(each)) for each in edit.messages]]
        start = edit.stop
    pieces.append(range(start, alignment.keep))
    gone = _read_turns(transcript, range(alignment.keep, size_of(transcript)), 2).values()
    undone = dropwhile(lambda message: type_of(message) != "human", gone)
    return alignment.new, Rewrite(pieces, [str(message.id) for message in undone])


def align_with(history: list[BaseMessage], transcript: Transcript, pinned: Sequence[str] = ()) -> Alignment:
    """Try the thread's end. If that does not explain the history, add its start and wherever a search points."""
    kinds, size = list(map(type_of, history)), size_of(transcript)
    turns = kinds.count("human") + _SPARE_TURNS
    excerpt = transcript.read(range(max(0, size - len(history) - 2 * _SPARE_TURNS), size))
    if "ai" in kinds:
        excerpt |= _read_turns(transcript, range(size)[::-1], turns)
    if "system" in kinds:
        excerpt |= transcript.locate(pinned)
        excerpt |= {at: m for at, m in enumerate(transcript.messages, transcript.offset) if type_of(m) == "system"}
    for at in transcript.locate([message.id for message in history[-_CLUES:] if message.id]).keys() - excerpt.keys():
        excerpt |= _read_around(transcript, at, turns)
    alignment = align(history, excerpt)
    if alignment.exact or len(excerpt) == size:
        return alignment

    excerpt |= _read_turns(transcript, range(size)[::-1], 2 * turns)
    for at in (0, *_search(history, transcript)):
        excerpt |= _read_around(transcript, at, turns)
    return align(history, excerpt)


def _search(history: list[BaseMessage], transcript: Transcript) -> set[int]:
    """The positions of the thread's messages that are most like the history's last."""
    texts = [text for message in history if type_of(message) in ("human", "ai") and (text := text_of(message))]
    found = set()
    with transcript.corpus() as corpus:
        position = corpus.catalog.places.position
        within = (corpus.catalog.entries.thread == corpus.thread) & (position >= 0)
        for text in texts[-_CLUES:]:
            scores = corpus.scores(dict.fromkeys(terms(text[:300]), 1.0), within, _MOST_POSTINGS)
            found.update(position[best_first(scores, _CLUES)].tolist())
    return found


def turn_at(transcript: Transcript, position: int) -> Placed:
    """The turn that holds a message, from its question on and in order."""
    found = sorted(_read_around(transcript, position + 1, 1).items())
    questions = [at for at, message in found if type_of(message) == "human"]
    start = max((at for at in questions if at <= position), default=0)
    stop = min((at for at in questions if at > position), default=size_of(transcript))
    return {at: message for at, message in found if start <= at < stop}


def _read_around(transcript: Transcript, at: int, turns: int) -> Placed:
    return _read_turns(transcript, range(at)[::-1], turns) | _read_turns(
        transcript, range(at, size_of(transcript)), turns
    )


def _read_turns(transcript: Transcript, positions: range, turns: int) -> Placed:
    """Read on until that many questions have come, however long their tool rounds are."""
    found: Placed = {}
    while positions and turns > 0:
        batch, positions = transcript.read(positions[: 2 * turns + 2]), positions[2 * turns + 2 :]
        turns -= sum(type_of(message) == "human" for message in batch.values())
        found |= batch
    return found
