"""Opens a session through the MCP libraries, whose own logs would quote secret URLs, headers and variables."""

import logging
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

THREAD_NAME = "unfray-mcp"
TRANSPORTS = ("stdio", "sse", "streamable_http")


@asynccontextmanager
async def open_session(connection: Any) -> AsyncIterator[Any]:
    from langchain_mcp_adapters.sessions import create_session
    from mcp import ClientSession, StdioServerParameters, stdio_client

    if connection["transport"] == "stdio":  # create_session would fill variables a second time, and log the values
        parameters = StdioServerParameters(**{key: connection[key] for key in ("command", "args", "env", "cwd")})
        errors = sys.__stderr__ or sys.stderr  # a child process needs a real file
        async with stdio_client(parameters, errors) as streams, ClientSession(*streams) as session:
            yield session
    else:
        for name in ("mcp.client.sse", "mcp.client.streamable_http"):
            logging.getLogger(name).addFilter(_without_details)
        async with create_session(connection) as session:
            yield session


def _without_details(record: logging.LogRecord) -> bool:
    """Of a record from one of our sessions, keep the opening words and the kind of error."""
    if record.threadName == THREAD_NAME:
        error = record.exc_info[1] if record.exc_info else None
        opening = record.getMessage().partition(":")[0]
        record.msg = f"MCP: {opening} ({type(error).__name__})" if error else f"MCP: {opening}"
        record.args, record.exc_info = (), None
    return True
