"""`MemoryMiddleware`: the work of `unfray.memory.step`, behind LangChain's hooks."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import SystemMessage
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.runtime import Runtime
from langgraph.types import Command

from unfray.cache import LRUCache
from unfray.errors import ConfigError
from unfray.memory import Memory
from unfray.memory.options import page_of
from unfray.memory.state import MemoryState, has_read_on
from unfray.memory.step import MemoryStep
from unfray.memory.transcript import Transcript
from unfray.memory.view import View
from unfray.memory.viewing import Preamble, build_view, with_recalled
from unfray.messages.marks import text_of
from unfray.middleware.conversation import Conversation
from unfray.middleware.dating import dating_update
from unfray.middleware.sending import send_fitted
from unfray.middleware.state import State, memory_in, update_for
from unfray.middleware.tools import format_schemas, langchain_tool, schemas_of, with_own_names
from unfray.middleware.transcript import transcript_of
from unfray.models.call import Caller
from unfray.models.endpoint import Endpoint, Models, Request
from unfray.models.lessons import Quirk
from unfray.models.tokens import TokenEstimator
from unfray.nodes.viewing import in_blocks
from unfray.runs import Run, checkpoint_of
from unfray.runtime.nesting import earlier_memory, keep_memory
from unfray.runtime.ownership import claim_thread
from unfray.sync_bridge import call_sync_or_async, run_sync
from unfray.tools.history import history_tools


class MemoryMiddleware(AgentMiddleware[State, Any, Any]):
    """Gives the model a legal request that fits, with a summary, recall and the history tools."""

    state_schema = State

    def __init__(self, memory: Memory | None = None) -> None:
        if not isinstance(memory, Memory | None):
            raise ConfigError(f"MemoryMiddleware takes a Memory, not a {type(memory).__name__}.")
        self.memory = memory or Memory()
        self._steps: LRUCache[MemoryStep] = LRUCache(16)  # by model, which a middleware may choose for each call
        self._page = 1000, TokenEstimator()  # until a model is known
        history = history_tools(_transcript_for_tools, lambda: self._page, self.memory.scope == "user")
        self.tools = list(map(langchain_tool, history))

    @property
    def name(self) -> str:
        """deepagents replaces its own middleware of the same name. Its MemoryMiddleware has another job, and stays."""
        return "SummarizationMiddleware"

    def before_agent(self, state: State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        return dating_update(state["messages"], get_config())

    async def abefore_agent(self, state: State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        return dating_update(state["messages"], get_config())

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        return run_sync(self._answer(request, handler))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ExtendedModelResponse[Any]:
        return await self._answer(request, handler)

    async def _answer(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> ExtendedModelResponse[Any]:
        config, conversation = get_config(), Conversation(request.state["messages"], request.messages)
        step, endpoint = await self._step_for(request.model)
        self._page = page_of(self.memory, endpoint)
        state = cast(MemoryState, memory_in(request.state) | {"messages": conversation.record, "messages_offset": 0})
        view = conversation.shown(await _remember(step, state, self._preamble(request, endpoint), config))

        async def send(fitted: Request) -> ModelResponse[Any]:
            return cast(
                ModelResponse[Any], await call_sync_or_async(handler, handler, self._overridden(request, fitted))
            )

        response = await send_fitted(send, view.request, endpoint, config)
        if not any(getattr(message, "tool_calls", None) for message in response.result):
            state["recalled"] = []
        update = update_for(request.state, state, is_nested=bool(checkpoint_of(config)[0]))
        return ExtendedModelResponse(response, Command(update=update) if update else None)

    async def _step_for(self, model: Any) -> tuple[MemoryStep, Endpoint]:
        if not (step := self._steps.get(id(model))):
            self._steps.put(id(model), step := MemoryStep(self.memory, Models(model)))
        endpoint = (await step.models.endpoints())[0]
        # A later middleware may set its own, and a provider refuses more than four.
        endpoint.profile = replace(endpoint.profile, needs_cache_marks=False)
        return step, endpoint

    def _preamble(self, request: ModelRequest[Any], endpoint: Endpoint) -> Preamble:
        prompt = request.system_message or SystemMessage("")
        own = [tool for tool in request.tools if self._is_own(tool) and Quirk.NO_TOOLS not in endpoint.lessons]
        tools = schemas_of([tool for tool in request.tools if not self._is_own(tool)]) + format_schemas(request)
        history = {schema["function"]["name"]: schema for schema in schemas_of(own)}
        return Preamble(text_of(prompt), in_blocks(prompt), tools, history)

    def _overridden(self, request: ModelRequest[Any], fitted: Request) -> ModelRequest[Any]:
        messages: list[Any] = [with_own_names(message, fitted.names) for message in fitted.messages]
        system = messages.pop(0) if messages[0].type == "system" else None
        unused = [tool for tool in self.tools if tool.name not in fitted.names]
        tools = [tool for tool in request.tools if not _is_among(tool, unused)]
        return request.override(system_message=system, messages=messages, tools=tools)

    def _is_own(self, tool: object) -> bool:
        return _is_among(tool, self.tools)


async def _remember(step: MemoryStep, state: MemoryState, preamble: Preamble, config: RunnableConfig) -> View:
    """Fold and recall, which changes the state, and give the view that it leaves."""
    transcript, caller = await transcript_of(state["messages"], config), Caller(config)
    if step.memory.scope == "user":
        await claim_thread(transcript, config, Run())
    state.update(cast(MemoryState, await earlier_memory(state, transcript, config)))
    before, opens_turn = state.copy(), not state["messages"] or state["messages"][-1].type != "tool"
    await step.catch_up(state, transcript, caller, opens_turn=opens_turn)
    view = await build_view(step.memory, preamble, state, transcript)
    await step.make_room(state, view, transcript, caller, opens_turn=opens_turn)
    if has_read_on(before, state):
        await keep_memory(state, transcript, config)
    return await with_recalled(await build_view(step.memory, preamble, state, transcript), state, transcript, config)


def _transcript_for_tools(state: Mapping[str, Any], config: RunnableConfig) -> Transcript:
    return run_sync(transcript_of(state["messages"], config))


def _is_among(tool: object, tools: Sequence[object]) -> bool:
    """By identity, since the agent may have a tool of its own with the name of a history tool."""
    return any(tool is each for each in tools)
