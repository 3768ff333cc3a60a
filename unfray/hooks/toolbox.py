"""The agent's tools as middleware knows them: the objects that the user gave."""

from collections.abc import Sequence
from typing import Any

from langchain_core.tools import BaseTool

from unfray.errors import ConfigError
from unfray.models.options import Settings
from unfray.models.request import Schema
from unfray.nodes.spec import AgentSpec
from unfray.tools.convert import as_tool, schema_of, sort_dicts
from unfray.tools.function_tool import FunctionTool


class Toolbox:
    """One that `may_grow` has middleware that could run a tool which the agent does not know."""

    def __init__(self, spec: AgentSpec, *, may_grow: bool) -> None:
        self._spec, self._may_grow = spec, may_grow
        own = {name: tool for name, tool in spec.toolbox.items() if name not in spec.own_schemas}
        own |= {tool.name: tool for tool in spec.tools if isinstance(tool, BaseTool)}
        self.by_name = spec.toolbox | own
        self.offered: list[Any] = [*own.values(), *(tool for tool in spec.tools if isinstance(tool, dict))]
        self._schemas = dict(zip(map(id, own.values()), spec.schemas, strict=False))

    def runnable(self, tool: BaseTool | None) -> BaseTool | None:
        if tool is None or isinstance(tool, FunctionTool):
            return tool
        return self._spec.toolbox[tool.name] if tool is self.by_name.get(tool.name) else as_tool(tool)

    def for_request(self, tools: Sequence[Any], options: dict[str, Any]) -> tuple[list[Schema], Settings]:
        functions, provider_tools = sort_dicts(tool for tool in tools if isinstance(tool, dict))
        given = [tool if isinstance(tool, BaseTool) else as_tool(tool) for tool in tools if not isinstance(tool, dict)]
        if not self._may_grow and (unknown := [tool.name for tool in given if tool.name not in self.by_name]):
            raise ConfigError(
                f"Middleware added tools that the agent cannot run. Unknown tools: {', '.join(unknown)}. "
                "Give them to create_agent or as the middleware's tools, or run them in wrap_tool_call."
            )
        schemas = [self._schemas.get(id(tool)) or schema_of(self.runnable(tool) or tool) for tool in given]
        with_extras = {tool.name: tool for tool in given if tool.extras}
        return [*schemas, *functions], Settings(options, provider_tools, with_extras)
