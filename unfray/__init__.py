"""unfray: an agent runtime on LangGraph for conversations that run long."""

import importlib
from typing import TYPE_CHECKING, Any

from unfray.checkout import find_top_level_folders

if TYPE_CHECKING:
    from unfray.actions import Action
    from unfray.agents import ChatAgent, ChatAgentResponse, PlayResult, Role, RolePlaying, Team, TeamResult
    from unfray.errors import ModelError, UnfrayError
    from unfray.graphs import create_agent, create_roleplay, create_writer
    from unfray.importing import ImportResult, import_file
    from unfray.memory import Memory, explain, extract_entities
    from unfray.models import chat_model
    from unfray.runs import StopReason
    from unfray.store import ThreadStore

find_top_level_folders()

__version__ = "0.1.0"

__all__ = [
    "Action",
    "ChatAgent",
    "ChatAgentResponse",
    "ImportResult",
    "Memory",
    "ModelError",
    "PlayResult",
    "Role",
    "RolePlaying",
    "StopReason",
    "Team",
    "TeamResult",
    "ThreadStore",
    "UnfrayError",
    "chat_model",
    "create_agent",
    "create_roleplay",
    "create_writer",
    "explain",
    "extract_entities",
    "import_file",
]

_HOMES = {
    "actions": ["Action"],
    "agents": ["ChatAgent", "ChatAgentResponse", "PlayResult", "Role", "RolePlaying", "Team", "TeamResult"],
    "errors": ["ModelError", "UnfrayError"],
    "graphs": ["create_agent", "create_roleplay", "create_writer"],
    "importing": ["ImportResult", "import_file"],
    "memory": ["Memory", "explain", "extract_entities"],
    "models": ["chat_model"],
    "runs": ["StopReason"],
    "store": ["ThreadStore"],
}


def __getattr__(name: str) -> Any:
    """Names load on first use, so that `unfray --help` does not wait for LangGraph."""
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"unfray.{home}"), name)
    raise AttributeError(f"module 'unfray' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
