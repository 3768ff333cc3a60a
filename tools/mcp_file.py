"""Finds the servers in an MCP file, wherever the program that wrote it keeps them."""

import json
import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from unfray.env_file import has_lookalikes, read_text
from unfray.errors import ConfigError
from unfray.tools.mcp_entry import ServerSpec, server_spec
from unfray.tools.mcp_variables import Workspace

log = logging.getLogger("unfray.mcp")

McpConfig = str | os.PathLike[str] | Mapping[str, Any]

_SHAPE = 'MCP servers are given as {"mcpServers": {"name": {"command": ..., "args": [...]}}}.'
_LISTS = ("mcpServers", "servers", "mcp.servers")
_VS_CODE_SECTIONS = ("mcp", "settings", "customizations", "vscode")  # of settings, a workspace or a dev container


def read_servers(config: McpConfig) -> list[ServerSpec]:
    """The servers that are switched on."""
    path = None if isinstance(config, Mapping) else Path(config).expanduser()
    data = _parse(path) if path else config
    if not isinstance(data, Mapping):
        raise ConfigError(_SHAPE)
    sections = list(_sections(data))
    lists = [section[key] for section in sections for key in _LISTS if key in section] or [data]
    entries = {key: entry for servers in lists for key, entry in _by_name(servers).items()}
    switched_off = {key for section in sections for key in section.get("disabledMcpServers") or ()}
    workspace = Workspace.around(path, _input_defaults(sections))
    specs = (server_spec(key, entry, workspace) for key, entry in entries.items() if key not in switched_off)
    return [spec for spec in specs if spec]


def _parse(path: Path) -> Any:
    import jsonc

    text = read_text(path, f"the MCP file {path}")
    try:
        return jsonc.loads(text, parse_float=str, object_pairs_hook=_warn_of_repeats)  # as a float, 3.10 is 3.1
    except json.JSONDecodeError as error:
        raise ConfigError(f"Cannot read the MCP file {path}: {_explain(error, text)}") from None


def _explain(error: json.JSONDecodeError, text: str) -> str:
    """The error's position is in the text without its comments, so its line may not be the file's."""
    if not error.doc.strip():
        return "it is empty."
    before = error.doc[: error.pos]
    if text.startswith(before):
        place = f"in line {error.lineno}"
    else:
        keys = re.findall(r'"([\w.-]+)"\s*:', before)
        place = f'after the key "{keys[-1]}"' if keys else "at its start"
    if "escape" in error.msg:
        return f"a single backslash {place}. Write \\\\ or / in a path."
    if has_lookalikes(error.doc[error.pos : error.pos + 1]):
        return f"a full-width character or a curly quote {place}. Type it again with an English keyboard."
    return f"it is not JSON ({error.msg.removesuffix(' at')} {place})."


def _warn_of_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            log.warning("The MCP file has %r more than once in one object. Only the last is used.", key)
    return dict(pairs)


def _sections(data: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """The objects that may list servers. Claude Code has one for each project."""
    yield data
    inner = [data.get(key) for key in _VS_CODE_SECTIONS]
    if isinstance(projects := data.get("projects"), Mapping):
        inner += [project for folder, project in projects.items() if Path(folder) == Path.cwd()]
    for section in inner:
        if isinstance(section, Mapping):
            yield from _sections(section)


def _by_name(servers: Any) -> Mapping[str, Mapping[str, Any]]:
    if not isinstance(servers, Mapping):
        raise ConfigError(_SHAPE)
    if wrong := [key for key, entry in servers.items() if not isinstance(entry, Mapping)]:
        raise ConfigError(f"{_SHAPE} {wrong[0]!r} is not such a server.")
    return servers


def _input_defaults(sections: list[Mapping[str, Any]]) -> dict[str, str]:
    lists = (section["inputs"] for section in sections if isinstance(section.get("inputs"), list))
    inputs = (each for listed in lists for each in listed if isinstance(each, Mapping))
    return {str(each.get("id")): str(each["default"]) for each in inputs if each.get("default") is not None}
