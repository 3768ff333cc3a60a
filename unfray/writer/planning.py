"""Outlining a book, a batch of chapters at a time, until every chapter has its entry."""

from itertools import takewhile
from typing import Self

from unfray.actions import Action
from unfray.errors import Fault, ModelError
from unfray.messages.declining import declines
from unfray.models.structured import CUT_OFF
from unfray.text import Phrase, one_line
from unfray.writer.book import Book
from unfray.writer.outline import Outline, Section

_BATCH, _TRIES, _SHORTEST_SECTION = 10, 3, 120
_USUAL_CHAPTER = {"tutorial": (600, 1000), "novel": (1500, 2500)}  # in words, and in Han characters

BRIEF = Phrase("The author's brief:\n{brief}", "作者的要求：\n{brief}")
_WHOLE = {
    "tutorial": Phrase(
        "Outline a tutorial of {total} chapters on: {topic}\nGive it a title. Each chapter has a title and "
        "{sections} sections, and each section a title and a one-sentence summary. Do not cover anything twice.",
        "请为一部共{total}章的教程列出大纲，主题是：{topic}\n给出书名。每章有标题和{sections}个小节，每个小节有标题和一句话概要。内容不要重复。",
    ),
    "novel": Phrase(
        "Outline a story of {total} chapters about: {topic}\nGive it a title, and its characters, each with a name, a "
        "description and relations to the others. Each chapter has a title and a summary of what happens in it. "
        "The plot ends in chapter {total}.",
        "请为一部共{total}章的小说列出大纲，题材是：{topic}\n给出书名和人物，每个人物有姓名、简介和与他人的关系。"
        "每章有标题和情节概要。故事在第{total}章结束。",
    ),
}
_SO_FAR = Phrase("The outline so far:\n{lines}", "已有的大纲：\n{lines}")
_NOW = Phrase(
    "Give chapters {first} to {last} now, each with its number.",
    "现在请给出第{first}章到第{last}章，每章写明序号。内容用中文写。",  # else the schema's English may spread to it
)


def _shape(book: Book, chapters: int) -> type[Outline]:
    """What the model is asked for. Small models need a flat schema, all of it required, and an end to each part."""
    title, sentence, paragraph = (_text(size if book.is_chinese else 3 * size) for size in (40, 120, 300))
    if book.kind == "novel":
        cast = _list(min(12, 4 + book.length // 2000), name=title, description=paragraph, relations=sentence)
        parts = {"characters": cast, "chapters": _list(chapters, number=_INTEGER, title=title, summary=paragraph)}
    else:
        sections = _list(8, title=title, summary=sentence)
        parts = {"chapters": _list(chapters, number=_INTEGER, title=title, sections=sections)}

    class Asked(Outline):
        @classmethod
        def model_json_schema(cls, *_: object, **__: object) -> dict[str, object]:
            return _object(title=title, **parts)

        @classmethod
        def from_text(cls, text: str) -> Self | None:
            return None if declines(text) else super().from_text(text)  # a list of other offers is no outline

    return Asked


_INTEGER = {"type": "integer"}


def _text(most: int) -> dict[str, object]:
    """Greedy decoding can repeat one phrase up to the output limit."""
    return {"type": "string", "maxLength": most}


def _object(**properties: object) -> dict[str, object]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _list(most: int, **properties: object) -> dict[str, object]:
    return {"type": "array", "items": _object(**properties), "maxItems": most}


class WriteOutline(Action):
    """Outline a book, or the chapters that it still lacks."""

    book: Book
    note: str = ""
    _titles_only = False  # of the outline so far, once moderation has refused it whole

    async def run(self, _: object = None) -> Outline:
        book, head, size, idle = self.book, self.book.outline, _BATCH, 0
        usual = _USUAL_CHAPTER[book.kind][book.is_chinese]
        total = book.chapters or max(1, round(book.length / usual))
        held = dict(enumerate(head.chapters if head else (), 1))
        while missing := [number for number in range(1, total + 1) if number not in held]:
            batch = list(takewhile(lambda number: number not in held, range(missing[0], total + 1)))[:size]
            try:
                part = await self._outline(batch, total, head, held)
            except ModelError as error:
                if error.fault is Fault.MODERATION and head and not self._titles_only:
                    self._titles_only = True
                    continue
                if error.fault is not Fault.FORMAT or len(batch) == 1 or CUT_OFF not in str(error):
                    raise
                size = len(batch) // 2
                continue
            if not book.chapters and len(batch) == total:  # how many there are was ours to suggest
                total = len(part.chapters)
                part.chapters = [each.model_copy(update={"number": None}) for each in part.chapters]
            before, head = len(held), _with_cast(head, part)
            for at, chapter in enumerate(part.chapters, batch[0]):
                number = chapter.number or at
                if 0 < number <= total and chapter.line() not in map(Section.line, held.values()):
                    held.setdefault(number, self._affordable(chapter, total))
            idle = idle + 1 if len(held) == before else 0
            if idle == _TRIES:
                message = f"The model was asked {_TRIES} times for chapter {batch[0]}, and gave none."
                raise ModelError(message, Fault.FORMAT)
        assert head is not None
        title = head.title.strip() or one_line(book.topic, 80)
        return Outline(title=title, characters=head.characters, chapters=[held[number] for number in sorted(held)])

    async def _outline(self, batch: list[int], total: int, head: Outline | None, held: dict[int, Section]) -> Outline:
        book = self.book
        sections = min(6, max(1, round(book.length / total / (450 if book.is_chinese else 280))))
        near = 0 if self._titles_only else 5
        known = [
            f"{number}. {held[number].line() if abs(number - batch[0]) <= near else held[number].title}"
            for number in sorted(held)
        ]
        known = [head.title, *(each.line() for each in head.characters), *known] if head else []
        return await self.aask(
            book.say(_WHOLE[book.kind], total=total, sections=sections),
            book.brief and book.say(BRIEF, brief=book.brief),
            book.say(_SO_FAR, lines="\n".join(known)) if known else "",
            self.note,
            book.say(_NOW, first=batch[0], last=batch[-1]),
            result=_shape(book, len(batch) if book.chapters else len(batch) + 2),
        )

    def _affordable(self, chapter: Section, total: int) -> Section:
        """A chapter is written whole if it is a novel's, has one section, or has more than its length can bear."""
        leaves = sum(not entry.sections for _, entry in Outline(chapters=[chapter]).walk())
        if self.book.kind == "tutorial" and 1 < leaves <= self.book.length / total / _SHORTEST_SECTION:
            return chapter
        summary = " ".join(filter(None, [chapter.summary, "; ".join(map(Section.line, chapter.sections))]))
        return chapter.model_copy(update={"summary": summary, "sections": []})


def _with_cast(head: Outline | None, part: Outline) -> Outline:
    if head is None:
        return part
    names = {each.name for each in head.characters}
    new = [each for each in part.characters if each.name not in names]
    return head.model_copy(update={"characters": [*head.characters, *new]})
