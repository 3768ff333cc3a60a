import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from langchain_core.messages import HumanMessage

from unfray import Memory, UnfrayError, create_agent
from unfray.messages import metadata_of, user
from unfray.testing import ScriptedModel

IMAGE = b"\x89PNG" + random.Random(1).randbytes(50_000)


def texts(store, thread="t"):
    return [message.text for message in store.messages(thread)]


@pytest.fixture
def model():
    return ScriptedModel(lambda sent: f"Summary: {sent[-1].text[:150]}" if "summary" in sent[0].text[:40] else "ok")


@pytest.fixture
def talk(store, model, invoke):
    graph = create_agent(model, system_prompt="Be brief.", memory=Memory(max_messages=4), checkpointer=store)

    def say(*lines, thread="t"):
        for line in lines:
            invoke(graph, line, thread)
        return str([message.text for message in model.requests[-1]])

    return say


def test_threads_are_listed_newest_first_and_in_pages(store, talk):
    talk("北京的天气如何？", "那上海呢？", thread="weather")
    store.append("empty", [])
    store.append("notes", "Only a note")
    assert [info.id for info in store.threads(limit=2)] == ["notes", "empty"]
    (info,) = store.threads(limit=2, offset=2)
    assert (info.id, info.title, info.messages, info.turns) == ("weather", "北京的天气如何？", 4, 2)
    assert info.created < info.updated
    assert info.usage["total_tokens"] == sum(m.usage_metadata["total_tokens"] for m in store.messages("weather")[1::2])


def test_a_message_comes_back_as_it_was_given(store):
    store.append("t", user("Look", name="Stock Trader", metadata={"n": 2**70, "odd": "\0\udc80"}, images=IMAGE))
    (kept,) = store.messages("t")
    assert (kept.name, metadata_of(kept)) == ("Stock Trader", {"n": 2**70, "odd": "\0\udc80"})
    assert kept.content == user("Look", images=IMAGE).content


@pytest.mark.parametrize("filler", [0, 600])
@pytest.mark.parametrize(
    ("query", "position"), [("run", 0), ("过敏", 1), ("猫", 1), ("ラーメン", 2), ("iphone 屏幕", 3)]
)
def test_search_finds_words_in_any_script(store, filler, query, position):
    said = ["She was running late", "我家的猫对花生过敏", "昨日ラーメンを食べました", "我的iPhone屏幕碎了"]
    store.append("t", [*said, *(f"Filler number {n} 随便聊聊" for n in range(filler))])
    store.append("other", ["Nothing here"])
    assert [(hit.thread_id, hit.position) for hit in store.search(query)] == [("t", position)]
    assert store.search(query, "other") == []


@pytest.mark.parametrize("query", ["", '"', "'; DROP TABLE unfray_threads; --", "NEAR(a*", "%s ?", "\0\ud800"])
def test_a_query_is_only_words(store, query):
    store.append("t", ["Hello world"])
    assert store.search(query) == []
    assert texts(store) == ["Hello world"]


def test_a_fork_goes_its_own_way(store, talk):
    talk("apple", "banana", "cherry", "damson", "elder")
    store.fork("t", "whole")
    store.fork("t", "early", at=4)
    store.fork("t", "by id", at=store.messages("t")[1].id)
    assert "cherry" not in talk("Tell me of cherries", thread="early").replace("of cherries", "")
    assert "User: apple" in talk("Tell me of apples", thread="whole")
    store.delete("t")
    assert [len(texts(store, name)) for name in ("whole", "early", "by id")] == [12, 6, 2]
    with pytest.raises(UnfrayError, match="already"):
        store.fork("whole", "early")
    with pytest.raises(UnfrayError, match="no thread 'nowhere'"):
        store.fork("nowhere", "new")
    assert "new" not in [info.id for info in store.threads()]


def test_a_rewound_turn_is_gone_from_transcript_summary_and_recall(store, talk):
    talk("apple", "banana", "cherry", "damson", "elder", "fig")
    assert [message.text for message in store.rewind("t")] == ["fig", "ok"]
    store.rewind("t", turns=3)
    assert texts(store) == ["apple", "ok", "banana", "ok"]
    assert "cherry" not in talk("grape", "hazel", "What about cherries?")
    assert store.search("damson") == []
    with pytest.raises(UnfrayError, match="has 5 turns"):
        store.rewind("t", 6)
    store.rewind("t", 5)
    assert talk("Anew") == "['Be brief.', 'Anew']"


def test_clearing_leaves_an_empty_thread(store, talk, count_rows):
    talk("apple", "banana", "cherry")
    store.clear("t")
    assert (store.info("t").messages, count_rows("messages")) == (0, 0)
    assert talk("Anew") == "['Be brief.', 'Anew']"


def test_an_image_is_stored_once_and_goes_with_its_last_thread(store, talk, count_rows):
    talk(user("Look", images=IMAGE), user("Again", images=IMAGE))
    store.append("t", [f"Filler {n}" for n in range(40)])
    store.fork("t", "copy")
    assert (count_rows("blobs"), count_rows("postings")) == (1, 2)
    store.delete("t")
    assert store.messages("copy")[0].content == user("Look", images=IMAGE).content
    store.delete("copy")
    tables = ("threads", "messages", "checkpoints", "writes", "blobs", "uses", "postings", "vectors")
    assert not any(map(count_rows, tables))


@pytest.mark.slow
def test_threads_that_share_media_come_and_go_at_once(store, count_rows):
    def cycle(name):
        for _ in range(15):
            store.append(name, user("Look", images=IMAGE))
            assert len(store.messages(name)[0].content) == 2
            store.delete(name)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(cycle, "abcd"))
    assert count_rows("blobs") == 0


def test_pruning_deletes_only_old_threads(store, monkeypatch):
    with monkeypatch.context() as past:
        then = time.time() - 10 * 86_400
        past.setattr(time, "time", lambda: then)
        store.create({"old": "Hi", "revived": "Hi"})
    store.append("revived", "Again")
    assert store.prune_older_than(timedelta(days=7)) == ["old"]
    assert [info.id for info in store.threads()] == ["revived"]


def test_several_threads_are_made_all_or_none(store):
    store.create({"taken": [HumanMessage("One", id="same"), HumanMessage("Two", id="same")]})
    with pytest.raises(UnfrayError, match="already"):
        store.create({"new": "Hi", "taken": "Hi"})
    assert [info.id for info in store.threads()] == ["taken"]
    assert texts(store, "taken") == ["One", "Two"]
