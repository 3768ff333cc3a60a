"""What a chapter is told of the ledger. Where there is too much, what bears on the chapter wins."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import zip_longest

from unfray.memory.shorten import within
from unfray.models.tokens import TokenEstimator
from unfray.text import Phrase, one_line
from unfray.writer.book import Book, Slot
from unfray.writer.index import Index, listing
from unfray.writer.ledger import OPEN, Notes, notes_before, open_threads
from unfray.writer.wording import chapter_name, fitting, listed

DEATH = re.compile(r"(?i)\b(die[sd]|dead|death|killed|murdered)\b|死|去世|身亡|牺牲|遇害")

_STORY = Phrase("The story so far:", "前情提要：")
_FACTS = Phrase("Established facts:", "已确定的事实：")
_DEAD = Phrase("{name} is dead ({chapter}).", "{name}已死（{chapter}）。")
_MOST_MATCHES = 50


class Recap:
    """`matters` are what the chapter is about, a sentence each."""

    def __init__(self, book: Book, slot: Slot, matters: Sequence[str], estimator: TokenEstimator) -> None:
        self._book, self._matters, self._estimator = book, matters, estimator
        self._past = notes_before(book, slot)
        self._pinned = {line for _, notes in self._past for line in notes.pinned}

    def parts(self, tokens: int) -> list[str]:
        """The story, the facts and the open threads, each within about `tokens`. The author's own lines come on top."""
        say = self._book.say
        return [
            listed(say(_STORY), self._story(tokens)),
            listed(say(_FACTS), self._facts(tokens)),
            listed(say(OPEN), self._chosen(self.threads, self._pinned, tokens // 2)),
        ]

    @cached_property
    def threads(self) -> list[str]:
        return self._ranked([open_threads(self._past)[::-1]])

    def _story(self, tokens: int) -> list[str]:
        newest_first = [(slot, notes) for slot, notes in reversed(self._past) if notes.summary]
        spread = sorted(newest_first[4:], key=lambda each: -(each[0].at[0] & -each[0].at[0]))  # an even sample first
        edited = [(slot, notes) for slot, notes in newest_first if notes.summary in notes.pinned]
        ranked = [*newest_first[:1], *edited, *newest_first[1:4], *spread]
        lines = {f"{slot.key}. {one_line(notes.summary, 600)}": slot.at for slot, notes in ranked}
        return sorted(fitting(lines, tokens, self._estimator), key=lines.__getitem__)

    def _facts(self, tokens: int) -> list[str]:
        """Deaths have the first claim on half of the room."""
        ranked = self._ranked([[*notes.facts, *self._deaths(slot, notes.dead)] for slot, notes in self._past])
        dead = {line for slot, notes in self._past for line in self._deaths(slot, notes.dead)}
        deaths = sorted(filter(DEATH.search, ranked), key=lambda line: line not in dead)
        first = fitting(deaths, tokens // 2, self._estimator)
        pinned = {line for slot, notes in self._past for line in self._deaths(slot, _pinned_dead(notes))}
        return self._chosen(list(dict.fromkeys([*first, *ranked])), self._pinned | pinned, tokens)

    def _deaths(self, slot: Slot, names: Sequence[str]) -> list[str]:
        return [self._book.say(_DEAD, name=name, chapter=chapter_name(self._book, slot)) for name in names]

    def _chosen(self, ranked: Sequence[str], pinned: set[str], tokens: int) -> list[str]:
        def fit(lines: Sequence[str]) -> list[str]:
            return fitting((within(line, tokens // 2, self._estimator) for line in lines), tokens, self._estimator)

        return fit([line for line in ranked if line in pinned]) + fit([line for line in ranked if line not in pinned])

    def _ranked(self, groups: Sequence[Sequence[str]]) -> list[str]:
        """Each matter takes its best line in turn. The lines that bear on none follow, the last first."""
        index = Index([listing(lines) for lines in groups])
        turns = zip_longest(*(index.matching(matter, _MOST_MATCHES) for matter in self._matters))
        bearing = [index.texts[number] for turn in turns for number in turn if number is not None]
        return list(dict.fromkeys([*bearing, *reversed(index.texts)]))


def _pinned_dead(notes: Notes) -> list[str]:
    return [name for name in notes.dead if name in notes.pinned]
