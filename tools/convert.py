"""Functions and LangChain tools in the form in which we run them, and as the schemas that models read."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeAlias

import docstring_parser
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import PydanticInvalidForJsonSchema, PydanticUserError

from unfray.errors import ConfigError
from unfray.models.schemas import with_array_items
from unfray.text import well_formed
from unfray.tools import langchain_tools
from unfray.tools.function_tool import FunctionTool
from unfray.tools.repeatable import is_repeatable, repeatable
from unfray.tools.signatures import Signature, inner_function
from unfray.tools.validation import Inputs, inputs_of_signature

ToolLike: TypeAlias = BaseTool | Callable[..., Any]


def as_tool(tool: ToolLike) -> BaseTool:
    """A tool that gets its arguments unchanged, whatever their names."""
    if isinstance(tool, BaseTool) and not langchain_tools.is_standard(tool):
        return tool
    if not isinstance(tool, BaseTool) and (inspect.isclass(tool) or not callable(tool)):
        raise ConfigError(f"A tool is a function or a LangChain tool, not a {type(tool).__name__}.")
    name = tool.name if isinstance(tool, BaseTool) else _name_of(tool)
    try:
        made = _from_langchain(tool) if isinstance(tool, BaseTool) else _from_function(tool, name)
    except PydanticInvalidForJsonSchema as error:
        raise _not_json(name) from error
    except (NameError, PydanticUserError, TypeError, ValueError) as error:
        raise ConfigError(f"Cannot make a tool of {name}: {str(error).splitlines()[0]}") from error
    return repeatable(made) if is_repeatable(tool) else made


def inputs_of(tool: BaseTool) -> Inputs:
    """What a tool from `as_tool` takes."""
    if isinstance(tool, FunctionTool):
        return tool.inputs
    return langchain_tools.inputs_of_custom(tool, schema_of(tool)["function"]["parameters"])


def schema_of(tool: BaseTool) -> dict[str, Any]:
    try:
        schema: dict[str, Any] = well_formed(convert_to_openai_tool(tool))
    except PydanticUserError as error:
        raise _not_json(tool.name) from error
    except (KeyError, ValueError) as error:
        raise ConfigError(f"The schema of the tool {tool.name} cannot be read: {error}") from error
    parameters = {"type": "object", "properties": {}} | schema["function"].get("parameters", {})
    schema["function"]["parameters"] = with_array_items(parameters)
    return schema


def sort_dicts(tools: Iterable[dict[str, Any]]) -> tuple[list[dict[str, Any]], tuple[dict[str, Any], ...]]:
    """Tools that are given as dicts: the schemas of functions, and the tools that a provider runs itself."""
    functions, others = [], []
    for tool in tools:
        if "function" in tool or ("name" in tool and tool.keys() <= {"name", "description", "parameters"}):
            functions.append(convert_to_openai_tool(tool))
        else:
            others.append(tool)
    return functions, tuple(others)


def _from_function(function: Callable[..., Any], name: str) -> FunctionTool:
    """From the signature and the docstring, in Google, NumPy or `:param` style."""
    doc = docstring_parser.parse(_docstring_of(function) or "")
    signature = Signature(function)
    inputs = inputs_of_signature(signature, {param.arg_name.lstrip("*"): param.description for param in doc.params})
    description = (doc.description or "").strip() or name.replace("_", " ")
    is_async = inspect.iscoroutinefunction(inner_function(function))
    blocking, waiting = (None, signature) if is_async else (signature, None)
    return _function_tool(inputs, blocking, waiting, {"name": name, "description": description})


def _from_langchain(tool: BaseTool) -> FunctionTool:
    blocking, waiting = langchain_tools.signatures_of(tool)
    settings = {name: getattr(tool, name) for name in BaseTool.model_fields if name != "args_schema"}
    return _function_tool(langchain_tools.inputs_of_standard(tool, blocking, waiting), blocking, waiting, settings)


def _function_tool(
    inputs: Inputs, blocking: Signature | None, waiting: Signature | None, settings: dict[str, Any]
) -> FunctionTool:
    return FunctionTool(
        inputs=inputs,
        args_schema=inputs.schema,
        func=partial(blocking.call, spread=inputs.spread) if blocking else None,
        coroutine=partial(waiting.call, spread=inputs.spread) if waiting else None,
        **settings,
    )


def _name_of(function: Callable[..., Any]) -> str:
    if isinstance(function, partial) and not hasattr(function, "__name__"):
        return _name_of(function.func)
    return getattr(function, "__name__", type(function).__name__)


def _docstring_of(function: Callable[..., Any]) -> str | None:
    if isinstance(function, partial) and "__doc__" not in vars(function):
        return _docstring_of(function.func)
    method = type(function).__call__
    return inspect.getdoc(method if inspect.isfunction(method) and method.__doc__ else function)


def _not_json(name: str) -> ConfigError:
    return ConfigError(f"An argument of the tool {name} has a type that JSON cannot carry.")
