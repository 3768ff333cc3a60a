"""Rare arguments to the store, and rare states of its file."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from langgraph.types import Command

from unfray import ThreadStore, create_agent, nodes
from unfray.errors import ConfigError, InputError, StoreConflict, StoreError
from unfray.store import forgetting
from unfray.testing import ScriptedModel, call

THREAD = {"configurable": {"thread_id": "t"}}


def texts(store, thread_id):
    return [message.text for message in store.messages(thread_id)]


def test_a_fork_at_a_checkpoint_has_what_that_had_and_an_unknown_point_makes_nothing(store):
    graph = create_agent(ScriptedModel(["One.", "Two."]), checkpointer=store)
    graph.invoke("First", THREAD)
    first = graph.get_state(THREAD).config["configurable"]["checkpoint_id"]
    graph.invoke("Second", THREAD)
    store.fork("t", "early", at=first)
    with pytest.raises(StoreConflict, match="no message or checkpoint 'absent'"):
        store.fork("t", "never", at="absent")
    assert texts(store, "early") == ["First", "One."] and len(store.threads()) == 2


def test_an_append_does_not_drop_the_state_that_a_tool_of_a_paused_turn_has_set(store):
    class Counting(nodes.AgentState):
        count: int

    def count() -> Command:
        """Count."""
        return Command(update={"count": 1})

    def pay() -> None:
        """Pay."""

    model = ScriptedModel([call("count") + call("pay"), "Done."])
    graph = create_agent(model, [count, pay], approve=["pay"], state_schema=Counting, checkpointer=store)
    graph.invoke("Go", THREAD)
    with pytest.raises(StoreConflict):
        store.append("t", ["More"])
    assert graph.invoke(Command(resume="reject"), THREAD)["count"] == 1


@pytest.mark.parametrize("title", [None, "长" * 5000], ids=["none", "long"])
def test_a_title_is_a_short_text(store, title):
    store.append("t", ["Hello"])
    with pytest.raises(InputError, match="A title is a text"):
        store.rename("t", title)
    assert store.info("t").title == "Hello"


def test_a_negative_age_deletes_nothing(store):
    store.append("t", ["Hello"])
    with pytest.raises(ConfigError, match="negative"):
        store.prune_older_than(timedelta(days=-1))
    assert texts(store, "t") == ["Hello"]


def test_a_database_without_its_format_version_is_called_damaged():
    ThreadStore("a.db").close()
    with closing(sqlite3.connect("a.db")) as connection, connection:
        connection.execute("DELETE FROM unfray_meta WHERE name = 'format'")
    with pytest.raises(StoreError, match="names no format version"):
        ThreadStore("a.db")


def test_one_store_is_copied_into_another(store):
    with ThreadStore("old.db") as old:
        create_agent(ScriptedModel(["你好！"]), checkpointer=old).invoke("你好", THREAD)
        list(store.copy_from(old))
    assert texts(store, "t") == ["你好", "你好！"]


@pytest.mark.parametrize("then", ["forget", "delete"])
def test_a_forget_that_failed_midway_is_not_left_behind(store, monkeypatch, then):
    def fail(*_, **__):
        raise StoreError("The disk is full.")

    store.create({"t": ["The code is 4711", "Other"], "u": ["Secret", "Kept"]})
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="full"):
        patch.setattr(store, "_finish_job", fail)
        store.forget("t", [store.messages("t")[0].id])
    if then == "forget":
        store.forget("u", [store.messages("u")[0].id])
        assert "4711" not in str(texts(store, "t")) and "Other" in texts(store, "t")
    else:
        store.delete_thread("t")
    with store._db.transaction() as sql:
        assert not forgetting.unfinished(sql, store._codec)
