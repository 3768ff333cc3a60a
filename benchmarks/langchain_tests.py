"""How many of LangChain's own agent tests pass with our `create_agent` in the place of theirs?

Run: python benchmarks/langchain_tests.py [--keep FOLDER] [PYTEST OPTIONS]
It fetches the source of the installed `langchain` with pip.
A test counts if it calls `create_agent` and passes on theirs.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pytest

TESTS = "tests/unit_tests/agents"
CORE = {
    *("agent_name", "state_schema", "system_message", "response_format"),
    *("wrap_model_call", "wrap_model_call_state_update", "wrap_tool_call"),
    *("pii", "human_in_the_loop", "tool_retry", "model_fallback", "model_call_limit", "tool_call_limit", "todo"),
    "tool_selection",
}


class Recorder:
    """A pytest plugin. It swaps `create_agent`, and notes how each test ends that calls it."""

    def __init__(self, whose: str) -> None:
        import langchain.agents.factory

        import unfray

        self.passed: dict[str, bool] = {}
        self.has_called = False
        create = unfray.create_agent if whose == "unfray" else langchain.agents.create_agent

        def create_agent(*args: Any, **options: Any) -> Any:
            self.has_called = True
            return create(*args, **options)

        langchain.agents.create_agent = langchain.agents.factory.create_agent = create_agent

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Iterator[None]:
        self.has_called, passed = False, False
        try:
            yield
            passed = True
        finally:
            if self.has_called:
                self.passed[item.nodeid] = passed


def pip(command: str, *options: str | Path) -> None:
    subprocess.run(["pip", command, "--quiet", "--no-deps", *options], check=True)


def fetch(folder: Path) -> Path:
    source = folder / f"langchain-{version('langchain')}"
    if not source.exists():
        wanted = f"langchain=={version('langchain')}"
        pip("download", "--no-binary=langchain", "--dest", folder, wanted)
        shutil.unpack_archive(f"{source}.tar.gz", folder, filter="data")
        pip("install", "--target", source, "pytest-mock", "syrupy")
        shutil.rmtree(source / "langchain")  # the installed one is tested
        for name in ("pyproject.toml", "tests/unit_tests/conftest.py"):  # they need further packages
            (source / name).unlink()
    return source


def run(source: Path, whose: str, options: list[str]) -> dict[str, bool]:
    command = [sys.executable, Path(__file__).resolve(), "--as", whose, *options]
    subprocess.run(command, cwd=source, env=os.environ | {"LANGSMITH_TRACING": "false"}, check=True)
    return json.loads((source / f"{whose}.json").read_text())


def report(theirs: dict[str, bool], ours: dict[str, bool]) -> None:
    counted = [test for test, passed in theirs.items() if passed]
    failed = [test for test in counted if not ours.get(test)]
    for test in failed:
        print("fails:", test.removeprefix(f"{TESTS}/"))
    sizes, failures = (Counter(Path(test.split("::")[0]).stem for test in tests) for tests in (counted, failed))
    for name, size in sorted(sizes.items()):
        print(f"{name}: {size - failures[name]} of {size}")
    for title, names in (("Arguments, wrap hooks and eight built-ins", [f"test_{x}" for x in CORE]), ("All", sizes)):
        size, missed = (sum(counts[name] for name in names) for counts in (sizes, failures))
        print(f"{title}: {size - missed} of {size}, {1 - missed / size:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="A folder in which the source stays for the next run.")
    parser.add_argument("--as", dest="whose", help=argparse.SUPPRESS)
    given, options = parser.parse_known_args()
    if given.whose:
        sys.path.append(str(Path.cwd()))
        recorder = Recorder(given.whose)
        settings = ["--asyncio-mode=auto", "--timeout=60", "--continue-on-collection-errors", "--disable-warnings"]
        pytest.main([TESTS, "-qq", "--tb=no", "-rN", *settings, *options], [recorder])
        Path(f"{given.whose}.json").write_text(json.dumps(recorder.passed))
    else:
        with tempfile.TemporaryDirectory() as temporary:
            source = fetch(given.keep or Path(temporary))
            report(run(source, "langchain", options), run(source, "unfray", options))
