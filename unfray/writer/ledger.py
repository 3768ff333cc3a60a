"""A novel's ledger. Each chapter has its own notes, so a rewritten chapter's replace the old ones."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Annotated, Any

from langchain_core.messages import AIMessage
from pydantic import BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema, model_serializer, model_validator
from pydantic.json_schema import SkipJsonSchema

from unfray.actions import Action
from unfray.errors import Fault, ModelError
from unfray.memory.pieces import next_piece
from unfray.messages.marks import as_json, marks_of
from unfray.text import Phrase, one_line
from unfray.writer.book import Book, Slot
from unfray.writer.outline import Character
from unfray.writer.wording import fitting, listed

UNUSABLE = (Fault.FORMAT, Fault.EMPTY, Fault.MODERATION)  # the book can do without an answer that fails so
OPEN = Phrase("Open threads:", "未解的线索：")
LISTS = ("dead", "facts", "opened", "closed")

_TASK = Phrase(
    "Take notes on this chapter, for whoever writes the next. summary: what happened, in two sentences. "
    "dead: the names of those who died in it, if any. facts: what later chapters must not contradict. "
    "opened: new questions left open. closed: those of the open threads that it settled.",
    "请为这一章做笔记，供写下一章的人参考，用中文。summary：两句话概括发生了什么。dead：本章死去的人物姓名，没有就留空。"
    "facts：后文不能违背的事实。opened：新留下的悬念。closed：未解的线索中本章已经了结的。",
)
_PEOPLE = Phrase(
    " people: its main characters, each with a name, a short description and relations to the others.",
    "people：本章的主要人物，每人有姓名（name）、简介（description）和与他人的关系（relations）。",
)
_LONGEST_LINE, _LONGEST_NAME = 200, 40
_MOST_PEOPLE, _LARGEST_CAST = 6, 60  # of one call; of a book
_NOTHING = ("", "none", "no one", "nobody", "n/a", "无")

log = logging.getLogger("unfray")

# A small model would go on without end. The limits are for a server that enforces the schema, and refuse no reply.
_Line = Annotated[str, Field(json_schema_extra={"maxLength": _LONGEST_LINE})]
_Lines = Annotated[list[_Line], Field(json_schema_extra={"maxItems": 8})]
_PERSON = {"name": _LONGEST_NAME, "description": _LONGEST_LINE // 2, "relations": _LONGEST_LINE // 2}
_PEOPLE_SCHEMA = {
    "type": "array",
    "maxItems": _MOST_PEOPLE,
    "items": {
        "type": "object",
        "properties": {name: {"type": "string", "maxLength": most} for name, most in _PERSON.items()},
        "required": list(_PERSON),
    },
}


class Notes(BaseModel):
    model_config = ConfigDict(json_schema_extra={"required": ["summary", *LISTS]})

    summary: str = Field(json_schema_extra={"maxLength": 3 * _LONGEST_LINE})
    dead: _Lines = []
    facts: _Lines = []
    opened: _Lines = []
    closed: _Lines = []
    people: SkipJsonSchema[list[Character]] = []
    pinned: SkipJsonSchema[list[str]] = []  # the lines that the author wrote, which no other crowds out of a prompt

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Notes":
        """The author may have edited them, so any field may be missing, and none is cut."""
        lists: dict[str, Any] = {name: _lines(stored.get(name)) for name in (*LISTS, "pinned")}
        summary = " ".join(_lines(stored.get("summary")))
        return cls.model_construct(summary=summary, people=_people(stored.get("people")), **lists)

    def lines(self) -> list[str]:
        return [*self.dead, *self.facts, *self.opened, *self.closed]

    @model_validator(mode="before")
    @classmethod
    def _liberally(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        lists = {name: [one_line(line, _LONGEST_LINE) for line in _lines(data.get(name))[:12]] for name in LISTS}
        return data | lists | {"people": _people(data.get("people"))[: 2 * _MOST_PEOPLE], "pinned": []}

    @model_serializer(mode="wrap")
    def _without_empty_extras(self, dump: Any) -> Any:
        return {name: value for name, value in dump(self).items() if value or name not in ("people", "pinned")}


class _NotesWithCast(Notes):
    model_config = ConfigDict(title="Notes", json_schema_extra={"required": ["summary", *LISTS, "people"]})

    people: Annotated[list[Character], WithJsonSchema(_PEOPLE_SCHEMA)] = []


class UpdateLedger(Action):
    """Take notes on a chapter, in pieces if it is longer than the window."""

    book: Book
    slot: Slot
    with_cast: bool = False  # for an author's manuscript, whose people no outline names

    async def run(self, _: object = None) -> Notes:
        endpoint, book = (await self._models.endpoints())[0], self.book
        threads = fitting(open_threads(notes_before(book, self.slot)), endpoint.budget // 8, endpoint.estimator)
        task = book.say(_TASK) + book.say(_PEOPLE) * self.with_cast
        shape = _NotesWithCast if self.with_cast else Notes
        text = [AIMessage(book.text(self.slot), name=self.slot.entry.title)]
        found: list[Notes] = []
        at = skip = 0
        try:
            while at < len(text):
                piece, at, skip = next_piece(text, at, skip, endpoint.budget * 3 // 5, endpoint.estimator)
                found.append(await self.aask(piece, listed(book.say(OPEN), threads), task, result=shape))
        except ModelError as error:
            if error.fault not in UNUSABLE:
                raise
            log.warning("No notes on chapter %s, so its outline stands in for them. %s", self.slot.key, error)
        lists: dict[str, Any] = {name: [each for notes in found for each in getattr(notes, name)] for name in LISTS}
        people = merged_cast([], [person for notes in found for person in notes.people]) if self.with_cast else []
        summary = " ".join(notes.summary for notes in found) or self.slot.entry.summary
        return Notes.model_construct(summary=summary, people=people, **lists)


def notes_of(book: Book, slot: Slot) -> Notes:
    """Its entry in the outline stands in for the notes of a chapter that has none, or is not written."""
    stored = marks_of(book.written[slot.key]).get("notes") if slot.key in book.written else None
    return Notes.from_stored(stored or {"summary": slot.entry.summary})


def notes_before(book: Book, slot: Slot) -> list[tuple[Slot, Notes]]:
    return [(each, notes_of(book, each)) for each in book.slots if each.at < slot.at]


def edited_notes(stored: Mapping[str, Any] | None, changes: Mapping[str, Any]) -> dict[str, Any]:
    """A chapter's notes with the fields that the author has changed. The lines that are new in them are pinned."""
    old, new = Notes.from_stored(stored or {}), Notes.from_stored({**(stored or {}), **changes})
    known = {old.summary, *old.lines()}
    new.pinned = [line for line in [new.summary, *new.lines()] if line and (line in old.pinned or line not in known)]
    return new.model_dump()


def open_threads(past: Iterable[tuple[Slot, Notes]]) -> list[str]:
    """The newest first."""
    threads: list[str] = []
    pinned: set[str] = set()
    for _, notes in past:
        pinned.update(notes.pinned)
        settled = {thread for said in notes.closed for thread in get_close_matches(said, threads, 1)}
        threads = [*notes.opened, *(thread for thread in threads if thread not in settled)]
        threads[100:] = [thread for thread in threads[100:] if thread in pinned]
    return list(dict.fromkeys(threads))


def merged_cast(cast: Sequence[Character], people: Iterable[Character | Mapping[str, Any]]) -> list[Character]:
    """The cast with those who are new to it, while it has room. Only what it leaves empty is filled in."""
    merged = list(cast)
    for person in _people(list(people)):
        known = [at for at, each in enumerate(merged) if each.name.casefold() == person.name.casefold()]
        known = known or [at for at, each in enumerate(merged) if is_same_name(each.name, person.name)]
        if len(known) == 1:
            old = merged[known[0]]
            said = {
                "description": old.description or person.description,
                "relations": old.relations or person.relations,
            }
            merged[known[0]] = old.model_copy(update=said)
        elif not known and len(merged) < _LARGEST_CAST:
            merged.append(person)
    return merged


def is_same_name(one: str, other: str) -> bool:
    """Whether one is the other, or the start or the end of it: "Mara" and "Mara Voss", but not "Mara's father"."""
    short, full = sorted((re.findall(r"[^\s·•]+", name.casefold()) for name in (one, other)), key=len)
    return short in (full[: len(short)], full[-len(short) :])


def _lines(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    said = (" ".join((item if isinstance(item, str) else as_json(item)).split()) for item in items if item)
    return [text for text in said if text.lower().strip(".。") not in _NOTHING]


def _people(value: Any) -> list[Character]:
    """Those that can be read. One that cannot is no reason to lose the notes."""
    if isinstance(value, dict):
        value = [value] if "name" in value else [{name: said} for name, said in value.items()]
    people = []
    for item in value if isinstance(value, list) else ():
        with suppress(ValidationError):
            person = item if isinstance(item, Character) else Character.model_validate(item)
            said = {name: one_line(" ".join(_lines(getattr(person, name))), _LONGEST_LINE) for name in _PERSON}
            if 0 < len(said["name"]) <= _LONGEST_NAME:
                people.append(Character(**said))
    return people
