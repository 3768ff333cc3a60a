"""A book in the making: what was ordered, its outline, and the sections written so far."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from langchain_core.messages import BaseMessage

from unfray.messages.marks import as_json, marks_of, text_of
from unfray.text import Phrase, filled, is_chinese, language_rule, length
from unfray.writer.markdown import anchor, literal
from unfray.writer.memo import memoized
from unfray.writer.outline import Outline, Section

Genre = Literal["tutorial", "novel"]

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

    @classmethod
    def of(cls, state: Mapping[str, Any]) -> "Book":
        order = dict(state["order"])
        stored = order.pop("outline")
        outline = stored and _outline(as_json(stored))
        said: Sequence[BaseMessage] = state["messages"]
        written = {key: message for message in said if (key := marks_of(message).get("section"))}
        return cls(**order, outline=outline, written=written)

    @cached_property
    def is_chinese(self) -> bool:
        return is_chinese(language_rule(self.language) if self.language else self.topic)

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

    def say(self, words: Phrase, **values: object) -> str:
        return filled(words.zh if self.is_chinese else words.en, {"topic": self.topic} | values)

    def text(self, slot: Slot) -> str:
        return text_of(self.written[slot.key]) if slot.key in self.written else ""

    def follows(self, outline: object) -> bool:
        """Whether it opens with the chapters of this outline."""
        given = [chapter.line() for chapter in Outline.read(outline).chapters]
        return self.outline is not None and given == [chapter.line() for chapter in self.outline.chapters[: len(given)]]

    def planned(self, slot: Slot) -> int:
        """An equal share of the length, which makes up for up to a quarter of what earlier sections missed."""
        whole = self.length - _length(self.document(bodies=False))
        share = max(20.0, whole / len(self.slots))
        if slot.key in self.written:
            return marks_of(self.written[slot.key])["asked"]
        left = (whole - sum(_length(self.text(each)) for each in self.slots)) / (len(self.slots) - len(self.written))
        return round(min(max(left, 0.75 * share), 1.25 * share))

    def heading(self, at: tuple[int, ...], entry: Section) -> str:
        is_named = self.kind == "novel" and len(at) == 1
        number = self.say(_CHAPTER).format(self.key(at)) if is_named else self.key(at) + " "
        is_numbered = self.labels[at[0] - 1].isdecimal()
        return f"{'#' * min(len(at) + 1, 6)} {number if is_numbered else ''}{literal(entry.title)}"

    def front(self) -> str:
        """The title, and for a tutorial the table of contents."""
        title = f"# {literal((self.outline and self.outline.title) or self.topic)}"
        named = ((at, self.heading(at, entry).partition(" ")[2]) for at, entry in self.entries)
        lines = "\n".join(f"{'  ' * (len(at) - 1)}- [{name}](#{anchor(name)})" for at, name in named)
        return f"{title}\n\n## {self.say(_CONTENTS)}\n\n{lines}" if self.kind == "tutorial" else title

    def document(self, *, bodies: bool = True) -> str:
        """As Markdown, as far as it is written. Without `bodies`, all the headings alone."""
        last = max((slot.at for slot in self.slots if slot.key in self.written or not bodies), default=())
        parts = [self.front()]
        for at, entry in self.entries:
            if at <= last:
                parts += [self.heading(at, entry), self.text(Slot(at, entry, self.key(at))) if bodies else ""]
        return "\n\n".join(filter(None, parts)) + "\n"

    def edits_in(self, document: str, *, unsaved: int = 0) -> dict[str, str] | None:
        """The sections whose text an author has changed. None if anything else was changed, such as a heading.

        The document may lack the last `unsaved` sections, which never reached it.
        """
        rest, front = document.replace("\r\n", "\n").strip() + "\n", self.front()
        if not rest.startswith(front + "\n"):
            return None
        rest, texts, key = rest.removeprefix(front), {}, ""
        for at, entry in self.entries:
            if not (found := re.search(rf"(?m)^{re.escape(self.heading(at, entry))}[ \t]*$", rest)):
                break
            texts[key] = rest[: found.start()].strip()
            rest, key = rest[found.end() :], self.key(at)
        texts[key] = rest.strip()
        keys = {slot.key for slot in self.slots}
        missing = self.written.keys() - texts.keys()
        if any(text for key, text in texts.items() if key not in keys) or len(missing) > unsaved:
            return None
        held = (slot for slot in self.slots if slot.key in texts)
        return {slot.key: texts[slot.key] for slot in held if texts[slot.key] != self.text(slot)}

    def report(self) -> list[dict[str, Any]]:
        """For each chapter that was begun: its length as asked and as written, and the model calls that it took."""
        rows: dict[int, dict[str, Any]] = {}
        for slot in (slot for slot in self.slots if slot.key in self.written):
            marks, number = marks_of(self.written[slot.key]), slot.at[0]
            title = next(entry.title for at, entry in self.entries if at == (number,))
            empty = {"chapter": number, "title": title, "asked": 0, "written": 0, "calls": 0, "repeats": False}
            row = rows.setdefault(number, empty)
            row["asked"] += marks["asked"]
            row["written"] += _length(self.text(slot))
            row["calls"] += marks["calls"]
            row["repeats"] |= marks.get("repeats", False)
        return list(rows.values())
