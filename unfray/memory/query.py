"""What to look for in the history, given the latest message."""

import re
from collections.abc import Sequence
from datetime import timedelta
from functools import lru_cache
from itertools import islice, takewhile
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from unfray.memory.clock import Clock
from unfray.messages.convert import type_of
from unfray.messages.marks import as_seen, text_of, time_of
from unfray.periods import Period, periods_in
from unfray.search.catalog import PAUSE_MINUTES
from unfray.store import cache
from unfray.text import count_char_classes, terms

_MOST_TERMS, _MOST_CONTEXT = 120, 80  # of the message, and of the turns before it
_GOES_ON = re.compile(r"(?i)^\W*(and|also|what about|how about|then|那|还有)\b|^那|呢\W*$")
_YOU = re.compile(r"(?i)\byour?\b|[你您]")


class Query(NamedTuple):
    text: str
    terms: Sequence[str]
    periods: Sequence[Period]
    clock: Clock
    context: Sequence[str]  # the terms of the turns just before it
    is_follow_up: bool  # it is too short to stand by itself

    @property
    def speaks_of_assistant(self) -> bool:
        return bool(_YOU.search(self.text[:2000]))


def query_for(question: str, clock: Clock, earlier: Sequence[BaseMessage] = ()) -> Query | None:
    """None for a message that calls for no recall, such as thanks."""
    own, periods = first_terms(question[-400:], question[:2000]), periods_in(question, clock.now)
    if not own and not periods:
        return None
    size = (counts := count_char_classes(question)).words + counts.wide / 2
    is_follow_up = size <= 3 or (size <= 7 and bool(_GOES_ON.search(question)))
    spoken = [message for message in reversed(earlier) if type_of(message) in ("human", "ai")][:6]
    if not is_follow_up:
        spoken = list(takewhile(lambda message: _is_recent(message, clock), spoken))
    context = [term for term in first_terms(*(text_of(as_seen(each))[:300] for each in spoken)) if term not in own]
    return Query(question, own, periods, clock, context[:_MOST_CONTEXT], is_follow_up)


def first_terms(*texts: str) -> list[str]:
    return list(islice(dict.fromkeys(term for text in texts for term in _terms(text)), _MOST_TERMS))


@lru_cache(maxsize=64)  # a message is read for several turns, as their context
def _terms(text: str) -> tuple[str, ...]:
    return tuple(islice(terms(text), _MOST_TERMS))


cache.on_delete.append(_terms.cache_clear)


def _is_recent(message: BaseMessage, clock: Clock) -> bool:
    return not (said := time_of(message)) or clock.now - clock.local(said) <= timedelta(minutes=PAUSE_MINUTES)
