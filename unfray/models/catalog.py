"""The models that a server offers, for the error about one that it does not know."""

import re
import time
from contextlib import aclosing
from difflib import SequenceMatcher
from functools import partial
from typing import Any

import openai
import orjson
from langchain_openai.chat_models.base import BaseChatOpenAI

from unfray.errors import Fault
from unfray.models.endpoint import Endpoint
from unfray.models.faults import Diagnosis
from unfray.sync_bridge import call_sync_or_async, offload, stream_sync_or_async

TIMEOUT = 3.0
MOST_BYTES = 4_000_000
MOST_NAMES = 5000
LONGEST_NAME = 100

_WORD_FOR_MODEL = re.compile("model|模型")


async def offered_instead(endpoint: Endpoint, refusal: Diagnosis) -> list[str]:
    """The server's models, the closest name first. Empty if this model's name is not at fault, or there is no list."""
    if endpoint.embedded or not isinstance(endpoint.model, BaseChatOpenAI) or not _blames(endpoint.name, refusal):
        return []
    try:
        listed = _names_in(await _fetch_list(endpoint.model))
    except Exception:  # whatever went wrong here, the refusal is the error to report
        return []
    if endpoint.name in listed:
        return []
    return await offload(_ranked, endpoint, listed[:MOST_NAMES])


def _blames(name: str, refusal: Diagnosis) -> bool:
    if refusal.fault is Fault.NOT_FOUND:
        return True
    if not refusal.needs_trial:  # the cause is known, such as the key or the quota
        return False
    said = refusal.said.lower()
    is_unexplained = refusal.fault in (Fault.REQUEST, Fault.AUTH)
    return name.lower() in said or (is_unexplained and bool(_WORD_FOR_MODEL.search(said)))


async def _fetch_list(model: BaseChatOpenAI) -> bytes:
    """Read as a stream, because the client's own timeout does not end a reply that keeps coming."""
    deadline = time.monotonic() + TIMEOUT
    options = {"timeout": TIMEOUT, "max_retries": 0, "security": {"bearer_auth": True}}
    request: dict[str, Any] = {"path": "/models", "cast_to": object, "stream": True, "options": options}
    stream = await call_sync_or_async(
        lambda: model.root_client.get(stream_cls=openai.Stream[object], **request),
        lambda: model.root_async_client.get(stream_cls=openai.AsyncStream[object], **request),
    )
    response, body = stream.response, bytearray()
    try:
        async with aclosing(stream_sync_or_async(response.iter_bytes, response.aiter_bytes)) as received:
            async for data in received:
                body += data
                if len(body) > MOST_BYTES or time.monotonic() > deadline:
                    break
    finally:
        await call_sync_or_async(response.close, response.aclose)
    return bytes(body)


def _names_in(body: bytes) -> list[str]:
    parsed = orjson.loads(body)
    entries = parsed["data"] if isinstance(parsed, dict) else parsed  # some servers send the bare list
    names = (entry.get("id") for entry in entries if isinstance(entry, dict))
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))


def _ranked(endpoint: Endpoint, listed: list[str]) -> list[str]:
    names = [name for name in listed if _is_plain(name) and endpoint.scrub(name) == name]
    return sorted(names, key=partial(_similarity, endpoint.name), reverse=True)


def _is_plain(name: str) -> bool:
    return 0 < len(name) <= LONGEST_NAME and name.isprintable()


def _similarity(wanted: str, name: str) -> float:
    return SequenceMatcher(None, wanted[:LONGEST_NAME].lower(), name.lower()).ratio()
