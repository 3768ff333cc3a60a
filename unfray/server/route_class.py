"""What every route is wrapped in: limits, clear errors, and an end to the runs of a client that has gone."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from fastapi import Depends, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from langgraph.errors import GraphDrained
from pydantic import ValidationError
from starlette.types import Message, Receive, Scope, Send

from unfray.errors import ConfigError, InputError, ModelError, StoreConflict, StoreError
from unfray.models.endpoint import without_keys
from unfray.models.redaction import redact
from unfray.server.body import read_body
from unfray.server.codes import CodedError, CodedInputError, code_of
from unfray.server.identity import Identify, Identity
from unfray.server.limits import Limits
from unfray.store.database import NoSuchThread
from unfray.text import well_formed

USER = "unfray.user"  # in the ASGI scope, for the log

log = logging.getLogger("unfray")


@dataclass
class RequestContext:
    request: Request
    identity: Identity | None = None  # known once the application's dependencies have run
    runs: list[asyncio.Task[Any]] = field(default_factory=list)  # cancelled when the response ends
    failure: HTTPException | None = None


current_request: ContextVar[RequestContext] = ContextVar("unfray_request")


def identified(identify: Identify) -> Any:
    """A dependency. It follows the application's own, which may be what signs the user in."""

    async def note_identity(request: Request) -> None:
        current_request.get().identity = identity = await identify(request)
        request.scope[USER] = identity.user_id

    return Depends(note_identity)


def caller() -> Identity:
    identity = current_request.get().identity
    assert identity, "This route does not identify its caller."
    return identity


def path_in_app(scope: Scope) -> str:
    """Our app may be mounted in another."""
    return str(scope["path"].removeprefix(scope.get("root_path", "")))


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
    if (identity := current_request.get().identity) and identity.prefix:
        text = text.replace(identity.prefix, "")
    if isinstance(error, NoSuchThread):
        return CodedError(404, "no_thread", "There is no such thread.")
    if isinstance(error, StoreError) and isinstance(error, LookupError):
        return HTTPException(404, text)
    if isinstance(error, StoreConflict):
        return HTTPException(409, text)
    if isinstance(error, InputError):
        return CodedError(422, error.code, text) if isinstance(error, CodedInputError) else HTTPException(422, text)
    if isinstance(error, ModelError):
        return CodedError(502, f"model_{error.fault}", text)
    if isinstance(error, GraphDrained):
        return CodedError(
            503, "server_stopped", "The server is stopping. Send an empty input to go on with this thread."
        )
    unavailable = isinstance(error, ConfigError | StoreError)
    log.error("A request failed: %s", text, exc_info=None if unavailable else error)
    return HTTPException(503 if unavailable else 500, "The server cannot answer now. Its log says why.")


def error_response(error: Exception) -> Response:
    shown = http_error(error)
    return JSONResponse({"detail": shown.detail, "code": code_of(shown)}, shown.status_code, shown.headers)


def route_class(
    limits: Limits, on_error: Callable[[Exception], Response] = error_response, *, takes_json: bool = True
) -> type[APIRoute]:
    """A route that does not take JSON reads its body itself, and keeps to a limit of its own."""

    class Route(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Any]:
            handler = super().get_route_handler()

            async def handle(request: Request) -> Response:
                current = RequestContext(request)
                current_request.set(current)
                try:
                    if takes_json and request.method in ("POST", "PUT", "PATCH"):
                        await read_body(request, limits.body_bytes, limits.batch)
                    response = await (_while_wanted(handler(request), current) if takes_json else handler(request))
                except BaseException as error:
                    await _end(current.runs)
                    if not isinstance(error, Exception):
                        raise
                    return on_error(error)
                if response.media_type == "text/event-stream":
                    return _Stream(response, current)
                await _end(current.runs)
                return response

            return handle

    return Route


async def _while_wanted(work: Awaitable[Response], current: RequestContext) -> Response:
    if current.request.method != "POST":
        return await work
    answer, gone = asyncio.ensure_future(work), asyncio.ensure_future(current.request.receive())
    try:
        await asyncio.wait([answer, gone], return_when=asyncio.FIRST_COMPLETED)
        return answer.result() if answer.done() else Response(status_code=499)
    finally:
        await _end([answer, gone])


async def _end(tasks: list[Any]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class _Stream(Response):
    """It holds back its status until the run is admitted, and LangServe's error event tells the cause."""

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
                    return await error_response(current.failure)(scope, receive, send)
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
