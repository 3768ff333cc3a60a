"""A fork holds only what it shows. These tests read every row that is left when the original is gone."""

import math

import pytest
from langchain.agents import create_agent as langchains_agent
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import HumanMessage, RemoveMessage

from unfray import Memory, create_agent, explain
from unfray.store.postings import Lexicon
from unfray.testing import ScriptedModel

THREAD = {"configurable": {"thread_id": "t"}}
SECRETS = ["marzipan", "marzipan " + "long " * 1000]


def respond(sent):
    """A summary repeats the secret when it is first folded, and once more."""
    if sent[0].text.startswith("Be brief."):
        return "ok"
    asked = " ".join(message.text for message in sent)
    secret = "" if "marzipan again" in asked else "marzipan again" if "marzipan once" in asked else "marzipan once"
    return f"The user spoke of fruit. {secret if 'marzipan' in asked else ''} " + "They went on talking. " * 12


@pytest.fixture
def graph(store):
    memory = Memory(max_messages=4, embeddings=DeterministicFakeEmbedding(size=8))
    return create_agent(ScriptedModel(respond), system_prompt="Be brief.", memory=memory, checkpointer=store)


def talk(graph, *lines):
    for line in lines:
        graph.invoke({"messages": [line]}, THREAD)


def traces(store):
    """The tables that hold the secret, once the original is deleted."""
    store.delete("t")
    with store._open("copy") as rows:
        tables = ("messages", "checkpoints", "writes", "blobs")
        bodies = [(table, body) for table in tables for (body,) in rows.sql(f"SELECT body FROM unfray_{table}")]
        found = {table for table, body in bodies if b"marzipan" in rows.codec.unseal(body)}
        if any(map(len, Lexicon(2**30).look_up(rows, {rows.codec.term("marzipan"): 1}, math.inf))):
            found.add("postings")
        if rows.sql("SELECT 1 FROM unfray_vectors"):
            found.add("vectors")
    return found


def test_what_a_fork_shows_is_found_by_these_tests(store):
    store.append("t", SECRETS * 16)
    store.fork("t", "copy")
    assert traces(store) == {"messages", "blobs", "postings"}


@pytest.mark.parametrize("secret", SECRETS, ids=["short", "long"])
@pytest.mark.parametrize("pruned", [False, True])
def test_a_rewound_turn_stays_behind(store, graph, secret, pruned):
    talk(graph, "apple", secret, "banana", "cherry")
    if pruned:
        store.prune(["t"])
    store.rewind("t", 3)
    talk(graph, "damson")
    store.fork("t", "copy")
    assert traces(store) == set()
    assert [message.text for message in store.messages("copy")] == ["apple", "ok", "damson", "ok"]
    assert store.search("damson")[0].position == 2
    assert explain(store, "copy").position == 3


@pytest.mark.parametrize("edit", [True, False])
def test_an_edited_or_removed_message_stays_behind_with_its_summaries(store, graph, edit):
    talk(graph, "apple", SECRETS[1], "banana", "cherry")
    held = store.messages("t")[2].id
    graph.update_state(THREAD, {"messages": [HumanMessage("almond", id=held) if edit else RemoveMessage(id=held)]})
    talk(graph, *(f"fruit {n}" for n in range(6)))
    assert "marzipan" not in store.state("t")["summary"]
    store.fork("t", "copy")
    assert traces(store) == set()
    store.rewind("copy", 7)
    graph.invoke("fig", {"configurable": {"thread_id": "copy"}})
    asked = [message.text for message in store.messages("copy") if message.type == "human"]
    assert asked == ["apple", *["almond"] * edit, "banana", "fig"]


@pytest.mark.parametrize("secret", SECRETS, ids=["short", "long"])
def test_what_follows_the_cut_stays_behind_in_any_graph(store, secret):
    talk(langchains_agent(ScriptedModel(lambda _: "ok"), checkpointer=store), "apple", secret)
    store.fork("t", "copy", at=2)
    assert traces(store) == set()
