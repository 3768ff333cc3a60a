"""A run as it happens, on a terminal. What models and tools say is shown as text, never as markup or escapes."""

import re
from typing import Self

from langchain_core.messages import AIMessageChunk, BaseMessage, ToolMessage
from markdown_it import MarkdownIt
from rich.console import Console, RenderableType
from rich.live import Live
from rich.markdown import Markdown
from rich.spinner import Spinner
from rich.text import Text

from unfray.messages.marks import as_json, calls_of, reasoning_of, text_of
from unfray.runtime.events import Event, MessageDelta
from unfray.text import harmless, one_line

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])  # rich's own drops <tags>
_FENCE_OR_BLOCK_END = re.compile(r"```|\n\n(?=\S)")
_WAITING = Spinner("dots", style="dim")


def markdown(text: str) -> Markdown:
    shown = Markdown("", hyperlinks=False)
    shown.parsed = _PARSER.parse(harmless(text))
    return shown


def note(text: str, style: str = "dim") -> None:
    """A line beside the answer, on standard error."""
    Console(stderr=True).print(Text(harmless(text), style), soft_wrap=True)


class Screen:
    """Only the block that is still growing is redrawn, so an answer may be longer than the terminal.

    It draws on standard error if `aside`; without `answers` too, and text then stays only while it is written.
    """

    shows_messages = True

    def __init__(self, *, answers: bool = True, aside: bool = False) -> None:
        self._console, self._answers = Console(stderr=aside or not answers), answers
        self._text, self._thinking = "", False
        self._searched, self._in_code = 0, False  # how far the text was searched for the end of a block

    def __enter__(self) -> Self:
        self._live = Live(console=self._console, transient=True, get_renderable=self._growing)
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()
        if self._console.is_terminal:
            self._live.stop()

    def on_event(self, event: Event) -> None:
        match event:
            case MessageDelta(message, node) if node == "model" or message.type == "tool":
                self.show(message)

    def show(self, message: BaseMessage) -> None:
        if isinstance(message, ToolMessage):
            self.line(f"← {one_line(text_of(message), 200)}", "red" if message.status == "error" else "dim")
            return
        self._add(reasoning_of(message), thinking=True)
        self._add(text_of(message), thinking=False)
        if not isinstance(message, AIMessageChunk) or message.chunk_position == "last":
            self.flush()
        for call in calls_of(message):
            self.line(f"→ {call['name']} {one_line(as_json(call['args']), 200)}", "cyan")

    def line(self, text: str, style: str = "dim") -> None:
        self.flush()
        self._console.print(Text(harmless(text), style))

    def flush(self, end: int | None = None) -> None:
        """Print what has grown so far, or its beginning, for good."""
        done = self._text[:end]
        self._text, self._searched, self._in_code = self._text[len(done) :], 0, False
        if done.strip() and self._answers:
            self._console.print(self._drawn(done))
            if end or self._thinking:
                self._console.print()

    def _add(self, text: str, *, thinking: bool) -> None:
        if not text:
            return
        if thinking != self._thinking:
            self.flush()
        self._text, self._thinking = self._text + text, thinking
        if self._answers and (end := self._last_block_end()):
            self.flush(end)

    def _last_block_end(self) -> int | None:
        """Outside code, and within the text that is new."""
        end = None
        for found in _FENCE_OR_BLOCK_END.finditer(self._text, self._searched):
            self._searched = found.end()
            if found[0] == "```":
                self._in_code = not self._in_code
            elif not self._in_code:
                end = found.end()
        self._searched = max(self._searched, len(self._text) - 2)  # the last two may begin a match
        return end

    def _growing(self) -> RenderableType:
        return self._drawn(self._text) if self._text else _WAITING

    def _drawn(self, text: str) -> RenderableType:
        return Text(harmless(text.strip()), "dim italic") if self._thinking else markdown(text)
