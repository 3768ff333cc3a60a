"""The phrases that a model falls back on in chapter after chapter.

Short runs of words are counted first. Each common one then grows for as long as most of its uses go on alike.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from unfray.messages.marks import marks_of
from unfray.text import terms
from unfray.writer.book import Book
from unfray.writer.ledger import notes_of
from unfray.writer.memo import memoized

_HAN = "\u3400-\u9fff"
_BREAK = "|"  # no phrase goes across punctuation or a name
_TOKEN = re.compile(rf"([{_HAN}])|([^\W\d_{_HAN}]+(?:['’][a-z]+)?)|([^\w\s]+|[\d\n_]+)")
_OPENS_SENTENCE = re.compile(r"[.!?:\n\"“‘'…—*]")
# Chinese has no capitals to mark the name of a place.
_PLACE = re.compile("[城镇村宗派府寺庙殿阁楼街巷湖谷岛国州县省市山河江港]|客栈|[书学医]院|公司")
_SEED_WORDS, _SEED_SIGNS, _LONGEST = 3, 4, 24
_LEAST_USES, _LEAST_CHAPTERS = 3, 2
_AGREEING = 0.7  # the share of its uses that must go on alike for a phrase to grow
_MOST_READ, _MOST_SEEDS, _MOST_GROWN, _MOST_SAMPLED = 500_000, 3000, 200, 60


class _Prose(NamedTuple):
    tokens: str  # words and Chinese characters in lower case, with a space around each
    seeds: np.ndarray  # the hash of each distinct short run of them
    starts: np.ndarray  # where it first stands in `tokens`
    uses: np.ndarray


def recurring_phrases(book: Book, most: int = 20) -> list[dict[str, Any]]:
    """Of a novel, the most widespread first: each `phrase`, the keys of its `chapters`, and its `count` in all."""
    written = [slot for slot in book.slots if slot.key in book.written and book.kind == "novel"]
    own = {slot.key for slot in written if marks_of(book.written[slot.key]).get("edited")}
    newest_first = [slot for slot in reversed(written) if slot.key not in own]
    read = accumulate((len(book.text(slot)) for slot in newest_first), initial=0)
    slots = [slot for slot, before in zip(newest_first, read, strict=False) if before < _MOST_READ][::-1]
    if len(slots) < _LEAST_CHAPTERS:
        return []
    chapters = [_prose(book.text(slot)) for slot in slots]
    text, ends = "".join(each.tokens for each in chapters), list(accumulate(len(each.tokens) for each in chapters))
    authors = "".join(_tokens(book.text(slot)) for slot in written if slot.key in own)
    subject, grown, found = _Subject(book), list[str](), list[dict[str, Any]]()
    seeds = (seed for seed in _common_seeds(chapters) if not any(seed in each for each in grown))
    text = subject.without_names(text)
    usable = (seed for seed in seeds if terms(seed) and not subject.has(seed) and text.count(seed) >= _LEAST_USES)
    for seed in islice(usable, _MOST_GROWN):
        grown.append(phrase := _grown(seed, text, subject))
        places = _places(phrase, text)
        keys = list(dict.fromkeys(slots[bisect_right(ends, place)].key for place in places))
        if len(keys) >= _LEAST_CHAPTERS and len(places) >= _LEAST_USES and _is_tic(phrase) and phrase not in authors:
            found.append({"phrase": _written(phrase), "chapters": keys, "count": len(places)})
        if len(found) == most:
            break
    return sorted(found, key=lambda each: (-len(each["chapters"]), -each["count"]))


class _Subject:
    """The people, places and things that the outline and the ledger name. They recur because the story needs them."""

    def __init__(self, book: Book) -> None:
        assert book.outline is not None
        ledger = [notes_of(book, slot) for slot in book.slots]
        cast = [*book.outline.characters, *(person for notes in ledger for person in notes.people)]
        names = {each.name for each in cast} | {name for notes in ledger for name in notes.dead}
        self._names = {form for name in names for form in _forms(name)}
        whole = {_tokens(name)[2:-2] for name in names if len(name) > 2 and _is_han(name)}
        self._longest_names_first = sorted(self._names | whole, key=lambda name: (-len(name), name))
        said = [f"{book.topic}\n{book.outline.title}\n{book.outline.background}", *(each.line() for each in cast)]
        said += (f"{slot.entry.title}\n{slot.entry.summary}" for slot in book.slots)
        said += ("\n".join([notes.summary, *notes.lines()]) for notes in ledger)
        self._text = "".join(map(_tokens, said))
        self._often = max(2, len(book.slots) // 10)

    def without_names(self, tokens: str) -> str:
        """Of the same length. Chinese has no spaces, so a phrase could otherwise begin with half of a name."""
        for name in self._longest_names_first:
            tokens = tokens.replace(name, _spaced([_BREAK]).ljust(len(name)))
        return tokens

    def has(self, phrase: str) -> bool:
        if any(name in phrase for name in self._names) or _PLACE.search(_written(phrase)):
            return True
        words = phrase.split()
        for size, least in ((3, 1), (2, self._often)) if _is_han(words[0]) else ((2, 1),):
            for run in (_spaced(words[at : at + size]) for at in range(len(words) - size + 1)):
                if sum(terms(run).values()) == size and self._text.count(run) >= least:
                    return True
        return False


def _tokenised(text: str) -> str:
    tokens, opens = [_BREAK], True
    for sign, word, mark in _TOKEN.findall(text):
        is_name = word[:1].isupper() and not opens and not re.match(r"I\b", word)
        tokens.append(_BREAK if mark or is_name else sign or word.lower().replace("’", "'"))
        opens = bool(_OPENS_SENTENCE.search(mark))
    return _spaced([*tokens, _BREAK])


def _counted(text: str) -> _Prose:
    tokens = _tokenised(text)
    words = tokens.split()
    starts = accumulate((len(word) + 1 for word in words), initial=0)
    runs = (
        (words[at : at + _seed_size(word)], start) for at, (word, start) in enumerate(zip(words, starts, strict=False))
    )
    table = np.array([(hash(tuple(run)), start) for run, start in runs if _BREAK not in run], np.int64).reshape(-1, 2)
    seeds, first, uses = np.unique(table[:, 0], return_index=True, return_counts=True)
    return _Prose(tokens, seeds, table[first, 1].astype(np.int32), uses.astype(np.int32))


_tokens, _prose = memoized(_tokenised), memoized(_counted)


def _common_seeds(chapters: Sequence[_Prose]) -> Iterator[str]:
    """Those in the most chapters first."""
    hashes, starts, uses = (np.concatenate([each[column] for each in chapters]) for column in (1, 2, 3))
    chapter = np.repeat(np.arange(len(chapters)), [len(each.seeds) for each in chapters])
    _, first, seed, spread = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    total = np.bincount(seed, uses)
    common = np.flatnonzero((spread >= _LEAST_CHAPTERS) & (total >= _LEAST_USES))
    for at in first[common[np.lexsort((first[common], -total[common], -spread[common]))[:_MOST_SEEDS]]].tolist():
        words = chapters[chapter[at]].tokens[starts[at] : starts[at] + 200].split()
        yield _spaced(words[: _seed_size(words[0])])


def _grown(seed: str, text: str, subject: _Subject) -> str:
    places = _places(seed, text)
    places = places[:: len(places) // _MOST_SAMPLED + 1]
    after = [text[place + len(seed) : place + 400].split() for place in places]
    before = [text[max(0, place - 400) : place].split()[::-1] for place in places]
    words = seed.split()
    for around, is_after in ((after, True), (before, False)):
        for step in range(_LONGEST // 2):
            word, times = Counter(each[step] if step < len(each) else _BREAK for each in around).most_common(1)[0]
            longer = [*words, word] if is_after else [word, *words]
            edge = longer[-_SEED_SIGNS:] if is_after else longer[:_SEED_SIGNS]
            if word == _BREAK or times < _AGREEING * len(places) or subject.has(_spaced(edge)):
                break
            words = longer
    return _spaced(words)


def _is_tic(phrase: str) -> bool:
    """Not if it is mostly function words, or a plain noun such as "the old man"."""
    words = phrase.split()
    is_noun = words[0] == "the" and len(words) == _SEED_WORDS
    return not is_noun and sum(terms(phrase).values()) >= (3 if _is_han(words[0]) else 2)


def _forms(name: str) -> list[str]:
    """Its words. For a Chinese name, its pairs of characters."""
    words = [word for word in _tokenised(name.lower()).split() if word != _BREAK]
    if len(words) > 1 and _is_han(words[0]):
        return list(map(_spaced, pairwise(words)))
    return [_spaced([word + ending]) for word in words if terms(word) for ending in ("", "'s")]


def _places(phrase: str, text: str) -> list[int]:
    return [found.start() for found in re.finditer(re.escape(phrase), text)]


def _seed_size(first: str) -> int:
    return _SEED_SIGNS if _is_han(first) else _SEED_WORDS


def _is_han(token: str) -> bool:
    return _HAN[0] <= token[0] <= _HAN[-1]


def _spaced(words: Sequence[str]) -> str:
    return f" {' '.join(words)} "


def _written(phrase: str) -> str:
    return re.sub(rf"(?<=[{_HAN}]) | (?=[{_HAN}])", "", re.sub(r"\bi\b", "I", phrase.strip()))
