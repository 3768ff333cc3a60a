"""The private names of other packages that unfray relies on. No other module imports one.

Three subclasses also override their bases' private methods: `ThreadGraph`, `CompatibleChat` and `FunctionTool`.
tests/test_upstream.py holds what we assume of each, so that an upgrade that changes one fails there.
"""

import _signal as raw_signal  # type: ignore[import-not-found]  # `signal` without its enums, which cost much more
from typing import Any

from langchain_core.tracers._streaming import _StreamingCallbackHandler as StreamingCallbackHandler
from langchain_core.utils._merge import merge_dicts
from langgraph._internal._config import DEFAULT_RECURSION_LIMIT, ensure_config, patch_configurable
from langgraph._internal._constants import (
    CONFIG_KEY_CHECKPOINTER,
    CONFIG_KEY_DURABILITY,
    CONFIG_KEY_READ_STATE,
    CONFIG_KEY_RESUMING,
    CONFIG_KEY_RUNTIME,
    CONFIG_KEY_SCRATCHPAD,
    CONFIG_KEY_STREAM,
    CONFIG_KEY_TASK_ID,
    INTERRUPT,
    NULL_TASK_ID,
    PREVIOUS,
    TASKS,
)
from langgraph._internal._runnable import RunnableCallable
from langgraph._internal._serde import build_serde_allowlist
from langgraph.checkpoint.serde.types import _DeltaSnapshot as DeltaSnapshot
from langgraph.graph.message import _messages_delta_reducer as messages_delta_reducer
from langgraph.pregel._messages import StreamMessagesHandler

__all__ = [
    "CONFIG_KEY_CHECKPOINTER",
    "CONFIG_KEY_DURABILITY",
    "CONFIG_KEY_READ_STATE",
    "CONFIG_KEY_RESUMING",
    "CONFIG_KEY_RUNTIME",
    "CONFIG_KEY_SCRATCHPAD",
    "CONFIG_KEY_STREAM",
    "CONFIG_KEY_TASK_ID",
    "DEFAULT_RECURSION_LIMIT",
    "INTERRUPT",
    "NULL_TASK_ID",
    "PREVIOUS",
    "TASKS",
    "DeltaSnapshot",
    "RunnableCallable",
    "StreamMessagesHandler",
    "StreamingCallbackHandler",
    "build_serde_allowlist",
    "ensure_config",
    "is_nodes_task",
    "keep_body",
    "merge_dicts",
    "messages_delta_reducer",
    "patch_configurable",
    "postgres_cursor",
    "raw_signal",
    "uses_responses_api",
]


def uses_responses_api(model: Any, options: dict[str, Any]) -> bool:
    """Whether a ChatOpenAI would send a call with these options to the Responses API."""
    return bool(model._use_responses_api(model.model_kwargs | options))


def is_nodes_task(task_path: str) -> bool:
    """Whether writes with this path are a node's result, and neither a note nor that of a `@task` within a node."""
    return task_path.count("~") == 1


def postgres_cursor(saver: Any) -> Any:
    """A context manager for a PostgresSaver's cursor, whether it has a connection or a pool. Its rows are dicts."""
    return saver._cursor()


def keep_body(request: Any, raw: bytes, parsed: Any) -> None:
    """Have a Starlette request give these for its body and its JSON, which were read already."""
    request._body, request._json = raw, parsed
