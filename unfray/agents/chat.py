"""`ChatAgent`: one conversation with the agent graph."""

import asyncio
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import Runnable
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command

from unfray.agents.overrides import call_overridable, overridable
from unfray.errors import ConfigError, InputError, ModelError
from unfray.graphs import create_agent
from unfray.memory import Memory
from unfray.messages import metadata_of, to_messages
from unfray.messages.marks import marks_of
from unfray.models.endpoint import ModelLike
from unfray.nodes.calling import CANDIDATES
from unfray.nodes.spec import Prompt
from unfray.nodes.viewing import prompt_of
from unfray.runs import StopReason, config_for, new_thread_id, total
from unfray.runtime.checkpointers import thread_of
from unfray.runtime.outcome import Outcome, answer_of, calls_made, last_turn
from unfray.runtime.runner import Runner
from unfray.runtime.thread import Thread
from unfray.store import ThreadStore
from unfray.sync_bridge import call_sync_or_async, offload, run_sync
from unfray.tools.convert import ToolLike

# While a message of a batch is answered: the agent, and the thread that stands in for its own.
_in_batch: ContextVar[tuple[object, str]] = ContextVar("unfray_in_batch", default=(None, ""))


@dataclass
class ChatAgentResponse:
    """`msgs` holds the answer, or several candidates, or nothing if there is no answer: then `info` says why."""

    msgs: list[BaseMessage] = field(default_factory=list)
    terminated: bool = False
    info: dict[str, Any] = field(default_factory=dict)

    @property
    def msg(self) -> BaseMessage | None:
        return self.msgs[0] if self.msgs else None


class ChatAgent:
    """Without a checkpointer, the thread lasts as long as the object. Further options are `create_agent`'s.

    With a `user_id` and no `memory`, it remembers across that user's threads.
    """

    def __init__(
        self,
        system_message: Prompt = None,
        model: ModelLike = None,
        *,
        output_language: str | None = None,
        tools: Sequence[ToolLike] | None = None,
        memory: Memory | None = None,
        checkpointer: BaseCheckpointSaver[Any] | None = None,
        thread_id: str | None = None,
        user_id: str | None = None,
        **options: Any,
    ) -> None:
        if system_message is not None and "system_prompt" in options:
            raise ConfigError("system_message and system_prompt are one setting. Give only one.")
        system_message = options.pop("system_prompt", system_message)
        if isinstance(system_message, Runnable):
            raise ConfigError("The first argument is the system message. Pass a model as model=.")
        self.system_message, self.output_language = system_message, output_language
        self.thread_id = thread_id or new_thread_id()
        self.user_id = user_id
        self.checkpointer = checkpointer or ThreadStore(":memory:")
        self.graph = create_agent(
            model,
            tools,
            system_prompt=lambda state, config: prompt_of(self.system_message, state, config),
            language=output_language,
            memory=memory or (None if user_id is None else Memory(scope="user")),
            checkpointer=self.checkpointer,
            **options,
        )

    def step(self, message: Any, *, n: int = 1, context: Any = None) -> ChatAgentResponse:
        """Answer a string or a message, or go on after a pause with a `Command`. `n` asks for candidates."""
        return run_sync(call_overridable(self.astep, message, n=n, context=context))

    @overridable
    async def astep(self, message: Any, *, n: int = 1, context: Any = None) -> ChatAgentResponse:
        thread = self._thread
        given = message if isinstance(message, Command) else {"messages": await _as_input(message, thread)}
        configurable = {CANDIDATES: _positive("n", n), **self._user}
        runner = Runner(self.graph, thread.id, {"configurable": configurable}, context=context)
        try:
            outcome = await runner.run(given)
        except ModelError as error:
            return _failure(error)
        return _response(outcome, await last_turn(outcome.state, thread))

    def batch(self, messages: Iterable[Any], *, concurrency: int = 4) -> list[ChatAgentResponse]:
        """Answer each message on its own, in order. None sees this conversation or joins it, and one may fail alone."""
        with ThreadPoolExecutor(_positive("concurrency", concurrency)) as pool:
            return list(pool.map(lambda message: run_sync(self._alone(message)), messages))

    async def abatch(self, messages: Iterable[Any], *, concurrency: int = 4) -> list[ChatAgentResponse]:
        places = asyncio.Semaphore(_positive("concurrency", concurrency))

        async def one(message: Any) -> ChatAgentResponse:
            async with places:
                return await self._alone(message)

        return await asyncio.gather(*map(one, messages))

    @property
    def history(self) -> list[BaseMessage]:
        """Everything said, folded or not."""
        return run_sync(self._thread.messages())

    def record(self, message: Any) -> None:
        """Add to the history with no model call. A candidate takes the place of the one that was recorded."""
        update = {"messages": to_messages(message), "stop_reason": "done"}
        self.graph.update_state(config_for(self._thread.id, **self._user), update, "model")

    def reset(self) -> None:
        """Start a new conversation. The old thread stays in the checkpointer."""
        self.thread_id = new_thread_id()

    @property
    def _thread(self) -> Thread:
        agent, stand_in = _in_batch.get()
        return thread_of(self.checkpointer, stand_in if agent is self else self.thread_id)

    @property
    def _user(self) -> dict[str, Any]:
        """A message of a batch is answered in a temporary thread, so that it neither reads nor feeds the memory."""
        return {} if self.user_id is None else {"user_id": self.user_id, "temporary": _in_batch.get()[0] is self}

    async def _alone(self, message: Any) -> ChatAgentResponse:
        is_nested = _in_batch.get()[0] is self  # a user's `astep` that starts a batch would call itself for ever
        thread_id = new_thread_id()
        token = _in_batch.set((self, thread_id))
        try:
            return await (ChatAgent.astep(self, message) if is_nested else call_overridable(self.astep, message))
        except Exception as error:
            return _failure(error)
        finally:
            _in_batch.reset(token)
            await call_sync_or_async(self.checkpointer.delete_thread, self.checkpointer.adelete_thread, thread_id)


async def _as_input(given: Any, thread: Thread) -> list[BaseMessage]:
    """A lone message is said to the agent now, though it was said before, or by another agent."""
    match messages := await offload(to_messages, given):
        case [AIMessage(tool_calls=[]) as said]:
            messages = [HumanMessage(said.content, name=said.name, metadata=metadata_of(said))]
        case [HumanMessage(id=str(known)) as said] if await _was_answered(known, thread):
            messages = [said.model_copy(update={"id": None})]
    match messages:
        case [HumanMessage(content=str(text))] if not text.strip():
            raise InputError("The message is empty.")
    return messages


async def _was_answered(message_id: str, thread: Thread) -> bool:
    position = await thread.position_of(message_id)
    return position is not None and bool(await thread.read([position + 1]))


def _response(outcome: Outcome, turn: list[BaseMessage]) -> ChatAgentResponse:
    reason = outcome.stop_reason
    info: dict[str, Any] = {"stop_reason": reason, "usage": outcome.usage, "tool_calls": calls_made(turn)}
    if structured := outcome.state.get("structured_response"):
        info["structured_response"] = structured
    if outcome.pauses:
        info["interrupt"] = outcome.pauses
    if reason is StopReason.EMPTY_REPLY:
        info["error"] = "The model gave no answer."
    answer = answer_of(turn, reason)
    msgs = [answer, *_other_candidates(answer)] if answer else []
    return ChatAgentResponse(msgs, reason not in (StopReason.DONE, StopReason.PAUSED), info)


def _other_candidates(answer: BaseMessage) -> list[AIMessage]:
    marks = marks_of(answer).copy()
    texts = marks.pop("alternatives", [])
    return [AIMessage(text, id=answer.id, response_metadata=dict(marks)) for text in texts]


def _failure(error: Exception) -> ChatAgentResponse:
    info: dict[str, Any] = {
        "stop_reason": StopReason.ERROR,
        "usage": total(),
        "tool_calls": [],
        "error": str(error),
        "fault": getattr(error, "fault", None),
    }
    return ChatAgentResponse([], True, info)


def _positive(name: str, value: int) -> int:
    if value < 1:
        raise ConfigError(f"{name} must be at least 1, not {value}.")
    return value
