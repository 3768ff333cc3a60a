"""Fills the variables of an MCP file, such as ${env:TOKEN} and ${workspaceFolder}."""

import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from unfray.errors import ConfigError
from unfray.settings import local_env_file

log = logging.getLogger("unfray.mcp")

# A shell's own forms, such as ${1} and ${file%.txt}, do not match.
_VARIABLE = re.compile(
    r"""\$\{
        (?:(?P<kind>[A-Za-z]+):(?!-))?
        (?P<name>(?(kind)[\w.()\ -]+?|(?:[^\W\d][\w.]*|/)))
        (?::-(?P<default>(?:\$\{[^{}]*\}|[^{}])*))?
    \}""",
    re.VERBOSE,
)
_EDITOR_FOLDERS = (".vscode", ".cursor", ".devcontainer")


@dataclass(frozen=True)
class Workspace:
    folder: Path
    is_project: bool  # of an editor, which starts servers in that folder
    input_defaults: Mapping[str, str]

    @classmethod
    def around(cls, file: Path | None, input_defaults: Mapping[str, str]) -> Self:
        """A project's file belongs to that project, and a user's own file to whichever folder is in use."""
        folder = Path(os.path.normpath(file.absolute())).parent if file else Path.cwd()
        is_users = folder == Path.home() or folder.name == "User"  # the latter is VS Code's profile
        if is_users or (folder.name.startswith(".") and folder.parent == Path.home()):
            return cls(Path.cwd(), False, input_defaults)
        is_project = file is not None and folder.name in _EDITOR_FOLDERS
        return cls(folder.parent if is_project else folder, is_project, input_defaults)

    def fill(self, text: str, server: str, own: Mapping[str, str]) -> str:
        """`own` holds the server's own environment variables."""

        def value_of(match: re.Match[str]) -> str:
            value = self._look_up(match["kind"], match["name"], own)
            if not value and match["default"] is not None:
                return self.fill(match["default"], server, own)
            if value is None:
                raise ConfigError(f"The MCP server {server!r} needs {match[0]}, {_remedy(match['kind'])}")
            if match["kind"] == "input":
                log.warning("The MCP server %r gets the default of %s.", server, match[0])
            return value

        return _VARIABLE.sub(value_of, text)

    def _look_up(self, kind: str | None, name: str, own: Mapping[str, str]) -> str | None:
        if kind == "input":
            return self.input_defaults.get(name)
        if kind == "env":
            return _from_environment(name, own)
        if kind:
            return None
        predefined = {
            "workspaceFolder": str(self.folder),
            "workspaceRoot": str(self.folder),
            "workspaceFolderBasename": self.folder.name,
            "userHome": str(Path.home()),
            "cwd": str(Path.cwd()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        return predefined.get(name, own.get(name)) or _from_environment(name, own)


def _from_environment(name: str, own: Mapping[str, str]) -> str | None:
    if name in os.environ:
        return os.environ[name]
    return own[name] if name in own else local_env_file().values.get(name)


def _remedy(kind: str | None) -> str:
    if kind in (None, "env"):
        return "which is not set. Set it in the environment or in .env, or write its value in the file."
    return "which only the editor can fill. Write ${env:NAME} in its place, and set that variable."
