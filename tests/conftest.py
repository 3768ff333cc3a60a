import asyncio
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest

from unfray import ThreadStore
from unfray.testing import FakeProvider


def pytest_configure():
    """A shell's background job ignores SIGINT, and so would every process that a test starts and interrupts."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every program that a test needs, so there a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("NO_SKIPS"):
        report.outcome, report.longrepr = "failed", str(report.longrepr)
    return report


@pytest.fixture(autouse=True)
def own_home(request, tmp_path_factory, monkeypatch):
    """No test sees the user's settings, threads or models, and none waits long to retry."""
    for name in list(os.environ):
        if name.startswith(("UNFRAY_", "OPENAI_", "ANTHROPIC_", "LANGSMITH_", "LANGCHAIN_")):
            monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("home")
    monkeypatch.chdir(home)
    monkeypatch.setenv("UNFRAY_DB", str(home / "threads.db"))
    monkeypatch.setattr("unfray.models.call.FIRST_WAIT", 0.001)
    if not (request.node.get_closest_marker("engine") or request.node.get_closest_marker("install")):
        for name in ("HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"):
            monkeypatch.setenv(name, str(home))
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture
def serve():
    """Starts FakeProviders. The test fails if one refused a request, unless it was told that it `may_refuse`."""
    started = []

    def start(script=(), *, may_refuse=False, **options):
        started.append((provider := FakeProvider(script, **options), may_refuse))
        return provider

    yield start
    for provider, _ in started:
        provider.close()
    assert [reason for provider, may_refuse in started if not may_refuse for reason in provider.refused] == []


@pytest.fixture
def store():
    with ThreadStore() as opened:
        yield opened


class Cluster:
    """A throwaway PostgreSQL server on loopback."""

    def __init__(self, programs, folder):
        self.programs, self.folder = programs, folder
        self.user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(folder, self.user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.run("initdb", "--username=test", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")

    def run(self, program, *args):
        command = [self.programs / program, "-D", self.folder, *args]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self.run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off")

    def stop(self):
        self.run("pg_ctl", "stop", "--mode=immediate")

    def new_database(self):
        """An empty schema, which is far quicker to make than a database."""
        name, url = f"s{uuid.uuid4().hex}", f"postgresql://test:pa55word@127.0.0.1:{self.port}/postgres"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{url}?options=-csearch_path%3D{name}"


@pytest.fixture(scope="session")
def cluster():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        pytest.skip("PostgreSQL's initdb is not installed.")
    with tempfile.TemporaryDirectory() as folder:
        server = Cluster(Path(found).resolve().parent, folder)
        server.start()
        yield server
        server.stop()


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, monkeypatch):
    """A new database of each kind, which is also the default one."""
    if request.param == "postgres":
        monkeypatch.setenv("UNFRAY_DB", request.getfixturevalue("cluster").new_database())
    return os.environ["UNFRAY_DB"]


class Runner:
    """Runs a graph in one of the four ways. `shown` is the answer text that the last run streamed."""

    def __init__(self, way):
        self.way, self.streams, self.chunks = way, "stream" in way, []

    def __call__(self, graph, given, thread="t", **options):
        config = {"configurable": {"thread_id": thread}}
        if not self.streams:
            result = getattr(graph, self.way)(given, config, **options)
            return asyncio.run(result) if self.way == "ainvoke" else result
        self.chunks, state = [], {}
        stream = getattr(graph, self.way)(given, config, stream_mode=["messages", "values"], **options)

        def take(mode, data):
            if mode == "messages":
                self.chunks.append(data[0])
            else:
                pauses = [*state.get("__interrupt__", []), *data.get("__interrupt__", [])]
                state.update(data | ({"__interrupt__": pauses} if pauses else {}))

        async def read():
            async for item in stream:
                take(*item)

        if self.way == "astream":
            asyncio.run(read())
        else:
            for item in stream:
                take(*item)
        return state

    @property
    def shown(self):
        return "".join(chunk.text for chunk in self.chunks if chunk.type in ("ai", "AIMessageChunk"))


@pytest.fixture(params=["invoke", "ainvoke", "stream", "astream"])
def run(request):
    return Runner(request.param)


@pytest.fixture
def invoke():
    return Runner("invoke")
