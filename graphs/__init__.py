"""The graphs, and the wrapper that keeps their threads sound."""

import importlib
from typing import TYPE_CHECKING, Any

from unfray.graphs.agent import create_agent
from unfray.graphs.compiling import compile_graph
from unfray.runtime.graph import ThreadGraph

if TYPE_CHECKING:
    from unfray.graphs.roleplay import create_roleplay
    from unfray.graphs.writer import create_writer

__all__ = ["ThreadGraph", "compile_graph", "create_agent", "create_roleplay", "create_writer"]


def __getattr__(name: str) -> Any:
    """The other two graphs load on first use, so that the agent does not wait for them."""
    if name not in __all__:
        raise AttributeError(f"module 'unfray.graphs' has no attribute {name!r}")
    return getattr(importlib.import_module(f"unfray.graphs.{name.removeprefix('create_')}"), name)
