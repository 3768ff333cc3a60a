"""Outlining a book, a batch of chapters at a time, until every chapter has its entry."""

from itertools import takewhile
from typing import Self

from unfray.actions import Action
from unfray.errors import Fault, ModelError
from unfray.messages.declining import declines
from unfray.models.structured import CUT_OFF
from unfray.text import Phrase, one_line
from unfray.writer.book import USUAL_CHAPTER, Book
from unfray.writer.mentions import mentioned
from unfray.writer.order import flat
from unfray.writer.outline import Outline, Section

_BATCH, _TRIES, _SHORTEST_SECTION = 10, 3, 120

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
_CHANGE = Phrase(
    "The author wants this changed in the outline:\n{note}\n\nGive those of these chapters that must change, each "
    "whole and with its number, and leave the others out:\n{lines}",
    "作者要求这样修改大纲：\n{note}\n\n请给出下列章节中需要改动的，写明序号和改后的完整内容，不用改的不要列出。内容用中文写。\n{lines}",
)
_NOW = Phrase(
    "Give chapters {first} to {last} now, each with its number.",
    "现在请给出第{first}章到第{last}章，每章写明序号。内容用中文写。",  # else the schema's English may spread to it
)
_NEW = Phrase(
    "They are new chapters, with new titles. Repeat nothing that the outline has already.",
    "这是新的章节，要有新的标题和新的内容，不要重复已有大纲里的任何一章。",
)
_WISH = Phrase("The author wants this in them:\n{note}", "作者要求写到：\n{note}")


def _shape(book: Book, chapters: int, first: int | None = None) -> type[Outline]:
    """What the model is asked for. Small models need a flat schema, all of it required, and an end to each part.

    With `first`, exactly the chapters from that number are wanted. Unless it is bound, a small model begins at 1 again.
    """
    number = {"type": "integer"} | ({"minimum": first, "maximum": first + chapters - 1} if first else {})
    title, sentence, paragraph = (_text(size if book.is_chinese else 3 * size) for size in (40, 120, 300))
    if book.kind == "novel":
        cast = _list(min(12, 4 + book.length // 2000), name=title, description=paragraph, relations=sentence)
        parts = {"characters": cast, "chapters": _list(chapters, number=number, title=title, summary=paragraph)}
    else:
        sections = _list(8, title=title, summary=sentence)
        parts = {"chapters": _list(chapters, number=number, title=title, sections=sections)}
    parts["chapters"] |= {"minItems": chapters} if first else {}

    class Asked(Outline):
        @classmethod
        def model_json_schema(cls, *_: object, **__: object) -> dict[str, object]:
            return _object(title=title, **parts)

        @classmethod
        def from_text(cls, text: str) -> Self | None:
            return None if declines(text) else super().from_text(text)  # a list of other offers is no outline

    return Asked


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
        usual = USUAL_CHAPTER[book.kind][book.is_chinese]
        total = book.chapters or max(1, round(book.length / usual))
        held = {place: head.chapters[old - 1] for old, place in places(book).items()} if head else {}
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
            is_new = {each.title for each in part.chapters}.isdisjoint(each.title for each in held.values())
            counts_anew = is_new and [each.number for each in part.chapters] == list(range(1, len(batch) + 1))
            for at, chapter in enumerate(part.chapters, batch[0]):
                number = at if counts_anew else chapter.number or at
                if 0 < number <= total and chapter.line() not in map(Section.line, held.values()):
                    held.setdefault(number, _affordable(book, chapter, total, _volume_at(number, held)))
            idle = idle + 1 if len(held) == before else 0
            if idle == _TRIES:
                message = f"The model was asked {_TRIES} times for chapter {batch[0]}, and gave none."
                raise ModelError(message, Fault.FORMAT)
        assert head is not None
        title = head.title.strip() or one_line(book.topic, 80)
        return head.model_copy(update={"title": title, "chapters": [held[number] for number in sorted(held)]})

    async def _outline(self, batch: list[int], total: int, head: Outline | None, held: dict[int, Section]) -> Outline:
        book = self.book
        sections = min(6, max(1, round(book.length / total / (450 if book.is_chinese else 280))))
        near = 0 if self._titles_only else 5
        told = {places(book)[slot.at[0]]: book.notes(slot).get("summary") for slot in book.slots}  # as it was written
        lines = {
            number: f"{each.title}: {told[number]}" if told.get(number) else each.line()
            for number, each in held.items()
        }
        known = [f"{n}. {lines[n] if abs(n - batch[0]) <= near else held[n].title}" for n in sorted(held)]
        known = [*_setting(head), *known] if head else []
        return await self.aask(
            book.say(_WHOLE[book.kind], total=total, sections=sections),
            book.brief and book.say(BRIEF, brief=book.brief),
            book.say(_SO_FAR, lines="\n".join(known)) if known else "",
            book.say(_NOW, first=batch[0], last=batch[-1]),
            book.say(_NEW) if held else "",
            self.note and book.say(_WISH, note=self.note),
            result=_shape(book, len(batch), first=batch[0]) if book.chapters else _shape(book, len(batch) + 2),
        )


class ReviseOutline(Action):
    """Change the entries of unwritten chapters by the author's note. Those that the model leaves out stay verbatim."""

    book: Book
    note: str

    async def run(self, _: object = None) -> Outline:
        book, outline = self.book, self.book.outline
        assert outline is not None
        chapters = dict(zip(book.labels, outline.chapters, strict=True))
        unwritten = [label for label in book.labels if not book.is_begun(label)]
        places_named = {
            slot.at[0] for names in mentioned(self.note, book)[1] for n in names for slot in book.slots_of(n)
        }
        named = [label for at, label in enumerate(book.labels, 1) if at in places_named and label in unwritten]
        # A prologue has no number, so the model is given one for it.
        numbers = {
            int(label) if label.isdecimal() else len(chapters) + at: label for at, label in enumerate(chapters, 1)
        }
        asked = [number for number, label in numbers.items() if label in (named or unwritten)]
        for batch in (asked[start : start + _BATCH] for start in range(0, len(asked), _BATCH)):
            others = (f"{n}. {one_line(chapters[label].line(), 100)}" for n, label in numbers.items() if n not in batch)
            part = await self.aask(
                book.brief and book.say(BRIEF, brief=book.brief),
                book.say(_SO_FAR, lines="\n".join([*_setting(outline), *others])),
                book.say(
                    _CHANGE, note=self.note, lines="\n".join(f"{n}. {_whole(chapters[numbers[n]])}" for n in batch)
                ),
                result=_shape(book, len(batch)),
            )
            outline = _with_cast(outline, part)
            for new in part.chapters:
                if (number := batch[0] if len(batch) == len(part.chapters) == 1 else new.number or 0) in batch:
                    old = chapters[numbers[number]]
                    new = _affordable(book, new, len(chapters), old.volume)
                    chapters[numbers[number]] = new.model_copy(update={"numbered": old.numbered, "number": old.number})
        return outline.model_copy(update={"chapters": list(chapters.values())})


def places(book: Book) -> dict[int, int]:
    """Where each chapter of the outline stands, counted from 1, once those that it lacks are added."""
    held = len(book.labels)
    at, more = held if book.insert_at is None else book.insert_at, max(0, (book.chapters or 0) - held)
    return {old: old + more * (old > at) for old in range(1, held + 1)}


def _affordable(book: Book, chapter: Section, total: int, volume: str) -> Section:
    """A chapter is written whole if it is a novel's, has one section, or has more than its length can bear."""
    chapter = chapter.model_copy(update={"volume": volume, "numbered": True})
    leaves = sum(not entry.sections for _, entry in Outline(chapters=[chapter]).walk())
    if book.kind == "tutorial" and book.opening is None and 1 < leaves <= book.length / total / _SHORTEST_SECTION:
        return chapter
    return flat(chapter)


def _volume_at(place: int, held: dict[int, Section]) -> str:
    """That of the numbered chapter before it, or else after it."""
    nearest_first = sorted((at for at in held if held[at].numbered), key=lambda at: (at > place, abs(at - place)))
    return held[nearest_first[0]].volume if nearest_first else ""


def _setting(outline: Outline) -> list[str]:
    return list(filter(None, [outline.title, outline.background, *(each.line() for each in outline.characters)]))


def _whole(chapter: Section) -> str:
    return "\n  ".join([chapter.line(None), *(each.line() for each in chapter.sections)])


def _with_cast(head: Outline | None, part: Outline) -> Outline:
    if head is None:
        return part
    names = {each.name for each in head.characters}
    new = [each for each in part.characters if each.name not in names]
    return head.model_copy(update={"characters": [*head.characters, *new]})
