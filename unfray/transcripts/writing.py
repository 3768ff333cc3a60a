"""A conversation as the text of a file, in a chosen format."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Protocol, runtime_checkable

from langchain_core.messages import BaseMessage

from unfray.errors import ConfigError
from unfray.gil import sharing_gil
from unfray.messages import to_messages
from unfray.messages.marks import side_of
from unfray.text import well_formed
from unfray.transcripts import finetuning, lossless, plays, readable, sharegpt, table
from unfray.transcripts.pairing import paired

Format = Literal["json", "markdown", "csv", "openai", "sharegpt", "text"]

FILES = {  # each format's usual ending, and its media type
    "json": (".json", "application/json"),
    "markdown": (".md", "text/markdown"),
    "csv": (".csv", "text/csv"),
    "openai": (".jsonl", "application/jsonl"),
    "sharegpt": (".json", "application/json"),
    "text": (".txt", "text/plain"),
}
FORMATS = tuple(FILES)


@runtime_checkable
class PlayResultLike(Protocol):
    @property
    def messages(self) -> list[BaseMessage]: ...

    @property
    def specified_task(self) -> str: ...


def format_for(ending: str) -> str:
    return next((format for format, (usual, _) in FILES.items() if usual == ending.lower()), "json")


@sharing_gil()
def dumps(
    messages: Iterable[Any] | PlayResultLike,
    format: str = "json",
    *,
    start: int | None = None,
    state: Mapping[str, Any] | None = None,
) -> str:
    """The conversation, or a play's result, in one of `FORMATS`.

    With `start`, the text format numbers the messages from there. A play's `state` adds its plan and deliverable.
    """
    if format not in FORMATS:
        raise ConfigError(f"There is no format {format!r}. Choose one of {', '.join(FORMATS)}.")
    if isinstance(messages, PlayResultLike):
        messages, state = messages.messages, vars(messages)
    messages = [given if isinstance(given, BaseMessage) else to_messages([given])[0] for given in messages]
    play = plays.play_of(messages, state or {})
    if format == "json":
        return lossless.write(messages, play and play._asdict())
    if format in ("openai", "sharegpt") and any(map(side_of, messages)):
        messages = plays.for_training(messages, play)
    elif play and (start is None or format != "text"):  # numbers are positions in the thread
        messages = plays.for_reading(messages, play)
    writers: dict[str, Callable[[list[BaseMessage]], str]] = {
        "markdown": readable.markdown,
        "csv": table.write,
        "openai": finetuning.write,
        "sharegpt": sharegpt.write,
        "text": lambda said: readable.text(said, start),
    }
    return str(well_formed(writers[format](paired(message for message in messages if message.type != "remove"))))
