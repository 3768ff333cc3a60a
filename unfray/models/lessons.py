"""What refusals teach about a model. A lesson is kept only once a request has passed with it, and then expires."""

import time
from dataclasses import dataclass
from enum import Enum
from math import inf
from typing import TypeAlias

from unfray.forks import ForkSafeLock

LIFETIME = 3600.0  # seconds
DOCUMENT = "document"  # the kind of an attached file that was read as text


class Quirk(Enum):
    """A demand that some servers make of every request."""

    ONLY_STREAMS = "answers only as a stream"
    NO_STREAMS = "does not stream"
    NO_RESPONSES_API = "is not served by the Responses API here, so chat completions are used"
    COMPLETION_TOKENS = "wants max_completion_tokens in place of max_tokens"
    NO_EFFORT = "takes tools only without reasoning"
    NEEDS_REASONING = "wants reasoning_content on each of its messages"
    NEEDS_SIGNATURE = "wants a thought signature on each of its calls"
    NO_REASONING = "does not take its reasoning back"
    NO_SYSTEM = "takes no system message"
    NO_TOOLS = "takes no tools, so they are described in the prompt"
    BOUND_REASONING = "takes its reasoning back only after the same system message, tools and messages"
    INLINE_REASONING = "wants its <think> tags back in the text"
    NO_REASONING_FIELDS = "takes no reasoning_content"
    SHORT_IDS = "wants call ids of nine letters and digits"
    NAMED_IDS = "wants call ids that hold the tool's name"
    NO_USER_AFTER_TOOL = "takes no user message straight after a tool's result"
    TYPED_ITEMS = "wants a type for the items of every array"
    AUDIO_AS_URL = "wants audio as a data URL"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class OmitField:
    name: str

    def __str__(self) -> str:
        return f"refuses the field {self.name}, which is left out"


@dataclass(frozen=True)
class OmitSchema:
    key: int  # of this one schema; the server may take others

    def __str__(self) -> str:
        return "refuses a response schema, which is given in the prompt alone"


@dataclass(frozen=True)
class OmitMedia:
    kind: str
    keys: frozenset[int]

    def __str__(self) -> str:
        if self.kind == DOCUMENT:
            return "cannot take a PDF, which is sent as its text"
        return f"cannot take an earlier attachment ({self.kind}), which is left out"


@dataclass(frozen=True)
class Window:
    """A context window that the server stated."""

    tokens: int

    def __str__(self) -> str:
        return f"has a context window of {self.tokens:,} tokens"


@dataclass(frozen=True)
class SizeLimit:
    """A size of request that passes, where the server refuses larger ones and states no window."""

    tokens: int

    def __str__(self) -> str:
        return f"refuses large requests, so they are kept within {self.tokens:,} tokens"


@dataclass(frozen=True)
class AnswerLimit:
    tokens: int

    def __str__(self) -> str:
        return f"writes at most {self.tokens:,} tokens at once"


Lesson: TypeAlias = Quirk | OmitField | OmitSchema | OmitMedia | Window | SizeLimit | AnswerLimit


def holds_for_all_agents(lesson: Lesson) -> bool:
    """False for a lesson that one agent's own tools or messages may have caused, and that would harm another."""
    return not isinstance(lesson, SizeLimit) and lesson not in (Quirk.NO_TOOLS, Quirk.NO_REASONING)


class Lessons:
    """The lessons that have not yet expired. Threads may share them."""

    def __init__(self) -> None:
        self._expiries: dict[Lesson, float] = {}
        self._current: tuple[Lesson, ...] = ()
        self._next_expiry = inf
        self._lock = ForkSafeLock()

    def add(self, lesson: Lesson) -> None:
        self._update({lesson: time.monotonic() + LIFETIME})

    def current(self) -> tuple[Lesson, ...]:
        if self._current and self._next_expiry <= time.monotonic():
            self._update({})
        return self._current

    def _update(self, added: dict[Lesson, float]) -> None:
        with self._lock:
            now = time.monotonic()
            self._expiries = {lesson: expiry for lesson, expiry in (self._expiries | added).items() if expiry > now}
            self._next_expiry = min(self._expiries.values(), default=inf)
            self._current = tuple(self._expiries)
