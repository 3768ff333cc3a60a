"""A book as it grows: a line for each section, and the file brought up to date."""

import time
from collections.abc import Mapping
from typing import Any

from unfray.cli.manuscript import Manuscript
from unfray.cli.screen import Screen
from unfray.messages.marks import marks_of, text_of
from unfray.runs import Usage, total
from unfray.runtime.events import Event, Redrafting, StateChanged
from unfray.text import counted, length
from unfray.writer.book import Book


class BookScreen(Screen):
    shows_messages = False

    def __init__(self, manuscript: Manuscript, before: Mapping[str, Any]) -> None:
        super().__init__(aside=True)
        self._manuscript, self._began, self._done = manuscript, time.monotonic(), 0
        self._texts = {each.id: text_of(each) for each in before.get("messages", ())}
        self._noted = {each.id for each in before.get("messages", ()) if marks_of(each).get("notes")}
        self._sections = len(Book.of(before).slots) if "order" in before else 0
        self._understood = before.get("understood")

    def on_event(self, event: Event) -> None:
        match event:
            case Redrafting(section, attempt, written, wanted):
                self.line(f"Section {section}: a draft had {written:,} of {wanted:,}. Try {attempt} begins.")
            case StateChanged(state) if state.get("order") and not state.get("edits"):  # a step applies the edits
                self._show_words(state)
                self._show_book(Book.of(state), total(state.get("usage")))

    def _show_words(self, state: Mapping[str, Any]) -> None:
        """What the writer has understood, and its answers."""
        if state.get("understood") != self._understood and (said := state.get("understood")):
            self.line(said, "bold")
        self._understood = state.get("understood")
        for each in state["messages"]:
            if each.type == "ai" and each.id not in self._texts and "section" not in marks_of(each):
                self._texts[each.id] = text_of(each)
                self.line(text_of(each), "")

    def _show_book(self, book: Book, usage: Usage) -> None:
        if book.outline and len(book.slots) != self._sections:
            self.line(f"{book.title}: {counted(len(book.labels), 'chapter')}, {book.length:,} long", "bold")
            self._began, self._sections = time.monotonic(), len(book.slots)
        for number, slot in enumerate(book.slots, 1):
            if not (section := book.written.get(slot.key)):
                continue
            marks, text, place = marks_of(section), book.text(slot), f"{number}/{len(book.slots)} {slot.entry.title}"
            is_own = book.opening is not None and marks.get("edited")
            if is_own and book.notes(slot) and section.id not in self._noted:
                self._noted.add(section.id)
                self.line(f"{place}: read, {usage['total_tokens']:,} tokens so far", "")
            elif not is_own and text != self._texts.get(section.id):
                self._done += bool(marks["calls"])
                left = (time.monotonic() - self._began) / max(self._done, 1) * (len(book.slots) - len(book.written))
                self.line(
                    f"{place}: {length(text):,} of {marks['asked']:,}, "
                    f"{usage['total_tokens']:,} tokens so far, about {left / 60:.0f} min left",
                    "",
                )
            self._texts[section.id] = text
        self._manuscript.save(book)
