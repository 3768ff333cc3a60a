"""The files of an open store: nothing of ours opens them, and a store that loses them says so."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from unfray import ThreadStore, UnfrayError
from unfray.cli.manuscript import Manuscript
from unfray.cli.output import check_target, write_file
from unfray.messages import user
from unfray.tools import file_tools

FILES = ["threads.db", "threads.db-wal", "threads.db-shm"]
VISIT = "import sqlite3; c = sqlite3.connect('threads.db'); c.execute('SELECT * FROM unfray_meta'); c.close()"


@pytest.fixture
def store():
    with ThreadStore() as opened:
        opened.append("t", "One")
        yield opened


def texts():
    with ThreadStore() as store:
        return [message.text for message in store.messages("t")]


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize("name", FILES)
def test_no_name_for_a_live_file_is_read_or_written(store, name, link):
    if link:
        link(name, name := "notes.txt")
    read, _, _, write = file_tools(".")
    uses = [
        lambda: read(name),
        lambda: write(name, "text"),
        lambda: user(files=name),
        lambda: user(images=Path(name)),
        lambda: check_target(Path(name), force=True),
        lambda: write_file(Path(name), "text"),
        lambda: Manuscript(Path(name)),
    ]
    for use in uses:
        with pytest.raises(UnfrayError, match="database that is in use"):
            use()


@pytest.mark.parametrize("name", ["threads.db-journal", "threads.db-locks/a", "threads.db-locks/a/b"])
def test_no_file_is_made_where_the_store_keeps_its_own(store, name):
    with pytest.raises(UnfrayError, match="database that is in use"):
        file_tools(".")[3](name, "text")


def test_a_search_passes_over_the_store(store, monkeypatch):
    Path("notes.txt").write_text("unfray_meta")
    os.link("threads.db-shm", "linked.txt")
    opened, real = [], Path.open
    monkeypatch.setattr(Path, "open", lambda path, *args, **how: opened.append(path.name) or real(path, *args, **how))
    assert file_tools(".")[2]("unfray_meta") == "notes.txt:1: unfray_meta"
    assert [name for name in opened if name.startswith(("notes", "linked", "threads"))] == ["notes.txt"]


@pytest.mark.parametrize("command", ["import threads.db", "export t --force -o threads.db-wal"])
@pytest.mark.slow
def test_a_command_leaves_the_store_of_another_process_alone(store, command):
    done = subprocess.run([sys.executable, "-m", "unfray", "threads", *command.split()], capture_output=True, text=True)
    assert done.returncode and "database that is in use" in done.stderr
    store.append("t", "Two")


def test_a_closed_store_is_an_ordinary_file(store):
    store.close()
    assert user(files="threads.db").content[0]["type"] == "file"
    assert not any(map(os.path.exists, FILES[1:]))


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has locks that belong to a descriptor.")
def test_a_users_own_tool_that_reads_the_files_loses_nothing(store):
    ThreadStore().close()
    for name in FILES:
        Path(name).read_bytes()
    subprocess.run([sys.executable, "-c", VISIT], check=True)
    store.append("t", "Two")
    count = VISIT.replace("c.close()", "print(*c.execute('SELECT COUNT(*) FROM unfray_messages').fetchone())")
    assert subprocess.check_output([sys.executable, "-c", count]) == b"2\n"


def replace(name):
    shutil.copy(name, "copy")
    Path("copy").replace(name)


@pytest.mark.parametrize(
    ("harm", "name"), [(os.remove, FILES[1]), (os.remove, FILES[2]), *((replace, name) for name in FILES)]
)
def test_a_store_that_lost_a_file_acknowledges_no_write(store, harm, name):
    harm(name)
    for _ in range(2):
        with pytest.raises(UnfrayError, match="deleted or replaced"):
            store.append("t", "Two")
    store.close()
    assert texts() == ["One"]


def test_opening_and_closing_beside_another_store_keeps_few_descriptors(store):
    def count():
        ThreadStore().close()
        return len(list(Path("/dev/fd").iterdir()))

    assert count() >= [count() for _ in range(5)][-1]
