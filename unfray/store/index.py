"""A thread's search index: a tree of postings whose cost barely grows with the thread.

New postings enter at the root. A node that overflows hands them down to its sixteen children, by the
next four bits of the term. So writes come in batches, and a term's postings lie on one short path.
"""

import sys
from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache

import cachetools

from unfray.store import ranking
from unfray.store.codec import Codec
from unfray.store.ranges import Ranges
from unfray.store.rows import Rows

BATCH = 32  # up to this many new messages wait outside the tree, and are searched as they are
_FULL = 768
_ROOT = 1
_LEVELS = (range(5), range(5, 9))  # that are read together. Few trees are deeper than the first five
_NODES = 256  # that are changed together
_REMEMBERED = 2048  # terms, each of at most 1 kB
_BYTES = range(8) if sys.byteorder == "little" else range(7, -1, -1)


def catch_up(rows: Rows) -> None:
    """Index the messages that wait, once they make a batch."""
    while rows.size - rows.indexed >= BATCH:
        stop = min(rows.size, rows.indexed + 2000)
        _insert(rows, _postings(rows, Ranges(((rows.indexed, stop),))))
        rows.indexed = stop
        rows.sql("UPDATE unfray_threads SET indexed = ? WHERE id = ?", stop, rows.id)


def build(rows: Rows, which: Ranges) -> None:
    """Index a new thread that has only these rows."""
    for start in range(0, len(which), 2000):
        _insert(rows, _postings(rows, which[start : start + 2000]))
        rows.known.clear()
    rows.indexed = rows.size
    rows.sql("UPDATE unfray_threads SET indexed = size WHERE id = ?", rows.id)


def forget() -> None:
    _of_message.cache_clear()


class Lexicon:
    """The postings of the terms that one thread's last queries held. The next query holds mostly the same."""

    def __init__(self) -> None:
        self._indexed = 0
        self._terms = cachetools.LRUCache[int, "array[int]"](_REMEMBERED)

    def look_up(self, rows: Rows, terms: Collection[int]) -> dict[int, Sequence[int]]:
        """Each term's newest postings in the tree, the oldest first."""
        self._follow(rows)
        found = {term: self._terms[term] for term in terms if term in self._terms}
        new = _descend(rows, [term for term in terms if term not in found])
        self._terms.update(new)
        return {**found, **new}

    def _follow(self, rows: Rows) -> None:
        """Take in what was indexed since the last query, or start anew if that is much."""
        if self._terms and 0 <= rows.indexed - self._indexed <= 4 * BATCH:
            for posting in _postings(rows, Ranges(((self._indexed, rows.indexed),))):
                if (held := self._terms.get(posting >> 32)) is not None:
                    held.append(posting)
                    del held[: -ranking.PER_TERM]
        else:
            self._terms.clear()
        self._indexed = rows.indexed


def search(rows: Rows, query: Mapping[str, float], within: Ranges, lexicon: Lexicon) -> dict[int, float]:
    """The scores of the messages that match, by their position in `within`."""
    weights = {rows.codec.term(term): weight for term, weight in query.items()}
    found = lexicon.look_up(rows, weights)
    for posting in _postings(rows, Ranges.joining((max(start, rows.indexed), stop) for start, stop in within.runs)):
        if (term := posting >> 32) in found:
            found[term] = [*found[term], posting]
    scores = ranking.score(weights, found, rows.size)
    if len(within.runs) == 1 and not within.runs[0][0]:  # an unedited thread's positions are its row numbers
        return {seq: score for seq, score in scores.items() if seq < within.runs[0][1]}
    return {at: score for seq, score in scores.items() if (at := within.position(seq)) is not None}


def _descend(rows: Rows, terms: list[int]) -> dict[int, "array[int]"]:
    found = {term: array("Q") for term in terms}
    for levels in _LEVELS:
        bodies = _bodies(rows, list({_node(term, depth) for term in terms for depth in levels}))
        for depth in levels:  # the deeper a posting lies, the older it is
            places = {term: node for term in terms if (node := _node(term, depth)) in bodies}
            nodes = {node: _opened(rows, bodies[node]) for node in set(places.values())}
            for term, node in places.items():
                found[term] = array("Q", ranking.of_term(nodes[node], term)) + found[term]
                del found[term][: -ranking.PER_TERM]
            terms = [term for term in places if len(found[term]) < ranking.PER_TERM]
    return found


def _postings(rows: Rows, which: Ranges) -> list[int]:
    found: list[int] = []
    for seq, message in zip(which, rows.peek(which), strict=True):
        text = ranking.searchable(message)
        found += (_of_message if len(text) < 4000 else _of_message.__wrapped__)(rows.codec, seq, text)
        rows.give_way()
    return sorted(found)


@lru_cache(maxsize=128)
def _of_message(codec: Codec, seq: int, text: str) -> list[int]:
    return ranking.postings([(seq, text)], codec.term)


def _node(term: int, depth: int) -> int:
    return (1 << 32 | term) >> 32 - 4 * depth


def _insert(rows: Rows, new: list[int]) -> None:
    """Level by level, so that a batch takes one read for each level and one write."""
    changed: list[tuple[int, int, bytes]] = []

    def write() -> None:
        rows.insert("unfray_postings", changed, "ON CONFLICT (thread, node) DO UPDATE SET body = excluded.body")
        changed.clear()

    def add(shares: list[tuple[int, list[int]]], depth: int) -> None:
        bodies = _bodies(rows, [node for node, _ in shares])
        emptied, handed_down = [], list[tuple[int, list[int]]]()
        for node, share in shares:
            held = _trimmed(sorted([*(_opened(rows, bodies[node]) if node in bodies else ()), *share]))
            if len(held) > _FULL:
                emptied.append((rows.id, node, _sealed(rows, [])))
                handed_down += _shares(node, depth, held)
            else:
                changed.append((rows.id, node, _sealed(rows, held)))
            rows.give_way()
        if len(changed) >= _NODES:
            write()
        for start in range(0, len(handed_down), _NODES):
            add(handed_down[start : start + _NODES], depth + 1)
        changed.extend(emptied)  # after their children, so that a commit between them loses no posting

    add([(_ROOT, new)], 0)
    write()


def _trimmed(held: list[int]) -> list[int]:
    """Of a common term, a full node keeps only the newest postings."""
    if len(held) <= _FULL:
        return held
    beyond = [*held[ranking.PER_TERM :], *[-1] * ranking.PER_TERM]
    return [posting for posting, later in zip(held, beyond, strict=False) if posting >> 32 != later >> 32]


def _shares(node: int, depth: int, held: list[int]) -> Iterator[tuple[int, list[int]]]:
    """A node's postings, for each of its children."""
    shift = 60 - 4 * depth
    for digit in range(16):
        first = (held[0] >> shift + 4 << 4 | digit) << shift
        if share := held[bisect_left(held, first) : bisect_left(held, first + (1 << shift))]:
            yield node << 4 | digit, share


def _bodies(rows: Rows, nodes: Sequence[int]) -> dict[int, bytes]:
    return dict(rows.among("SELECT node, body FROM unfray_postings WHERE thread = ? AND node", nodes))


def _sealed(rows: Rows, postings: list[int]) -> bytes:
    raw = array("Q", postings).tobytes()
    return rows.codec.seal(b"".join(raw[byte::8] for byte in _BYTES))  # like bytes side by side compress well


def _opened(rows: Rows, body: bytes) -> Sequence[int]:
    planes = rows.codec.unseal(body)
    raw, count = bytearray(len(planes)), len(planes) // 8
    for plane, byte in enumerate(_BYTES):
        raw[byte::8] = planes[plane * count : (plane + 1) * count]
    return array("Q", raw)
