"""A chat model that says what it is told to, with no HTTP."""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, UsageMetadata
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import PrivateAttr

from unfray.messages.convert import raw_arguments, sort_calls, to_openai
from unfray.testing.rules import count_tokens, prompt_tokens
from unfray.testing.script import Reply, ScriptedReplies


class ScriptedModel(BaseChatModel):
    """A step is a text, a `Reply`, an AIMessage, an exception to raise, or a function of the messages.

    It fails a call that its script does not foresee. `requests` holds the messages of every call.
    """

    model_name: str = "scripted"
    _script: ScriptedReplies = PrivateAttr()
    _requests: list[list[BaseMessage]] = PrivateAttr(default_factory=list)

    def __init__(
        self, script: Iterable[Any] | Callable[[Any], Any] = (), *, context_window: int | None = None, **fields: Any
    ) -> None:
        if context_window:
            fields.setdefault("profile", {"max_input_tokens": context_window})
        super().__init__(**fields)
        self._script = ScriptedReplies(script)

    @property
    def requests(self) -> list[list[BaseMessage]]:
        return self._requests

    def assert_finished(self) -> None:
        if self._script.left:
            raise AssertionError(f"{len(self._script.left)} steps of the script were never asked for.")

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Runnable[Any, AIMessage]:
        return self.bind(tools=list(map(convert_to_openai_tool, tools)))

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        reply, calls, fields = self._next(messages, options)
        time.sleep(reply.delay)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(reply.text, **sort_calls(calls), **fields))])

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> Iterator[ChatGenerationChunk]:
        reply, calls, fields = self._next(messages, options)
        for start in range(0, len(reply.text), 4):
            time.sleep(reply.delay)
            yield ChatGenerationChunk(message=AIMessageChunk(content=reply.text[start : start + 4]))
        pieces: Any = [each | {"index": at} for at, each in enumerate(calls)]
        yield ChatGenerationChunk(message=AIMessageChunk(content="", tool_call_chunks=pieces, **fields))

    def _next(
        self, messages: list[BaseMessage], options: dict[str, Any]
    ) -> tuple[Reply, list[dict[str, Any]], dict[str, Any]]:
        if not (again := self._script.is_unforeseen(messages[-1].content)):
            self._requests.append(messages)
        reply = self._script.next(messages, again=again)
        if isinstance(reply, BaseException):
            raise reply
        calls = [
            {"id": c.get("id", uuid.uuid4().hex[:12]), "name": c["name"], "args": raw_arguments(c)} for c in reply.calls
        ]
        read = prompt_tokens({"messages": list(map(to_openai, messages)), "tools": options.get("tools", [])})
        written = count_tokens(reply.text + "".join(each["args"] for each in calls))
        fields = {
            "additional_kwargs": dict(reply.fields),
            "response_metadata": {"finish_reason": reply.finish_reason, "model_name": self.model_name},
            "usage_metadata": UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written),
        }
        return reply, calls, fields
