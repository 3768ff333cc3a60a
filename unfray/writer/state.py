"""The state of the writer. Each section is a message."""

from typing import Annotated, Any, Literal, NotRequired

from langchain_core.messages import AnyMessage
from langgraph.channels import EphemeralValue
from langgraph.graph import add_messages
from typing_extensions import TypedDict

from unfray.runtime.channels import RunOutput
from unfray.writer.book import Genre

Scope = Literal["book", "revision", "none"]  # what a run writes: all that is left, what was just asked for, or nothing


class Order(TypedDict):
    """The input once it is checked, and the outline."""

    topic: str
    kind: Genre
    length: int
    chapters: int | None
    outline: dict[str, Any] | None  # an `Outline`, as plain data
    language: str | None
    brief: str
    chapter_length: NotRequired[int | None]  # of those that are still to be written. Without it, they share `length`
    insert_at: NotRequired[int | None]  # how many chapters come before those that the outline still lacks
    opening: NotRequired[str | None]  # of the author's own manuscript: all that stands before its first chapter
    digests: NotRequired[dict[str, str]]  # of the outline and the manuscript as they were given
    volumes: NotRequired[
        dict[str, str]
    ]  # of a manuscript: the heading and text of those whose first chapter is deleted


class Change(TypedDict):
    """All that it takes to undo one change."""

    what: str
    order: Order
    notes: dict[str, str]
    refused: str | None
    moves: dict[str, str]  # from each section's key before to its key after, unless it was removed
    sections: dict[str, dict[str, Any] | None]  # those that it touched, as they were: `text` and `marks`
    written: NotRequired[list[str]]  # the keys of the sections that were written before it
    adds: NotRequired[bool]  # whether it ordered chapters, which then go with it


class Shift(TypedDict):
    """A chapter that has changed, and is yet to be compared with the later ones. They are named by message id."""

    section: str | None  # None if it was deleted
    before: dict[str, Any]  # its notes
    later: list[str]


class Offer(TypedDict, total=False):
    """What the writer has asked about, and the author's next message may answer."""

    intent: dict[str, Any]  # the `Intent` that "yes" stands for
    said: str  # the message that was not clear


class StoredPace(TypedDict, total=False):
    """A `Pace`, as plain data."""

    ratio: float
    reach: int


class WriterInput(TypedDict, total=False):
    messages: Annotated[list[AnyMessage], add_messages]
    topic: Annotated[str, EphemeralValue]
    kind: Genre
    length: int
    chapters: int
    chapter_length: int
    language: str
    brief: str
    outline: Any
    review_outline: bool
    rewrite: Annotated[dict[str, Any], EphemeralValue]
    add_chapters: Annotated[int, EphemeralValue]
    edits: Annotated[dict[str, str], EphemeralValue]
    insert: Annotated[dict[str, Any], EphemeralValue]
    delete: Annotated[Any, EphemeralValue]
    undo: Annotated[bool, EphemeralValue]
    cast: Annotated[list[dict[str, Any]], EphemeralValue]
    ledger: Annotated[dict[str, dict[str, Any]], EphemeralValue]
    manuscript: Annotated[str, EphemeralValue]
    go_on: Annotated[bool, EphemeralValue]


class WriterOutput(RunOutput, total=False):
    messages: Annotated[list[AnyMessage], add_messages]
    outline: Any
    document: str
    report: list[dict[str, Any]]
    understood: str
    cast: Annotated[list[dict[str, Any]], EphemeralValue]
    ledger: Annotated[dict[str, dict[str, Any]], EphemeralValue]
    affected: list[dict[str, str]]
    phrases: list[dict[str, Any]]


class WriterState(WriterInput, WriterOutput, total=False):
    order: Order
    notes: dict[str, str]  # the author's, for the sections that await rewriting and for the outline
    pace: StoredPace
    refused: str | None  # the section, or the outline, that the book stopped at because it was refused
    undecided: str | None  # a topic that does not say which kind of book it is for
    unclear: str | None  # an outline of the author's, that the model is to arrange
    scope: Scope
    by_message: bool  # whether this run began with a message, and so may answer with one
    offer: Offer | None
    shifts: list[Shift]
    history: list[Change]
