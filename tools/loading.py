"""Tools from a user's Python file, and all the tools that the flags name."""

import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Iterable
from importlib.machinery import SourceFileLoader
from pathlib import Path

from langchain_core.tools import BaseTool

from unfray.errors import ConfigError
from unfray.models.endpoint import without_keys
from unfray.tools.calculator import calculator
from unfray.tools.clock import clock
from unfray.tools.convert import ToolLike, as_tool
from unfray.tools.files import file_tools
from unfray.tools.mcp import mcp_tools
from unfray.user_files import refuse_database


def load_tools(path: str | os.PathLike[str]) -> list[ToolLike]:
    """Run a file, and give its list `TOOLS`; or else its public functions and LangChain tools."""
    file = Path(path).expanduser().resolve()
    if not file.is_file():
        raise ConfigError(f"There is no tools file {path}.")
    loader = SourceFileLoader(f"_unfray_tools_{file.stem}", str(file))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec is not None
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(file.parent))  # last, so that its neighbours can be imported but shadow nothing
    try:
        refuse_database(file)
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise ConfigError(without_keys(f"Cannot load {where}: {type(error).__name__}: {error}")) from error
    found = getattr(module, "TOOLS", None)
    if not isinstance(found, list | tuple):
        public = (value for name, value in vars(module).items() if not name.startswith("_"))
        found = [
            value
            for value in public
            if isinstance(value, BaseTool) or (inspect.isfunction(value) and value.__module__ == loader.name)
        ]
    if not found:
        raise ConfigError(f"{path} defines no tools. Write each as a function with type hints and a docstring.")
    return list(found)


def gather_tools(
    paths: Iterable[Path], *, builtin: bool, files: Path | None, mcp: Path | None, skip_failed: bool = False
) -> dict[str, BaseTool]:
    """The tools by name. One of the user's takes the place of a built-in one of the same name."""
    found: list[ToolLike] = [calculator, clock] if builtin else []
    found += file_tools(files) if files else []
    found += mcp_tools(mcp, skip_failed=skip_failed) if mcp else []
    found += [tool for path in paths for tool in load_tools(path)]
    return {tool.name: tool for tool in map(as_tool, found)}


def to_approve(named: Iterable[str], tools: Iterable[str]) -> set[str]:
    """The tools in these comma-separated lists, and write_file wherever it is offered."""
    listed = {name.strip() for names in named for name in names.split(",")}
    return (listed - {""}) | {"write_file"}.intersection(tools)
