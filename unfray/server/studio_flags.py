"""The settings that only a LangGraph server reads."""

from pathlib import Path

from pydantic import Field, PositiveFloat, PositiveInt

from unfray.memory.options import SMALLEST_BUDGET
from unfray.settings import Settings


class Flags(Settings):
    """The flags of `unfray serve`, each read from UNFRAY_ and its name."""

    system: str = ""
    language: str = ""
    tools: str = ""  # separated as in PATH
    builtin_tools: bool = True
    files: Path | None = None
    mcp: Path | None = None
    approve: str = ""
    max_steps: PositiveInt = 25
    tool_timeout: PositiveFloat | None = None
    budget: int | None = Field(default=None, ge=SMALLEST_BUDGET)
    window: PositiveInt | None = None
    summary: bool = True
    entities: bool = False
    recall: bool = True
    semantic: bool = False
    max_rounds: PositiveInt = 10
    max_length: PositiveInt = 100_000
