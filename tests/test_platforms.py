"""Other systems, as far as Linux can imitate them."""

import os
import sqlite3
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from unfray import ThreadStore
from unfray.errors import ConfigError, StoreError
from unfray.models import embedded

PROJECT = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
LIKE_WINDOWS = """
import asyncio, os, subprocess, sys, zoneinfo
del os.fork, os.register_at_fork
sys.modules["fcntl"] = sys.modules["xllamacpp"] = None
from unfray.cli import main
sys.platform = "other"
main()
"""


@pytest.mark.parametrize(
    ("system", "machine", "version", "wanted"),
    [
        ("linux", "x86_64", "", {"xllamacpp"}),
        ("linux", "aarch64", "", {"xllamacpp"}),
        ("linux", "armv7l", "", set()),
        ("freebsd14", "amd64", "", set()),
        ("win32", "AMD64", "10.0.22631", {"xllamacpp", "tzdata"}),
        ("win32", "ARM64", "10.0.22631", {"tzdata"}),
        ("darwin", "arm64", "Darwin Kernel Version 22.1.0: Sun Oct 9", {"xllamacpp"}),
        ("darwin", "x86_64", "Darwin Kernel Version 21.6.0: Mon Aug 22", set()),
        ("darwin", "x86_64", "Darwin Kernel Version 19.6.0: Tue Jun 21", set()),
    ],
)
def test_each_system_gets_the_packages_that_it_needs_and_can_install(system, machine, version, wanted):
    environment = {"sys_platform": system, "platform_machine": machine, "platform_version": version}
    requirements = map(Requirement, PROJECT["dependencies"])
    assert {each.name for each in requirements if each.marker and each.marker.evaluate(environment)} == wanted


@pytest.mark.slow
def test_a_chat_through_pipes_is_utf8_and_needs_no_fork_fcntl_or_engine(serve):
    provider = serve(lambda body: body["messages"][-1]["content"] + "，世界")
    flags = ["chat", "--model", "fake", "--base-url", provider.base_url]
    done = subprocess.run(
        [sys.executable, "-c", LIKE_WINDOWS, *flags],
        input="你好\n".encode(),
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        check=True,
    )
    assert "你好，世界" in done.stdout.decode()


def test_without_the_engine_the_embedded_model_is_refused_before_a_download(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ConfigError, match="OPENAI_BASE_URL"):
        embedded.serve()
    assert not list(Path.home().glob("**/models"))


def test_an_old_sqlite_is_named_and_no_file_is_made(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StoreError, match=r"SQLite 3\.35 or later.* 3\.34\.1"):
        ThreadStore("old.db")
    assert not Path("old.db").exists()


def test_commits_ask_for_a_full_sync(store):
    with store._db.transaction() as sql:
        assert sql("PRAGMA fullfsync") == [(1,)]
