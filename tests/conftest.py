import asyncio
import gc
import io
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
import zipfile
from pathlib import Path

import certifi
import psycopg
import pytest

from unfray import ThreadStore
from unfray.testing import FakeProvider


def pytest_configure():
    """A shell's background job ignores SIGINT, and so would every process that a test starts and interrupts."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Whatever needs a browser or PostgreSQL is slow."""
    for item in items:
        values = getattr(item, "callspec", None) and item.callspec.params
        if {"browser", "cluster"} & set(item.fixturenames) or (values and values.get("db") == "postgres"):
            item.add_marker("slow")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """The quick tests often wait, so one more worker keeps the cores busy. A browser needs no such help."""
    return (os.cpu_count() or 1) + ("not slow" in config.option.markexpr)


def pytest_collection_finish():
    """What is loaded by now stays to the end, and each full garbage collection would walk through it all."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every program that a test needs, so there a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("NO_SKIPS"):
        report.outcome, report.longrepr = "failed", str(report.longrepr)
    return report


@pytest.fixture(scope="session")
def one_certificate(tmp_path_factory):
    """Every HTTP client loads its certificates, and the usual list takes longer than most tests."""
    first, end, _ = certifi.contents().partition("-----END CERTIFICATE-----")
    (file := tmp_path_factory.mktemp("tls") / "one.pem").write_text(f"{first}{end}\n")
    return str(file)


@pytest.fixture(autouse=True)
def own_home(request, tmp_path_factory, monkeypatch, one_certificate):
    """No test sees the user's settings, threads or models, and none waits long to retry."""
    for name in list(os.environ):
        if name.startswith(("UNFRAY_", "OPENAI_", "ANTHROPIC_", "LANGSMITH_", "LANGCHAIN_")):
            monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp(f"home{uuid.uuid4().hex[:12]}", numbered=False)  # a number needs a search
    monkeypatch.chdir(home)
    monkeypatch.setenv("UNFRAY_DB", str(home / "threads.db"))
    monkeypatch.setattr("unfray.models.call.FIRST_WAIT", 0.001)
    if not (request.node.get_closest_marker("engine") or request.node.get_closest_marker("install")):
        for name in ("HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"):
            monkeypatch.setenv(name, str(home))
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setenv("SSL_CERT_FILE", one_certificate)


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


@pytest.fixture
def pdf():
    """Makes a PDF from pages. A page is a list of lines, each a text or `(text, size)`. A blank line is a gap."""

    def content(lines):
        y = 800
        for text, size in (line if isinstance(line, tuple) else (line, 10) for line in lines):
            y -= 1.3 * size
            font, codec = ("Latin", "ascii") if text.isascii() else ("Han", "utf-16-be")
            yield f"BT /{font} {size} Tf 40 {y} Td <{text.encode(codec).hex()}> Tj ET\n"

    def make(*pages, trailer=""):
        fonts = (
            "/Latin<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"
            "/Han<</Type/Font/Subtype/Type0/BaseFont/STSong-Light/Encoding/UniGB-UCS2-H/DescendantFonts[<</Type/Font"
            "/Subtype/CIDFontType0/BaseFont/STSong-Light"
            "/CIDSystemInfo<</Registry(Adobe)/Ordering(GB1)/Supplement 2>>>>]>>"
        )
        kids = " ".join(f"{3 + 2 * at} 0 R" for at in range(len(pages)))
        objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"]
        for stream in ("".join(content(lines)) for lines in pages):
            page = f"/MediaBox[0 0 595 842]/Resources<</Font<<{fonts}>>>>/Contents {len(objects) + 2} 0 R"
            objects += [f"<</Type/Page/Parent 2 0 R{page}>>", f"<</Length {len(stream)}>>stream\n{stream}\nendstream"]
        body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
        return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R{trailer}>>\n%%EOF".encode()

    return make


@pytest.fixture
def docx():
    """Makes a Word file from paragraphs, each a text or its XML. Further parts are given by their names."""

    def make(*paragraphs, **parts):
        body = "".join(each if each[0] == "<" else f"<w:p><w:r><w:t>{each}</w:t></w:r></w:p>" for each in paragraphs)
        namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, xml in {"document": f"<w:body>{body}</w:body>", **parts}.items():
                archive.writestr(f"word/{name}.xml", f"<w:{name} {namespace}>{xml}</w:{name}>")
        return buffer.getvalue()

    return make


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


SLOW_WAYS = [pytest.param(way, marks=pytest.mark.slow) for way in ("ainvoke", "stream")]


@pytest.fixture(params=["invoke", "astream", *SLOW_WAYS])
def run(request):
    """The quick tests take one way that is sync and whole, and one that is async and streamed."""
    return Runner(request.param)


@pytest.fixture
def invoke():
    return Runner("invoke")
