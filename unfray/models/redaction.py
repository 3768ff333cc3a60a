"""Takes keys and a provider's response out of errors, before any callback handler, event or log gets them."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager, CallbackManager
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig

from unfray.models.endpoint import without_keys, without_models_keys

_SECRET_NAME = re.compile(r"(?i)(authorization|key|token|secret|password)$")
_SHORTEST_IN_ENVIRONMENT = 16  # a shorter value may be a plain word, such as the name of a cache's key
_BUILT_IN_FIELDS = ("args", "msg", "strerror", "filename", "filename2")  # these are not in an error's __dict__
_DEEPEST = 10


def redact(error: BaseException) -> None:
    """Replace every key in an error and in its causes. It is changed in place, since handlers share one object."""
    errors = _with_causes(error)
    keys = {*_keys_in_environment(), *(key for each in errors for key in _keys_sent(each))}
    longest_first = sorted(keys, key=len, reverse=True)
    for each in errors:
        for name in (*_BUILT_IN_FIELDS, *vars(each)):
            value = getattr(each, name, None)
            if (clean := _redacted(value, longest_first)) is not value:
                with suppress(AttributeError):  # a frozen error
                    setattr(each, name, clean)


def with_redaction(config: RunnableConfig) -> RunnableConfig:
    """The config with a first callback handler, which redacts errors for all the others."""
    callbacks = config.get("callbacks") or []
    if isinstance(callbacks, BaseCallbackManager):
        callbacks = callbacks.copy()
        callbacks.handlers = _redactor_first(callbacks.handlers)
        callbacks.inheritable_handlers = _redactor_first(callbacks.inheritable_handlers)
    else:
        callbacks = _redactor_first(callbacks)
    return {**config, "callbacks": callbacks}


def is_observed(config: RunnableConfig) -> bool:
    """Whether a run would have any handler but the redactor. The environment and instrumentors may add theirs."""
    return any(handler is not _REDACTOR for handler in CallbackManager.configure(config.get("callbacks")).handlers)


class _Redactor(BaseCallbackHandler):
    run_inline = True  # in an async run, such handlers are called before the others
    ignore_chat_model = True  # or LangChain would turn every request into a string for it

    def __hash__(self) -> int:
        """LangChain merges lists of handlers through a set. This takes the set's first slot, and so stays first."""
        return 0

    def on_llm_error(self, error: BaseException, *, response: LLMResult | None = None, **_: Any) -> None:
        """LangChain passes the HTTP response, headers and all, as a generation without text."""
        redact(error)
        for generation in (each for batch in response.generations for each in batch) if response else ():
            metadata = getattr(getattr(generation, "message", None), "response_metadata", {})
            for fields in (metadata, generation.generation_info or {}):
                for name in ("headers", "body", "request_id"):
                    fields.pop(name, None)

    def on_chain_error(self, error: BaseException, **_: Any) -> None:
        redact(error)

    on_tool_error = on_retriever_error = on_chain_error


_REDACTOR = _Redactor()


def _redactor_first(handlers: list[BaseCallbackHandler]) -> list[BaseCallbackHandler]:
    return [_REDACTOR, *(handler for handler in handlers if handler is not _REDACTOR)]


def _with_causes(error: BaseException) -> list[BaseException]:
    found = [error]
    for each in found:
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        for other in (each.__cause__, each.__context__, *each.args, *members):
            if isinstance(other, BaseException) and not any(other is known for known in found):
                found.append(other)
    return found


def _keys_in_environment() -> Iterator[str]:
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_IN_ENVIRONMENT and _SECRET_NAME.search(name):
            yield value


def _keys_sent(error: Any) -> Iterator[str]:
    """The credentials in the HTTP request that failed, whichever client sent it."""
    with suppress(AttributeError, RuntimeError):  # httpx raises the latter for an error without a request
        request = error.response.request
        query = re.findall(r"[?&]([^?&=]*+)=([^&]*)", str(request.url))
        for name, value in (*request.headers.items(), *query):
            if _SECRET_NAME.search(name):
                yield value.rpartition(" ")[2]  # without a scheme such as Bearer


def _redacted(value: Any, keys: Collection[str], depth: int = 0) -> Any:
    """The same object if it holds no key."""
    if isinstance(value, str):
        text = without_models_keys(without_keys(value, *keys))
        return value if text == value else text
    if type(value) not in (dict, list, tuple) or depth > _DEEPEST:
        return value
    parts = list(value.items() if isinstance(value, dict) else value)
    clean = [_redacted(part, keys, depth + 1) for part in parts]
    return value if all(new is old for new, old in zip(clean, parts, strict=True)) else type(value)(clean)
