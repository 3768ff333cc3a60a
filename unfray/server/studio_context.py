"""Who sets what under a LangGraph server: the operator through the environment, and a run through its context."""

import os
from pathlib import Path
from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from unfray.errors import InputError
from unfray.memory.options import SMALLEST_BUDGET
from unfray.server.studio_flags import Flags
from unfray.settings import read
from unfray.tools.loading import gather_tools, to_approve

# Read as the server starts, since the schemas show these defaults and a wrong setting should stop it there.
FLAGS = read(Flags)
TOOLS = gather_tools(
    [Path(path) for path in FLAGS.tools.split(os.pathsep) if path],
    builtin=FLAGS.builtin_tools,
    files=FLAGS.files,
    mcp=FLAGS.mcp,
)
APPROVE = to_approve([FLAGS.approve], TOOLS)


def _prompt(default: str, description: str, *nodes: str) -> Any:
    shown: dict[str, Any] = {"langgraph_type": "prompt", "langgraph_nodes": list(nodes)}
    return Field(default=default, description=description, json_schema_extra=shown)


class Context(BaseModel):
    """What a run may set. No field is a base URL, a key, a tool or a file, and other names are passed over."""

    model_config = ConfigDict(frozen=True, extra="ignore")

    model: str = Field(default="", description="A model's name, or provider:name. Empty for the server's own.")

    @model_validator(mode="before")
    @classmethod
    def _null_is_the_default(cls, given: Any) -> Any:
        return {name: value for name, value in given.items() if value is not None} if isinstance(given, dict) else given

    @field_validator("model")
    @classmethod
    def _is_no_file(cls, name: str) -> str:
        name = name.strip()
        if name.lower().endswith(".gguf"):
            raise ValueError("a run cannot name a file. Set UNFRAY_MODEL where the server runs")
        return name

    @classmethod
    def of(cls, given: Any) -> Self:
        try:
            return cls.model_validate(given or {})
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(["context", *map(str, first["loc"])])
            reason = first["msg"].removeprefix("Value error, ")
            raise InputError(f"{field} is wrong: {reason}.") from None


class MemoryContext(Context):
    budget: int | None = Field(
        default=FLAGS.budget, ge=SMALLEST_BUDGET, description="The most tokens that a request may hold."
    )
    window: int | None = Field(default=FLAGS.window, ge=1, description="Show the model only the last N messages.")
    summary: bool = Field(default=FLAGS.summary, description="Replace older turns with a summary in requests.")
    entities: bool = Field(default=FLAGS.entities, description="Keep a ledger of people, places and things.")
    recall: bool = Field(default=FLAGS.recall, description="Quote the older turns that bear on a message.")


class AgentContext(MemoryContext):
    system: str = _prompt(FLAGS.system, "The system prompt.", "model")
    language: str = Field(default=FLAGS.language, description="The language of answers, such as zh or English.")


class RoleplayContext(MemoryContext):
    assistant_prompt: str = _prompt("", "May hold {task}, {assistant_role} and {user_role}.", "assistant")
    user_prompt: str = _prompt("", "May hold {task}, {assistant_role} and {user_role}.", "user")
    language: str = Field(default="", description="The language of the play. Empty for the task's.")
    max_rounds: int = Field(default=FLAGS.max_rounds, ge=1, le=FLAGS.max_rounds, description="The most rounds.")


class WriterContext(Context):
    system: str = _prompt("", "The author's system prompt. Empty for the usual one.", "outline", "write", "ledger")
