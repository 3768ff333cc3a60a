"""The index keeps every posting. Small nodes make a deep tree of few messages."""

import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from unfray import Memory, ThreadStore, create_agent
from unfray.errors import ConfigError
from unfray.store import postings
from unfray.testing import ScriptedModel


@pytest.mark.parametrize("user_id", [None, "mei"])
@pytest.mark.slow
def test_search_finds_just_what_reading_every_message_would(store, db, count_rows, monkeypatch, user_id):
    monkeypatch.setattr(postings, "_FULL", 8)
    monkeypatch.setattr(postings, "_COMMON", 4)
    monkeypatch.setattr("unfray.store.index_reader._MOST_TAKEN_IN", 60)
    chance, names = random.Random(1), ["a", "b", "c"]

    def word():
        return f"w{int(chance.paretovariate(0.3)) % 3000}x"

    with ThreadStore(db) as reader:
        for step in range(24):
            name = chance.choice(names)
            said = [" ".join(word() for _ in range(12)) for _ in range(chance.choice([1, 5, 45]))]
            store.append(name, said, user_id=user_id)
            if step % 7 == 6:
                store.rewind(name)
            if step % 10 == 9:
                store.delete(name)
            every = [(each, at, m.text.split()) for each in names for at, m in enumerate(store.messages(each))]
            for wanted in ["w1x", word(), chance.choice(said[0].split())]:
                hits = reader.search(wanted, user_id=user_id, limit=10_000)
                assert sorted((hit.thread_id, hit.position) for hit in hits) == [e[:2] for e in every if wanted in e[2]]
    assert count_rows("postings") > 200
    for name in names:
        store.delete(name)
    with store._db.transaction() as sql:
        assert not any(store._codec.unseal(body) for (body,) in sql("SELECT body FROM unfray_postings"))
        assert not any(any(store._codec.unseal(body)) for (body,) in sql("SELECT body FROM unfray_entries"))


def test_pages_hold_every_hit_once_in_one_order(store):
    store.create({f"t{n}": [f"Tea {'and more ' * (at % 3)}" for at in range(50)] for n in range(4)}, user_id="mei")
    store.create({"alone": ["Tea"] * 40})
    for options, count in [({"user_id": "mei"}, 200), ({}, 240), ({"prefix": "t1"}, 50), ({"thread_id": "t2"}, 50)]:
        pages = [store.search("tea", limit=33, offset=offset, **options) for offset in range(0, 270, 33)]
        hits = [(hit.thread_id, hit.position) for page in pages for hit in page]
        assert hits == [(hit.thread_id, hit.position) for hit in store.search("tea", limit=999, **options)]
        assert len(set(hits)) == count
    with pytest.raises(ConfigError, match="offset"):
        store.search("tea", offset=-1)


@pytest.mark.parametrize(
    ("fact", "words", "question"),
    [
        (
            "By the way, the code that opens our old garage door is 4719, if I remember it well.",
            ["garage", "door", "code"],
            "What is the garage door code?",
        ),
        (
            "顺便说一下，我们家老车库那扇大门的密码是4719，你帮我记着。",
            ["车库", "大门", "密码"],
            "车库大门的密码是多少？",
        ),
    ],
)
@pytest.mark.slow
def test_nothing_is_too_old(store, invoke, fact, words, question):
    later = [said for n in range(2000) for said in (f"{words[n % 3]} {n}", ("assistant", "ok"))]
    store.create({"t": [fact, ("assistant", "ok"), *later]})
    assert store.search(" ".join(words))[0].position == 0
    model = ScriptedModel(["ok"])
    invoke(create_agent(model, memory=Memory(max_tokens=1000, summary=False), checkpointer=store), question)
    assert fact in model.requests[0][-1].text


def as_format_1(threads):
    """A released file, with copies of its thread."""
    shutil.copy(Path(__file__).parent / "fixtures/format-1.sqlite", "old.db")
    with closing(sqlite3.connect("old.db")) as connection, connection:
        for key in range(100, 100 + threads):
            copy = "SELECT ?, ?, created, updated, size, indexed, 0, 0 FROM unfray_threads WHERE id = 1"
            connection.execute(f"INSERT INTO unfray_threads {copy}", (key, f"t{key}".encode()))
            for table in ("messages", "checkpoints", "uses", "postings"):
                rows = connection.execute(f"SELECT * FROM unfray_{table} WHERE thread = 1").fetchall()
                marks = ",".join("?" * len(rows[0]))
                connection.executemany(f"INSERT INTO unfray_{table} VALUES ({marks})", [(key, *r[1:]) for r in rows])


KILLED = """
import os
from unfray import ThreadStore
from unfray.store import batches, index

batches.WORK_SECONDS, add, calls = 0, index.add_batch, []
index.add_batch = lambda *given: add(*given) if calls.append(0) or len(calls) < 5 else os._exit(9)
ThreadStore("old.db")
"""


@pytest.mark.slow
def test_an_upgrade_that_is_killed_goes_on_and_says_so(capsys):
    as_format_1(10)
    killed = subprocess.run([sys.executable, "-c", KILLED], capture_output=True, text=True)
    assert (killed.returncode, "Upgrading the database: 506 messages" in killed.stderr) == (9, True)
    for said in ("Upgrading the database: 322 messages", ""):
        with ThreadStore("old.db") as store:
            assert [hit.position for hit in store.search("我对花生过敏") if hit.message.name == "Mei"] == [0] * 11
        printed = capsys.readouterr()
        assert (printed.out, printed.err[:36]) == ("", said)
