"""A request that is ready to be sent, and the parts of messages that it can go without."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from unfray.messages.documents import as_text, has_text, is_sent_as_text
from unfray.messages.marks import RequestAccount, as_json
from unfray.messages.media import media_kind
from unfray.models.lessons import DOCUMENT
from unfray.models.tokens import Tally

Schema = dict[str, Any]


@dataclass
class Request:
    """A legal request, ready for one endpoint."""

    messages: list[BaseMessage]
    tools: list[Schema]
    names: dict[str, str]  # the tools' own names, by their names on the wire
    tally: Tally
    estimate: int
    # What it was made from, for the trials after a refusal. A source that has an id can be left out.
    sources: Callable[[], Sequence[BaseMessage]]
    offered: Sequence[Schema]
    bound_tools: Sequence[Any] = ()  # those that the model came with, in its provider's format
    digest: str | None = None  # of all that is sent, if the reply's reasoning will be bound to that
    question_id: str | None = None  # of the source that is to be answered, and so is never left out
    account: RequestAccount | None = None


def fixed(messages: Iterable[BaseMessage]) -> list[BaseMessage]:
    """The messages as sources that cannot be left out."""
    return [message.model_copy(update={"id": None}) for message in messages]


def media_keys(messages: Iterable[BaseMessage]) -> dict[str, frozenset[int]]:
    """A key for each attachment, by its kind. A file whose text can stand in its place is a `DOCUMENT`."""
    found: dict[str, frozenset[int]] = {}
    for block in (block for message in messages for block in _blocks(message) if not is_sent_as_text(block)):
        if kind := DOCUMENT if has_text(block) else media_kind(block):
            found[kind] = found.get(kind, frozenset()) | {_key(block)}
    return found


def without_media(message: BaseMessage, keys: Collection[int], *, only_documents: bool = False) -> BaseMessage:
    def replaced(block: Any) -> Any:
        if not (kind := media_kind(block)) or _key(block) not in keys:
            return block
        return as_text(block) if has_text(block) or only_documents else f"[{kind} left out]"

    if not any(map(media_kind, blocks := _blocks(message))):
        return message
    return message.model_copy(update={"content": list(map(replaced, blocks))})


def _blocks(message: BaseMessage) -> Sequence[Any]:
    return () if isinstance(message.content, str) else message.content


def _key(block: Any) -> int:
    return hash(as_json(block))
