"""One change to a book, made on a copy of its state. It keeps what is needed to undo it."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage

from unfray.errors import InputError
from unfray.messages.marks import Marks, marked, marks_of, stamped, text_of
from unfray.runtime.channels import Update
from unfray.writer.book import Book, Slot
from unfray.writer.house_style import laid_out, volumes_above
from unfray.writer.markdown import literal
from unfray.writer.outline import Outline
from unfray.writer.state import Change, Order, Shift, WriterState

MOST_UNDONE = 20


class Revision:
    """Sections are named by the keys that they had at the start, so whatever moves them comes last."""

    def __init__(self, state: WriterState) -> None:
        self.before = Book.of(state)
        self.order: Order = state["order"].copy()
        self.notes, self.refused = dict(state.get("notes", {})), state.get("refused")
        self._state, self._sections = state, dict(self.before.written)
        self._shifts, self._history = list(state.get("shifts", ())), list(state.get("history", ()))
        self._moves = {slot.key: slot.key for slot in self.before.slots}
        self._touched: dict[str, dict[str, Any] | None] = {}
        self._adds = False
        self._start = self._standing()  # of the change in hand

    @property
    def book(self) -> Book:
        return Book.with_sections(self.order, self._sections)

    @property
    def is_change(self) -> bool:
        return bool(self._touched) or (self.order, self.notes) != (self._start["order"], self._start["notes"])

    def rewrite(self, slots: Sequence[Slot], note: str, length: int | None = None) -> None:
        """The sections share the `length`. Without one, each keeps its own."""
        for slot in slots:
            self._touch(slot, shifts=True)
            self.notes[slot.key] = note
            if length and (old := self._sections.get(slot.key)):
                asked = max(20, length // len(slots))
                self.order["length"] = max(1, self.order["length"] + asked - marks_of(old)["asked"])
                self._sections[slot.key] = marked(old, asked=asked)

    def edit(self, slot: Slot, text: str) -> None:
        self._touch(slot, shifts=True)
        self._sections[slot.key] = section(self.before, slot, text, asked=self.before.planned(slot), edited=True)
        self.notes.pop(slot.key, None)  # a rewrite that was cut off must not replace the author's text
        if self.refused == slot.key:  # the author has written it instead
            self.lift_refusal()

    def set_notes(self, slot: Slot, notes: dict[str, Any]) -> None:
        self._touch(slot, shifts=False)
        self._sections[slot.key] = marked(self._sections[slot.key], notes=notes)

    def lift_refusal(self) -> None:
        self.notes.pop(str(self.refused), None)
        self.refused = None

    def add(self, count: int, at: int | None, note: str) -> None:
        """Order more chapters, after `at` of those that there are. The outline's step makes their entries."""
        self._resize(len(self.book.labels) + count)
        self.order["insert_at"], self._adds = at, True
        self.notes |= {"outline": note} if note else {}

    def delete(self, labels: Sequence[str]) -> None:
        book = self.book
        assert book.outline is not None
        kept = [at for at, label in enumerate(book.labels) if label not in labels]
        if not kept:
            raise InputError("A book needs at least one chapter.")
        slots = [slot for label in labels for slot in book.by_chapter[label]]
        for slot in slots:
            self._touch(slot, shifts=True, is_deleted=True)
        if volumes := volumes_above(book, slots):
            self.order["volumes"] = book.volumes | volumes
        outline = book.outline.model_copy(update={"chapters": [book.outline.chapters[at] for at in kept]})
        self._resize(len(kept))
        self.rearrange(outline, {old + 1: new + 1 for new, old in enumerate(kept)})

    def replace_outline(self, outline: Outline) -> None:
        """Take an author's version. Each section that is written must still have its place in it."""
        book = self.book
        outline = outline.model_copy(update={"title": outline.title or book.title})
        moves = _matched(book, Book.with_sections(self.order | {"outline": outline.model_dump()}, {}))
        if lost := [slot for slot in book.slots if slot.key in book.written and slot.key not in moves]:
            name = f"{lost[0].key} ({lost[0].entry.title})"
            raise InputError(f"Chapter {name} is written, and the new outline lacks it. Keep it, or delete it first.")
        if book.written or book.chapter_length:
            self._resize(len(outline.chapters))
        self._move(outline, moves)

    def rearrange(self, outline: Outline, places: Mapping[int, int]) -> None:
        """Take an outline in which the chapters have these new places, counted from 1."""
        after = Book.with_sections(self.order | {"outline": outline.model_dump()}, {})
        keys = {slot.at: slot.key for slot in after.slots}
        moved = {slot.key: (places.get(slot.at[0], 0), *slot.at[1:]) for slot in self.book.slots}
        self._move(outline, {key: keys[at] for key, at in moved.items() if at in keys})

    def written_since(self) -> list[str]:
        """The sections that were written from entries which the last change made. They stand in the way of an undo."""
        if not self._history:
            return []
        change, book = self._history[-1], self.book
        back = {new: old for old, new in change["moves"].items()}
        old = {slot.key: slot.entry.line(None) for slot in Book.with_sections(change["order"], {}).slots}
        earlier = {*change.get("written", back.values()), *change["sections"]}
        new = (slot for slot in book.slots if slot.key in book.written and back.get(slot.key) not in earlier)
        return [
            slot.key
            for slot in new
            if (old.get(back[slot.key]) != slot.entry.line(None) if slot.key in back else not change.get("adds"))
        ]

    def undo(self) -> str:
        """Take the last change back, and say what it was. What was written since for other chapters stays."""
        if not self._history:
            raise InputError("There is nothing to undo.")
        if since := self.written_since():
            raise InputError(
                f"Chapter {since[0]} has been written from the changed outline, so that change cannot be undone. "
                "Change the outline again, or rewrite the chapter."
            )
        change = self._history.pop()
        back = {new: old for old, new in change["moves"].items()}
        self._sections = {back[key]: each for key, each in self._sections.items() if key in back}
        for key, stored in change["sections"].items():
            now = self._sections.pop(key, None)
            if stored:
                self._sections[key] = AIMessage(stored["text"], response_metadata=stored["marks"], id=now and now.id)
        self.order, self._shifts = change["order"], []
        self.refused = None if change["refused"] in self._sections else change["refused"]
        self.notes = {key: note for key, note in change["notes"].items() if key not in self._sections}
        return change["what"]

    def record(self, what: str) -> None:
        """End one change that the author asked for. Another may follow, if this one has moved no section."""
        if self.is_change:
            change = self._start.copy()
            change.update({"what": what, "moves": self._moves, "sections": self._touched, "adds": self._adds})
            self._history = [*self._history, change][-MOST_UNDONE:]
            self._start, self._touched = self._standing(), {}

    def recorded(self, what: str) -> Update:
        """The update for a change that the author asked for."""
        self.record(what)
        return self.update()

    def continued(self) -> Update:
        """The update for a step that carries the last change out."""
        if self._history:
            *earlier, last = self._history
            moves = {old: self._moves[key] for old, key in last["moves"].items() if key in self._moves}
            self._history = [*earlier, last | {"moves": moves}]
        return self.update()

    def update(self) -> Update:
        fields: Update = {"order": self.order, "outline": self.order["outline"], "brief": self.order["brief"]}
        fields |= {"notes": self.notes, "refused": self.refused, "shifts": self._shifts, "history": self._history}
        return {name: value for name, value in fields.items() if value != self._state.get(name, ...)} | {
            "messages": self._messages()
        }

    def _standing(self) -> Change:
        return {
            "what": "",
            "order": self.order.copy(),
            "notes": dict(self.notes),
            "refused": self.refused,
            "moves": {},
            "sections": {},
            "written": list(self._sections),
        }

    def _touch(self, slot: Slot, *, shifts: bool, is_deleted: bool = False) -> None:
        book, old = self.before, self._sections.get(slot.key)
        self._touched.setdefault(slot.key, {"text": text_of(old), "marks": dict(marks_of(old))} if old else None)
        later = [str(book.written[each.key].id) for each in book.slots if each.at > slot.at and book.notes(each)]
        if shifts and old and later and (notes := book.notes(slot)):
            shift: Shift = {"section": None if is_deleted else old.id, "before": notes, "later": later}
            self._shifts += [shift] * (shift not in self._shifts)

    def _resize(self, chapters: int) -> None:
        """Each chapter keeps its length."""
        book = self.book
        each = book.chapter_length or book.length / (book.chapters or len(book.labels) or chapters)
        self.order["length"] = max(1, round(book.length + each * (chapters - (book.chapters or len(book.labels)))))
        self.order["chapters"] = chapters

    def _move(self, outline: Outline, moves: Mapping[str, str]) -> None:
        self.order |= {"outline": outline.model_dump(), "chapters": len(outline.chapters), "insert_at": None}
        self._sections = {moves[key]: each for key, each in self._sections.items() if key in moves}
        self.notes = {moves[key]: note for key, note in self.notes.items() if key in moves}
        self.refused = moves.get(str(self.refused))
        self._moves = {old: moves[key] for old, key in self._moves.items() if key in moves}

    def _messages(self) -> list[BaseMessage]:
        book, before = self.book, {each.id: each for each in self.before.written.values()}
        after: dict[str | None, BaseMessage] = {}
        for slot in (slot for slot in book.slots if slot.key in book.written):
            each = book.written[slot.key]
            named = {"id": each.id or _free_id(slot, [*before, *after]), "name": book.name(slot.at, slot.entry)}
            after[named["id"]] = marked(each.model_copy(update=named), section=slot.key)
        gone = [RemoveMessage(id=str(name)) for name in before if name not in after]
        return [*gone, *(each for name, each in after.items() if each != before.get(name))]


def section(book: Book, slot: Slot, text: str, **marks: Unpack[Marks]) -> AIMessage:
    """The message that holds a section. It takes the place of any earlier version."""
    old = book.written.get(slot.key)
    if old and "heading" in marks_of(old):
        marks["heading"], marks["first_key"] = marks_of(old)["heading"], marks_of(old)["first_key"]
    name = old.id if old else _free_id(slot, [each.id for each in book.written.values()])
    if book.opening is None or not marks.get("edited"):
        text = text.strip() if book.opening is None else laid_out(book, text)
    message = AIMessage(text, id=name, name=book.name(slot.at, slot.entry))
    return marked(marked(stamped(message), section=slot.key, calls=0), **marks)


def realigned(book: Book) -> list[BaseMessage]:
    """The sections whose keys belong to another version of the outline, each with the key of its title in this one.

    A fork keeps only the latest version of a message, and may then be rewound to before a deletion or an insertion.
    """
    titles = {slot.key: literal(slot.entry.title) for slot in book.slots if not slot.entry.is_untitled}

    def key_of(key: str, name: str) -> str:
        if key in titles and name.endswith(titles[key]):
            return key
        keys = [other for other, title in titles.items() if name.endswith(f" {title}")]
        return keys[0] if len(keys) == 1 else key

    keys = {key: key_of(key, each.name or "") for key, each in book.written.items()}
    moved = [marked(book.written[old], section=new) for old, new in keys.items() if new != old]
    return moved if len(set(keys.values())) == len(keys) else []


def _free_id(slot: Slot, taken: Sequence[str | None]) -> str:
    name = f"section-{slot.key}"
    return f"{name}-{os.urandom(4).hex()}" if name in taken else name


def _chapter_title(book: Book, slot: Slot) -> str:
    """Several chapters of a tutorial may have a section with the same title."""
    assert book.outline is not None
    return book.outline.chapters[slot.at[0] - 1].title


def _matched(old: Book, new: Book) -> dict[str, str]:
    """Which entry became which: one that is the same, or else has the same title, summary or place."""
    moves: dict[str, str] = {}
    ways: list[Callable[[Book, Slot], object]] = [
        lambda book, slot: (_chapter_title(book, slot), slot.entry.title, slot.entry.summary),
        lambda _, slot: (slot.entry.title, slot.entry.summary),
        lambda book, slot: object() if slot.entry.is_untitled else (_chapter_title(book, slot), slot.entry.title),
        lambda _, slot: object() if slot.entry.is_untitled else slot.entry.title,
        lambda _, slot: slot.entry.summary or object(),
        lambda _, slot: slot.key,
    ]
    for way in ways:
        free, taken = defaultdict[object, list[str]](list), set(moves.values())
        for slot in (slot for slot in reversed(new.slots) if slot.key not in taken):
            free[way(new, slot)].append(slot.key)
        for slot in (slot for slot in old.slots if slot.key not in moves):
            if keys := free.get(way(old, slot)):
                moves[slot.key] = keys.pop()
    return moves
