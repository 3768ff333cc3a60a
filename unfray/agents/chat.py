"""`ChatAgent`: one conversation with the agent graph."""

import asyncio
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import Runnable
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command

from unfray.errors import ConfigError, InputError, ModelError
from unfray.graphs import create_agent
from unfray.memory import Memory
from unfray.memory.transcript import StateTranscript, StoredTranscript, Transcript
from unfray.messages import metadata_of, to_messages
from unfray.models.endpoint import ModelLike
from unfray.nodes.model import CANDIDATES
from unfray.nodes.spec import Prompt
from unfray.nodes.viewing import prompt_of
from unfray.runs import StopReason, config_for, new_thread_id, total
from unfray.runtime.outcome import answer_of, calls_made, last_turn
from unfray.store import ThreadStore
from unfray.store.branch import Branch
from unfray.store.database import NoSuchThread
from unfray.sync_bridge import call_sync_or_async, offload, run_sync
from unfray.tools.convert import ToolLike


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
    """Without a checkpointer, the thread lasts as long as the object. Further options are `create_agent`'s."""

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
        **options: Any,
    ) -> None:
        if system_message is not None and "system_prompt" in options:
            raise ConfigError("system_message and system_prompt are one setting. Give only one.")
        system_message = options.pop("system_prompt", system_message)
        if isinstance(system_message, Runnable):
            raise ConfigError("The first argument is the system message. Pass a model as model=.")
        self.system_message, self.output_language = system_message, output_language
        self.thread_id = thread_id or new_thread_id()
        self.checkpointer = checkpointer or ThreadStore(":memory:")
        self.graph = create_agent(
            model,
            tools,
            system_prompt=lambda state, config: prompt_of(self.system_message, state, config),
            language=output_language,
            memory=memory,
            checkpointer=self.checkpointer,
            **options,
        )

    def step(self, message: Any, *, n: int = 1, context: Any = None) -> ChatAgentResponse:
        """Answer a string or a message, or go on after a pause with a `Command`. `n` asks for candidates."""
        return run_sync(self.astep(message, n=n, context=context))

    async def astep(self, message: Any, *, n: int = 1, context: Any = None) -> ChatAgentResponse:
        return await self._step(message, self.thread_id, n, context)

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
        if isinstance(self.checkpointer, ThreadStore):
            return self.checkpointer.messages(self.thread_id)
        return list(self.graph.get_state(config_for(self.thread_id)).values.get("messages", []))

    def record(self, message: Any) -> None:
        """Add to the history with no model call. A candidate takes the place of the one that was recorded."""
        update = {"messages": to_messages(message), "stop_reason": "done"}
        self.graph.update_state(config_for(self.thread_id), update, "model")

    def reset(self) -> None:
        """Start a new conversation. The old thread stays in the checkpointer."""
        self.thread_id = new_thread_id()

    def _heard(self, given: Any, thread_id: str) -> list[BaseMessage]:
        """A lone message is said to the agent now, though it was said before, or by another agent."""
        match messages := to_messages(given):
            case [AIMessage(tool_calls=[]) as said]:
                messages = [HumanMessage(said.content, name=said.name, metadata=metadata_of(said))]
            case [HumanMessage(id=str(known)) as said] if self._has_answered(known, thread_id):
                messages = [said.model_copy(update={"id": None})]
        match messages:
            case [HumanMessage(content=str(text))] if not text.strip():
                raise InputError("The message is empty.")
        return messages

    def _has_answered(self, message_id: str, thread_id: str) -> bool:
        if isinstance(self.checkpointer, ThreadStore):
            thread: Transcript = StoredTranscript([], sys.maxsize, Branch(self.checkpointer, thread_id))
        else:
            thread = StateTranscript(self.graph.get_state(config_for(thread_id)).values.get("messages", []))
        with suppress(NoSuchThread):
            return any(thread.read([at + 1]) for at in thread.locate([message_id]))
        return False

    async def _alone(self, message: Any) -> ChatAgentResponse:
        thread_id = new_thread_id()
        try:
            return await self._step(message, thread_id, 1, None)
        except Exception as error:
            return _failure(error)
        finally:
            await call_sync_or_async(self.checkpointer.delete_thread, self.checkpointer.adelete_thread, thread_id)

    async def _step(self, message: Any, thread_id: str, n: int, context: Any) -> ChatAgentResponse:
        is_decision = isinstance(message, Command)
        given = message if is_decision else {"messages": await offload(self._heard, message, thread_id)}
        config = config_for(thread_id, **{CANDIDATES: _positive("n", n)})
        try:
            state: Any = await call_sync_or_async(self.graph.invoke, self.graph.ainvoke, given, config, context=context)
        except ModelError as error:
            return _failure(error)
        turn = await offload(last_turn, state, self.checkpointer, thread_id)
        reason = state["stop_reason"]
        info = {"stop_reason": reason, "usage": state["usage"], "tool_calls": calls_made(turn)}
        info |= {name.strip("_"): state[name] for name in ("structured_response", "__interrupt__") if state.get(name)}
        if reason is StopReason.EMPTY_REPLY:
            info["error"] = "The model gave no answer."
        msgs = []
        if answer := answer_of(turn, reason):
            msgs = [answer, *(_candidate(answer, text) for text in answer.response_metadata.get("alternatives", []))]
        return ChatAgentResponse(msgs, reason not in (StopReason.DONE, StopReason.PAUSED), info)


def _candidate(answer: BaseMessage, text: str) -> AIMessage:
    marks = {name: mark for name, mark in answer.response_metadata.items() if name != "alternatives"}
    return AIMessage(text, id=answer.id, response_metadata=marks)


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
