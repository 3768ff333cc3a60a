"""One session with an MCP server, on an event loop of its own: a session belongs to the task that opened it."""

import asyncio
import atexit
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from unfray.errors import ConfigError, ToolError
from unfray.tools.mcp_transport import THREAD_NAME, TRANSPORTS, open_session

_START_SECONDS = 60
_GRACE_SECONDS = 10  # in which the other calls of a lost session may learn their own fate


class Forgotten(ToolError):
    """The server no longer knows the session, as after a restart. The call did not run."""


class NotStarted(ConfigError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def connect(name: str, connection: dict[str, Any]) -> "McpConnection":
    """A server that refuses streamable HTTP is tried with the older SSE, as the protocol advises."""
    if connection["transport"] not in TRANSPORTS:
        raise NotStarted(
            f"The MCP server {name!r} is of the type {connection['transport']!r}, which unfray cannot run."
        )
    try:
        return McpConnection(name, connection)
    except NotStarted as error:
        if connection["transport"] == "streamable_http" and error.status in (400, 404, 405):
            with suppress(NotStarted):
                return McpConnection(name, connection | {"transport": "sse"})
        raise


class McpConnection:
    def __init__(self, name: str, connection: dict[str, Any]) -> None:
        self._name, self._lost = name, False
        ready: Future[list[Any]] = Future()
        self._thread = threading.Thread(
            target=asyncio.run, args=[self._serve(connection, ready)], name=THREAD_NAME, daemon=True
        )
        self._thread.start()
        atexit.register(self._close)
        try:
            self.tools = ready.result(_START_SECONDS)
        except Exception as error:
            self._close()
            remedy = "Check its url and headers." if "url" in connection else "Check its command, args and cwd."
            message = f"The MCP server {name!r} did not start ({_cause(error)}). {remedy}"
            raise NotStarted(message, _status(error)) from None

    @property
    def is_open(self) -> bool:
        return self._thread.is_alive() and not self._lost

    async def call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """The result as plain JSON. The tool has run by then, so no flaw in the result should hide it."""
        from mcp import types

        request = types.CallToolRequest(params=types.CallToolRequestParams(name=name, arguments=arguments))
        forgotten = False
        try:
            sending = self._client.send_request(types.ClientRequest(request), types.Result)
            result = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(sending, self._loop))
            return result.model_extra or {}
        except asyncio.CancelledError:  # by the caller, or else by the session's loop as it ends
            if (task := asyncio.current_task()) and task.cancelling():
                raise
        except Exception as error:
            forgotten = _is_not_found(error)
            if not forgotten and not _is_disconnected(error):
                raise
        self._end(after=_GRACE_SECONDS)
        if forgotten:
            raise Forgotten(f"The MCP server {self._name!r} does not know its own session, so the call did not run.")
        raise ToolError(f"The connection to the MCP server {self._name!r} was lost, so the call's outcome is unknown.")

    def _end(self, after: float) -> None:
        self._lost = True
        with suppress(RuntimeError):  # the loop has ended already
            self._loop.call_soon_threadsafe(lambda: self._loop.call_later(after, self._task.cancel))

    def _close(self) -> None:
        self._end(after=0)
        self._thread.join(5)

    async def _serve(self, connection: Any, ready: "Future[list[Any]]") -> None:
        self._loop, self._task = asyncio.get_running_loop(), asyncio.all_tasks().pop()
        try:
            async with open_session(connection) as self._client:
                await self._client.initialize()
                ready.set_result(await self._list_tools())
                await asyncio.Event().wait()
        except (Exception, asyncio.CancelledError) as error:
            if not ready.done():
                ready.set_exception(error)

    async def _list_tools(self) -> list[Any]:
        from mcp.types import PaginatedRequestParams

        page = await self._client.list_tools()
        tools = list(page.tools)
        while page.nextCursor:  # the time limit on starting ends a list that does not
            page = await self._client.list_tools(params=PaginatedRequestParams(cursor=page.nextCursor))
            tools += page.tools
        return tools


def _is_disconnected(error: BaseException) -> bool:
    return str(error) == "Connection closed" or type(error).__name__.startswith(("Closed", "Broken"))


def _is_not_found(error: BaseException) -> bool:
    return str(error) == "Session terminated"  # the client's words for a 404


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


def _status(error: BaseException) -> int | None:
    error = _first(error)
    return 404 if _is_not_found(error) else getattr(getattr(error, "response", None), "status_code", None)


def _cause(error: BaseException) -> str:
    """Without the error's own text, which may quote a secret URL."""
    if status := _status(error):
        return f"status {status}"
    error = _first(error)
    if _is_disconnected(error):
        return "it closed the connection"
    return getattr(error, "strerror", None) or type(error).__name__
