"""A book as it grows: a line for each section, and the file brought up to date."""

import time
from typing import Any

from unfray.cli.manuscript import Manuscript
from unfray.cli.screen import Screen
from unfray.text import counted, length
from unfray.writer.book import Book


class Progress(Screen):
    modes = ("values", "custom")

    def __init__(self, manuscript: Manuscript, before: Book | None) -> None:
        super().__init__(aside=True)
        self._manuscript, self._began, self._done = manuscript, time.monotonic(), 0
        self._texts = {slot.key: before.text(slot) for slot in before.slots} if before else {}

    def take(self, mode: str, data: Any) -> None:
        if mode == "custom":
            self._tell_of_redraft(data)
            return
        if not data.get("order") or data.get("edits"):  # edits are in the state only once a step has passed
            return
        book = Book.of(data)
        if book.outline and len(book.slots) != len(self._texts):
            chapters = counted(len(book.outline.chapters), "chapter")
            self.line(f"{book.outline.title}: {chapters}, {book.length:,} long", "bold")
            self._began = time.monotonic()
        for number, slot in enumerate(book.slots, 1):
            if (text := book.text(slot)) != self._texts.get(slot.key, ""):
                marks = book.written[slot.key].response_metadata
                self._done += bool(marks["calls"])
                left = (time.monotonic() - self._began) / max(self._done, 1) * (len(book.slots) - len(book.written))
                self.line(
                    f"{number}/{len(book.slots)} {slot.entry.title}: {length(text):,} of {marks['asked']:,}, "
                    f"{data['usage']['total_tokens']:,} tokens so far, about {left / 60:.0f} min left",
                    "",
                )
            self._texts[slot.key] = text
        self._manuscript.save(book)

    def _tell_of_redraft(self, event: Any) -> None:
        if isinstance(event, dict) and event.get("type") == "redraft":
            draft = f"a draft had {event['written']:,} of {event['wanted']:,}"
            self.line(f"Section {event['section']}: {draft}. Try {event['try']} begins.", "dim")
