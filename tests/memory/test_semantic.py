import asyncio
import os
import subprocess
import sys
import threading
import zlib

import numpy as np
import pytest
from langchain_core.embeddings import Embeddings
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from unfray import Memory, ThreadStore, create_agent
from unfray.memory import embed_backlog, semantic
from unfray.memory.withheld import ban, withhold
from unfray.messages import user
from unfray.store.database import NoSuchThread
from unfray.testing import ScriptedModel

FACT, QUESTION = "We have a beagle.", "Describe my dog."
LONG = "The rain fell on the roof all day. " * 100 + FACT + " The wind blew through the trees all night." * 100


def filler(count, word="Filler"):
    return [(("user", "assistant")[n % 2], f"{word}{n}") for n in range(count)]


class Pets(Embeddings):
    """Texts about dogs lie near each other, and all vectors lie far to one side of 0."""

    def __init__(self):
        self.embedded, self.threads = [], set()
        self.before_each = lambda: None

    def embed_documents(self, texts):
        self.threads.add(threading.current_thread())
        self.before_each()
        self.embedded += texts
        return list(map(self.vector, texts))

    def embed_query(self, text):
        return self.vector(text)

    def vector(self, text):
        seed = 0 if "beagle" in text or "dog" in text else zlib.crc32(text.encode())
        return (np.random.default_rng(seed).normal(size=100) + 5).tolist()


class AsyncPets(Pets):
    def embed_documents(self, texts):
        raise NotImplementedError

    def embed_query(self, text):
        raise NotImplementedError

    async def aembed_documents(self, texts):
        await asyncio.sleep(0)
        self.loop = asyncio.get_running_loop()
        return Pets.embed_documents(self, texts)

    async def aembed_query(self, text):
        return self.vector(text)


class Agent:
    def __init__(self, checkpointer, embeddings, scope="user"):
        self.model = ScriptedModel(lambda sent: "ok")
        memory = Memory(max_messages=4, summary=False, embeddings=embeddings, scope=scope)
        self.graph = create_agent(self.model, memory=memory, checkpointer=checkpointer)

    def ask(self, given=QUESTION, thread="asking", **configurable):
        self.graph.invoke(given, config(thread, **configurable))
        return self.model.requests[-1][-1].text


def config(thread, **more):
    return {"configurable": {"thread_id": thread, "user_id": "mei"} | more}


def workers():
    return [thread for thread in threading.enumerate() if thread.name == "unfray-background"]


def finish():
    for thread in workers():
        thread.join()


def vector_rows(store):
    with store._db.transaction() as sql:
        return sql("SELECT COUNT(*) FROM unfray_vectors")[0][0]


@pytest.fixture
def pets():
    return Pets()


@pytest.fixture
def gate(pets, monkeypatch):
    """Holds up embedding until it is set. A backlog of 100 counts as large."""
    monkeypatch.setattr(semantic, "_IN_TURN", 50)
    gate = threading.Event()
    pets.before_each = gate.wait
    yield gate
    gate.set()
    finish()


@pytest.mark.parametrize("kind", ["store", "other", "none"])
def test_a_passage_amid_a_long_message_is_found_by_meaning(store, pets, kind):
    checkpointer = {"store": store, "other": InMemorySaver(), "none": None}[kind]
    sent = Agent(checkpointer, pets, "thread").ask([LONG, *filler(20)[1:], QUESTION])
    assert FACT in sent
    assert max(map(len, pets.embedded)) < 1300


@pytest.mark.parametrize("key", [None, "a passphrase"])
def test_meaning_covers_the_users_threads_and_no_others(tmp_path, pets, key):
    with ThreadStore(tmp_path / "db", key) as store:
        store.create({"a": [FACT], "b": filler(10)}, user_id="mei")
        store.create({"c": ["Their beagle bites."]}, user_id="mei2")
        assert FACT not in Agent(store, pets, "thread").ask([*filler(10), QUESTION], "narrow")
        assert FACT not in Agent(store, pets).ask([*filler(10), QUESTION], "apart", temporary=True)
        assert FACT not in pets.embedded
        assert FACT in Agent(store, pets).ask()
        assert "bites" not in str(pets.embedded)


@pytest.mark.slow
def test_among_many_the_signs_lead_to_the_nearest_and_a_new_process_embeds_nothing_again(store, pets):
    store.create({"a": [LONG], **{f"t{n}": filler(100, f"T{n}x") for n in range(12)}, "z": ["End"]}, user_id="mei")
    assert embed_backlog(store, pets, "a") == len(pets.embedded) > 1200
    assert embed_backlog(store, pets, "z") == 0
    assert FACT in Agent(store, pets).ask()
    with ThreadStore() as again:
        assert FACT in Agent(again, later := Pets()).ask(thread="later")
    assert sorted(later.embedded) == [QUESTION, "ok"]


def test_vectors_follow_their_passages_when_the_index_is_loaded_again(store, pets):
    store.create({"early": filler(40), "a": [FACT], "b": filler(40, "Other")}, user_id="mei")
    agent = Agent(store, pets)
    assert FACT in agent.ask()
    with ThreadStore() as other:
        other.delete("early")
        assert FACT in agent.ask(thread="second")
        other.delete("a")
        assert FACT not in agent.ask(thread="third")
    assert pets.embedded.count(FACT) == 1


def test_format_1s_vector_serves_for_a_short_message_and_not_for_a_long_one(store, pets):
    store.create({"t": ["Short", LONG]})
    with store._open("t", write=True) as rows:
        body = rows.codec.seal(bytes(range(100)))
        rows.insert("unfray_vectors", [(rows.id, rows.codec.number("Pets//100"), seq, body) for seq in (0, 1)])
    assert embed_backlog(store, pets, "t") > 5
    assert "Short" not in pets.embedded
    with ThreadStore() as again:
        assert embed_backlog(again, pets, "t") == 0


def test_withheld_messages_are_never_embedded(store, pets):
    banned = HumanMessage("A banned text", id="banned")
    store.create({"a": [withhold(user("A refused text")), banned, FACT]}, user_id="mei")
    agent = Agent(store, pets)
    agent.graph.update_state(config("a"), {"fold": {"withheld": ban({}, [banned], ["banned"])}}, as_node="model")
    agent.ask()
    assert pets.embedded == [FACT]


def test_no_vector_is_written_for_a_thread_that_was_deleted_meanwhile(store, pets):
    store.create({"a": [FACT], "b": ["Stays"]}, user_id="mei")
    pets.before_each = lambda: store.delete("a")
    assert FACT not in Agent(store, pets).ask()
    assert FACT in pets.embedded
    assert vector_rows(store) == 1


def test_no_vector_is_written_for_a_message_that_was_forgotten_meanwhile(store, pets):
    store.create({"a": [HumanMessage(FACT, id="fact"), "Stays"]}, user_id="mei")
    pets.before_each = lambda: store.forget("a", ["fact"])
    assert FACT not in Agent(store, pets).ask()
    assert FACT in pets.embedded
    assert vector_rows(store) == 1


def test_after_a_large_import_one_worker_embeds_the_newest_first_and_no_turn_waits(store, pets, gate):
    old = user(FACT, metadata={"timestamp": "2020-01-01"})
    store.create({"b": filler(100), "a": [old]}, user_id="mei")
    agent = Agent(store, pets)
    assert FACT not in agent.ask()
    assert FACT in agent.ask("My beagle?", "second")
    assert len(running := workers()) == 1
    gate.set()
    finish()
    assert pets.threads == set(running)
    assert (pets.embedded[0], pets.embedded[-1]) == ("Filler99", FACT)
    assert len(pets.embedded) == len(set(pets.embedded))
    assert FACT in agent.ask("A dog?", "third")


def test_a_long_history_without_a_store_holds_up_no_turn_either(pets, gate):
    agent, history = Agent(None, pets, "thread"), [FACT, *filler(100)[1:], QUESTION]
    assert FACT not in agent.ask(history)
    gate.set()
    finish()
    assert FACT in agent.ask(history)


def test_the_worker_stops_when_the_store_is_closed(store, pets, gate, caplog):
    store.create({"a": filler(200)}, user_id="mei")
    Agent(store, pets).ask()
    store.close()
    gate.set()
    finish()
    assert len(pets.embedded) <= 32
    assert "failed" not in caplog.text


def test_a_worker_that_failed_is_started_again_by_the_next_turn(store, pets, gate, caplog):
    store.create({"a": [FACT], "b": filler(100)}, user_id="mei")
    pets.before_each = lambda: {}["sk-secret"]
    agent = Agent(store, pets)
    agent.ask()
    finish()
    assert "KeyError" in caplog.text
    assert "sk-secret" not in caplog.text
    pets.before_each = lambda: None
    agent.ask()
    finish()
    assert FACT in agent.ask()


@pytest.mark.parametrize("way", ["sync", "loop ends", "loop goes on"])
def test_the_worker_can_use_a_model_that_is_only_async(store, gate, way):
    store.create({"a": [FACT], "b": filler(100)}, user_id="mei")
    agent = Agent(store, pets := AsyncPets())

    async def turn():
        await agent.graph.ainvoke(QUESTION, config("asking"))
        if way == "loop goes on":
            await asyncio.to_thread(finish)
            assert pets.loop is asyncio.get_running_loop()

    agent.ask() if way == "sync" else asyncio.run(turn())
    finish()
    assert FACT in pets.embedded


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_starts_a_worker_of_its_own(store, pets, gate):
    store.create({"a": [FACT], "b": filler(100)}, user_id="mei")
    Agent(store, pets).ask()
    if not (child := os.fork()):
        try:
            Agent(store, own := Pets()).ask(thread="child")
            finish()
            os._exit(FACT not in own.embedded)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.slow
def test_a_worker_that_hangs_does_not_keep_the_process_alive():
    script = f"""
import runpy, threading
globals().update(runpy.run_path({__file__!r}))
semantic._IN_TURN, store, pets = 5, ThreadStore(":memory:"), Pets()
store.create(dict(a=filler(20)), user_id="mei")
pets.before_each = threading.Event().wait
Agent(store, pets).ask()
assert workers()
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=100, check=False).returncode == 0


@pytest.mark.parametrize("made", [[], [[1.0]], [[float("nan")] * 100] * 2, None])
def test_whatever_the_model_gives_keywords_work(store, pets, made):
    store.create({"a": [FACT, "Taxes are due."]}, user_id="mei")
    pets.embed_documents = lambda texts: made
    assert FACT in Agent(store, pets).ask("My beagle?")


def test_a_text_that_is_not_valid_unicode_does_not_stop_the_others(store, pets):
    store.create({"a": ["Half \ud83d of an emoji", FACT]})
    assert embed_backlog(store, pets, "a") == 2


def test_embedding_the_backlog_of_an_unknown_thread_is_an_error(store, pets):
    with pytest.raises(NoSuchThread, match="no thread 'nope'"):
        embed_backlog(store, pets, "nope")
