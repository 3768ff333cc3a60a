"""What every route is wrapped in: limits, clear errors, and an end to the runs of a client that has gone."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from langgraph.errors import GraphDrained
from pydantic import ValidationError
from starlette.types import Message, Receive, Scope, Send

from unfray.errors import ConfigError, InputError, ModelError, StoreError
from unfray.models.endpoint import without_keys
from unfray.models.redaction import redact
from unfray.server.body import read_body
from unfray.server.limits import Limits
from unfray.store.database import NoSuchThread
from unfray.sync_bridge import call_user_code
from unfray.text import well_formed

log = logging.getLogger("unfray")


@dataclass
class RequestContext:
    request: Request
    owner: str = ""  # what the ids of its threads begin with in the store
    runs: list[asyncio.Task[Any]] = field(default_factory=list)
    failure: HTTPException | None = None


current_request: ContextVar[RequestContext] = ContextVar("unfray_request")


def http_error(error: BaseException) -> HTTPException:
    """An error as a client is to see it."""
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, RequestValidationError | ValidationError):
        faults = [each if isinstance(each, dict) else {"msg": each} for each in error.errors()[:10]]
        shown = [{"loc": list(f.get("loc", ())), "msg": str(f["msg"])[:300], "type": f.get("type", "")} for f in faults]
        return HTTPException(422, well_formed(shown))
    redact(error)
    text = without_keys(well_formed(str(error)))
    if owner := current_request.get().owner:
        text = text.replace(owner, "")
    if isinstance(error, NoSuchThread):
        return HTTPException(404, "There is no such thread.")
    if isinstance(error, InputError | ModelError):
        return HTTPException(422 if isinstance(error, InputError) else 502, text)
    if isinstance(error, GraphDrained):
        return HTTPException(503, "The server is stopping. Send an empty input to go on with this thread.")
    unavailable = isinstance(error, ConfigError | StoreError)
    log.error("A request failed: %s", text, exc_info=None if unavailable else error)
    return HTTPException(503 if unavailable else 500, "The server cannot answer now. Its log says why.")


def route_class(limits: Limits, owner: Callable[[Request], str | Awaitable[str]]) -> type[APIRoute]:
    class Route(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Any]:
            handler = super().get_route_handler()

            async def handle(request: Request) -> Response:
                current = RequestContext(request)
                current_request.set(current)
                try:
                    if request.method == "POST":
                        await read_body(request, limits.body_bytes, limits.batch)
                    current.owner = await call_user_code(owner, request)
                    response = await _while_wanted(handler(request), current)
                except Exception as error:
                    return _error(http_error(error))
                return _Stream(response, current) if response.media_type == "text/event-stream" else response

            return handle

    return Route


def _error(error: HTTPException) -> Response:
    return JSONResponse({"detail": error.detail}, error.status_code, error.headers)


async def _while_wanted(work: Awaitable[Response], current: RequestContext) -> Response:
    if current.request.method != "POST":
        return await work
    answer, gone = asyncio.ensure_future(work), asyncio.ensure_future(current.request.receive())
    try:
        await asyncio.wait([answer, gone], return_when=asyncio.FIRST_COMPLETED)
        return answer.result() if answer.done() else Response(status_code=499)
    finally:
        await _end([answer, gone, *current.runs])


async def _end(tasks: list[Any]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class _Stream(Response):
    """LangServe's stream. It holds back its status until the run is admitted, and its error event tells the cause."""

    def __init__(self, inner: Response, current: RequestContext) -> None:
        super().__init__()
        self._inner, self._current = inner, current

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        current, refused = self._current, False
        head: list[Message] = []

        async def relay(message: Message) -> None:
            nonlocal refused
            if message["type"] == "http.response.start":
                return head.append(message)
            if current.failure and message.get("body", b"").startswith(b"event: error"):
                refused = bool(head)  # the status is not sent yet, so it can still tell of the failure
                if refused:
                    return await _error(current.failure)(scope, receive, send)
                data = json.dumps({"status_code": current.failure.status_code, "message": str(current.failure.detail)})
                message = {**message, "body": f"event: error\r\ndata: {data}\r\n\r\n".encode()}
            for each in (*head, message):
                await send(each)
            head.clear()
            return None

        try:
            await self._inner(scope, receive, relay)
        except Exception:
            if not current.failure:
                raise
            if not refused:
                await send({"type": "http.response.body"})
        finally:
            await _end(current.runs)
