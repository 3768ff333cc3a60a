"""What users may rely on. A line of public.txt is a promise: add to the file, and never take from it."""

import importlib
import inspect
from pathlib import Path

import pytest
import typer

import unfray
from unfray.cli import app
from unfray.roleplay.spec import PlaySpec
from unfray.server import create_app

PACKAGES = [
    "",
    ".errors",
    ".graphs",
    ".memory",
    ".messages",
    ".middleware",
    ".nodes",
    ".server",
    ".store",
    ".testing",
    ".tools",
    ".transcripts",
]


def signature(name, function):
    named = [
        p for p in inspect.signature(function).parameters.values() if p.name != "self" and "VAR" not in p.kind.name
    ]
    return [
        name,
        *(f"{name}({p.name}{'=' if p.kind is p.KEYWORD_ONLY else f' at {at}'})" for at, p in enumerate(named)),
    ]


def is_result(kind):
    """Users read its fields and do not build it, so that it can gain more."""
    return kind.__name__ in (
        "Copied",
        "Explanation",
        "Fact",
        "Hit",
        "ImportResult",
        "PlayResult",
        "TeamResult",
        "ThreadInfo",
        "UsageRecord",
    )


def members(name, value):
    if inspect.isfunction(value):
        return signature(name, value)
    found = [name]
    for base in (base for base in getattr(value, "__mro__", ()) if base.__module__.startswith("unfray")):
        for key in {*vars(base), *getattr(base, "__annotations__", ())}:
            member = getattr(value, key, None)
            if (key == "__init__" and not is_result(value)) or not key.startswith(("_", "model_")):
                found += signature(f"{name}.{key}", member) if inspect.isfunction(member) else [f"{name}.{key}"]
    return found


def flags(command, name):
    own = [f"{name} {flag}" for p in command.params for flag in (*p.opts, *p.secondary_opts)]
    return [
        name,
        *own,
        *(line for key, sub in getattr(command, "commands", {}).items() for line in flags(sub, f"{name} {key}")),
    ]


def surface(store):
    lines, seen = signature("unfray.create_roleplay", PlaySpec) + flags(typer.main.get_command(app), "$ unfray"), []
    for package in map(importlib.import_module, (f"unfray{name}" for name in PACKAGES)):
        for name in package.__all__:
            value = getattr(package, name)
            lines += (
                [f"{package.__name__}.{name}"]
                if any(value is v for v in seen)
                else members(f"{package.__name__}.{name}", value)
            )
            seen.append(value)
    graphs = {"agent": unfray.create_agent(), "roleplay": unfray.create_roleplay(), "writer": unfray.create_writer()}
    paths = create_app(graphs, store).openapi()["paths"]
    lines = [line for line in lines if not line.startswith("unfray.nodes.AgentState.")]  # docs name the public fields
    return {*lines, *(f"{method.upper()} {path}" for path in paths for method in paths[path])}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # LangServe's own
def test_the_public_names_flags_and_routes_are_those_that_are_listed(store):
    promised, offered = set(Path(__file__).with_name("public.txt").read_text().splitlines()), surface(store)
    assert sorted(promised - offered) == []
    assert sorted(offered - promised) == []
