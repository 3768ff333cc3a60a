"""Watching over one tool call: its time, the model calls that it makes, and the agents that it runs."""

import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs

from unfray.runs import RUN, RUN_OPTIONS, Run, Usage, total


class DefaultTimeout(float):
    """A time limit that nobody chose. It guards against a tool that hangs, and not against a sub-agent at work."""


DEFAULT_TIMEOUT = DefaultTimeout(60)

_current: ContextVar["ToolWatch | None"] = ContextVar("unfray_tool_watch", default=None)


class ToolWatch(BaseCallbackHandler):
    run_inline = raise_error = True

    def __init__(self, outer: Run, seconds: float | None, used_before: Usage) -> None:
        self.run = Run(outer, outer.fields)  # cancelled once nobody waits for the tool
        self.usage = used_before
        self._seconds = seconds or math.inf
        self._since = time.monotonic()
        self._sub_agents: list[Run] = []

    def config_for_tool(self, config: RunnableConfig) -> RunnableConfig:
        return merge_configs(config, {"callbacks": [self], "configurable": {RUN: self.run, RUN_OPTIONS: None}})

    @contextmanager
    def watching(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextmanager
    def hosting(self, sub_agent: Run) -> Iterator[None]:
        """The sub-agent stops with the tool. While it runs, its own limits stand in for the default timeout."""
        sub_agent.outer = sub_agent.outer or self.run
        self._sub_agents.append(sub_agent)
        try:
            yield
        finally:
            self._note_progress()
            self._sub_agents.remove(sub_agent)

    def seconds_left(self) -> float:
        if self._sub_agents and isinstance(self._seconds, DefaultTimeout):
            return self._seconds
        return self._since + self._seconds - time.monotonic()

    def on_chain_start(self, *_: Any, tags: list[str] | None = None, **__: Any) -> None:
        """Any LangGraph graph that the tool runs gets more time with each step, and none once it is given up."""
        if any(tag.startswith("graph:step:") for tag in tags or ()):
            self.run.check()
            self._note_progress()

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        replies = (getattr(batch[0], "message", None) for batch in response.generations if batch)
        self.usage = total(self.usage, *(getattr(reply, "usage_metadata", None) for reply in replies))

    def _note_progress(self) -> None:
        if isinstance(self._seconds, DefaultTimeout):
            self._since = time.monotonic()


@asynccontextmanager
async def as_sub_agent(run: Run) -> AsyncIterator[None]:
    """If a tool has started this run, its watch is told."""
    watch = _current.get()
    with watch.hosting(run) if watch else nullcontext():
        yield
