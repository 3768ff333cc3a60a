"""Every package that the source imports is declared, with its lowest version."""

import ast
import sys
import tomllib
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]

# The files that may import an extra's packages. The first pattern that matches counts.
NEEDS_EXTRA = {
    "graphs/agent.py": "middleware",  # for type checkers alone
    "unfray/hooks/*.py": "middleware",
    "tools/mcp*.py": "mcp",
    "unfray/store/postgres.py": "postgres",
    "unfray/middleware/*.py": "middleware",
    "unfray/cli/copying.py": "savers",
    "unfray/memory/local.py": "semantic",
    "unfray/rendering/*.py": "serve",
    "unfray/server/studio*.py": "studio",
    "unfray/server/*.py": "serve",
    "unfray/server/chat/*.py": "serve",
    "unfray/cli/serve.py": "serve",
}


@cache
def packages_by_module():
    """By whole module names, since several packages share the folder `langgraph`."""
    return {
        ".".join([*file.parts[:-1], file.name.partition(".")[0]]).removesuffix(".__init__"): name
        for package in distributions()
        for name in [canonicalize_name(package.name)]
        for file in package.files or ()
        if file.suffix in (".py", ".so", ".pyd")
    }


def package_of(name):
    while name not in packages_by_module() and "." in name:
        name = name.rpartition(".")[0]
    return packages_by_module().get(name, name)


def imported_packages(source):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return {package_of(name) for name in names if name.partition(".")[0] not in {"unfray", *sys.stdlib_module_names}}


def declared_for(path):
    extra = next((EXTRAS[name] for pattern, name in NEEDS_EXTRA.items() if path.match(pattern)), [])
    return {canonicalize_name(Requirement(line).name) for line in (*PROJECT["dependencies"], *extra)}


def test_an_import_is_traced_to_its_package():
    source = "import os, PIL.Image\ndef later():\n    from langgraph.checkpoint import base\n    import absent"
    assert imported_packages(source) == {"pillow", "langgraph-checkpoint", "absent"}


@pytest.mark.slow
def test_every_import_is_declared_in_the_core_or_in_its_files_extra():
    undeclared = [
        f"{path.relative_to(ROOT)} imports {package}"
        for folder in ("unfray", "graphs", "nodes", "tools")
        for path in (ROOT / folder).rglob("*.py")
        for package in imported_packages(path.read_bytes()) - declared_for(path)
    ]
    assert undeclared == []


@pytest.mark.parametrize("group", ["core", *sorted(EXTRAS.keys() - {"dev"})])
def test_every_requirement_has_a_lowest_version(group):
    lines = EXTRAS.get(group, PROJECT["dependencies"])
    assert [line for line in lines if ">=" not in str(Requirement(line).specifier)] == []
