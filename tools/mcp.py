"""Tools from MCP servers."""

import asyncio
import logging
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from unfray.errors import missing_extra
from unfray.forks import ForkSafeLock
from unfray.tools.function_tool import FunctionTool
from unfray.tools.injection import Source
from unfray.tools.mcp_content import content_of
from unfray.tools.mcp_entry import ServerSpec
from unfray.tools.mcp_file import McpConfig, read_servers
from unfray.tools.mcp_session import Forgotten, McpConnection, NotStarted, connect
from unfray.tools.repeatable import repeatable
from unfray.tools.validation import inputs_of_json_schema

log = logging.getLogger("unfray.mcp")


def mcp_tools(config: McpConfig, *, skip_failed: bool = False) -> list[BaseTool]:
    """The tools of every server in an MCP file, or in a dict of that shape.

    They work in sync and async runs. Each server stays connected until the process ends, and is started
    again if it dies. A name that two servers use gets the server's name in front.
    A server that does not start is an error, or with `skip_failed` a warning.
    """
    try:
        import jsonc  # noqa: F401
        import langchain_mcp_adapters  # noqa: F401
    except ImportError:
        raise missing_extra("MCP", "mcp") from None
    servers = []
    for spec in read_servers(config):
        try:
            servers.append(_Server(spec))
        except NotStarted as error:
            if not skip_failed:
                raise
            log.warning("%s Going on without its tools.", error)
    listed = [(server, tool) for server in servers for tool in server.tools()]
    names = [tool.name for _, tool in listed]
    return [server.relay(tool, prefixed=names.count(tool.name) > 1) for server, tool in listed]


class _Server:
    def __init__(self, spec: ServerSpec) -> None:
        self._spec = spec
        self._lock = ForkSafeLock()
        self._session = connect(spec.name, spec.connection)

    def session(self) -> McpConnection:
        with self._lock:
            if not self._session.is_open:
                self._session = connect(self._spec.name, self._spec.connection)
            return self._session

    def tools(self) -> list[Any]:
        return [tool for tool in self._session.tools if tool.name not in self._spec.disabled_tools]

    def relay(self, tool: Any, *, prefixed: bool) -> BaseTool:
        """A LangChain tool for one that the server lists."""
        name = f"{self._spec.key}_{tool.name}" if prefixed else tool.name

        async def once(arguments: dict[str, Any]) -> dict[str, Any]:
            session = await asyncio.to_thread(self.session)
            return await session.call(tool.name, arguments)

        async def call(arguments: dict[str, Any], sources: dict[Source, Any]) -> Any:
            try:
                result = await once(arguments)
            except Forgotten:
                result = await once(arguments)
            content = await asyncio.to_thread(content_of, result)
            if sources["tool_call_id"] is None:
                return content
            structured = result.get("structuredContent")
            return ToolMessage(
                content,
                name=name,
                tool_call_id=sources["tool_call_id"],
                status="error" if result.get("isError") else "success",
                artifact=None if structured is None else {"structured_content": structured},
            )

        hints = tool.annotations.model_dump() if tool.annotations else {}
        inputs = inputs_of_json_schema(tool.inputSchema, {})
        made = FunctionTool(
            name=name,
            description=tool.description or "",
            inputs=inputs,
            args_schema=inputs.schema,
            coroutine=call,
            metadata=hints | ({"_meta": tool.meta} if tool.meta else {}),
        )
        return repeatable(made) if hints.get("readOnlyHint") or hints.get("idempotentHint") else made
