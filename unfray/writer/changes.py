"""What differs between two versions of a chapter's notes, and whether a later passage seems to rest on the old one.

Code compares words and not meaning. So it is the first reading, which a model then checks.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from unfray.text import Phrase, terms
from unfray.writer.book import Book
from unfray.writer.ledger import Notes, is_same_name
from unfray.writer.recap import DEATH
from unfray.writer.wording import is_named, place_of, sentences

_DEAD = Phrase("{name} is dead.", "{name}已死。")
_ALIVE = Phrase("{name} is alive.", "{name}还活着。")
_OPEN = Phrase("Left open: {line}", "悬而未决：{line}")
_SETTLED = Phrase("Settled: {line}", "已经了结：{line}")
_NOT_YET = Phrase("Not so before the change: {line}", "改动之前并非如此：{line}")

_DENIAL = re.compile(r"(?i)\b(?:no|not|never|cannot|nobody|nothing|without|unable)\b|n['’]t\b|[不没未无]")
_NUMBER = re.compile(
    r"(?i)\d+|\b(?:two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty)\b|[二两三四五六七八九十百千]+"
)
_MOURNING = re.compile(
    r"(?i)\b(?:grave|funeral|buri(?:ed|al)|mourn\w*|ghost|corpse|drowned)\b|[坟墓葬尸悼祭]|遗[体物言]"
)
_SAME_MATTER, _SAME_SENSE = 0.5, 0.8  # the share of the shorter line's terms that the other has
_RESTS_ON = 0.5  # the share of a fact's terms that a passage has


class Change(NamedTuple):
    old: str  # in words for the author
    new: str  # empty if nothing has taken its place
    query: str  # finds the later passages on its matter
    bears_on: Callable[[str], bool]  # whether a passage is worth the model's reading
    rests_on: Callable[[str], bool]  # whether code takes it to rest on the old fact


class Comparison:
    def __init__(self, book: Book, before: Notes, after: Notes) -> None:
        self._book, self._before, self._after = book, before, after
        cast = book.outline.characters if book.outline else []
        self._names = list(dict.fromkeys([*(each.name for each in cast), *before.dead, *after.dead]))
        self._name_terms = _terms(" ".join(self._names))

    def changes(self, still_said: Sequence[str]) -> list[Change]:
        """Notes that are taken again leave out other things. So a line that is gone stands if it is `still_said`."""
        before, after, say = self._before, self._after, self._book.say
        found = [*self._deaths(), *self._facts(still_said)]
        for line in self._missing(before.opened, after.opened):
            if not any(self._is_told(line, text) for text in still_said):
                found.append(self._about(line, say(_OPEN, line=line)))
        for line in self._missing(before.closed, after.closed):
            found.append(self._about(line, say(_SETTLED, line=line), say(_OPEN, line=line)))
        for line in self._missing(after.closed, before.closed):
            found.append(self._about(line, say(_OPEN, line=line), say(_SETTLED, line=line)))
        return list({change.old: change for change in found}.values())

    def _deaths(self) -> Iterator[Change]:
        before, after = self._before.dead, self._after.dead
        for name in [*before, *after]:
            was_dead, is_dead = (any(is_same_name(name, other) for other in dead) for dead in (before, after))
            if was_dead != is_dead:
                yield self._death(name, has_died=is_dead)

    def _death(self, name: str, *, has_died: bool) -> Change:
        dead, alive = (self._book.say(words, name=name) for words in (_DEAD, _ALIVE))

        def names(passage: str) -> bool:
            return is_named(name, passage)

        def mourns(passage: str) -> bool:
            return any(names(each) and (DEATH.search(each) or _MOURNING.search(each)) for each in sentences(passage))

        if has_died:
            return Change(alive, dead, name, names, lambda passage: names(passage) and not mourns(passage))
        return Change(dead, "", name, names, mourns)

    def _facts(self, still_said: Sequence[str]) -> Iterator[Change]:
        old = [line for line in self._before.facts if not any(self._is_same(line, new) for new in self._after.facts)]
        new = [line for line in self._after.facts if not any(self._is_same(line, old) for old in self._before.facts)]
        replacing = set()
        for line in old:
            successor = max(new, key=lambda each: _overlap(line, each), default="")
            if _overlap(line, successor) >= _SAME_MATTER:
                replacing.add(successor)
                yield self._about(line, line, successor, telling=_terms(line) - _terms(successor))
            elif not any(self._is_told(line, text) for text in still_said):
                yield self._about(line, line)
        for line in (line for line in new if line not in replacing):
            change = self._about(line, self._book.say(_NOT_YET, line=line), line)
            yield change._replace(rests_on=self._denial_of(line))

    def _about(self, line: str, old: str, new: str = "", telling: frozenset[str] = frozenset()) -> Change:
        """`telling` are the terms that set the old fact apart from the new. A passage that rests on it has one."""
        own = _terms(line)
        matter = own - self._name_terms or own

        def bears_on(passage: str) -> bool:
            return _share(matter, passage) >= _RESTS_ON / 2

        def rests_on(passage: str) -> bool:
            is_told = _share(matter, passage) >= _RESTS_ON and len(own & _terms(passage)) >= min(2, len(own))
            return is_told and (not telling or _share(telling, passage) >= _RESTS_ON)

        return Change(old, new, line, bears_on, rests_on)

    def _denial_of(self, line: str) -> Callable[[str], bool]:
        def denies(sentence: str) -> bool:
            return _share(_terms(line), sentence) >= _SAME_SENSE and _is_denial(sentence) != _is_denial(line)

        return lambda passage: any(map(denies, sentences(passage)))

    def _is_same(self, one: str, other: str) -> bool:
        """Whether one only rewords the other, or adds to it."""
        if _is_denial(one) != _is_denial(other) or _numbers(one) != _numbers(other):
            return False
        first, second = self._named_in(one), self._named_in(other)
        if first != second and (set(first) != set(second) or not re.search(r"\bby\b|被", one + other)):
            return False  # other people, or the same in each other's places
        return _overlap(one, other) == 1 or one == other

    def _is_told(self, line: str, text: str) -> bool:
        told = (each for each in sentences(text) if _is_denial(each) == _is_denial(line))
        return any(_share(_terms(line), each) >= _SAME_SENSE for each in told)

    def _named_in(self, line: str) -> list[str]:
        """In the order of the line."""
        return sorted((name for name in self._names if is_named(name, line)), key=lambda name: place_of(name, line))

    def _missing(self, lines: Iterable[str], others: Sequence[str]) -> list[str]:
        """Threads are told in few words, and matched loosely."""

        def is_kept(line: str) -> bool:
            matter = _terms(line) - self._name_terms or _terms(line)
            return any(line == other or _share(matter, other) >= _SAME_MATTER for other in others)

        return [line for line in lines if not is_kept(line)]


def _terms(text: str) -> frozenset[str]:
    """Without the pairs of Chinese characters, which depend on the order of the words."""
    return frozenset(term for term in terms(_DENIAL.sub(" ", text)) if term.isascii() or len(term) != 2)


def _share(wanted: frozenset[str], text: str) -> float:
    return len(wanted & _terms(text)) / (len(wanted) or 1)


def _overlap(one: str, other: str) -> float:
    """The share of the shorter one's terms that the other has."""
    return max(_share(_terms(one), other), _share(_terms(other), one))


def _is_denial(text: str) -> bool:
    return bool(_DENIAL.search(text))


def _numbers(text: str) -> set[str]:
    return set(_NUMBER.findall(text.lower()))
