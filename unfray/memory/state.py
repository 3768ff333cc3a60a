"""What memory keeps in a graph's state."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Required

from langchain_core.messages import AnyMessage, BaseMessage
from langgraph.graph import add_messages
from typing_extensions import TypedDict

from unfray.runs import Usage


class Fold(TypedDict, total=False):
    """How far the summary and the entities have read, and what stays in view. Messages are named by id."""

    to: str | None  # the last message that is folded
    pinned: list[str]  # the folded messages that stay in view
    summarising: list[Any]  # [id, characters]: how far the summary has read beyond `to`
    declined: int  # how often the piece after that got no usable summary
    out_of_calls: bool  # this turn has made all the summary calls that it may
    unbilled: Usage  # what a summary that was made ahead has used. The next run counts it
    read: str | None  # the last message that was read for entities
    reading: list[Any]  # [id, characters]: how far they were read beyond that
    profile_refused: bool  # the provider refuses the user's profile, so this thread goes without it
    withheld: Mapping[str, int]  # the earlier messages that the provider refuses, each with a checksum
    suspects: list[str]  # messages among which another refused one is yet to be found
    refused: str  # the last message to fold at once; only stored threads have it


BOOKMARKS = ("to", "summarising", "read", "reading")


class MemoryOutput(TypedDict, total=False):
    messages: Required[Annotated[list[AnyMessage], add_messages]]
    summary: str
    entities: dict[str, dict[str, Any]]
    messages_offset: int  # how many messages have left `messages`, which they do only for a ThreadStore


class MemoryState(MemoryOutput, total=False):
    fold: Fold
    recalled: list[int | list[int]]  # the passages that this turn quotes, as `Passage.for_state` gives them


def has_read_on(before: MemoryState, after: MemoryState) -> bool:
    """Whether the summary or the entities have taken in more messages."""
    return any(after["fold"].get(mark) != before.get("fold", {}).get(mark) for mark in BOOKMARKS)


def fold_within(fold: Fold, unchanged: Sequence[BaseMessage]) -> Fold:
    """Without the bookmarks that lie beyond these first messages. Memory makes anew what has lost its own."""
    ids = {message.id for message in unchanged}
    kept = fold.copy()
    if fold.get("to") not in ids:
        kept["to"] = None
    if fold.get("read") not in ids:
        kept["read"] = None
    if fold.get("summarising", [None])[0] not in ids:
        kept.pop("summarising", None)
    if fold.get("reading", [None])[0] not in ids:
        kept.pop("reading", None)
    return kept
