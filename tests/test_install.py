import json
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement

from unfray.testing import call

ROOT = Path(__file__).parent.parent
LINKED = ("graphs", "nodes", "tools")

TOOLS = "def greet() -> str:\n    return 'Hello'\n"
TURNS = """
import asyncio, sys
from tools import greet
from unfray import ThreadStore, create_agent
from unfray.models import chat_model

async def read(chunks):
    return [chunk async for chunk in chunks]

with ThreadStore() as store:
    agent = create_agent(chat_model("fake", base_url=sys.argv[1]), [greet], checkpointer=store)
    turn = {"messages": [("user", "Greet me")]}, {"configurable": {"thread_id": "t"}}
    for state in agent.invoke(*turn), asyncio.run(agent.ainvoke(*turn)):
        print(state["messages"][-1].text)
    mode = {"stream_mode": "messages"}
    for chunks in agent.stream(*turn, **mode), asyncio.run(read(agent.astream(*turn, **mode))):
        print("".join(chunk.text for chunk, _ in chunks if chunk.type != "tool"))
    print(len(store.messages("t")))
"""
MIDDLEWARE = """
import sys
from langchain import agents
from langchain.agents.middleware import PIIMiddleware
from tools import greet
from unfray import Memory, create_agent
from unfray.middleware import MemoryMiddleware
from unfray.models import chat_model

greet.__doc__ = "LangChain needs a description."
model = chat_model("fake", base_url=sys.argv[1])
ours = create_agent(model, [greet], middleware=[PIIMiddleware("email")])
theirs = agents.create_agent(model, [greet], middleware=[MemoryMiddleware(Memory())])
for agent in ours, theirs:
    print(agent.invoke({"messages": [("user", "Greet me")]})["messages"][-1].text)
"""


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture
def source(tmp_path):
    """The project as a checkout without symbolic links has it."""
    ignored = shutil.ignore_patterns("__pycache__", *LINKED)
    for name in ("unfray", *LINKED):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=ignored)
    for name in LINKED:
        (tmp_path / "unfray" / name).write_text(f"../{name}")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


def wheel_of(source):
    """Built by way of the sdist."""
    run(sys.executable, "-m", "build", "--no-isolation", source)
    return next(source.glob("dist/*.whl"))


@pytest.mark.slow
def test_a_checkout_without_links_imports_its_own_top_level_folders(source):
    code = "import unfray.graphs.agent as a, unfray.nodes as b, unfray.tools as c\nfor m in a, b, c: print(m.__file__)"
    found = run(sys.executable, "-c", code, cwd=source).splitlines()
    assert [Path(file).parent for file in found] == [source / name for name in LINKED]


@pytest.mark.slow
def test_the_wheel_holds_every_module_and_only_inside_unfray(source):
    modules = {
        path.relative_to(ROOT).as_posix() for name in ("unfray", *LINKED) for path in (ROOT / name).rglob("*.py")
    }
    page = {f"unfray/server/page/{path.name}" for path in (ROOT / "unfray/server/page").iterdir()}
    with zipfile.ZipFile(wheel_of(source)) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info" not in name}
    data = {"unfray/py.typed", "unfray/models/embedded/granite.jinja", *page}
    assert held == {f"unfray/{name.removeprefix('unfray/')}" for name in modules} | data


@pytest.mark.install
@pytest.mark.timeout(900)
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_installed_elsewhere_the_command_works_beside_a_users_own_tools_file(source, serve, way):
    if way == "git":
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-m", "t"],
        ):
            run("git", *step, cwd=source)
    package = f"git+{source.as_uri()}" if way == "git" else wheel_of(source)
    uv, python = shutil.which("uv"), Path("env/bin/python").absolute()
    run(sys.executable, "-m", "venv", "env", *(["--without-pip"] if uv else []))
    installer = [uv, "pip", "install", "--python", python] if uv else [python, "-m", "pip", "install"]
    run(*installer, "--quiet", "--constraint", ROOT / "constraints.txt", package)
    Path("tools.py").write_text(TOOLS)
    provider = serve([call("greet"), lambda body: body["messages"][-1]["content"]])
    flags = ["--tools", "tools.py", "--model", "fake", "--base-url", provider.base_url]
    assert run("env/bin/unfray", "ask", "Greet me", *flags, stdin=subprocess.DEVNULL) == "Hello\n"


def install_lowest(wheel, *groups):
    """A bound that cannot be installed fails, and is not passed over. Later Pythons lack wheels for some bounds."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {"core": project["dependencies"], **project["optional-dependencies"]}
    lines = [line for group in groups for line in declared[group]]
    lines += [
        f"{requirement.name}=={bound.version}; python_version == '3.11'"
        for requirement in map(Requirement, lines)
        for bound in requirement.specifier
        if bound.operator == ">="
    ]
    Path("lowest.txt").write_text("\n".join(lines))
    options = ["--quiet", "--python", "env/bin/python", "--resolution", "lowest-direct", "--only-binary", ":all:"]
    run("uv", "pip", "install", *options, "--requirement", "lowest.txt", wheel)


def streamed_by_the_server(flags):
    command = ["env/bin/unfray", "serve", "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stderr.readline().split()[-1]
            response = httpx.post(f"{url}agent/stream", json={"input": "Greet me"}, timeout=60, trust_env=False)
        finally:
            server.kill()
            print(server.stderr.read())
    return [json.loads(line[5:]) for line in response.text.splitlines() if line.startswith("data:")]


@pytest.mark.install
@pytest.mark.timeout(900)
@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
def test_the_lowest_declared_versions_run_a_turn_the_command_and_the_server(source, serve, monkeypatch):
    def greet_then_repeat(body):
        last = body["messages"][-1]
        return last["content"] if last["role"] == "tool" else call("greet")

    monkeypatch.delenv("PYTHONPATH", raising=False)
    wheel, url = wheel_of(source), serve(greet_then_repeat).base_url
    flags = ["--tools", "tools.py", "--model", "fake", "--base-url", url]
    Path("tools.py").write_text(TOOLS)
    run(sys.executable, "-m", "venv", "env", "--without-pip")

    install_lowest(wheel, "core")
    assert run("env/bin/python", "-c", TURNS, url).split() == [*["Hello"] * 4, "16"]
    assert run("env/bin/unfray", "ask", "Greet me", *flags, stdin=subprocess.DEVNULL) == "Hello\n"

    install_lowest(wheel, "core", "serve")
    *earlier, last = streamed_by_the_server(flags)
    assert any("delta" in chunk for chunk in earlier)
    assert (last["messages"][-1]["content"], last["stop_reason"]) == ("Hello", "done")

    install_lowest(wheel, "core", "middleware")
    assert run("env/bin/python", "-c", MIDDLEWARE, url).split() == ["Hello"] * 2

    install_lowest(wheel, "core", "mcp", "postgres", "savers", "semantic")
    run("env/bin/python", "-c", "import fastembed, langchain_mcp_adapters.sessions, unfray.store.postgres")
    run("env/bin/python", "-c", "import langgraph.checkpoint.postgres, langgraph.checkpoint.sqlite")

    install_lowest(wheel, "studio")  # its server needs later versions of some core packages
    run("env/bin/python", "-c", "import unfray.server.studio")
