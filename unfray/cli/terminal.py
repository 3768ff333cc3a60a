"""A run in the terminal: it is shown on a screen, and its pauses are put to the person."""

import asyncio
import sys
from collections.abc import Collection
from contextlib import aclosing, nullcontext
from dataclasses import asdict, dataclass, field
from typing import Any

from unfray.cli import build
from unfray.cli.flags import AgentFlags, MemoryFlags, ModelFlags, StoreFlags, UserFlags
from unfray.cli.questions import ask_person
from unfray.cli.screen import Screen
from unfray.errors import ConfigError, Fault
from unfray.graphs import ThreadGraph
from unfray.runs import StopReason
from unfray.runtime.asking import question_of
from unfray.runtime.events import Finished, Retrying
from unfray.runtime.outcome import Outcome
from unfray.runtime.runner import Resume, Runner
from unfray.store import ThreadStore
from unfray.sync_bridge import run_sync
from unfray.text import harmless

ENDINGS: dict[StopReason | None, str] = {
    StopReason.LENGTH: "The answer was cut off at the longest reply allowed. Raise --max-tokens.",
    StopReason.CONTENT_FILTER: "The provider's content filter cut the answer off.",
    StopReason.INCOMPLETE: "The answer may be incomplete: the provider did not say that it was finished.",
    StopReason.EMPTY_REPLY: "The model gave no answer. If it spends its tokens on reasoning, raise --max-tokens.",
    StopReason.MAX_STEPS: "The turn reached its cap on tool rounds. Raise --max-steps.",
    StopReason.LOOP: "The model kept repeating a tool call, and was stopped.",
}
_RETRY_CAUSES: dict[str, str] = {
    Fault.CONNECTION: "cannot be reached",
    Fault.RATE_LIMIT: "is rate-limited",
    Fault.TIMEOUT: "did not answer in time",
}


@dataclass
class Terminal:
    graph: ThreadGraph
    store: ThreadStore
    thread_id: str
    tools: Collection[str] | None = None  # if they are known, a call of any other cannot be decided on
    asks: bool = True  # whether a pause is put to the person
    who: UserFlags = field(default_factory=UserFlags)

    @classmethod
    def for_agent(
        cls,
        thread_id: str | None,
        agent: AgentFlags,
        memory: MemoryFlags,
        model: ModelFlags,
        store: StoreFlags,
        who: UserFlags,
    ) -> "Terminal":
        if who.temporary and who.user_id is None:
            raise ConfigError("--temporary keeps a thread apart from a user's memory, so it needs --user-id.")
        thread_id = thread_id or build.new_thread()
        threads, tools = build.open_for(store, who.user_id, thread_id), build.tools_of(agent)
        graph = build.open_agent(agent, tools, memory, model, threads, "thread" if who.user_id is None else "user")
        return cls(graph, threads, thread_id, tools, who=who)

    @property
    def runner(self) -> Runner:
        user = {} if self.who.user_id is None else asdict(self.who)
        return Runner(self.graph, self.thread_id, {"configurable": user}, all_fields=True)

    def status(self) -> Outcome:
        return run_sync(self.runner.status())

    def run(self, given: Any, screen: Screen | None, *, yes: bool = False) -> Outcome:
        """Send input, or with None go on with an unfinished run. Pauses are left only if nobody can be asked."""
        outcome = self._checked_status() if given is None else None
        if not (outcome and outcome.pauses):
            outcome = self._show(given, screen)
        while outcome.pauses and (yes or (self.asks and sys.stdin.isatty())):
            answers = {pause.id: "approve" if yes else ask_person(pause) for pause in outcome.pauses}
            outcome = self._show(Resume(answers), screen)
        return outcome

    def _show(self, given: Any, screen: Screen | None) -> Outcome:
        with screen or nullcontext():
            outcome = asyncio.run(self._follow(given, screen))  # async, so that Ctrl-C need not wait for the model
        # Only the saved state has the results of the tools that ran beside a paused one.
        return self._checked_status() if outcome.pauses else outcome

    async def _follow(self, given: Any, screen: Screen | None) -> Outcome:
        async with aclosing(self.runner.events(given, messages=bool(screen and screen.shows_messages))) as events:
            async for event in events:
                match event:
                    case Finished(outcome):
                        pass
                    case Retrying():
                        _tell_of_retry(event)
                    case _ if screen:
                        screen.on_event(event)
        return outcome

    def _checked_status(self) -> Outcome:
        status = self.status()
        for question in filter(None, map(question_of, status.pauses)):
            if question["type"] == "approval" and self.tools is not None and question["tool"] not in self.tools:
                raise ConfigError(
                    f"Thread {self.thread_id} waits to run {question['tool']}. Give the same tools as before to "
                    "decide on it, or send a new message to drop it."
                )
        return status


def _tell_of_retry(retry: Retrying) -> None:
    """Without a terminal only of a rate limit, whose waits are long. Any other failure stays one line."""
    if sys.stderr.isatty() or retry.fault == Fault.RATE_LIMIT:
        cause = _RETRY_CAUSES.get(retry.fault, "failed")
        print(harmless(f"{retry.model} {cause}. Trying again in {retry.seconds:g} s."), file=sys.stderr)
