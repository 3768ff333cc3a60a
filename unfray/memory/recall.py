"""Choosing the earlier passages that a request quotes."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from unfray.memory.passage import Passage, Source, read_sources
from unfray.memory.query import Query
from unfray.memory.ranking import best_first, keyword_scores, relevance
from unfray.memory.transcript import Transcript
from unfray.messages.marks import as_seen, full_text
from unfray.search.bm25 import Corpus, Mask, Scores
from unfray.search.passages import Flag, is_quotable

Meaning = Callable[[Corpus], Scores]  # how near each passage is to the query, from 0 to 1

_LEAST_SCORE = 0.03
_MOST_CANDIDATES = 400
_MOST_FROM_TOOLS = 12  # calls and results can be so short and so many that they would leave no room for talk
_ASSISTANT = 0.6  # what the user told is worth more than what they were told, unless they ask for that
_LINE_BYTES = 24  # that a quotation adds to its text
_BYTES_A_TOKEN = 5  # more than tokenizers take, so that enough is chosen


class Reach(NamedTuple):
    """Where to look."""

    before: int  # the position in this thread from which messages are left out
    across_threads: bool
    question: int = -1  # its position, to leave it out too
    shortened: Sequence[int] = ()  # the positions of later messages that are in reach, since they are shown in part


def recall(transcript: Transcript, query: Query, reach: Reach, tokens: int, meaning: Meaning | None) -> list[Passage]:
    """A little more than a quotation of this size can hold, the most deserving first. It may block."""
    with transcript.corpus() as corpus:
        entries = corpus.catalog.entries

        def texts_of(numbers: Sequence[int]) -> list[str]:
            passages = _passages(corpus, numbers)
            sources = read_sources(transcript, passages)
            return [_text(passage, sources[passage]) if passage in sources else "" for passage in passages]

        scores = relevance(corpus, query, in_reach(corpus, reach), texts_of, meaning(corpus) if meaning else None)
        found = best_first(scores, 4 * _MOST_CANDIDATES, _LEAST_SCORE)
        found = np.delete(found, np.flatnonzero(entries.flags[found] & Flag.TOOL)[_MOST_FROM_TOOLS:])
        worth = scores[found] / np.sqrt(entries.size[found] + _LINE_BYTES)
        if not query.speaks_of_assistant:
            worth[entries.flags[found] & Flag.FROM_PERSON == 0] *= _ASSISTANT
        order = np.concatenate([found[:1], found[1:][np.argsort(-worth[1:], kind="stable")]])[:_MOST_CANDIDATES]
        sizes = np.minimum(entries.size[order] + _LINE_BYTES, tokens + 1)  # a longer one is cut to a third of the room
        size_of = dict(zip(order.tolist(), sizes.tolist(), strict=True)).__getitem__
        return list(_take(transcript, corpus, _distinct(corpus, order, reach), size_of, tokens * _BYTES_A_TOKEN))


def search(transcript: Transcript, query: Query, reach: Reach, count: int) -> dict[Passage, Source]:
    """For the model's own search: the best matches of its words and its dates, whatever their length. It may block."""
    with transcript.corpus() as corpus:
        order = _distinct(
            corpus, best_first(keyword_scores(corpus, query, in_reach(corpus, reach)), _MOST_CANDIDATES), reach
        )
        return _take(transcript, corpus, order, lambda _: 1, count)


def in_reach(corpus: Corpus, reach: Reach) -> Mask:
    entries, position = corpus.catalog.entries, corpus.catalog.places.position
    is_own = entries.thread == corpus.thread
    is_unseen = (position < reach.before) & (position != reach.question)
    if reach.shortened:
        is_unseen |= np.isin(position, reach.shortened)
    is_reached = np.where(is_own, is_unseen, reach.across_threads)
    within: Mask = is_reached & (position >= 0) & (entries.flags & Flag.QUOTABLE > 0)
    return within


def _distinct(corpus: Corpus, order: np.ndarray, reach: Reach) -> Iterator[int]:
    """Without a fork's copies, and with a stock reply at most twice."""
    entries = corpus.catalog.entries
    in_view = (entries.thread == corpus.thread) & (corpus.catalog.places.position >= reach.before)
    thread_of = dict.fromkeys(
        zip(entries.digest[in_view].tolist(), entries.minute[in_view].tolist(), strict=True), corpus.thread
    )
    times = dict[int, int]()
    columns = (column[order].tolist() for column in (entries.digest, entries.minute, entries.thread, entries.flags))
    for entry, digest, minute, thread, flags in zip(order.tolist(), *columns, strict=True):
        if thread_of.setdefault((digest, minute), thread) == thread:
            times[digest] = times.get(digest, 0) + 1
            if times[digest] <= 2 or flags & Flag.FROM_PERSON.value:
                yield entry


def _take(
    transcript: Transcript, corpus: Corpus, entries: Iterator[int], size_of: Callable[[int], int], room: int
) -> dict[Passage, Source]:
    """The first that fill the room. One may turn out not to be for quoting, as the other side's in a play are not."""
    taken: dict[Passage, Source] = {}
    while room > 0:
        sizes: dict[int, int] = {}
        while room > 0 and (entry := next(entries, None)) is not None:
            sizes[entry] = size_of(entry)
            room -= sizes[entry]
        if not sizes:
            break
        batch = dict(zip(_passages(corpus, list(sizes)), sizes.values(), strict=True))
        taken |= {key: source for key, source in read_sources(transcript, batch).items() if is_quotable(source.message)}
        room += sum(size for passage, size in batch.items() if passage not in taken)
    return taken


def _passages(corpus: Corpus, numbers: Sequence[int]) -> list[Passage]:
    entries = corpus.catalog.entries
    is_own = entries.thread[numbers] == corpus.thread
    at = np.where(is_own, corpus.catalog.places.position[numbers], entries.row[numbers])
    columns = (at, np.where(is_own, 0, entries.thread[numbers]), entries.start[numbers], entries.stop[numbers])
    return list(map(Passage._make, np.transpose(columns).tolist()))


def _text(passage: Passage, source: Source) -> str:
    return full_text(as_seen(source.message))[passage.start : passage.stop or None]
