"""A book as it grows: a line for each section, and the file brought up to date."""

import time

from unfray.cli.manuscript import Manuscript
from unfray.cli.screen import Screen
from unfray.messages.marks import marks_of
from unfray.runs import Usage, total
from unfray.runtime.events import Event, Redrafting, StateChanged
from unfray.text import counted, length
from unfray.writer.book import Book


class BookScreen(Screen):
    shows_messages = False

    def __init__(self, manuscript: Manuscript, before: Book | None) -> None:
        super().__init__(aside=True)
        self._manuscript, self._began, self._done = manuscript, time.monotonic(), 0
        self._texts = {slot.key: before.text(slot) for slot in before.slots} if before else {}

    def on_event(self, event: Event) -> None:
        match event:
            case Redrafting(section, attempt, written, wanted):
                self.line(f"Section {section}: a draft had {written:,} of {wanted:,}. Try {attempt} begins.")
            case StateChanged(state) if state.get("order") and not state.get("edits"):  # a step applies the edits
                self._show_book(Book.of(state), total(state.get("usage")))

    def _show_book(self, book: Book, usage: Usage) -> None:
        if book.outline and len(book.slots) != len(self._texts):
            chapters = counted(len(book.outline.chapters), "chapter")
            self.line(f"{book.outline.title}: {chapters}, {book.length:,} long", "bold")
            self._began = time.monotonic()
        for number, slot in enumerate(book.slots, 1):
            if (text := book.text(slot)) != self._texts.get(slot.key, ""):
                marks = marks_of(book.written[slot.key])
                self._done += bool(marks["calls"])
                left = (time.monotonic() - self._began) / max(self._done, 1) * (len(book.slots) - len(book.written))
                self.line(
                    f"{number}/{len(book.slots)} {slot.entry.title}: {length(text):,} of {marks['asked']:,}, "
                    f"{usage['total_tokens']:,} tokens so far, about {left / 60:.0f} min left",
                    "",
                )
            self._texts[slot.key] = text
        self._manuscript.save(book)
