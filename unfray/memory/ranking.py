"""How much each passage bears on a query. docs/recall.md gives the reason for each step."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from unfray.memory.query import Query, first_terms
from unfray.search.bm25 import Corpus, Mask, Scores
from unfray.search.catalog import Places
from unfray.search.passages import Entries, Flag, minute_of

# The most postings that are read for the message's own terms, and for each kind of further terms.
_OWN_POSTINGS, _FURTHER_POSTINGS = 30_000, 6_000
# What the best passage by each other measure gains, where the best by the message's own terms has 1.
_CONTEXT, _FOLLOW_UP, _FEEDBACK, _MEANING, _SITTING = 0.3, 1.0, 0.5, 1.0, 0.5
_NEXT, _NEXT_BUT_ONE = 0.6, 0.35  # the share of its neighbours' scores that a passage gains
_FEEDBACK_HITS, _FEEDBACK_TERMS = 5, 30
_IN_PERIOD, _NEAR_PERIOD, _NEAR_DAYS, _UNMATCHED_IN_PERIOD = 0.5, 2.0, 7, 0.05

TextsOf = Callable[[Sequence[int]], Sequence[str]]  # reads passages by their entries' numbers


def relevance(corpus: Corpus, query: Query, within: Mask, texts_of: TextsOf, meaning: Scores | None) -> Scores:
    """0 for a passage that has nothing to do with the query, and about 1 or more for the best."""
    entries, places = corpus.catalog.entries, corpus.catalog.places
    matches = corpus.matches(dict.fromkeys(query.terms, 1.0), within, _OWN_POSTINGS)
    scores = _scaled(matches.passages)
    in_period, timeliness = _timeliness(entries, query)
    if meaning is not None:
        scores += _MEANING * meaning * within
    if query.context:
        found = corpus.scores(dict.fromkeys(query.context, 1.0), within, _FURTHER_POSTINGS)
        scores += (_FOLLOW_UP if query.is_follow_up else _CONTEXT) * _scaled(found)
    scores = _scaled(scores)
    if feedback := _feedback(scores * timeliness, query, texts_of):
        scores = _scaled(scores + _FEEDBACK * _scaled(corpus.scores(feedback, within, _FURTHER_POSTINGS)))
    scores = _with_neighbours(scores, places)
    scores += _SITTING * _scaled(matches.sittings).take(places.sitting) * (scores > 0)
    return (scores + _UNMATCHED_IN_PERIOD * in_period) * timeliness * within


def keyword_scores(corpus: Corpus, query: Query, within: Mask) -> Scores:
    """By the query's own terms and periods alone."""
    in_period, timeliness = _timeliness(corpus.catalog.entries, query)
    scores = _scaled(corpus.scores(dict.fromkeys(query.terms, 1.0), within))
    return (scores + _UNMATCHED_IN_PERIOD * in_period) * timeliness * within


def best_first(scores: Scores, count: int, above: float = 0) -> np.ndarray:
    """The numbers of the entries with the highest scores. Of equal ones, the newest comes first."""
    found = np.flatnonzero(scores > above)[::-1]
    if len(found) > count:
        least = np.partition(scores[found], -count)[-count]
        found = found[scores[found] >= least]
    return found[np.argsort(-scores[found], kind="stable")][:count]


def _feedback(scores: Scores, query: Query, texts_of: TextsOf) -> dict[str, float]:
    """The terms that the best hits share. They find what tells of the same matter in other words."""
    best = best_first(scores, _FEEDBACK_HITS).tolist()
    weights, holders = Counter[str](), Counter[str]()
    for entry, text in zip(best, texts_of(best), strict=True):
        found = [term for term in first_terms(text[:600]) if term not in query.terms]
        weights.update(dict.fromkeys(found, scores[entry]))
        holders.update(found)
    return {term: weight for term, weight in weights.most_common(_FEEDBACK_TERMS) if holders[term] > 1}


def _with_neighbours(scores: Scores, places: Places) -> Scores:
    """An answer stands near the words that find it."""
    lift = np.zeros(len(scores) + 1, scores.dtype)  # the last item takes what falls beyond a sitting's edge
    hits = best_first(scores, 1000)
    near = [hits, hits]
    for share in (_NEXT, _NEXT_BUT_ONE):
        near = [
            np.where(each >= 0, link[each], -1)
            for each, link in zip(near, (places.previous, places.following), strict=True)
        ]
        nearest = np.zeros_like(lift)
        for each in near:
            nearest[each] = np.maximum(nearest[each], scores[hits])
        lift += share * nearest
    return scores + lift[:-1]


def _timeliness(entries: Entries, query: Query) -> tuple[Mask | bool, Scores | float]:
    """Which passages fall in a period that the query names, and what each one's score is multiplied by.

    People plan things before, and tell of them after. So the days around the period count too.
    """
    if not query.periods:
        return False, 1.0
    is_local = entries.flags & Flag.LOCAL_TIME > 0
    minutes_away = np.full(len(is_local), np.inf, np.float32)
    for period in query.periods[:8]:
        start, stop = (np.where(is_local, minute_of(edge), minute_of(query.clock.absolute(edge))) for edge in period)
        np.minimum(
            minutes_away,
            np.maximum(start - entries.minute, entries.minute + 1 - stop),
            out=minutes_away,
            casting="unsafe",
        )
    in_period = minutes_away <= 0
    nearness = np.exp(np.clip(minutes_away / (-_NEAR_DAYS * 1440), -20, 0))
    return in_period, 1 + _IN_PERIOD * in_period + _NEAR_PERIOD * nearness


def _scaled(scores: Scores) -> Scores:
    return scores / (scores.max(initial=0) or 1)
