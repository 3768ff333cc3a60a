"""A reply's text as it arrives, for a reader who can take text back. Such a reply may still be tried again."""

from collections.abc import Callable

from unfray.messages.thinking import Splitter
from unfray.models.endpoint import Endpoint
from unfray.text import well_formed

OnText = Callable[[int, str], None]  # keep the first so many characters, and append this text


def following(text: str, on_text: OnText) -> OnText:
    """For a reply that goes on from a text which the reader has."""
    return lambda at, more: on_text(len(text) + at, more)


class Preview:
    """Of one try. It starts at 0, and so takes back the try before it. Reasoning is left out."""

    def __init__(self, on_text: OnText, endpoint: Endpoint) -> None:
        self._on_text, self._at = on_text, 0
        self._starts_inside = endpoint.observed.omits_opening_tag
        self._splitter: Splitter | None = None

    def add(self, said: str, thought: str) -> None:
        if thought:  # it comes apart from the text
            self._starts_inside = False
        if not said:
            return
        splitter = self._splitter = self._splitter or Splitter(starts_inside=self._starts_inside)
        had_closed = splitter.lone_closing
        splitter.feed(said)
        _, text = splitter.news()
        if takes_back := splitter.lone_closing and not had_closed:  # what looked like the answer was reasoning
            self._at, text = 0, splitter.answer_shown
        if (text := well_formed(text)) or takes_back:
            self._on_text(self._at, text)
            self._at += len(text)
