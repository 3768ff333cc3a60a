"""One change to a book, made on a copy of its state. It keeps what is needed to undo it."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Unpack

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage

from unfray.errors import InputError
from unfray.messages.marks import Marks, marked, marks_of, stamped, text_of
from unfray.runtime.channels import Update
from unfray.writer.book import Book, Slot
from unfray.writer.house_style import laid_out
from unfray.writer.outline import Outline
from unfray.writer.state import Change, Order, WriterState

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

    @property
    def book(self) -> Book:
        return Book.with_sections(self.order, self._sections)

    @property
    def is_change(self) -> bool:
        return bool(self._touched) or (self.order, self.notes) != (self._state["order"], self._state.get("notes", {}))

    def rewrite(self, slots: Iterable[Slot], note: str) -> None:
        for slot in slots:
            self._touch(slot, shifts=True)
            self.notes[slot.key] = note

    def edit(self, slot: Slot, text: str) -> None:
        self._touch(slot, shifts=True)
        self._sections[slot.key] = section(self.before, slot, text, asked=self.before.planned(slot), edited=True)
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
        self.order["insert_at"] = at
        self.notes |= {"outline": note} if note else {}

    def delete(self, labels: Sequence[str]) -> None:
        book = self.book
        assert book.outline is not None
        kept = [at for at, label in enumerate(book.labels) if label not in labels]
        if not kept:
            raise InputError("A book needs at least one chapter.")
        for slot in (slot for label in labels for slot in book.by_chapter[label]):
            self._touch(slot, shifts=True, is_deleted=True)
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

    def undo(self) -> str:
        """Take the last change back, and say what it was. What was written since for other chapters stays."""
        if not self._history:
            raise InputError("There is nothing to undo.")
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

    def recorded(self, what: str) -> Update:
        """The update for a change that the author asked for."""
        if self.is_change:
            state = self._state
            change: Change = {
                "what": what,
                "order": state["order"],
                "notes": state.get("notes", {}),
                "refused": state.get("refused"),
                "moves": self._moves,
                "sections": self._touched,
            }
            self._history = [*self._history, change][-MOST_UNDONE:]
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

    def _touch(self, slot: Slot, *, shifts: bool, is_deleted: bool = False) -> None:
        book, old = self.before, self.before.written.get(slot.key)
        self._touched[slot.key] = {"text": text_of(old), "marks": dict(marks_of(old))} if old else None
        later = [str(book.written[each.key].id) for each in book.slots if each.at > slot.at and book.notes(each)]
        if shifts and old and later and (notes := book.notes(slot)):
            self._shifts.append({"section": None if is_deleted else old.id, "before": notes, "later": later})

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


def _free_id(slot: Slot, taken: Sequence[str | None]) -> str:
    name = f"section-{slot.key}"
    return f"{name}-{os.urandom(4).hex()}" if name in taken else name


def _matched(old: Book, new: Book) -> dict[str, str]:
    """Which entry became which: one that is the same, or else has the same title, summary or place."""
    moves: dict[str, str] = {}
    ways: list[Callable[[Slot], object]] = [
        lambda slot: (slot.entry.title, slot.entry.summary),
        lambda slot: slot.entry.title,
        lambda slot: slot.entry.summary or object(),
        lambda slot: slot.key,
    ]
    for way in ways:
        free, taken = defaultdict[object, list[str]](list), set(moves.values())
        for slot in (slot for slot in reversed(new.slots) if slot.key not in taken):
            free[way(slot)].append(slot.key)
        for slot in (slot for slot in old.slots if slot.key not in moves):
            if keys := free.get(way(slot)):
                moves[slot.key] = keys.pop()
    return moves
