"""Keeps a provider's raw chunks and errors from whoever streams the graph, and gives them clean ones instead."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, cast
from uuid import uuid4

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import RunnableConfig
from langgraph.constants import TAG_NOSTREAM

from unfray.errors import ModelError
from unfray.models.redaction import with_redaction
from unfray.runs import Cancelled
from unfray.sync_bridge import call_sync_or_async, iterate_sync
from unfray.upstream import StreamingCallbackHandler, StreamMessagesHandler

# The ids of the replies that a run has pushed. The run's stream may read such a reply ahead, to its last chunk.
pushed_replies: ContextVar[set[str | None]] = ContextVar("unfray_pushed_replies")


def is_streamed(config: RunnableConfig) -> bool:
    """Whether anyone reads the run's tokens as they come."""
    manager = config.get("callbacks")
    return isinstance(manager, BaseCallbackManager) and any(map(_streams, manager.handlers))


def part_listeners(config: RunnableConfig) -> tuple[RunnableConfig, RunnableConfig | None]:
    """A config for the provider's call, and one for those who stream, if anyone does."""
    config = with_redaction(config)
    if not is_streamed(config):
        return config, None
    manager = cast(BaseCallbackManager, config["callbacks"])

    def only(streaming: bool) -> RunnableConfig:
        some = manager.copy()
        some.handlers = [h for h in manager.handlers if _streams(h) == streaming]
        # The relay starts no further run. An instrumentor adds its tracer wherever it is missing from this list.
        some.inheritable_handlers = [h for h in manager.inheritable_handlers if streaming or not _streams(h)]
        return {**config, "callbacks": some}

    return {**only(streaming=False), "tags": [*config.get("tags", []), TAG_NOSTREAM]}, only(streaming=True)


class Relay:
    """Shows one reply as a chat model's stream, which every streaming mode of LangGraph understands."""

    def __init__(self, name: str, config: RunnableConfig) -> None:
        self._name, self._run_id = name, uuid4()
        self._config: RunnableConfig = {**config, "run_id": self._run_id}
        self._readers = cast(BaseCallbackManager, config["callbacks"]).handlers
        self._envelope = ChatGenerationChunk(message=AIMessageChunk(content=""))

    @property
    def can_push(self) -> bool:
        """Whether all readers are of `stream_mode="messages"`. That keeps only a token's message, and never waits."""
        return all(type(reader) is StreamMessagesHandler for reader in self._readers)

    async def show(self, chunks: AsyncGenerator[AIMessageChunk, None]) -> None:
        failures: list[Exception] = []

        async def without_raw_errors() -> AsyncGenerator[AIMessageChunk, None]:
            """An event carries the error itself, and a provider's error holds the whole request and response."""
            try:
                chunk = None
                async for chunk in chunks:
                    yield chunk
                if chunk is None and (pushed := self._envelope.message.id):  # LangChain ends only a stream that it saw
                    yield AIMessageChunk(content="", id=pushed, chunk_position="last")
            except Cancelled:
                raise
            except Exception as error:
                failures.append(error)
            if failures:
                raise ModelError(f"The call to {self._name} failed with {type(failures[0]).__name__}.")

        model = _Relay(chunks=without_raw_errors(), name=self._name, cache=False)
        with suppress(ModelError):
            await call_sync_or_async(model.invoke, model.ainvoke, [], self._config)
        if failures:
            raise failures[0]

    def push(self, chunk: AIMessageChunk) -> None:
        """Show a chunk at once, while `show` waits for its next."""
        pushed_replies.get(set()).add(chunk.id)
        self._envelope.message = chunk
        for reader in self._readers:
            reader.on_llm_new_token("", chunk=self._envelope, run_id=self._run_id)


def _streams(handler: object) -> bool:
    kind: Any = type(handler)
    return _is_streaming_class(kind)


@lru_cache(maxsize=64)  # a protocol is slow to test
def _is_streaming_class(kind: type) -> bool:
    return issubclass(kind, StreamingCallbackHandler)


class _Relay(BaseChatModel):
    chunks: Any

    @property
    def _llm_type(self) -> str:
        return "unfray"

    def _generate(self, *_: Any, **__: Any) -> ChatResult:
        raise NotImplementedError("A relay only streams.")

    def _stream(self, *_: Any, **__: Any) -> Iterator[ChatGenerationChunk]:
        return (ChatGenerationChunk(message=chunk) for chunk in iterate_sync(self.chunks))

    async def _astream(self, *_: Any, **__: Any) -> AsyncIterator[ChatGenerationChunk]:
        async for chunk in self.chunks:
            yield ChatGenerationChunk(message=chunk)
