"""One thread, as the commands drive it: a run goes to its end, stopping to ask the person."""

import asyncio
import sys
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, Interrupt

from unfray.cli import build
from unfray.cli.decisions import decide, question_type
from unfray.cli.flags import AgentFlags, MemoryFlags, ModelFlags, StoreFlags
from unfray.cli.screen import Screen
from unfray.errors import ConfigError, Fault
from unfray.graphs import ThreadGraph
from unfray.runs import StopReason, config_for, open_pauses
from unfray.store import ThreadStore
from unfray.text import harmless

ENDINGS = {
    StopReason.LENGTH: "The answer was cut off at the longest reply allowed. Raise --max-tokens.",
    StopReason.CONTENT_FILTER: "The provider's content filter cut the answer off.",
    StopReason.INCOMPLETE: "The answer may be incomplete: the provider did not say that it was finished.",
    StopReason.EMPTY_REPLY: "The model gave no answer. If it spends its tokens on reasoning, raise --max-tokens.",
    StopReason.MAX_STEPS: "The turn reached its cap on tool rounds. Raise --max-steps.",
    StopReason.LOOP: "The model kept repeating a tool call, and was stopped.",
}
_RETRY_CAUSES = {
    Fault.CONNECTION: "cannot be reached",
    Fault.RATE_LIMIT: "is rate-limited",
    Fault.TIMEOUT: "did not answer in time",
}


@dataclass
class Session:
    graph: ThreadGraph
    store: ThreadStore
    thread: str
    tools: Collection[str] | None = None  # if they are known, a call of any other cannot be decided on
    asks: bool = True  # whether a pause is put to the person at the terminal

    @classmethod
    def of_agent(
        cls, thread: str | None, agent: AgentFlags, memory: MemoryFlags, model: ModelFlags, store: StoreFlags
    ) -> "Session":
        threads, tools = build.open_store(store), build.tools_of(agent)
        return cls(build.open_agent(agent, tools, memory, model, threads), threads, thread or build.new_thread(), tools)

    @property
    def config(self) -> RunnableConfig:
        return config_for(self.thread)

    def is_unfinished(self) -> bool:
        return bool(self.graph.get_state(self.config).tasks)

    def run(self, given: Any, screen: Screen | None, *, yes: bool = False) -> dict[str, Any]:
        """Send input, or with None go on with an unfinished run. Gives the state, and `waiting` if it is paused."""
        waiting: Sequence[Interrupt] = [] if given else self._waiting()
        while True:
            if waiting:
                if not (yes or (self.asks and sys.stdin.isatty())):
                    break
                given = Command(resume={each.id: "approve" if yes else decide(each.value) for each in waiting})
            with screen or nullcontext():
                asyncio.run(self._stream(given, screen))  # async, so that Ctrl-C need not wait for the model
            if not (waiting := self._waiting()):
                break
        return {**self.graph.get_state(self.config).values, "waiting": [each.value for each in waiting]}

    async def _stream(self, given: Any, screen: Screen | None) -> None:
        modes = screen.modes if screen else ("values",)
        async for mode, data in self.graph.astream(given, self.config, stream_mode=list({*modes, "custom"})):
            if mode == "custom":
                _tell_of_retry(data)
            if screen and (mode != "custom" or "custom" in modes):
                screen.take(mode, data)

    def _waiting(self) -> list[Interrupt]:
        waiting = open_pauses(self.graph.get_state(self.config).tasks)
        for each in waiting:
            if (
                question_type(each.value) == "approval"
                and self.tools is not None
                and each.value["tool"] not in self.tools
            ):
                raise ConfigError(
                    f"Thread {self.thread} waits to run {each.value['tool']}. Give the same tools as before to "
                    "decide on it, or send a new message to drop it."
                )
        return waiting


def _tell_of_retry(event: Any) -> None:
    """Without a terminal only of a rate limit, whose waits are long. Any other failure stays one line."""
    is_retry = isinstance(event, dict) and event.get("type") == "retry"
    if is_retry and (sys.stderr.isatty() or event["fault"] == Fault.RATE_LIMIT):
        cause = _RETRY_CAUSES.get(event["fault"], "failed")
        print(harmless(f"{event['model']} {cause}. Trying again in {event['seconds']:g} s."), file=sys.stderr)
