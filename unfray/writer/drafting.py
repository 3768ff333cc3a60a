"""A section's draft on the `custom` stream, as it is written."""

from io import StringIO

from langchain_core.runnables import RunnableConfig

from unfray.models.preview import OnText, following
from unfray.runs import announce, run_of


class LiveDraft:
    """It knows what its readers have, and sends them only what differs. With no reader it does nothing."""

    def __init__(self, config: RunnableConfig, section: str) -> None:
        self._config, self._section = config, section
        self._has_audience = run_of(config).has_audience
        self._sent = StringIO()
        self._has_begun = False

    def show(self, text: str) -> None:
        """Make this the whole draft."""
        sent = self._sent.getvalue()
        if self._has_audience and (text != sent or not self._has_begun):  # a stopped run may have left readers a draft
            differing = (at for at, (old, new) in enumerate(zip(sent, text, strict=False)) if old != new)
            same = next(differing, min(len(sent), len(text)))
            self._send(same, text[same:])

    def go_on_from(self, text: str) -> OnText | None:
        """Show the text, and give what appends a reply to it."""
        self.show(text)
        return following(text, self._send) if self._has_audience else None

    def _send(self, at: int, text: str) -> None:
        self._has_begun = True
        at = self._sent.seek(min(at, self._sent.tell()))  # some of a reply that was cut off may have been held back
        self._sent.truncate()
        self._sent.write(text)
        announce(self._config, {"type": "draft", "section": self._section, "at": at, "text": text})
