"""Databases as each format wrote them. A released format's files in fixtures/ never change.

The newest format's are made here if they are missing. Until it is released, delete them and run this file.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from unfray import Memory, ThreadStore, create_agent, explain
from unfray.messages import metadata_of, user
from unfray.store.branch import Branch
from unfray.store.schema import MIGRATIONS
from unfray.testing import ScriptedModel, call

FIXTURES = Path(__file__).parent / "fixtures"
LETTER = "Dear Ann, " + "thank you. " * 500


def pay(to: str) -> str:
    """Pay."""
    return f"Paid {to}"


@pytest.mark.parametrize(("name", "key"), [("format-1", None), ("format-1-encrypted", "passphrase")])
def test_a_stored_thread_opens_whole_and_goes_on(name, key, invoke):
    shutil.copy(FIXTURES / f"{name}.sqlite", "old.db")
    with ThreadStore("old.db", key) as store:
        first, *rest = store.messages("t")
        assert (first.name, metadata_of(first), len(rest)) == ("Mei", {"seat": "12A"}, 45)
        assert first.content == user("我对花生过敏", images=b"\x89PNG" + bytes(5000)).content
        assert store.state("t")["entities"]["Mei"]["facts"] == {"allergy": "花生"}
        assert explain(store, "t").summary.startswith("Mei has an allergy.")

        model = ScriptedModel(lambda _: "ok")
        graph = create_agent(model, [pay], approve=["pay"], memory=Memory(max_messages=4), checkpointer=store)
        assert invoke(graph, Command(resume="approve"))["messages"][-2].text == "Paid Ann"
        invoke(graph, "我对什么过敏？")
        assert "Mei: 我对花生过敏" in model.requests[-1][-1].text


def payer(model, **options):
    return create_agent(model, [pay], approve=["pay"], memory=Memory(max_messages=4), **options)


def nested(model, store):
    return StateGraph(MessagesState).add_node("payer", payer(model)).add_edge(START, "payer").compile(store)


def write_fixture(file, key):
    """Two threads that wait for an approval, one of them within a subgraph."""

    def reply(sent):
        return "Mei has an allergy. " * 20 if "<conversation>" in sent[-1].text else call("pay", to="Ann")

    said = [user("我对花生过敏", name="Mei", images=b"\x89PNG" + bytes(5000)), ("assistant", LETTER)]
    said += [(role, f"Filler {n}") for n in range(20) for role in ("user", "assistant")]
    with ThreadStore("new.db", key) as store:
        store.create({"t": said, "nested": said})
        payer(ScriptedModel(reply), checkpointer=store).invoke("Pay Ann", {"configurable": {"thread_id": "t"}})
        nested(ScriptedModel(reply), store).invoke({"messages": "Pay Ann"}, {"configurable": {"thread_id": "nested"}})
        Branch(store, "nested").keep_memo("letter", {"text": LETTER})
    with closing(sqlite3.connect("new.db")) as connection:
        connection.executescript(f"PRAGMA journal_mode = DELETE; PRAGMA page_size = 1024; VACUUM INTO '{file}'")


@pytest.mark.parametrize("key", [None, "passphrase"])
@pytest.mark.parametrize("version", range(2, len(MIGRATIONS) + 1))
def test_paused_threads_open_whole_and_go_on(version, key, invoke):
    file = FIXTURES / f"format-{version}{'-encrypted' * bool(key)}.sqlite"
    if version == len(MIGRATIONS) and not file.exists():
        write_fixture(file, key)
    shutil.copy(file, "old.db")
    with ThreadStore("old.db", key) as store:
        assert Branch(store, "nested").memo("letter") == {"text": LETTER}
        assert store.state("t")["summary"].startswith("Mei has an allergy.")
        model = ScriptedModel(lambda _: "ok")
        for name, graph in {"t": payer(model, checkpointer=store), "nested": nested(model, store)}.items():
            invoke(graph, Command(resume="approve"), name)
            first, second, *rest = store.messages(name)
            assert first.content == user("我对花生过敏", images=b"\x89PNG" + bytes(5000)).content
            assert (first.name, second.text, len(rest), rest[-2].text) == ("Mei", LETTER, 44, "Paid Ann")
            assert store.search("花生", name)[0].position == 0
