"""What rides on a message beside its content: its time, metadata, reasoning and our own marks."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, NotRequired, TypeVar, Unpack, cast

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from typing_extensions import TypedDict

from unfray.messages.media import media_kind

M = TypeVar("M", bound=BaseMessage)

REASONING_FIELDS = ("reasoning_content", "reasoning")

_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)


class RequestAccount(TypedDict):
    """What `explain` tells of the request that a reply answered. Messages are given by their positions."""

    parts: dict[str, int]  # the tokens of each
    folded: int
    first: int  # of the recent messages
    recalled: list[int]
    shortened: list[int]
    elsewhere: NotRequired[list[list[int]]]  # recalled from other threads: the store's [thread, row] of each
    budget: NotRequired[int]
    estimate: NotRequired[int]
    tally: NotRequired[Sequence[int]]
    corrected_by: NotRequired[int]  # the last job of forgetting that moved its positions


class MemoryPage(TypedDict):
    """A stretch of a role's memory."""

    ids: list[str]  # of its messages, oldest first
    previous: str | None  # the id of the message that holds the page before


class Marks(TypedDict, total=False):
    """Our notes on a message. They ride in its `response_metadata`, which no provider is sent, and are stored."""

    timestamp: str
    withheld: str  # the `Fault` for which requests leave it out
    forgotten: bool  # it is the blank that a forgotten message has left
    reviewed: str  # a person's verdict
    as_sent: int  # a checksum of the question as it was before middleware changed it
    attached: list[str]  # the names of the files that the server made the last parts of its content

    # On a tool's result
    usage: Mapping[str, Any]  # of the model calls that the tool made
    outcome: Literal["unknown", "not_run", "rejected"]  # where an error does not mean that the tool ran and failed
    edited_args: dict[str, Any]  # those that a person put in place of the model's

    # On a model's reply
    model_name: str
    finish_reason: str | None
    latency: float
    request: RequestAccount
    prefix_digest: str  # of the request that its reasoning is bound to
    inline_reasoning: bool  # its reasoning came in the text, and is not for sending back
    usage_estimated: bool
    interrupted: bool  # it is what was shown before the run stopped
    limit: str  # the `StopReason` that made it the turn's last
    alternatives: list[str]  # the other candidates

    # In a play
    side: str  # user, assistant, or task for the opening
    person: bool  # a person spoke it
    as_input: bool  # they sent it as a run's input, and not as the answer to a pause
    referee: bool  # it is a correction
    fault: str
    unheard: str  # the work that the user side did after its instruction
    passed_over: list[str]  # the candidates that the critic did not choose
    specified_task: str  # on the first turn, so that an export of the messages alone has it
    ending: str  # the `StopReason` with which the play stopped after it

    # In a team
    role: str  # who made or noted it
    cause: str  # the action that made it
    to: str  # the only role that is to hear it
    private: bool
    memory_pages: dict[str, MemoryPage]  # by role

    # In a book
    read: bool  # the writer has taken up this message of the author's
    understood: str  # what it took that message to mean
    section: str
    heading: str  # as it stands in the author's manuscript
    first_key: str  # the section that it was there
    asked: int  # the length that was asked for
    calls: int
    repeats: bool
    edited: bool  # the author wrote it
    note: str  # the author's, on how to write it
    notes: dict[str, Any]  # its entry in the ledger


def marks_of(message: BaseMessage) -> Marks:
    return cast(Marks, message.response_metadata)


def marked(message: M, **marks: Unpack[Marks]) -> M:
    """A copy with more marks."""
    return message.model_copy(update={"response_metadata": message.response_metadata | marks})


def stamped(message: M) -> M:
    """A copy that carries a time: its own, or now."""
    return marked(message, timestamp=(time_of(message) or datetime.now(UTC).replace(microsecond=0)).isoformat())


def time_of(message: BaseMessage) -> datetime | None:
    """When the message was said: an ISO `timestamp` in its metadata, or when it entered its thread."""
    for place in (metadata_of(message), message.response_metadata):
        try:
            if "timestamp" in place:
                return datetime.fromisoformat(str(place["timestamp"]))
        except ValueError:
            continue
    return None


def metadata_of(message: BaseMessage) -> dict[str, Any]:
    """The caller's own metadata, as given to `user(metadata=...)` or `HumanMessage(metadata=...)`."""
    found = (message.__pydantic_extra__ or {}).get("metadata") or message.additional_kwargs.get("metadata")
    return found if isinstance(found, dict) else {}


def reasoning_of(message: BaseMessage) -> str:
    """What the model thought before it answered, in whichever form its provider sent that."""
    for field in REASONING_FIELDS:
        if isinstance(thought := message.additional_kwargs.get(field), str) and thought:
            return thought
    if isinstance(message.content, str):
        return ""
    try:
        return "".join(b.get("reasoning", "") for b in message.content_blocks if b["type"] == "reasoning")
    except (AttributeError, KeyError, TypeError, ValueError):  # LangChain cannot read a malformed block
        return ""


def text_of(message: BaseMessage) -> str:
    """The message's text as a plain string."""
    if isinstance(message.content, str):
        return message.content
    parts = (text_in(part, spoken_by_model=isinstance(message, AIMessage)) for part in message.content)
    return ("" if isinstance(message, AIMessage) else "\n").join(filter(None, parts))


def text_in(part: Any, *, spoken_by_model: bool) -> str:
    """A part's text. One of an unknown type is read as JSON, unless it is a provider's own bookkeeping."""
    said = part if isinstance(part, str) else part.get("text", part.get("refusal"))
    if isinstance(said, str):
        return said
    return "" if spoken_by_model or media_kind(part) else as_json(part)


def calls_of(message: BaseMessage) -> list[dict[str, Any]]:
    """Every tool call of a message, those with broken arguments too."""
    if not isinstance(message, AIMessage):
        return []
    return [dict(call) for call in (*message.tool_calls, *message.invalid_tool_calls)]


def open_calls(messages: Sequence[BaseMessage]) -> list[dict[str, Any]]:
    """Those of the last reply that await their results."""
    answered = set()
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            return [call for call in calls_of(message) if call["id"] not in answered]
        answered.add(message.tool_call_id)
    return []


def side_of(message: BaseMessage) -> str | None:
    """In a play: `user` or `assistant` for their turns and the referee's notes to them, and `task` for the opening."""
    return marks_of(message).get("side")


def is_accepted(message: BaseMessage) -> bool:
    """Whether it is a finished turn of a play that the referee let pass."""
    marks = marks_of(message)
    return marks.get("side") in ("user", "assistant") and not (
        "fault" in marks or "interrupted" in marks or calls_of(message)
    )


def full_text(message: BaseMessage) -> str:
    """The text and the tool calls of a message, for a search or a summary to read."""
    if not isinstance(message, AIMessage) or not (message.tool_calls or message.invalid_tool_calls):
        return text_of(message)
    calls = [f"{call['name']}({as_json(call['args'])})" for call in calls_of(message)]
    return "\n".join(filter(None, [text_of(message), *calls]))


def as_json(value: Any) -> str:
    return _ENCODER.encode(value)


def as_seen(message: M) -> M:
    """The message as models may see it: without whatever a provider once refused it for."""
    if not (reason := message.response_metadata.get("withheld")):
        return message
    if reason == "media":
        return message.model_copy(update={"content": f"{text_of(message)}\n[attachment left out]"})
    blank: dict[str, Any] = {"content": "(This was refused by the provider and is left out.)", "additional_kwargs": {}}
    if isinstance(message, AIMessage):
        blank |= {"tool_calls": [], "invalid_tool_calls": []}
    return message.model_copy(update=blank)


def speaker_of(message: BaseMessage) -> str:
    if message.type in ("tool", "function"):
        return f"Tool {message.name or ''}".strip()
    roles = {"human": "User", "ai": "Assistant", "system": "System"}
    return message.name or roles.get(message.type) or str(getattr(message, "role", message.type)).title()
