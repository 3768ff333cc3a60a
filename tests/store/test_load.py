"""Long work runs in short transactions and is all or nothing, and caches stay small."""

import gc
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from unfray import ThreadStore, UnfrayError, create_agent
from unfray.cache import LRUCache, footprint
from unfray.messages import user
from unfray.store import batches, cache, threads
from unfray.testing import ScriptedModel
from unfray.transcripts import dumps

SAID = [f"Message {n}" for n in range(12)]
JOBS = {
    "create": "store.create({'new': SAID, 'newer': SAID})",
    "append": "store.append('t', SAID)",
    "fork": "store.fork('t', 'new')",
    "copy": "store.copy_thread('t', 'new')",
    "rewind": "store.rewind('t', 5)",
    "clear": "store.clear('t')",
    "delete": "store.delete('t')",
}


def shown(store):
    return {info.id: [message.text for message in store.messages(info.id)] for info in store.threads()}


@pytest.fixture
def in_rests(store, monkeypatch):
    """Long work rests wherever it may. The function given is called in each rest."""
    store.append("t", [*SAID, "long " * 1000])

    def rest(work):
        def sleep(_):
            with monkeypatch.context() as plain:
                plain.setattr(batches, "WORK_SECONDS", 1000)
                work()

        monkeypatch.setattr(batches, "WORK_SECONDS", 0)
        monkeypatch.setattr(threads, "_BATCH_BYTES", 5000)
        monkeypatch.setattr(batches, "sleep", sleep)

    return rest


@pytest.mark.parametrize("job", JOBS)
def test_others_write_during_long_work_and_see_all_of_it_or_none(db, store, in_rests, job, monkeypatch):
    seen, before = [], shown(store)

    def visit():
        with ThreadStore(db) as other:
            other.append("visitor", "Hi")
            other.delete("visitor")
            seen.append(shown(other))

    in_rests(visit)
    exec(JOBS[job])
    monkeypatch.setattr(batches, "WORK_SECONDS", 1000)
    after = shown(store)
    assert seen and after != before
    assert all(each in (before, after) for each in seen)


def test_a_thread_that_is_deleted_meanwhile_is_not_half_forked(store, in_rests, count_rows):
    rests = count()
    in_rests(lambda: next(rests) == 3 and store.delete("t"))
    with pytest.raises(UnfrayError, match="no thread 't'"):
        store.fork("t", "new")
    assert not any(map(count_rows, ("threads", "messages", "blobs")))


def test_a_thread_that_is_cleared_meanwhile_is_not_half_read(store, in_rests):
    with ThreadStore() as reader:
        in_rests(lambda: store.clear("t"))
        assert reader.messages("t") == []


KILLED = """
import itertools, os
from unfray import ThreadStore
from unfray.store import batches
batches.WORK_SECONDS = 0
for job, last in ((lambda: store.fork("t", "new"), 4), (lambda: store.delete("old"), 1)):
    if not os.fork():
        store, rests = ThreadStore(), itertools.count(1)
        batches.sleep = lambda _: next(rests) == last and os._exit(0)
        job()
        os._exit(1)
    assert os.wait()[1] == 0
"""


@pytest.mark.slow
def test_what_a_crash_leaves_is_unseen_and_goes_at_the_next_opening(db, store, count_rows):
    store.create({"t": SAID, "old": [*SAID, "long " * 1000]})
    subprocess.run([sys.executable, "-c", KILLED], check=True)
    assert shown(store) == {"t": SAID}
    assert "holds 1 thread" in store.check()
    assert count_rows("threads") > 1
    ThreadStore(db).close()
    assert [count_rows(table) for table in ("threads", "messages", "blobs")] == [1, len(SAID), 0]


def test_a_delete_does_not_wait_for_a_reader_and_the_journal_is_emptied_later():
    with ThreadStore() as store, closing(sqlite3.connect("threads.db", isolation_level=None)) as reader:
        store.append("t", "A secret")
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM unfray_messages").fetchall()
        store.delete("t")
        assert Path("threads.db-wal").stat().st_size
        reader.execute("COMMIT")
        store.append("other", "Hi")
        assert not Path("threads.db-wal").stat().st_size


def test_a_shelf_keeps_within_its_bytes():
    shelf = LRUCache(10, max_bytes=100)
    for key in "abc":
        shelf.put(key, key, 40)
    assert [shelf.get(key) for key in "abc"] == [None, "b", "c"]
    shelf.put("d", "d", 500)
    assert (len(shelf), shelf.take("d")) == (1, "d")


def test_photos_do_not_fill_the_cache_and_go_with_their_threads(monkeypatch, invoke):
    monkeypatch.setattr(cache, "_MB", 10_000)
    with ThreadStore() as store:
        graph = create_agent(ScriptedModel(lambda _: "ok"), checkpointer=store)
        for name in "abcdefgh":
            invoke(graph, user("Look", images=b"\x89PNG" + os.urandom(100_000)), name)
        assert 200_000 < footprint(store._cache) < 600_000
        for name in "abcdefgh":
            store.delete(name)
        assert footprint(store._cache) < 20_000


def test_an_export_lets_other_threads_in_sooner_only_while_it_runs():
    usual, during = sys.getswitchinterval(), []

    def messages():
        dumps(["Within another export"])
        during.append(sys.getswitchinterval())
        yield "Hi"

    thresholds = gc.get_threshold()
    dumps(messages())
    assert gc.get_threshold() == thresholds
    assert during[0] < usual == sys.getswitchinterval()
