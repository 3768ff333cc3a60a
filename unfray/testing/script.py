"""What a fake model is to say."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage

from unfray.forks import ForkSafeLock
from unfray.messages.convert import raw_arguments
from unfray.messages.marks import calls_of, text_of
from unfray.models.trials import PROBE


def call(name: str, /, **args: Any) -> "Reply":
    """A reply that calls one tool. Add replies together for several calls at once."""
    return Reply(calls=[{"name": name, "args": args}])


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[Mapping[str, Any]] = ()
    """Each has `name` and `args`, and perhaps `id` or `extra_content`. A string of arguments is sent as it is."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of the message, such as `reasoning_content`."""
    finish: str | None = None
    delay: float = 0
    """Seconds before each chunk."""

    def __add__(self, other: "Reply") -> "Reply":
        return Reply(self.text + other.text, [*self.calls, *other.calls], {**self.fields, **other.fields})

    @property
    def finish_reason(self) -> str:
        return self.finish or ("tool_calls" if self.calls else "stop")


@dataclass(frozen=True)
class Failure:
    """An HTTP error. A text is put into OpenAI's envelope; any other body is sent as it is."""

    status: int
    body: Any = "The request failed."
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Raw:
    """A body, or a stream's events, exactly as given. A `broken` stream drops its connection at the end."""

    body: Any = None
    events: Sequence[Any] = ()
    broken: bool = False


class ScriptedReplies:
    """Steps in order, or one function for every request. A step may itself be a function of the request.

    A list of steps does not foresee the trials that follow a refusal, so each of those gets the last step again.
    """

    def __init__(self, steps: Iterable[Any] | Callable[[Any], Any]) -> None:
        if isinstance(steps, str):
            steps = [steps]
        self._always = steps if callable(steps) else None
        self.left = deque(() if callable(steps) else steps)
        self._last: Any = None
        self._lock = ForkSafeLock()

    def is_unforeseen(self, last_message: Any) -> bool:
        return not self._always and self._last is not None and PROBE in str(last_message)

    def next(self, request: Any, *, again: bool = False) -> Any:
        with self._lock:
            if not again:
                self._last = self._always or (self.left.popleft() if self.left else _exhausted)
            step = self._last
        step = step(request) if callable(step) else step
        if isinstance(step, AIMessage):
            calls = [{**each, "args": raw_arguments(each)} for each in calls_of(step)]
            return Reply(text_of(step), calls, step.additional_kwargs, step.response_metadata.get("finish_reason"))
        return Reply(step) if isinstance(step, str) else step


def _exhausted(_: Any) -> None:
    raise AssertionError("The model was called, but its script has no step left.")
