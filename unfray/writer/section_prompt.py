"""What the model is told of the book when it writes a section. Each part has its share of the window."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from unfray.memory.shorten import within
from unfray.messages.marks import marks_of
from unfray.models.endpoint import Endpoint
from unfray.search.passages import spans_of_size
from unfray.text import Phrase
from unfray.writer.book import Book, Slot
from unfray.writer.outline import Character, Outline
from unfray.writer.phrases import recurring_phrases
from unfray.writer.planning import BRIEF
from unfray.writer.quotations import Search, quotations
from unfray.writer.recap import Recap
from unfray.writer.wording import chapter_name, is_named, sentences

_BOOK = {
    "tutorial": Phrase('You are writing the tutorial "{title}", on: {topic}', "你在写教程《{title}》，主题是：{topic}"),
    "novel": Phrase('You are writing the story "{title}", about: {topic}', "你在写小说《{title}》，题材是：{topic}"),
}
_BACKGROUND = Phrase("Background:\n{text}", "背景设定：\n{text}")
_STYLE = Phrase(
    "A sample of the author's own prose. Go on in its style, and do not copy its words:\n{text}",
    "作者本人的一段文字。请沿用它的文风，但不要照抄：\n{text}",
)
_CAST = Phrase("The characters:\n{text}", "人物：\n{text}")
_COVERED = Phrase("Already covered, so not to be repeated:\n{text}", "前面已经讲过，不要重复：\n{text}")
_AHEAD = Phrase("To come later, so not to be written now:\n{text}", "后面才写，现在不要写：\n{text}")
_AVOID = Phrase("These phrases are overused. Avoid them: {text}", "这些说法已经用得太多，请避免：{text}")
_AFTER = Phrase(
    "What follows is written already ({chapter}). Lead up to it, and do not write it again. It opens:\n{text}…",
    "后文（{chapter}）已经写好，请与它衔接，不要把它再写一遍。它的开头是：\n{text}……",
)
_BEFORE = Phrase("The text so far ends:\n…{text}", "上文的结尾：\n……{text}")
_VOLUME = Phrase("This part of the book is: {text}", "本章属于：{text}")
_THIS = {
    "tutorial": Phrase("The section to write now is {name}", "现在要写的小节是 {name}"),
    "novel": Phrase("The chapter to write now is {name}", "现在要写的一章是 {name}"),
}
_REWRITE = Phrase(
    "Its earlier version:\n{text}\n\nThe author's note on it: {note}", "原稿：\n{text}\n\n作者的修改意见：{note}"
)
_NOTE = Phrase("The author's note on it: {note}", "作者的意见：{note}")

_MOST_MATTERS, _MOST_THREADS, _MOST_PEOPLE, _MOST_PHRASES = 12, 3, 4, 6
_THREAD, _PERSON = 0.3, 0.15  # the weight of each in recall, where a sentence of the outline has 1
_QUOTED_SHARES, _SAMPLE_BYTES = 2, 900


class Shown(IntEnum):
    """How much of the book a request holds. Moderation may object to any of it."""

    ALL = 0
    NO_PROSE = 1
    THIS_ENTRY = 2


@dataclass
class SectionPrompt:
    """For all the parts and tries of one section, which is searched for only once."""

    book: Book
    slot: Slot
    note: str
    endpoint: Endpoint

    def parts(self, before: str, shown: Shown, *, copies: bool) -> list[str]:
        """What is the same for the whole book comes first, for the provider's cache.

        `before` is the section so far. A model that `copies` what it is shown is shown little prose.
        """
        book, slot = self.book, self.slot
        with_prose, with_others = shown is Shown.ALL, shown is not Shown.THIS_ENTRY
        with_samples = with_prose and not copies
        ending = before or (self._previous if with_prose else "")
        version = book.text(slot) if with_prose else ""
        return [
            book.say(_BOOK[book.kind], title=self._outline.title),
            book.brief and book.say(BRIEF, brief=book.brief),
            self._part(_BACKGROUND, self._outline.background) if with_others else "",
            self._style if with_samples else "",
            *(self._others if with_others else ()),
            self._quotations if with_samples and book.kind == "novel" else "",
            self._overused if with_prose else "",
            self._opening_of_next(self._edge(copies=copies) * 2 // 3) if with_prose else "",
            ending and book.say(_BEFORE, text=ending[-self._edge(copies=copies) :]),
            self._part(_VOLUME, self._outline.chapters[slot.at[0] - 1].volume) if with_others else "",
            # The author's note stands in for an entry that may be what is refused.
            book.say(_THIS[book.kind], name=slot.key if self.note and not with_others else self._entry),
            self.note and book.say(_REWRITE if version else _NOTE, text=self.within(version, 3), note=self.note),
        ]

    def within(self, text: str, shares: int) -> str:
        return within(text, shares * self._share, self.endpoint.estimator)

    @property
    def _share(self) -> int:
        return min(self.endpoint.budget // 10, 2000)

    @property
    def _outline(self) -> Outline:
        assert self.book.outline is not None
        return self.book.outline

    def _part(self, words: Phrase, text: str) -> str:
        return text and self.book.say(words, text=self.within(text, 1))

    def _edge(self, *, copies: bool) -> int:
        """How many characters are shown of a neighbour."""
        return (40 if copies else 300) * (1 if self.book.is_chinese else 2)

    def _name(self, at: tuple[int, ...], said: str) -> str:
        """What is said of an entry, after its key, unless that is its title."""
        return said if said.startswith(key := self.book.key(at)) and not key[0].isdecimal() else f"{key} {said}"

    @cached_property
    def _entry(self) -> str:
        """With those above it, and each with its whole summary."""
        path = ((at, entry) for at, entry in self.book.entries if at == self.slot.at[: len(at)])
        return " > ".join(self._name(at, ": ".join(filter(None, [entry.title, entry.summary]))) for at, entry in path)

    @cached_property
    def _matters(self) -> list[str]:
        """What the section is about, a sentence each. Those of a long summary are joined."""
        said = [*sentences(self.note), *sentences(self.slot.entry.summary)]
        step = len(said) // _MOST_MATTERS + 1
        return [". ".join(said[at : at + step]) for at in range(0, len(said), step)] or [self.slot.entry.title]

    @cached_property
    def _present(self) -> list[Character]:
        return [each for each in self._outline.characters if is_named(each.name, f"{self._entry} {self.note}")]

    @cached_property
    def _recap(self) -> Recap:
        return Recap(self.book, self.slot, [*self._matters, self.slot.entry.title], self.endpoint.estimator)

    @cached_property
    def _others(self) -> list[str]:
        """The cast, the rest of the outline, and the ledger."""
        book, here, is_novel = self.book, self.slot.at, self.book.kind == "novel"
        cast = sorted(self._outline.characters, key=lambda each: each not in self._present)
        covered = [self._name(at, entry.line()) for at, entry in book.entries if not is_novel and at < here[: len(at)]]
        ahead = [self._name(at, entry.title) for at, entry in book.entries if at > here]
        return [
            self._part(_CAST, "\n".join(each.line() for each in cast)),
            self._part(_COVERED, "\n".join(covered)),
            self._part(_AHEAD, "\n".join(ahead[:3] if is_novel else ahead)),
            *(self._recap.parts(self._share) if is_novel else ()),
        ]

    @cached_property
    def _quotations(self) -> str:
        whole = ". ".join([self.slot.entry.title, *self._matters])
        searches = [
            *(Search(matter, context=whole) for matter in self._matters),
            Search(self.slot.entry.title, _THREAD, whole),
            *(Search(thread, _THREAD) for thread in self._recap.threads[:_MOST_THREADS]),
            *(Search(each.name, _PERSON, each.description) for each in self._present[:_MOST_PEOPLE]),
        ]
        shown = f"{self._style}\n{self._previous[-self._edge(copies=False) :]}"
        return quotations(self.book, self.slot, searches, _QUOTED_SHARES * self._share, self.endpoint.estimator, shown)

    @cached_property
    def _overused(self) -> str:
        found = recurring_phrases(self.book, _MOST_PHRASES)
        return self._part(_AVOID, "; ".join(f"“{each['phrase']}”" for each in found))

    @cached_property
    def _style(self) -> str:
        """From the middle of the longest of the author's last chapters."""
        written = (each for each in self.book.slots if each.key in self.book.written and each != self.slot)
        own = [self.book.text(each) for each in written if marks_of(self.book.written[each.key]).get("edited")]
        text = max(own[-3:], key=len, default="")
        samples = [text[start:stop].strip() for start, stop in spans_of_size(text, _SAMPLE_BYTES)]
        return self._part(_STYLE, samples[(len(samples) - 1) // 2]) if samples else ""

    @cached_property
    def _previous(self) -> str:
        """The text of the section just before, if that is written."""
        earlier = [each for each in self.book.slots if each.at < self.slot.at]
        return self.book.text(earlier[-1]) if earlier else ""

    def _opening_of_next(self, size: int) -> str:
        book = self.book
        following = next((each for each in book.slots if each.at > self.slot.at and book.text(each)), None)
        if not following:
            return ""
        name = chapter_name(book, following) if book.kind == "novel" else following.key
        return book.say(_AFTER, chapter=name, text=book.text(following)[:size])
