"""Errors in OpenAI's shape."""

from typing import Any

from fastapi import HTTPException, Response
from fastapi.responses import JSONResponse

from unfray.errors import ModelError
from unfray.server.route_class import http_error
from unfray.text import well_formed

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_CODES = {401: "invalid_api_key", 413: "request_too_large", 429: "rate_limit_exceeded"}


class BadRequest(HTTPException):
    def __init__(self, param: str, message: str, status: int = 400, code: str | None = None) -> None:
        super().__init__(status, message)
        self.param, self.code = param, code


def openai_error(error: Exception) -> tuple[int, dict[str, Any]]:
    shown = http_error(error)
    status, message, param = 400 if shown.status_code == 422 else shown.status_code, shown.detail, None
    code = _CODES.get(status)
    if isinstance(faults := shown.detail, list):
        param = ".".join(str(part) for part in faults[0]["loc"] if part != "body")[:200] or None
        message = f"{param}: {faults[0]['msg']}" if param else faults[0]["msg"]
    elif isinstance(error, BadRequest):
        param, code = error.param, error.code
    elif isinstance(error, ModelError):
        code = error.fault.value
    kind = "server_error" if status >= 500 else _TYPES.get(status, "invalid_request_error")
    return status, well_formed({"error": {"message": message, "type": kind, "param": param, "code": code}})


def openai_error_response(error: Exception) -> Response:
    status, body = openai_error(error)
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if isinstance(error, ModelError):  # we have retried already, and OpenAI's clients read this
        headers["X-Should-Retry"] = "false"
    return JSONResponse(body, status, headers)
