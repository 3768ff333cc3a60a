"""Built-in tools, and the means to bring others."""

from unfray.tools.agents import agent_tool
from unfray.tools.calculator import calculator
from unfray.tools.clock import clock
from unfray.tools.files import file_tools
from unfray.tools.loading import load_tools
from unfray.tools.mcp import mcp_tools
from unfray.tools.repeatable import repeatable

__all__ = ["agent_tool", "calculator", "clock", "file_tools", "load_tools", "mcp_tools", "repeatable"]
