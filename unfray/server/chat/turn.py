"""One request of a chat client, from its messages to its completion."""

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.messages import BaseMessage, SystemMessage
from starlette.datastructures import Headers

from unfray.graphs import ThreadGraph, compile_graph
from unfray.kinds import AGENT
from unfray.messages.marks import text_of
from unfray.nodes.run_options import RunOptions
from unfray.runs import RUN_OPTIONS, new_thread_id
from unfray.runtime.graph import kind_of_graph
from unfray.runtime.runner import Resume
from unfray.server.chat.completion import Completion, Delta
from unfray.server.chat.errors import BadRequest
from unfray.server.chat.housekeeping import is_housekeeping
from unfray.server.chat.matching import Matcher
from unfray.server.chat.planning import Plan, Planner
from unfray.server.chat.request import ChatRequest
from unfray.server.identity import checked_thread_id, header_text
from unfray.server.route_class import caller
from unfray.server.served import ServedGraph
from unfray.store import ThreadStore
from unfray.sync_bridge import offload, shielded

THREAD_HEADER = "X-Thread-Id"

_OPEN_WEBUI_HEADER = "X-OpenWebUI-Chat-Id"
_TEMPORARY_CHATS = ("temporary:", "local:")  # how Open WebUI's ids of them begin
_SYSTEM_ID = "client-system-prompt"


@dataclass
class ChatTurn:
    served: ServedGraph
    request: ChatRequest
    messages: list[BaseMessage]
    headers: Headers

    def __post_init__(self) -> None:
        self.thread_id: str | None = None  # once it is known. A client's housekeeping has none
        self._store = cast(ThreadStore, self.served.graph.checkpointer)
        self._is_agent = kind_of_graph(self.served.graph) is AGENT
        self._system = [message for message in self.messages if message.type == "system"]
        self._history = [message for message in self.messages if message.type != "system"]
        if not any(message.content for message in self._history) and not self._history[1:]:
            raise BadRequest("messages", "messages needs a user's message that is not empty.")
        if not self._is_agent and (self.request.tools or self.request.wants_json):
            raise BadRequest("model", "This graph is not an unfray agent, so it takes no tools or response_format.")
        questions = [text_of(message) for message in self._history if message.type == "human"]
        self.completion = Completion(self.request.model, "\n".join(questions[-3:]), wants_json=self.request.wants_json)

    async def run(self, on_delta: Callable[[Delta], object]) -> None:
        options = await offload(self.request.run_options, self._system)
        if not (plan := await offload(self._plan, options.system_prompt)):
            await self._run_unrecorded(options, on_delta)
            return
        self.thread_id = plan.thread_id
        options.system_prompt = "\n\n".join(filter(None, [options.system_prompt, *map(text_of, plan.prompts)]))
        options.client_tool_names = {*options.client_tool_names, *plan.awaited_tools}
        is_temporary = self.headers.get(_OPEN_WEBUI_HEADER, "").startswith(_TEMPORARY_CHATS)
        await self._drive(plan, options, on_delta, temporary=is_temporary)

    def _plan(self, system_prompt: str) -> Plan | None:
        """None for a client's housekeeping."""
        is_streamed, is_named = bool(self.request.stream), bool(self.headers.get(THREAD_HEADER))
        about = (self._store, caller().prefix, system_prompt, self._history)
        if is_housekeeping(*about, is_streamed=is_streamed, may_be_lone=is_named):
            return None
        is_retry = self.headers.get("x-stainless-retry-count", "0") != "0"  # as OpenAI's clients say it
        planner = Planner(self.served.graph, self._store, caller(), self._history, is_retry)
        if not (named := self.headers.get(THREAD_HEADER) or self.headers.get(_OPEN_WEBUI_HEADER)):
            return planner.without_thread()
        thread_id = checked_thread_id(header_text(named))
        return planner.on_thread(thread_id, sends_whole_history=not is_named, is_streamed=is_streamed)

    def _note(self, plan: Plan) -> None:
        """Before the response ends, since the client's next request may come at once, and to another replica."""
        matcher, stored_id = Matcher(self._store, caller().prefix), caller().stored(plan.thread_id)
        answer = self.completion.message()
        if answer.content or answer.tool_calls:
            matcher.note_answer(stored_id, self._history, answer, is_whole=self.completion.is_whole)
        if plan.is_fork:
            matcher.note_fork(stored_id, self._history, str(answer.id))

    async def _run_unrecorded(self, options: RunOptions, on_delta: Callable[[Delta], object]) -> None:
        """The agent answers, so its middleware and caps hold. It has no tools, and its store is thrown away."""
        options.runs_own_tools = options.offers_own_tools = False
        with await offload(ThreadStore, ":memory:") as scratch:
            graph = compile_graph(self.served.graph.copy({"checkpointer": scratch}))
            await self._drive(Plan(new_thread_id(), self._history), options, on_delta, in_place=graph, temporary=True)

    async def _drive(
        self,
        plan: Plan,
        options: RunOptions,
        on_delta: Callable[[Delta], object],
        *,
        in_place: ThreadGraph | None = None,
        temporary: bool,
    ) -> None:
        given: Any = plan.input
        if not isinstance(given, Resume):
            # Another's graph reads no options. There, the prompt is one message, which each request replaces.
            has_prompt = options.system_prompt and not self._is_agent
            given = {"messages": [SystemMessage(options.system_prompt, id=_SYSTEM_ID), *given] if has_prompt else given}
        configurable: dict[str, Any] = {RUN_OPTIONS: options} | ({"temporary": True} if temporary else {})
        streams = bool(self.request.stream) and self._is_agent and not self.request.wants_json
        async with self.served.admitted(plan.thread_id, in_place=in_place, **configurable) as (runner, meter):
            try:
                async with aclosing(runner.events(given, messages=streams)) as events:
                    async for event in events:
                        for delta in self.completion.deltas(event):
                            on_delta(delta)
            finally:
                if not in_place:
                    await shielded(offload(self._note, plan))
        self.completion.usage = meter.total
