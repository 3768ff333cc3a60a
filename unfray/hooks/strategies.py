"""LangChain's ways to get a structured response: by a tool call, or from the provider."""

from collections.abc import Collection
from typing import Any

from langchain.agents.structured_output import (
    AutoStrategy,
    MultipleStructuredOutputsError,
    ProviderStrategy,
    StructuredOutputError,
    StructuredOutputValidationError,
    ToolStrategy,
)
from langchain_core.messages import AIMessage

from unfray.messages.marks import calls_of, marks_of
from unfray.models.shapes import shape_of, value_of
from unfray.models.structured import parse
from unfray.nodes.formats import Response, ResponseFormat, result_for


class _ByTool(ResponseFormat):
    is_corrected = False

    def __init__(self, strategy: ToolStrategy[Any]) -> None:
        super().__init__(strategy.schema)
        self._strategy, specs = strategy, strategy.schema_specs
        self.variants = {spec.name: shape_of(spec.schema) for spec in specs}
        described = ({"name": s.name, "description": s.description, "parameters": s.json_schema} for s in specs)
        self.tools = [{"type": "function", "function": function} for function in described]
        self.options = {"tool_choice": "any"}

    def rule(self, question: str) -> str:
        return ""

    def read(self, reply: AIMessage, tools: Collection[str]) -> Response:
        if not (calls := [call for call in reply.tool_calls if call["name"] in self.variants]):
            return super().read(reply, tools)
        try:
            value = self._value(reply, calls)
        except StructuredOutputError as error:
            complaint = self._complaint(error)
            return Response([reply, *(result_for(call, complaint) for call in calls)])
        said = self._strategy.tool_message_content or f"Returning structured response: {value}"
        return Response([reply, result_for(calls[0], said)], value)

    def _value(self, reply: AIMessage, calls: list[Any]) -> Any:
        if len(calls) > 1:
            raise MultipleStructuredOutputsError([call["name"] for call in calls], reply)
        try:
            return value_of(self.variants[calls[0]["name"]].model_validate(calls[0]["args"]))
        except ValueError as error:
            raise StructuredOutputValidationError(calls[0]["name"], error, reply) from error

    def _complaint(self, error: StructuredOutputError) -> str:
        """What the model is told, unless the strategy wants this error raised."""
        handling = self._strategy.handle_errors
        if handling is False or (isinstance(handling, type | tuple) and not isinstance(error, handling)):
            raise error
        if isinstance(handling, bool | type | tuple):
            return f"Error: {error}\nCall it again, with that mended."
        return handling if isinstance(handling, str) else handling(error)


class _ByProvider(ResponseFormat):
    """The prompt asks for it too, since a provider may refuse a schema or pass over it."""

    is_corrected = False

    def __init__(self, strategy: ProviderStrategy[Any]) -> None:
        super().__init__(strategy.schema)
        self.enforced, self.options = strategy.schema_spec.json_schema, strategy.to_model_kwargs()

    def read(self, reply: AIMessage, tools: Collection[str]) -> Response:
        if calls_of(reply) or "limit" in marks_of(reply):
            return super().read(reply, tools)
        try:
            return Response([reply], value_of(parse(reply, self.shape)))
        except ValueError as error:
            raise StructuredOutputValidationError(self.shape.__name__, error, reply) from error


def format_for(given: Any) -> ResponseFormat | None:
    if isinstance(given, ToolStrategy):
        return _ByTool(given)
    if isinstance(given, ProviderStrategy):
        return _ByProvider(given)
    return None if given is None else ResponseFormat(given.schema if isinstance(given, AutoStrategy) else given)


def as_strategy(given: Any) -> Any:
    """As middleware finds it in a request."""
    is_bare = given is not None and not isinstance(given, AutoStrategy | ProviderStrategy | ToolStrategy)
    return AutoStrategy(given) if is_bare else given
