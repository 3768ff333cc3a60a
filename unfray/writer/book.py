"""A book in the making: what was ordered, its outline, and the sections written so far."""

import json
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from langchain_core.messages import BaseMessage

from unfray.messages.marks import as_json, marks_of, text_of
from unfray.store.blanking import BLANK
from unfray.text import Phrase, filled, is_chinese, language_rule, length
from unfray.writer.markdown import anchor, literal
from unfray.writer.memo import memoized
from unfray.writer.outline import Outline, Section

Genre = Literal["tutorial", "novel"]

USUAL_CHAPTER = {"tutorial": (600, 1000), "novel": (1500, 2500)}  # in words, and in Han characters

_CONTENTS = Phrase("Contents", "目录")
_CHAPTER = Phrase("Chapter {}: ", "第{}章 ")

_length = memoized(length)
_outline = memoized(lambda text: Outline.model_validate(json.loads(text)))


class Slot(NamedTuple):
    """A place for text: an entry of the outline with none below it."""

    at: tuple[int, ...]
    entry: Section
    key: str  # what the author calls it: "2", "2.1" or "Prologue"


@dataclass
class Book:
    topic: str
    kind: Genre
    length: int
    chapters: int | None  # as ordered
    language: str | None
    brief: str
    outline: Outline | None
    written: dict[str, BaseMessage] = field(default_factory=dict)  # by their slot's key
    chapter_length: int | None = None
    insert_at: int | None = None
    opening: str | None = None
    digests: dict[str, str] = field(default_factory=dict)
    volumes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, state: Mapping[str, Any]) -> "Book":
        said: Sequence[BaseMessage] = state["messages"]
        return cls.with_sections(state["order"], {key: m for m in said if (key := marks_of(m).get("section"))})

    @classmethod
    def with_sections(cls, order: Mapping[str, Any], written: Mapping[str, BaseMessage]) -> "Book":
        outline = order["outline"] and _outline(as_json(order["outline"]))
        return cls(**{**order, "outline": outline}, written=dict(written))

    @cached_property
    def is_chinese(self) -> bool:
        if self.language:
            return is_chinese(language_rule(self.language))
        is_forgotten = BLANK in self.topic and self.outline
        return is_chinese(" ".join(entry.line() for _, entry in self.entries[:5]) if is_forgotten else self.topic)

    @cached_property
    def entries(self) -> list[tuple[tuple[int, ...], Section]]:
        return list(self.outline.walk()) if self.outline else []

    @cached_property
    def slots(self) -> list[Slot]:
        return [Slot(at, entry, self.key(at)) for at, entry in self.entries if not entry.sections]

    @cached_property
    def labels(self) -> list[str]:
        return self.outline.labels() if self.outline else []

    def key(self, at: tuple[int, ...]) -> str:
        return ".".join([self.labels[at[0] - 1], *map(str, at[1:])])

    @property
    def title(self) -> str:
        return (self.outline and self.outline.title) or self.topic

    @property
    def is_outlined(self) -> bool:
        return self.outline is not None and len(self.outline.chapters) >= (self.chapters or 0)

    @property
    def is_complete(self) -> bool:
        return self.is_outlined and all(slot.key in self.written for slot in self.slots)

    @cached_property
    def by_chapter(self) -> dict[str, list[Slot]]:
        slots: dict[str, list[Slot]] = {label: [] for label in self.labels}
        for slot in self.slots:
            slots[self.labels[slot.at[0] - 1]].append(slot)
        return slots

    def slots_of(self, name: str) -> list[Slot]:
        """Of the chapter with this label, or of the section with this key."""
        return self.by_chapter.get(name) or [slot for slot in self.slots if f"{slot.key}.".startswith(f"{name}.")]

    def is_begun(self, name: str) -> bool:
        """Whether any of a chapter or a section is written."""
        return any(slot.key in self.written for slot in self.slots_of(name))

    def volume_of(self, label: str) -> str:
        assert self.outline is not None
        return self.outline.chapters[self.by_chapter[label][0].at[0] - 1].volume

    def notes(self, slot: Slot) -> dict[str, Any]:
        """Its entry in the ledger, if it has one."""
        return marks_of(self.written[slot.key]).get("notes") or {} if slot.key in self.written else {}

    @property
    def written_length(self) -> int:
        return sum(_length(self.text(slot)) for slot in self.slots)

    def say(self, words: Phrase, **values: object) -> str:
        return filled(words.zh if self.is_chinese else words.en, {"topic": self.topic} | values)

    def text(self, slot: Slot) -> str:
        return text_of(self.written[slot.key]) if slot.key in self.written else ""

    def follows(self, outline: Outline) -> bool:
        """Whether it opens with the chapters of this outline."""
        given = [chapter.line(None) for chapter in outline.chapters]
        return self.outline is not None and given == [each.line(None) for each in self.outline.chapters[: len(given)]]

    def planned(self, slot: Slot) -> int:
        """An equal share of the length, which makes up for up to a quarter of what earlier sections missed."""
        if slot.key in self.written:
            return marks_of(self.written[slot.key])["asked"]
        if self.chapter_length:
            return max(20, self.chapter_length // len(self.by_chapter[self.labels[slot.at[0] - 1]]))
        whole = self.length - _length(self._skeleton())
        share = max(20.0, whole / len(self.slots))
        left = (whole - self.written_length) / (len(self.slots) - len(self.written))
        return round(min(max(left, 0.75 * share), 1.25 * share))

    def name(self, at: tuple[int, ...], entry: Section) -> str:
        """Such as "Chapter 2: The storm", as Markdown."""
        if not self.labels[at[0] - 1].isdecimal():
            return literal(entry.title)
        is_named = self.kind == "novel" and len(at) == 1
        number = self.say(_CHAPTER).format(self.key(at)) if is_named else self.key(at) + " "
        return number.rstrip(": ") if entry.is_untitled else number + literal(entry.title)

    def headings(self) -> Iterator[tuple[str, Slot | None]]:
        """Each heading of the Markdown, with the section that stands under it, if one does."""
        volume, slots = "", {slot.at: slot for slot in self.slots}
        for at, entry in self.entries:
            if len(at) == 1 and entry.volume != volume and (volume := entry.volume):
                yield f"## {literal(volume)}", None
            yield f"{'#' * min(len(at) + 1 + bool(volume), 6)} {self.name(at, entry)}", slots.get(at)

    def front(self) -> str:
        """The title, and for a tutorial the table of contents."""
        title = f"# {literal(self.title)}"
        named = ((at, self.name(at, entry)) for at, entry in self.entries)
        lines = "\n".join(f"{'  ' * (len(at) - 1)}- [{name}](#{anchor(name)})" for at, name in named)
        return f"{title}\n\n## {self.say(_CONTENTS)}\n\n{lines}" if self.kind == "tutorial" else title

    def _skeleton(self) -> str:
        return "\n".join([self.front(), *(heading for heading, _ in self.headings())])

    def cast(self) -> list[dict[str, str]]:
        return [each.model_dump() for each in self.outline.characters] if self.outline else []

    def ledger(self) -> dict[str, dict[str, Any]]:
        """Each chapter's notes, as the author may edit them."""
        entries = {slot.key: self.notes(slot).items() for slot in self.slots if self.notes(slot)}
        return {key: {name: copy(value) for name, value in notes if name != "pinned"} for key, notes in entries.items()}

    def report(self) -> list[dict[str, Any]]:
        """For each chapter that was begun: its length as asked and as written, and the model calls that it took."""
        rows: dict[int, dict[str, Any]] = {}
        for slot in (slot for slot in self.slots if slot.key in self.written):
            marks, number, label = marks_of(self.written[slot.key]), slot.at[0], self.labels[slot.at[0] - 1]
            title = next(entry.title for at, entry in self.entries if at == (number,))
            name = int(label) if label.isdecimal() else label
            empty = {"chapter": name, "title": title, "asked": 0, "written": 0, "calls": 0, "repeats": False}
            row = rows.setdefault(number, empty)
            row["asked"] += marks["asked"]
            row["written"] += _length(self.text(slot))
            row["calls"] += marks["calls"]
            row["repeats"] |= marks.get("repeats", False)
        return list(rows.values())
