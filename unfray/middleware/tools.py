"""The history tools as LangChain's agent runs them, and the room that its own tools take."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool

from unfray.cache import LRUCache
from unfray.errors import ToolError
from unfray.models.request import Schema

_schemas: LRUCache[tuple[list[Schema], object]] = LRUCache(1024)  # each holds its source, so that the id stays its own


def langchain_tool(function: Callable[..., str]) -> BaseTool:
    """LangChain ends the run on any error but its own, which the model reads."""

    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> str:
        try:
            return function(*args, **kwargs)
        except ToolError as error:
            raise ToolException(str(error)) from None

    return StructuredTool.from_function(run, handle_tool_error=True)


def with_own_names(message: BaseMessage, names: Mapping[str, str]) -> BaseMessage:
    """Repair renames the calls of a tool whose name some providers refuse, but the agent offers it by that name."""
    if isinstance(message, AIMessage) and message.tool_calls:
        calls = [{**call, "name": names.get(call["name"], call["name"])} for call in message.tool_calls]
        return message.model_copy(update={"tool_calls": calls})
    if message.type == "tool" and message.name and message.name in names:
        return message.model_copy(update={"name": names[message.name]})
    return message


def schemas_of(tools: Sequence[object]) -> list[Schema]:
    """They are only counted. The agent sends its tools itself."""
    return [schema for tool in tools for schema in _cached(tool, _of_tool)]


def format_schemas(request: ModelRequest[Any]) -> list[Schema]:
    """The agent adds its response format after all middleware, as a tool or as a schema of about that size."""
    return _cached(request.response_format, _of_format) if request.response_format else []


def _cached(source: object, convert: Callable[[Any], list[Schema]]) -> list[Schema]:
    if not (known := _schemas.get(id(source))):
        _schemas.put(id(source), known := (convert(source), source))
    return known[0]


def _of_tool(tool: BaseTool | dict[str, Any]) -> list[Schema]:
    """A provider's own tool may have any shape."""
    return [_function(f"tool_{id(tool)}", tool) if isinstance(tool, dict) else convert_to_openai_tool(tool)]


def _of_format(strategy: Any) -> list[Schema]:
    specs = ToolStrategy(getattr(strategy, "schema", strategy)).schema_specs
    return [_function(f"format_{at}", spec.json_schema) for at, spec in enumerate(specs)]


def _function(name: str, parameters: dict[str, Any]) -> Schema:
    return {"type": "function", "function": {"name": name, "parameters": parameters}}
