"""From a client's history to a run: on which thread, and with which input."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import takewhile

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.types import Interrupt

from unfray.graphs import ThreadGraph
from unfray.messages.marks import text_of
from unfray.runs import new_thread_id
from unfray.runtime.checkpointers import thread_of
from unfray.runtime.resent import turn_at
from unfray.runtime.runner import Resume, Runner
from unfray.runtime.thread import is_unfinished
from unfray.server.chat.comparing import Comparison, compare
from unfray.server.chat.errors import BadRequest
from unfray.server.chat.matching import Matcher
from unfray.server.chat.pauses import (
    answers_for,
    client_call_in,
    is_bare_decision,
    reference_in,
    reference_to,
    without_pauses,
)
from unfray.server.identity import Identity
from unfray.store import ThreadStore
from unfray.sync_bridge import run_sync


@dataclass
class Plan:
    thread_id: str  # as the client knows it
    input: list[BaseMessage] | Resume
    prompts: list[BaseMessage] = field(default_factory=list)  # of the history, but for this request alone
    awaited_tools: set[str] = field(default_factory=set)  # the client's, of which the thread has open calls
    is_fork: bool = False


@dataclass
class Planner:
    """For one request, whose `history` has no system messages. Every method blocks."""

    graph: ThreadGraph
    store: ThreadStore
    identity: Identity
    history: list[BaseMessage]
    is_retry: bool = False  # the client says that it has sent this before

    def __post_init__(self) -> None:
        self._matcher = Matcher(self.store, self.identity.prefix)
        self.history = self._matcher.without_opening_decision(self.history)

    def without_thread(self) -> Plan:
        """A difference before the last answer forks, and leaves the old thread as it is."""
        if not (found := self._matcher.find(self.history)):
            return Plan(new_thread_id(), self.history)
        if plan := self._answer_to_pause(found, may_fork=True):
            return plan
        if not found.needs_fork:
            return self._plan(found, found.history)
        return self._fork(found, found.history, found.alignment.keep)

    def on_thread(self, thread_id: str, *, sends_whole_history: bool, is_streamed: bool) -> Plan | None:
        """A difference starts a branch within the thread. None if the request is not to be recorded."""
        found = compare(self.store, self.identity.stored(thread_id), without_pauses(self.history))
        if not found.last_turn:
            return Plan(thread_id, self.history)
        asked_at, asked = next(iter(found.last_turn.items()))
        is_lone = [message.type for message in self.history] == ["human"]
        if is_lone and (asked_at == 0 or found.is_unanswered) and found.repeats_last_question(self.history):
            return self._plan(found, [self.history[0].model_copy(update={"id": asked.id})])
        if plan := self._answer_to_pause(found, may_be_lone=not sends_whole_history):
            return plan
        if sends_whole_history and not found.alignment.matched and (turns := self.store.info(found.thread_id).turns):
            if is_lone and turns > 1 and not is_streamed:  # more likely a task of the client's than a new beginning
                return None
            self.store.rewind(found.thread_id, turns)  # the first question was edited, or is asked again
        return self._plan(found, found.history)

    def _answer_to_pause(self, found: Comparison, *, may_be_lone: bool = False, may_fork: bool = False) -> Plan | None:
        *earlier, last = self.history
        pauses, seen = self._pauses(found.thread_id), reference_in(earlier[-1]) if earlier else None
        awaited = {call["id"]: (pause.id, call["tool"]) for pause in pauses if (call := client_call_in(pause))}
        waiting = reference_to(pauses)
        given: list[BaseMessage] | Resume | None = None
        if last.type == "human" and seen:
            if seen != waiting:
                return self._after_late_answer(found, seen, may_fork=may_fork)
            given = Resume(answers_for(pauses, text_of(last)))
        elif last.type == "human" and may_be_lone and not earlier and waiting and not awaited:
            is_answer = not self.is_retry and self._matcher.was_shown(found.thread_id, waiting)
            given = Resume(answers_for(pauses, text_of(last)) if is_answer else None)
        elif any(message.type == "tool" for message in self._unanswered):
            given = self._with_results(found, {call_id: pause_id for call_id, (pause_id, _) in awaited.items()})
        elif pauses and found.asks_nothing_new:
            given = Resume()  # the request has come again, and so it is asked the same
        if given is None:
            return None
        plan = self._plan(found, given)
        plan.awaited_tools = {name for _, name in awaited.values()} if isinstance(given, Resume) else set()
        return plan

    @property
    def _unanswered(self) -> list[BaseMessage]:
        return list(takewhile(lambda message: message.type != "ai", reversed(self.history)))[::-1]

    def _with_results(self, found: Comparison, awaited: Mapping[str, str]) -> list[BaseMessage] | Resume | None:
        """The client knows only its own tools, so its copy of the turn must not take the place of ours."""
        results = {m.tool_call_id: m.content for m in self._unanswered if isinstance(m, ToolMessage)}
        has_more = len(results) < len(self._unanswered)
        if awaited.keys() & results.keys():
            if missing := sorted(awaited.keys() - results.keys()):
                raise BadRequest("messages", f"Each tool call needs its result, and {missing[0]} has none.")
            answers = {pause_id: {"result": results[call_id]} for call_id, pause_id in awaited.items()}
            return self._unanswered if has_more else Resume(answers)
        turn = list(found.last_turn.values())
        held = [
            at for at, m in enumerate(turn) if isinstance(m, ToolMessage) and results.get(m.tool_call_id) == m.content
        ]
        if has_more or len(held) < len(results):  # else they have come again, to regenerate what followed them
            return None
        return [*turn[: held[-1]], *takewhile(lambda message: message.type == "tool", turn[held[-1] :])]

    def _after_late_answer(self, found: Comparison, reference: str, *, may_fork: bool) -> Plan:
        """The pause is over, and no tool may run twice. A decision that comes again regenerates its turn's answer."""
        at, decision = self._matcher.position_of_pause(found.thread_id, reference), self.history[-1]
        turn = {} if at is None else turn_at(found.transcript, at)
        results = {place: text_of(message) for place, message in turn.items() if message.type == "tool"}
        was_reason = any(text_of(decision).strip() in result for result in results.values())
        if not (results and (was_reason or is_bare_decision(decision))):
            return self._plan(found, [decision])
        given = [message for place, message in turn.items() if place <= max(results)]
        is_earlier = max(turn) < min(found.last_turn)
        return self._fork(found, given, max(results) + 1) if may_fork and is_earlier else self._plan(found, given)

    def _fork(self, found: Comparison, given: list[BaseMessage], at: int) -> Plan:
        plan = Plan(new_thread_id(), given, found.injected, is_fork=True)
        self.store.fork(found.thread_id, self.identity.stored(plan.thread_id), at)
        return plan

    def _pauses(self, stored_id: str) -> list[Interrupt]:
        if not is_unfinished(run_sync(thread_of(self.store, stored_id).checkpoint())):
            return []
        return run_sync(Runner(self.graph, stored_id).status()).pauses

    def _plan(self, found: Comparison, given: list[BaseMessage] | Resume) -> Plan:
        return Plan(self.identity.shown(found.thread_id), given, found.injected)
