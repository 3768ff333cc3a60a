"""The chunks of LangGraph's streams, whose form depends on the options of the call."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessageChunk
from langchain_core.runnables import RunnableConfig
from langgraph.types import Interrupt

from unfray.upstream import CONFIG_KEY_STREAM, INTERRUPT


def payload_of(chunk: Any) -> Any:
    """What the chunk carries, without its mode and its namespace."""
    payload = chunk[-1] if isinstance(chunk, tuple) else chunk
    return payload["data"] if _is_typed(payload) else payload


def token_of(chunk: Any) -> AIMessageChunk | None:
    """The part of a reply that a chunk of the `messages` stream carries."""
    for payload in (chunk, payload_of(chunk)):  # that stream's own chunks are pairs too
        match payload:
            case (AIMessageChunk() as token, dict()):
                return token
    return None


def with_payload(chunk: Any, payload: Any) -> Any:
    if isinstance(chunk, tuple):
        return (*chunk[:-1], payload)
    return chunk | {"data": payload} if _is_typed(chunk) else payload


def mode_of(chunk: Any, asked: str | Sequence[str]) -> str:
    """`asked` is the call's `stream_mode`. A chunk names its own only if that is a list."""
    if _is_typed(chunk):
        return str(chunk["type"])
    return asked if isinstance(asked, str) else str(chunk[-2])


def streams_custom(asked: str | Sequence[str], config: RunnableConfig) -> bool:
    """Whether this call reads the `custom` stream, or an outer one that streams its subgraphs."""
    outer = config.get("configurable", {}).get(CONFIG_KEY_STREAM)
    return "custom" in ([asked] if isinstance(asked, str) else asked) or bool(outer and "custom" in outer.modes)


def is_from_subgraph(chunk: Any) -> bool:
    namespace = chunk["ns"] if _is_typed(chunk) else chunk[0] if isinstance(chunk, tuple) else ()
    return isinstance(namespace, tuple) and bool(namespace)


def pauses_in(chunk: Any) -> Sequence[Interrupt]:
    pauses: Sequence[Interrupt] = (_is_typed(chunk) and chunk.get("interrupts")) or payload_of(chunk)[INTERRUPT]
    return pauses


def is_pause(chunk: Any) -> bool:
    """Whether it announces an interrupt."""
    payload = payload_of(chunk)
    return bool(_is_typed(chunk) and chunk.get("interrupts")) or (isinstance(payload, dict) and INTERRUPT in payload)


def catch_up(pause: Any, later: Any, asked: str | Sequence[str]) -> None:
    """Give a pause that is held back the later state, which has the results of the tasks that ran beside it."""
    if all(mode_of(each, asked) == "values" and not is_from_subgraph(each) for each in (pause, later)):
        state, newer = payload_of(pause), payload_of(later)
        if isinstance(state, dict) and isinstance(newer, dict):
            state |= newer


def _is_typed(chunk: Any) -> bool:
    """The form of `version="v2"`."""
    return isinstance(chunk, dict) and chunk.keys() >= {"type", "ns", "data"}
