"""Flags that several commands share. A command takes a whole group as one parameter."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from unfray.decoding import checked

PLAIN: dict[str, Any] = {
    "add_completion": False,
    "context_settings": {"default_map": {"help": False}},  # typer would load pydantic to validate a None
    "no_args_is_help": True,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
}

PAUSED = 3  # the exit status of a run that waits for a person


def _known_encoding(name: str | None) -> str | None:
    return name and checked(name)


Force = Annotated[bool, Option("--force", help="Replace the file if it exists.")]
ThreadId = Annotated[str | None, Option(metavar="ID", help="Go on with this thread, or start it.")]
Attach = Annotated[list[str] | None, Option("--attach", "-a", metavar="FILE", help="Attach a file or a URL.")]
UserId = Annotated[str | None, Option(metavar="NAME", help="Act as this user, who has no access to others' threads.")]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="Of text files, if it is not detected.", callback=_known_encoding),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


@dataclass
class ModelFlags:
    model: Annotated[str | None, Option(help="A name, provider:name or a GGUF file. [env: UNFRAY_MODEL]")] = None
    base_url: Annotated[str | None, Option(help="An OpenAI-compatible server. [env: OPENAI_BASE_URL]")] = None
    api_key: Annotated[str | None, Option(help="Safer in the environment. [env: OPENAI_API_KEY]")] = None
    context_window: Annotated[int | None, Option(help="In tokens. [env: UNFRAY_CONTEXT_WINDOW]")] = None
    tool_calling: Annotated[
        Literal["native", "prompt"] | None, Option(help="prompt: for a server with no tool parser.")
    ] = None
    temperature: Annotated[float | None, Option(min=0, help="The sampling temperature.")] = None
    max_tokens: Annotated[int | None, Option(min=1, help="The longest reply.")] = None
    extra_body: Annotated[str | None, Option(metavar="JSON", help="More fields for each request.")] = None


@dataclass
class StoreFlags:
    db: Annotated[str | None, Option(help="A file or a postgresql:// URL. [env: UNFRAY_DB]")] = None
    key: Annotated[str | None, Option(help="Encrypts the database. Safer in the environment. [env: UNFRAY_KEY]")] = None


@dataclass
class UserFlags:
    user_id: Annotated[str | None, Option(metavar="NAME", help="Remember across all of this user's threads.")] = None
    temporary: Annotated[bool, Option("--temporary", help="Keep this thread apart from the user's memory.")] = False


@dataclass
class MemoryFlags:
    budget: Annotated[int | None, Option(metavar="TOKENS", help="The most that a request may hold.")] = None
    window: Annotated[int | None, Option(metavar="MESSAGES", help="Show the model only the last N.")] = None
    summary: Annotated[bool, Option(help="Replace older turns with a summary in requests.")] = True
    entities: Annotated[bool, Option(help="Keep a ledger of people, places and things.")] = False
    recall: Annotated[bool, Option(help="Quote the older turns that bear on a message.")] = True
    semantic: Annotated[bool, Option(help="Recall by meaning too, with a local model.")] = False


@dataclass
class AgentFlags:
    system: Annotated[str | None, Option(help="The system prompt.")] = None
    language: Annotated[str | None, Option(help="The language of answers, such as zh or English.")] = None
    tools: Annotated[list[Path] | None, Option(metavar="FILE", help="A Python file of tools.")] = None
    builtin_tools: Annotated[bool, Option(help="Offer the calculator and the clock.")] = True
    files: Annotated[Path | None, Option(metavar="FOLDER", help="Let the model read and write here.")] = None
    mcp: Annotated[Path | None, Option(metavar="FILE", help="An mcpServers JSON file.")] = None
    approve: Annotated[
        list[str] | None, Option(metavar="TOOL", help="Ask before this tool runs, as for write_file.")
    ] = None
    max_steps: Annotated[int, Option(min=1, help="The most tool rounds in a turn.")] = 25
    tool_timeout: Annotated[
        float | None,
        Option(metavar="SECONDS", help="For each tool call. By default 60, except for a sub-agent."),
    ] = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of each dataclass parameter in its place."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def run(**given: Any) -> None:
        made = {name: group(**{field: given.pop(field) for field in fields[name]}) for name, group in groups.items()}
        command(**given, **made)

    own = [parameter for name, parameter in parameters.items() if name not in groups]
    flat = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *(p for each in fields.values() for p in each.values()))]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run
