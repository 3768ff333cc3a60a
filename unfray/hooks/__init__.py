"""LangChain's middleware and response strategies in our agent. No other agent imports `langchain`."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from unfray.errors import missing_extra

if TYPE_CHECKING:
    from unfray.hooks.stack import Stack


def hooks_for(middleware: Sequence[Any], response_format: Any) -> "Stack | None":
    if not middleware and not type(response_format).__module__.startswith("langchain."):
        return None
    if not find_spec("langchain"):
        raise missing_extra("Middleware", "middleware")
    from unfray.hooks.stack import Stack

    return Stack(middleware, response_format)
