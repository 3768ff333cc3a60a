"""An index's postings, in a tree whose cost barely grows with it. None is ever dropped for room.

New postings enter at the root. A node that overflows hands them down to its sixteen children, by the next four bits
of the term. So writes come in batches, and a term's postings lie on one short path. Those of a common term skip to
the end of that path, a leaf of its own, which sets them aside in full pages.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import cachetools
import numpy as np

from unfray.search.bm25 import affordable
from unfray.search.passages import NO_POSTINGS, Postings, entry_of, of_terms
from unfray.store.columns import sealed, unsealed
from unfray.store.rows import Scoped

_FULL, _COMMON = 2048, 128  # postings in a node or a page; and of one term, for it to skip to its leaf
_ROOT, _TOP_DEPTH, _LEAF_DEPTH = 1, 2, 8
_LEVELS = ((0, 1, 2, 3, 4, _LEAF_DEPTH), (5, 6, 7))  # that are read together. Few trees are deeper than the first
_NODES = 128  # that are changed together
_REMEMBERED_BYTES = 4_000_000


class _Node(NamedTuple):
    postings: Postings = NO_POSTINGS
    pages: int = 0  # that a leaf has set aside


class Lexicon:
    """Looks up the postings of an index's first entries. It remembers them, as queries share most of their terms."""

    def __init__(self, entries: int) -> None:
        self._entries = entries
        self._terms = cachetools.LRUCache[int, _Node](_REMEMBERED_BYTES, lambda node: node.postings.nbytes + 200)
        # Nodes that many paths cross. An old copy does no harm, as the parent of each is no newer than it.
        self._top: dict[int, _Node] = {}

    @property
    def nbytes(self) -> int:
        return int(self._terms.currsize) + sum(node.postings.nbytes for node in self._top.values())

    def look_up(self, index: Scoped, weights: Mapping[int, float], most_postings: float) -> list[Postings]:
        if not self._entries:
            return []
        known = {term: self._terms[term] for term in weights if term in self._terms}
        new = _descend(index, [term for term in weights if term not in known], self._top)
        known |= new
        counts = {term: len(node.postings) + node.pages * _FULL for term, node in known.items()}
        chosen = affordable(weights, counts, most_postings)
        new |= _with_pages(index, {term: known[term] for term in chosen if known[term].pages})
        for term, (postings, pages) in new.items():
            known[term] = _Node(self._among_first(postings), pages)
            if postings.nbytes < _REMEMBERED_BYTES / 2:
                self._terms[term] = known[term]
        return [known[term].postings for term in chosen]

    def _among_first(self, postings: Postings) -> Postings:
        """Each once: one that was handed down may be in an old copy of a node too."""
        postings = np.sort(postings)
        is_kept = entry_of(postings) < self._entries
        is_kept[1:] &= postings[1:] != postings[:-1]
        return postings[is_kept]


def insert(index: Scoped, new: Postings) -> None:
    """Level by level, so that a batch takes one read for each level and one write. It does not commit."""
    changed: dict[int, _Node] = {}

    def add(shares: dict[int, Postings]) -> None:
        nodes = _read(index, shares.keys() - changed.keys())
        handed_down: list[tuple[int, Postings]] = []
        for number, share in shares.items():
            node = changed.get(number) or nodes.get(number, _Node())
            held = np.sort(np.concatenate([node.postings, share]), kind="stable")
            if _depth(number) == _LEAF_DEPTH:
                changed.update(_paged(number, held, node.pages))
            else:
                kept, leaving = _overflow(number, held)
                changed[number] = _Node(kept)
                handed_down += leaving
        if len(changed) >= _NODES:
            _write(index, changed)
            changed.clear()
        for start in range(0, len(handed_down), _NODES):
            add(dict(handed_down[start : start + _NODES]))

    add({_ROOT: new})
    _write(index, changed)


def remove(index: Scoped, entries: np.ndarray, lock: Callable[[], object]) -> None:
    """Drop the postings of these entries. Others may write between its batches: postings only move to later nodes."""
    last = 0
    statement = "SELECT node FROM unfray_postings WHERE scope = ? AND node > ? ORDER BY node LIMIT 64"
    while True:
        lock()
        if not (numbers := [number for (number,) in index.sql(statement, index.id, last)]):
            return
        changed = {}
        for number, node in _read(index, numbers).items():
            if (is_doomed := np.isin(entry_of(node.postings), entries)).any():
                changed[number] = node._replace(postings=node.postings[~is_doomed])
        _write(index, changed)
        leaves = {number: node for number, node in changed.items() if _depth(number) == _LEAF_DEPTH}
        vacant = [number for number, leaf in leaves.items() if not leaf.pages and not len(leaf.postings)]
        index.among("DELETE FROM unfray_postings WHERE scope = ? AND node", vacant)  # a leaf's number is its term
        last = numbers[-1]
        index.give_way()


def _descend(index: Scoped, terms: Sequence[int], top: dict[int, _Node]) -> dict[int, _Node]:
    """Each term's postings, apart from its pages."""
    parts: dict[int, list[Postings]] = {term: [NO_POSTINGS] for term in terms}
    pages = dict.fromkeys(terms, 0)
    for levels in _LEVELS:
        asked: dict[int, list[int]] = {}
        for term in terms:
            for depth in levels:
                asked.setdefault(_on_path(term, depth), []).append(term)
        nodes = _read(index, asked.keys() - top.keys())
        top |= {number: node for number, node in nodes.items() if _depth(number) <= _TOP_DEPTH}
        nodes |= {number: top[number] for number in asked.keys() & top.keys()}
        for number, node in nodes.items():
            for term, found in zip(asked[number], of_terms(node.postings, asked[number]), strict=True):
                parts[term].append(found)
                pages[term] += node.pages
        terms = [term for term in terms if _on_path(term, 4) in nodes]
    return {term: _Node(np.concatenate(found), pages[term]) for term, found in parts.items()}


def _with_pages(index: Scoped, leaves: Mapping[int, _Node]) -> dict[int, _Node]:
    numbers = {term: [_page(term, page) for page in range(leaf.pages)] for term, leaf in leaves.items()}
    pages = _read(index, [number for each in numbers.values() for number in each])
    return {
        term: _Node(np.concatenate([leaf.postings, *(pages[number].postings for number in numbers[term])]))
        for term, leaf in leaves.items()
    }


def _overflow(number: int, held: Postings) -> tuple[Postings, list[tuple[int, Postings]]]:
    """What stays in a node, and what goes to each leaf or child."""
    if len(held) <= _FULL:
        return held, []
    counts = np.unique(held >> np.uint64(32), return_counts=True)[1]
    is_common = np.repeat(counts >= _COMMON, counts)
    leaving, rest = list(_by_node(held[is_common], _LEAF_DEPTH)), held[~is_common]
    if len(rest) <= _FULL * 3 // 4:
        return rest, leaving
    return NO_POSTINGS, [*leaving, *_by_node(rest, _depth(number) + 1)]


def _by_node(postings: Postings, depth: int) -> Iterator[tuple[int, Postings]]:
    starts = np.unique(postings >> np.uint64(64 - 4 * depth), return_index=True)[1].tolist()
    for start, stop in pairwise([*starts, len(postings)]):
        yield _on_path(int(postings[start]) >> 32, depth), postings[start:stop]


def _paged(leaf: int, held: Postings, pages: int) -> Iterator[tuple[int, _Node]]:
    while len(held) >= _FULL:
        yield _page(leaf & 2**32 - 1, pages), _Node(held[:_FULL])
        held, pages = held[_FULL:], pages + 1
    yield leaf, _Node(held, pages)


def _on_path(term: int, depth: int) -> int:
    """A node's number is a 1, and then the bits that its terms begin with."""
    return (1 << 32 | term) >> 32 - 4 * depth


def _page(term: int, page: int) -> int:
    return (16 + page) << 32 | term


def _depth(number: int) -> int:
    return (number.bit_length() - 1) // 4


def _read(index: Scoped, numbers: Collection[int]) -> dict[int, _Node]:
    statement = "SELECT node, pages, body FROM unfray_postings WHERE scope = ? AND node"
    found = index.among(statement, list(numbers), may_commit=False)
    return {number: _Node(unsealed(index.codec, body, np.uint64)[0], pages) for number, pages, body in found}


def _write(index: Scoped, nodes: Mapping[int, _Node]) -> None:
    new = [(index.id, number, node.pages, sealed(index.codec, node.postings)) for number, node in nodes.items()]
    replacing = "ON CONFLICT (scope, node) DO UPDATE SET pages = excluded.pages, body = excluded.body"
    index.insert("unfray_postings", new, replacing)
