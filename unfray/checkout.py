"""Imports from a checkout without symbolic links, in which Git makes each link a small text file."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_PACKAGE = Path(__file__).parent
_TOP_LEVEL = ("unfray.graphs", "unfray.nodes", "unfray.tools")


class _TopLevelFinder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(_PACKAGE.parent)]) if name in _TOP_LEVEL else None


def find_top_level_folders() -> None:
    """Does nothing in an installed package, or where the links work."""
    if (_PACKAGE / "graphs").is_file():
        sys.meta_path.insert(0, _TopLevelFinder())  # ahead of another checkout that is installed as editable
