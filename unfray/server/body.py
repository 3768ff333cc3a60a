"""A request's body, read within limits. Each limit is checked before the work that it guards."""

import json
import re
from collections.abc import AsyncIterator
from itertools import islice
from typing import Any

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders

from unfray.errors import InputError
from unfray.upstream import keep_body

MAX_VALUES = 500_000  # the keys and values of the JSON
MAX_MESSAGES = 10_000  # in all the inputs of a request

_DEEPEST = 50
_VALUE = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[\[{]|[^\s"\[\]{},:]++')


async def read_body(request: Request, max_bytes: int, max_batch: int) -> None:
    """Leave the parsed body in the request, where FastAPI and LangServe find it."""
    MutableHeaders(scope=request.scope)["content-type"] = "application/json"  # `curl -d` calls it a form
    data = bytearray()
    async for piece in pieces_of(request, max_bytes):
        data += piece
    raw = bytes(data) or b"{}"
    body = await run_in_threadpool(_parsed, raw)
    keep_body(request, raw, body)
    if body.get("config", {}) is None:
        del body["config"]
    if is_batch(request):
        if not isinstance(body.get("inputs"), list):
            raise InputError("inputs must be a list.")
        if len(body["inputs"]) > max_batch:
            raise HTTPException(413, f"inputs holds more than the limit of {max_batch}.")
    count = sum(map(_count_messages, body["inputs"] if is_batch(request) else [body.get("input", body)]))
    if count > MAX_MESSAGES:
        raise HTTPException(
            413,
            f"The request holds {count:,} messages, and the limit is {MAX_MESSAGES:,}. "
            "A thread keeps its history, so send only the new ones.",
        )


async def pieces_of(request: Request, max_bytes: int) -> AsyncIterator[bytes]:
    too_large = HTTPException(413, f"The body is larger than the limit of {max_bytes:,} bytes.")
    if int(request.headers.get("content-length") or 0) > max_bytes:
        raise too_large
    size = 0
    async for piece in request.stream():
        if (size := size + len(piece)) > max_bytes:
            raise too_large
        yield piece


def is_batch(request: Request) -> bool:
    return request.url.path.endswith("/batch")


def _parsed(data: bytes) -> dict[str, Any]:
    try:
        text = data.decode(json.detect_encoding(data), "surrogatepass")
        if sum(1 for _ in islice(_VALUE.finditer(text), MAX_VALUES + 1)) > MAX_VALUES:
            raise HTTPException(413, f"The body holds more than the limit of {MAX_VALUES:,} JSON keys and values.")
        body = json.loads(text)
    except (ValueError, RecursionError):
        raise HTTPException(400, "The body is not JSON.") from None
    level = [body]
    for _ in range(_DEEPEST):
        nested = (each for each in level if isinstance(each, dict | list))
        level = [part for each in nested for part in (each.values() if isinstance(each, dict) else each)]
    if level or not isinstance(body, dict):
        raise InputError(f"The body must be an object, nested at most {_DEEPEST} deep.")
    return body


def _count_messages(given: Any) -> int:
    messages = given.get("messages") if isinstance(given, dict) else given
    return len(messages) if isinstance(messages, list) else 1
