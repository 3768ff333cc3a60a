"""What the steps of one run share: why it stops, what it has used, and whether it is still wanted."""

import secrets
import threading
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from langchain_core.exceptions import ExpectedCancellation
from langchain_core.runnables import RunnableConfig
from langgraph.types import Interrupt, PregelTask
from typing_extensions import TypedDict

from unfray.sync_bridge import is_blocking, sleep
from unfray.upstream import CONFIG_KEY_RUNTIME

# In a run's `configurable`
RUN = "__unfray_run"
RUN_OPTIONS = "__unfray_run_options"  # for the agent that was called, and not for those in its tools
ON_USAGE = "__unfray_on_usage"  # it is given the model's name and the `usage_metadata` of each call, and must not block


class StopReason(StrEnum):
    DONE = "done"
    LENGTH = "length"
    CONTENT_FILTER = "content_filter"
    INCOMPLETE = "incomplete"
    EMPTY_REPLY = "empty_reply"
    INVALID_FORMAT = "invalid_format"
    MAX_STEPS = "max_steps"
    MAX_TOKENS = "max_tokens"
    LOOP = "loop"
    PAUSED = "paused"
    REJECTED = "rejected"
    CANCELLED = "cancelled"
    ERROR = "error"
    TASK_DONE = "task_done"
    MAX_ROUNDS = "max_rounds"
    ROLE_FLIP = "role_flip"
    ECHO = "echo"
    EMPTY_PROMISE = "empty_promise"
    NO_INSTRUCTION = "no_instruction"


class Usage(TypedDict):
    input_tokens: int
    output_tokens: int
    total_tokens: int
    calls: int


def total(*parts: Mapping[str, Any] | None) -> Usage:
    """The sum of usages. A message's `usage_metadata` counts as one call."""
    given = [part for part in parts if part]
    read, written = (sum(part.get(name) or 0 for part in given) for name in ("input_tokens", "output_tokens"))
    calls = sum(part.get("calls", 1) for part in given)
    return Usage(input_tokens=read, output_tokens=written, total_tokens=read + written, calls=calls)


class Cancelled(ExpectedCancellation):
    """Ends a step of a sync run whose caller has gone."""


class NodeUpdate(NamedTuple):
    node: str
    values: dict[str, Any]


class Afterwards(Protocol):
    """Work for after a finished turn."""

    async def is_due(self) -> bool:
        """Without reading the thread, which costs much where its state holds every message."""

    async def run(self, state: Any, transcript: Any) -> dict[str, Any]:
        """Gives an update for the next run."""


@dataclass(eq=False)
class Run:
    outer: "Run | None" = None  # the run, or the tool call, that it is a part of and stops with
    fields: Collection[str] = ()  # those of its graph's state
    cancelled: threading.Event = field(default_factory=threading.Event)
    namespace: str = ""  # of a subgraph, once one of its steps has learnt it
    paused: bool = False
    has_audience: bool = False  # someone reads what its steps announce
    has_claimed_thread: bool = False  # for its user
    unwritten: dict[str, Any] = field(default_factory=dict)  # what a node that pauses would have the result show
    salvage: NodeUpdate | None = None  # what a step that failed leaves to be saved
    afterwards: Afterwards | None = None
    last_result: tuple[str | None, Any] = (None, None)  # the task that returned last, and its update

    def check(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled
        if self.outer:
            self.outer.check()

    async def pause(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.check()
            await sleep(min(left, 0.05) if is_blocking() else left)


def new_thread_id() -> str:
    return secrets.token_hex(8)


def config_for(thread_id: str, **more: Any) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, **more}}


def open_pauses(tasks: Iterable[PregelTask]) -> list[Interrupt]:
    """Those that still await an answer. A task that was answered and has finished keeps its own."""
    return [pause for task in tasks if not task.result for pause in task.interrupts]


def announce(config: RunnableConfig, event: Mapping[str, Any]) -> None:
    """Write to the run's `custom` stream, if this is a graph's run."""
    if runtime := config.get("configurable", {}).get(CONFIG_KEY_RUNTIME):
        runtime.stream_writer(event)


def unannounced(config: RunnableConfig) -> RunnableConfig:
    """For work that goes on after the graph's stream has ended."""
    runtime = config["configurable"][CONFIG_KEY_RUNTIME].override(stream_writer=lambda _: None)
    return {**config, "configurable": config["configurable"] | {CONFIG_KEY_RUNTIME: runtime}}


def checkpoint_of(config: RunnableConfig) -> tuple[str, str]:
    """The namespace of a node's graph, which is empty at the top level, and the checkpoint that its step follows."""
    return next(reversed(config.get("configurable", {}).get("checkpoint_map", {}).items()), ("", ""))


def run_of(config: RunnableConfig) -> Run:
    found: Run | None = config.get("configurable", {}).get(RUN)
    return found or Run()
