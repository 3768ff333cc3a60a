"""The structured response: how it is asked for, and how it is read from a reply."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.types import Command

from unfray.messages.marks import calls_of, stamped
from unfray.models.request import Schema
from unfray.models.shapes import shape_of, value_of, variants_of
from unfray.models.structured import format_rule, parse


class Response(NamedTuple):
    """What a model call adds to the state."""

    messages: Sequence[BaseMessage]  # the reply, and the results of those calls by which it gave a structured response
    structured: Any = None
    commands: Sequence[Command[Any]] = ()  # from middleware

    @property
    def reply(self) -> AIMessage | None:
        return next((message for message in reversed(self.messages) if isinstance(message, AIMessage)), None)


class ResponseFormat:
    """By default the prompt asks for JSON. `unfray.hooks.strategies` has LangChain's other ways."""

    is_corrected = True  # whether a reply that misses it is asked for again, within the one call
    enforced: Schema | None = None  # by the provider, from the first try

    def __init__(self, given: Any) -> None:
        self.shape = shape_of(given)
        self.types = [variant for variant in variants_of(given) if isinstance(variant, type)]
        self.variants = {shape.__name__: shape for shape in map(shape_of, variants_of(given))}
        self.tools: list[Schema] = []  # to be offered beside the agent's
        self.options: dict[str, Any] = {}  # for the model's `bind_tools`

    def rule(self, question: str) -> str:
        return format_rule(self.shape, question)

    def read(self, reply: AIMessage, tools: Collection[str]) -> Response:
        """Some models give their answer as a call of a tool with the type's name, though the agent has no such tool."""
        calls = [call for call in reply.tool_calls if call["name"] in self.variants and call["name"] not in tools]
        with suppress(ValueError):
            if len(calls) == 1:
                value = value_of(self.variants[calls[0]["name"]].model_validate(calls[0]["args"]))
                return Response([reply, result_for(calls[0], f"Returning structured response: {value}")], value)
            if not calls_of(reply):
                return Response([reply], value_of(parse(reply, self.shape)))
        return Response([reply])


def result_for(call: Any, text: str) -> ToolMessage:
    return stamped(ToolMessage(text, tool_call_id=call["id"], name=call["name"]))
