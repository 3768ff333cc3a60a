"""Encryption, damage, full disks, restarts and other processes."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from unfray import Memory, ThreadStore, UnfrayError, create_agent
from unfray.store import schema
from unfray.testing import ScriptedModel

THREAD = {"configurable": {"thread_id": "t"}}


def tamper(statement, *values):
    with closing(sqlite3.connect("threads.db")) as connection, connection:
        return connection.execute(statement, values).fetchall()


def every_byte_value(store):
    tables = ("messages", "checkpoints", "writes", "blobs", "postings")
    with store._db.transaction() as sql:
        return [body for table in tables for (body,) in sql(f"SELECT body FROM unfray_{table}")]


def test_an_encrypted_store_recalls_but_gives_nothing_away(db, invoke):
    model = ScriptedModel(lambda _: "ok")
    with ThreadStore(db, "passphrase") as store:
        store.append("t", ["我对花生过敏 marzipan " + "long " * 1000, *(f"Filler {n}" for n in range(40))])
    with ThreadStore(db, "passphrase") as store, ThreadStore(":memory:") as plain:
        invoke(create_agent(model, memory=Memory(max_messages=2), checkpointer=store), "我对什么过敏？")
        assert "花生" in model.requests[-1][-1].text
        bodies = every_byte_value(store)
        assert len(bodies) > 40
        for body in bodies:
            with pytest.raises(UnfrayError):
                plain._codec.unseal(body)
        assert store._codec.number("marzipan") != plain._codec.number("marzipan")
        files = b"".join(path.read_bytes() for path in Path().glob("threads.db*") if path.is_file())
        assert not any(word.encode() in files for word in ("花生", "marzipan", "Filler", "passphrase"))


@pytest.mark.parametrize(
    ("made", "given", "complaint"),
    [("right", "wrong", "not the one"), ("right", None, "is encrypted"), (None, "a", "not encrypted")],
)
def test_a_wrong_or_missing_key_is_a_clear_error(db, made, given, complaint):
    with ThreadStore(db, made) as store:
        store.append("t", "Hi")
    with pytest.raises(UnfrayError, match=complaint):
        ThreadStore(db, given)
    with ThreadStore(db, made) as store:
        assert store.messages("t")[0].text == "Hi"


@pytest.mark.parametrize("key", [None, "passphrase"])
def test_a_changed_row_is_noticed(key):
    with ThreadStore(key=key) as store:
        store.append("t", "Pay 100 to Ann")
    ((body,),) = tamper("SELECT body FROM unfray_messages")
    tamper("UPDATE unfray_messages SET body = ?", body[:20] + bytes([body[20] ^ 1]) + body[21:])
    with ThreadStore(key=key) as store, pytest.raises(UnfrayError, match="damaged"):
        store.messages("t")


def spoil(path, how):
    if how == "foreign":
        return tamper("CREATE TABLE accounts (id)")
    if how == "text":
        return path.write_text("Dear diary, " * 100)
    with ThreadStore() as store:
        store.append("t", [f"Message {n}" for n in range(200)])
    if how == "newer":
        return tamper("UPDATE unfray_meta SET value = '99' WHERE name = 'format'")
    whole = path.read_bytes()
    return path.write_bytes(whole[: len(whole) // 2] if how == "cut" else whole[:4096] + b"\xff" * (len(whole) - 4096))


@pytest.mark.parametrize(
    ("how", "complaint"),
    [
        ("foreign", "another program"),
        ("text", "not a database"),
        ("newer", "Upgrade"),
        ("cut", "damaged"),
        ("wiped", "damaged"),
    ],
)
def test_a_file_that_cannot_be_used_is_left_as_it_was(how, complaint):
    spoil(path := Path("threads.db"), how)
    before = path.read_bytes()
    with pytest.raises(UnfrayError, match=complaint), ThreadStore() as store:
        store.append("t", "More")
    assert path.read_bytes() == before


def test_a_full_disk_is_a_clear_error_and_loses_nothing(invoke):
    with ThreadStore() as store:
        graph = create_agent(ScriptedModel(lambda _: "ok"), checkpointer=store)
        invoke(graph, "Before")
        store._db._sql("PRAGMA max_page_count = 1")  # no more pages than it has
        with pytest.raises(UnfrayError, match="Free some space"):
            invoke(graph, os.urandom(20_000).hex())
        store._db._sql("PRAGMA max_page_count = 100000")
        assert [message.text for message in invoke(graph, "After")["messages"]] == ["Before", "ok", "After", "ok"]


def test_deleted_rows_do_not_linger_in_the_file():
    with ThreadStore() as store:
        store.append("t", "A secret " + os.urandom(100).hex())
        bodies = every_byte_value(store)
        store.delete("t")
        files = b"".join(path.read_bytes() for path in Path().glob("threads.db*") if path.is_file())
    assert bodies and not any(body in files for body in bodies)


def test_an_older_format_is_migrated_on_opening(db, monkeypatch):
    with ThreadStore(db) as store:
        store.append("t", "Hi")
    schema.MIGRATIONS.append("ALTER TABLE unfray_threads ADD COLUMN colour TEXT")
    try:
        with ThreadStore(db) as store:
            assert store.messages("t")[0].text == "Hi"
    finally:
        schema.MIGRATIONS.pop()
    with pytest.raises(UnfrayError, match="Upgrade unfray"):
        ThreadStore(db)


WRITERS = """
import multiprocessing
from unfray import Memory, ThreadStore, create_agent
from unfray.testing import ScriptedModel

def write(who):
    model = ScriptedModel(lambda sent: f"To {sent[-1].text}")
    with ThreadStore() as store:
        graph = create_agent(model, memory=Memory(max_messages=4, summary=False, recall=False), checkpointer=store)
        for turn in range(50):
            graph.invoke(f"{who}/{turn}", {"configurable": {"thread_id": "t"}})

with multiprocessing.get_context("fork").Pool(8) as pool:
    pool.map(write, range(8), 1)
"""


@pytest.mark.timeout(300)
@pytest.mark.slow
def test_eight_processes_share_one_thread(db):
    subprocess.run([sys.executable, "-c", WRITERS], check=True)
    with ThreadStore(db) as store:
        texts = [message.text for message in store.messages("t")]
    assert len(set(texts[::2])) == 400
    assert texts[1::2] == [f"To {question}" for question in texts[::2]]


HOLDER = """
import time
from unfray import ThreadStore, create_agent
from unfray.testing import ScriptedModel
model = ScriptedModel(lambda _: print("holding", flush=True) or time.sleep(1000))
create_agent(model, checkpointer=ThreadStore()).invoke("First", {"configurable": {"thread_id": "t"}})
"""


@pytest.mark.slow
def test_a_dead_holder_frees_its_place(store, invoke):
    with subprocess.Popen([sys.executable, "-c", HOLDER], stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline() == b"holding\n"
            assert store._db.try_lock(b"t") is None
        finally:
            holder.kill()
    state = invoke(create_agent(ScriptedModel(["ok"]), checkpointer=store), "Second")
    assert [message.text for message in state["messages"]] == ["First", "Second", "ok"]


def test_a_restart_of_postgres_costs_at_most_the_turn_in_flight(cluster, invoke):
    def restart(_=None):
        cluster.stop()
        cluster.start()
        return "Lost."

    with ThreadStore(cluster.new_database()) as store:
        graph = create_agent(ScriptedModel(["One.", "Two.", restart, "Three.", "Four."]), checkpointer=store)
        invoke(graph, "1")
        restart()
        invoke(graph, "2")
        with pytest.raises(UnfrayError, match="lost during this turn"):
            invoke(graph, "3")
        invoke(graph, None)
        cluster.stop()
        try:
            with pytest.raises(UnfrayError, match="that the server is running") as caught:
                invoke(graph, "4")
        finally:
            cluster.start()
        assert "pa55word" not in str(caught.value)
        assert [m.text for m in invoke(graph, "4")["messages"]] == [
            "1",
            "One.",
            "2",
            "Two.",
            "3",
            "Three.",
            "4",
            "Four.",
        ]


@pytest.mark.parametrize("url", ["postgresql://me:pa55word@[bad/db", "mysql://me:pa55word@127.0.0.1/db"])
def test_a_url_that_cannot_work_is_refused_without_its_password(url):
    with pytest.raises(UnfrayError, match="postgresql://") as caught:
        ThreadStore(url)
    assert "pa55word" not in str(caught.value)
