"""unfray's memory in LangChain's `create_agent` and in deepagents. See docs/your-agent.md."""

from importlib.util import find_spec

from unfray.errors import missing_extra

if not find_spec("langchain"):
    raise missing_extra("MemoryMiddleware", "middleware")

from unfray.middleware.memory import MemoryMiddleware

__all__ = ["MemoryMiddleware"]
