"""What a `Runner` tells of a run while it goes on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from unfray.runtime.outcome import Outcome


@dataclass(frozen=True)
class Started:
    """The first event. The run has locked its thread, and its input was accepted."""


@dataclass(frozen=True)
class MessageDelta:
    """Some tokens of a reply, or a whole message that was not streamed, such as a tool's result."""

    message: BaseMessage
    node: str


@dataclass(frozen=True)
class StepFinished:
    node: str


@dataclass(frozen=True)
class StateChanged:
    state: Mapping[str, Any]
    before: Mapping[str, Any]  # empty for a run's first

    @property
    def changes(self) -> dict[str, Any]:
        """The fields that differ, apart from `messages`."""
        fields = self.state.items()
        return {name: value for name, value in fields if name != "messages" and value != self.before.get(name)}


@dataclass(frozen=True)
class Retrying:
    """A model call failed, and is made again after a wait."""

    model: str
    fault: str  # a `Fault`
    seconds: float


@dataclass(frozen=True)
class Drafting:
    """The writer's draft of a section has changed: keep its first `at` code points, and append the text."""

    section: str
    at: int
    text: str


@dataclass(frozen=True)
class Summarising:
    """Older messages are being taken into the summary, or that has ended."""

    is_done: bool


@dataclass(frozen=True)
class Redrafting:
    """The writer tries a section again."""

    section: str
    attempt: int
    written: int  # the length of the last draft
    wanted: int


@dataclass(frozen=True)
class CustomEvent:
    """Whatever a user's own node or tool wrote to the stream."""

    data: Any


@dataclass(frozen=True)
class Finished:
    """The last event. The thread is unlocked by then."""

    outcome: Outcome


Announced = Retrying | Summarising | Drafting | Redrafting | CustomEvent
Event = Started | MessageDelta | StepFinished | StateChanged | Announced | Finished


def announced_event(data: Any) -> Announced:
    """Read an item of the `custom` stream. Steps announce plain dicts, since any client of LangGraph may read them."""
    match data:
        case {"type": "retry", "model": model, "fault": fault, "seconds": seconds}:
            return Retrying(model, fault, seconds)
        case {"type": "draft", "section": section, "at": at, "text": text}:
            return Drafting(section, at, text)
        case {"type": "summarising", "done": is_done}:
            return Summarising(is_done)
        case {"type": "redraft", "section": section, "try": attempt, "written": written, "wanted": wanted}:
            return Redrafting(section, attempt, written, wanted)
    return CustomEvent(data)
