"""From one server's entry in an MCP file to a way to connect to it."""

import json
import logging
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError

from unfray.env_file import read_env_file
from unfray.errors import ConfigError
from unfray.tools.mcp_variables import Workspace

log = logging.getLogger("unfray.mcp")

_TRANSPORTS = {"stdio": "stdio", "sse": "sse", "http": "streamable_http", "streamablehttp": "streamable_http"}
# These describe a server or its installation, or allow what unfray allows anyway.
_LABELS = {
    *("id", "description", "version", "gallery", "provider", "providerUrl", "logoUrl", "tags", "reference"),
    *("searchKey", "configSample", "shouldConfig", "sortOrder", "installSource", "installedAt", "createdAt"),
    *("updatedAt", "isTrusted", "trustedAt", "dxtVersion", "dev", "autoApprove", "alwaysAllow"),
}
_OFF_BY_DEFAULT = {"longRunning", "sandboxEnabled", "disabledAutoApproveTools"}


def _as_text(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return json.dumps(value) if isinstance(value, int | float) else value


Text = Annotated[str, BeforeValidator(_as_text)]


class _Switch(BaseModel):
    disabled: bool = False
    enabled: bool = Field(default=True, validation_alias=AliasChoices("isActive", "enabled"))


class _Entry(_Switch, extra="allow"):
    name: Text = ""
    type: str = Field(default="", validation_alias=AliasChoices("type", "transport", "transportType"))
    command: Text = ""
    args: list[Text] = []
    env: dict[str, Text | None] = {}
    env_file: Text = Field(default="", validation_alias="envFile")
    cwd: Text = ""
    url: str = Field(default="", validation_alias=AliasChoices("url", "baseUrl", "serverUrl", "httpUrl"))
    headers: dict[str, Text] = {}
    disabled_tools: list[str] = Field(default=[], validation_alias=AliasChoices("disabledTools", "excludeTools"))


@dataclass(frozen=True)
class ServerSpec:
    key: str  # in the file. Cherry Studio puts an id there, and the name inside
    name: str
    connection: dict[str, Any] = field(repr=False)
    disabled_tools: list[str]


def server_spec(key: str, given: Mapping[str, Any], workspace: Workspace) -> ServerSpec | None:
    """None if the server is switched off."""
    given = {name: value for name, value in given.items() if value not in (None, "")}
    try:
        switch = _Switch.model_validate(given)
        if switch.disabled or not switch.enabled:
            return None
        entry = _Entry.model_validate(given)
    except ValidationError as error:  # its own text would quote the value
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise ConfigError(f"In the MCP server {key!r}, {place} is wrong: {first['msg']}.") from None
    entry.name = entry.name or key
    connection = _connection(entry, workspace)
    if unused := _unused_keys(entry, connection["transport"]):
        log.warning("The MCP server %r is used without these settings: %s.", entry.name, ", ".join(unused))
    return ServerSpec(key, entry.name, connection, entry.disabled_tools)


def _connection(entry: _Entry, workspace: Workspace) -> dict[str, Any]:
    transport = _transport(entry)
    if entry.type == "inMemory":  # built into Cherry Studio
        return {"transport": entry.type}
    if entry.url and (not entry.command or transport in ("sse", "streamable_http")):
        return _remote(entry, transport, workspace)
    if entry.command:
        return _local(entry, workspace)
    if entry.type and not transport:
        return {"transport": entry.type}
    raise ConfigError(f"The MCP server {entry.name!r} needs a command or a url.")


def _transport(entry: _Entry) -> str | None:
    return _TRANSPORTS.get(re.sub(r"[-_ ]", "", entry.type.lower()))


def _remote(entry: _Entry, transport: str | None, workspace: Workspace) -> dict[str, Any]:
    url = workspace.fill(entry.url, entry.name, {}).strip()
    headers = {name: workspace.fill(value, entry.name, {}).strip() for name, value in entry.headers.items()}
    if transport in (None, "stdio"):
        transport = "sse" if url.partition("?")[0].rstrip("/").endswith("/sse") else "streamable_http"
    return {"transport": transport, "url": url, "headers": headers or None}


def _local(entry: _Entry, workspace: Workspace) -> dict[str, Any]:
    env: dict[str, str] = {}

    def fill(text: str) -> str:
        return workspace.fill(text, entry.name, env)

    def path(text: str) -> str:
        return os.path.expanduser(fill(text))  # noqa: PTH111  # Path would drop the ./ of a command

    if entry.env_file:
        env |= _env_file(workspace.folder / path(entry.env_file), entry.name)
    env |= {name: fill(value) for name, value in entry.env.items() if value is not None}
    program, *words = _command_line(entry)
    command, args = path(program), list(map(fill, words))
    cwd = path(entry.cwd) or None
    if workspace.is_project:
        cwd = str(workspace.folder / (cwd or ""))
    return {"transport": "stdio", "command": command, "args": args, "env": env or None, "cwd": cwd}


def _command_line(entry: _Entry) -> list[str]:
    """Cursor also takes a program and its arguments as one string. A path may have spaces too."""
    if not entry.args and not shutil.which(entry.command):
        with suppress(ValueError):
            words = [word.strip("\"'") for word in shlex.split(entry.command, posix=False)]
            if words and shutil.which(words[0]):
                return words
    return [entry.command.strip(), *entry.args]


def _env_file(path: Path, server: str) -> dict[str, str]:
    found = read_env_file(path, f"{path}, the envFile of the MCP server {server!r}")
    for problem in found.problems:
        log.warning("%s, line %d %s", path, problem.line, problem.message)
    return found.values


def _unused_keys(entry: _Entry, transport: str) -> list[str]:
    if transport not in _TRANSPORTS.values():
        return []
    local = {
        "command": entry.command,
        "args": entry.args,
        "env": entry.env,
        "envFile": entry.env_file,
        "cwd": entry.cwd,
    }
    remote = {"url": entry.url, "headers": entry.headers}
    misplaced = [key for key, value in (remote if transport == "stdio" else local).items() if value]
    unknown = [
        key
        for key, value in (entry.model_extra or {}).items()
        if key not in _LABELS and (value or key not in _OFF_BY_DEFAULT)
    ]
    return [*unknown, *misplaced, *(["type"] if entry.type and not _transport(entry) else [])]
