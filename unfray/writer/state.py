"""The state of the writer. Each section is a message."""

from typing import Annotated, Any

from langchain_core.messages import AnyMessage
from langgraph.channels import EphemeralValue
from langgraph.graph import add_messages
from typing_extensions import TypedDict

from unfray.runtime.channels import RunOutput
from unfray.writer.book import Genre


class Order(TypedDict):
    """The input once it is checked, and the outline."""

    topic: str
    kind: Genre
    length: int
    chapters: int | None
    outline: dict[str, Any] | None  # an `Outline`, as plain data
    language: str | None
    brief: str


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
    language: str
    brief: str
    outline: Any
    review_outline: bool
    rewrite: Annotated[dict[str, Any], EphemeralValue]
    add_chapters: Annotated[int, EphemeralValue]
    edits: Annotated[dict[str, str], EphemeralValue]


class WriterOutput(RunOutput, total=False):
    messages: Annotated[list[AnyMessage], add_messages]
    outline: Any
    document: str
    report: list[dict[str, Any]]


class WriterState(WriterInput, WriterOutput, total=False):
    order: Order
    notes: dict[str, str]  # the author's, for the sections that await rewriting and for the outline
    pace: StoredPace
    refused: str | None  # the section, or the outline, that the book stopped at because it was refused
