"""Tools from MCP servers."""

import asyncio
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from unfray.errors import ConfigError, missing_extra
from unfray.forks import ForkSafeLock
from unfray.tools.function_tool import FunctionTool
from unfray.tools.injection import Source
from unfray.tools.mcp_content import content_of
from unfray.tools.mcp_session import Forgotten, McpConnection
from unfray.tools.repeatable import repeatable
from unfray.tools.validation import inputs_of_json_schema
from unfray.user_files import read_bytes


def mcp_tools(config: str | os.PathLike[str] | Mapping[str, Any]) -> list[BaseTool]:
    """The tools of every server in an `mcpServers` file, or in a dict of that shape.

    They work in sync and async runs. Each server stays connected until the process ends, and is started
    again if it dies. A name that two servers use gets the server's name in front.
    """
    try:
        import langchain_mcp_adapters  # noqa: F401
    except ImportError:
        raise missing_extra("MCP", "mcp") from None
    servers = [_Server(name, connection) for name, connection in _connections(config).items()]
    listed = [(server, tool) for server in servers for tool in server.session().tools]
    names = [tool.name for _, tool in listed]
    return [server.relay(tool, prefixed=names.count(tool.name) > 1) for server, tool in listed]


def _connections(config: str | os.PathLike[str] | Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    try:
        data = config if isinstance(config, Mapping) else json.loads(read_bytes(Path(config).expanduser()))
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read the MCP file {config}: {getattr(error, 'strerror', None) or error}.") from None
    servers = data.get("mcpServers", data.get("servers", data)) if isinstance(data, Mapping) else None
    if not isinstance(servers, Mapping) or not all(isinstance(entry, Mapping) for entry in servers.values()):
        raise ConfigError('MCP servers are given as {"mcpServers": {"name": {"command": ..., "args": [...]}}}.')
    connections = {}
    for name, entry in servers.items():
        if entry.get("disabled"):
            continue
        if entry.get("command"):
            own = {key: entry[key] for key in ("command", "args", "env", "cwd") if key in entry}
            connections[name] = {"transport": "stdio", "args": []} | own
        elif url := entry.get("url"):
            sse = entry.get("type", entry.get("transport")) == "sse" or str(url).endswith("/sse")
            connections[name] = {
                "transport": "sse" if sse else "streamable_http",
                "url": url,
                "headers": entry.get("headers"),
            }
        else:
            raise ConfigError(f"The MCP server {name!r} needs a command or a url.")
    return connections


class _Server:
    def __init__(self, name: str, connection: dict[str, Any]) -> None:
        self._name, self._connection = name, connection
        self._lock = ForkSafeLock()
        self._session = McpConnection(name, connection)

    def session(self) -> McpConnection:
        with self._lock:
            if not self._session.is_open:
                self._session = McpConnection(self._name, self._connection)
            return self._session

    def relay(self, tool: Any, *, prefixed: bool) -> BaseTool:
        """A LangChain tool for one that the server lists."""
        name = f"{self._name}_{tool.name}" if prefixed else tool.name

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
