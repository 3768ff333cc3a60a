"""A user's profile, on both kinds of database. The model that reads for facts is scripted."""

import json
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.graph import START, MessagesState, StateGraph

from unfray import ChatAgent, Memory, ThreadStore, create_agent
from unfray.errors import InputError
from unfray.messages import user
from unfray.store import facts
from unfray.store.branch import Branch
from unfray.testing import ScriptedModel


def entities(name="User", **stated):
    return json.dumps({"entities": [{"name": name, "type": "person", "facts": stated}]})


def reads_moves(sent):
    text = sent[-1].text.partition("<text>")[2]
    return entities(**dict(re.findall(r"[Mm]y (\w+) is (\w+)", text)))


class Chat:
    def __init__(self, store, reads=reads_moves, answers=lambda _: "ok", **memory):
        self.store, self.reads, self.model = store, reads, ScriptedModel(answers)
        self.reader = ScriptedModel(lambda sent: self.reads(sent))
        memory = Memory(entities=True, scope="user", model=self.reader, **{"recall": False, "summary": False} | memory)
        self.graph = create_agent(self.model, memory=memory, checkpointer=store)

    def say(self, thread, said, user_id="mei", **more):
        """Gives the system message of the request."""
        self.graph.invoke(said, {"configurable": {"thread_id": thread, "user_id": user_id, **more}})
        return "".join(message.text for message in self.model.requests[-1] if message.type == "system")

    @property
    def known(self):
        return {fact.attribute: fact.value for fact in self.store.profile("mei")}


def dated(text, day):
    return user(text, metadata={"timestamp": f"{day}T12:00:00+00:00"})


@pytest.fixture
def chat(store):
    return Chat(store)


def test_a_fact_cites_its_message_and_is_known_in_all_of_its_users_threads(chat, store):
    chat.say("a", "Hello")
    assert "city: Beijing" in chat.say("a", dated("My city is Beijing", "2024-03-01"))
    assert "city: Beijing" in chat.say("b", "Hello")
    assert "Beijing" not in chat.say("c", "Hello", "Mei")
    (fact,) = store.profile("mei")
    assert (fact.thread_id, fact.position, fact.message_id) == ("a", 2, store.messages("a")[2].id)
    assert (str(fact.time.date()), fact.corrected) == ("2024-03-01", False)
    assert not store.state("a").get("entities")
    assert len(chat.reader.requests) == 4
    assert store.profile("nobody") == []


def test_a_temporary_thread_keeps_its_own_ledger(chat, store):
    chat.say("a", "My city is Beijing")
    told = chat.say("t", "My pet is Tom", temporary=True)
    assert "Tom" in told and "Beijing" not in told + chat.reader.requests[-1][-1].text
    assert chat.known == {"city": "Beijing"}
    assert store.state("t")["entities"]["User"]["facts"] == {"pet": "Tom"}


def test_only_the_users_own_words_are_read_or_believed(store):
    chat = Chat(store, answers=lambda _: "My city is Paris")
    chat.say("a", user("See this.\n> My job is spy", files=[("cv.txt", b"My name is Bob")]))
    chat.say("a", "Thanks")
    assert not re.search("Paris|spy|Bob", str(chat.reader.requests))
    chat.reads = lambda _: entities(city="Paris", pet="Tom")
    chat.say("a", "I have a cat, Tom")
    assert chat.known == {"pet": "Tom"}


def test_a_reworded_chinese_fact_is_believed_and_a_repeated_one_keeps_its_source(chat, store):
    chat.reads = lambda _: entities("用户", 住址="北京", 饮食="素食", 宠物="猫")
    chat.say("a", "我住在北京，平时吃素。")
    chat.say("b", "北京明天下雨吗？")
    chat.say("b", "南京很热。")
    assert {(fact.value, fact.thread_id) for fact in store.profile("mei")} == {("北京", "a"), ("素食", "a")}
    store.correct_fact("mei", "User", "住址", "杭州")
    assert chat.known == {"住址": "杭州", "饮食": "素食"}


def test_the_latest_message_wins_whenever_it_is_read(chat, store):
    chat.say("a", dated("My city is Hangzhou", "2025-01-01"))
    store.create({"old": [dated("My city is Beijing. My pet is Tom", "2020-01-01"), ("ai", "ok")]}, user_id="mei")
    chat.say("old", "Hello")
    assert chat.known == {"city": "Hangzhou", "pet": "Tom"}
    assert {fact.position for fact in store.profile("mei")} == {0}


def test_a_null_retracts_unless_the_message_only_asks(chat, store):
    chat.say("a", "My job is nurse")
    chat.reads = lambda _: entities(job=None)
    assert "nurse" in chat.say("a", "Hi, what is my job?")
    assert "nurse" not in chat.say("a", "I quit.")
    store.rewind("a")
    assert chat.known == {"job": "nurse"}


@pytest.mark.parametrize("way", ["rewind", "edit", "remove", "clear", "delete"])
def test_the_superseded_value_comes_back_in_another_process(chat, store, db, way):
    chat.say("a", "My city is Beijing")
    assert "Hangzhou" in chat.say("b", HumanMessage("My city is Hangzhou", id="move"))
    with ThreadStore(db) as other:
        if way in ("edit", "remove"):
            other.append("b", [HumanMessage("My pet is Tom", id="move") if way == "edit" else RemoveMessage(id="move")])
        else:
            getattr(other, way)("b")
    assert "city: Beijing" in chat.say("c", "Hello")
    assert ("Tom" in chat.say("b", "Hello")) == (way == "edit")


@pytest.mark.parametrize("way", ["fork", "copy_thread"])
def test_a_copy_is_not_newer_and_costs_nothing_but_outlives_the_original(chat, store, way):
    chat.say("a", "My city is Beijing. My pet is Tom")
    chat.say("b", "My city is Hangzhou")
    getattr(store, way)("a", "copy")
    chat.say("copy", "Hello")
    assert "Beijing" not in chat.reader.requests[-1][-1].text
    assert {(fact.value, fact.thread_id) for fact in store.profile("mei")} == {("Hangzhou", "b"), ("Tom", "a")}
    store.delete("a")
    assert {(fact.value, fact.thread_id) for fact in store.profile("mei")} == {("Hangzhou", "b"), ("Tom", "copy")}


def test_a_fork_of_the_first_turn_reads_its_own_next_message(chat, store):
    for said in ("My pet is Tom", "My city is Beijing", "Hello"):
        chat.say("a", said)
    store.fork("a", "b", at=2)
    store.delete("a")
    chat.say("b", "My job is nurse")
    assert chat.known == {"pet": "Tom", "job": "nurse"}


def test_a_correction_stands_until_the_user_says_otherwise(chat, store):
    chat.say("a", "My city is Beijing")
    store.append("unread", [("user", "My city is Xian. My home is Beijing"), ("ai", "ok")], user_id="mei")
    store.correct_fact("mei", "user", "City", "Shanghai")
    told = chat.say("unread", "Hello")
    assert "city: Shanghai [corrected]" in told and "outrank quoted history" in told
    chat.reads = lambda _: entities(city="Beijing")
    for said in ("Hello", "Is it cold in Beijing?", dated("I live in Beijing", "2020-01-01")):
        chat.say("a", said)
    assert [(fact.value, fact.corrected, fact.thread_id) for fact in store.profile("mei")] == [("Shanghai", True, None)]
    assert "city: Beijing" in chat.say("a", "I moved back to Beijing")
    store.rewind("a")
    assert chat.known == {"city": "Shanghai"}


@pytest.mark.parametrize("attribute", ["city", None])
def test_a_deleted_fact_leaves_the_table_and_stays_away(chat, store, attribute):
    chat.say("a", "My city is Beijing. My pet is Tom")
    chat.say("a", "My city is Hangzhou")
    store.fork("a", "b")
    store.delete_fact("mei", "User", attribute)
    store.create({"again": store.messages("a")}, user_id="mei")
    chat.say("again", "Hello")
    assert chat.known == ({"pet": "Tom"} if attribute else {})
    with store._db.transaction() as sql:
        left = b"".join(store._codec.unseal(body) for (body,) in sql("SELECT body FROM unfray_facts"))
    assert b"Beijing" not in left and b"Hangzhou" not in left
    assert "city: Suzhou" in chat.say("a", "My city is Suzhou")


def test_bad_corrections_are_refused(store):
    with pytest.raises(LookupError, match="has no 'city' of 'User'"):
        store.delete_fact("mei", "User", "city")
    for value in (" ", None, "x" * 201):
        with pytest.raises(InputError, match="A fact's value"):
            store.correct_fact("mei", "User", "city", value)


def test_erasing_a_row_takes_its_facts_at_once(chat, store, count_rows):
    chat.say("a", "My city is Beijing")
    chat.say("a", "My pet is Tom")
    with store._open("a", write=True) as rows:
        facts.erase(rows, [0])
    assert chat.known == {"pet": "Tom"}
    store.delete("a")
    assert count_rows("facts") == 0


@pytest.mark.parametrize(("later", "left"), [("她三岁了。", []), ("团子三岁了。", [("团子", "三岁")])])
def test_an_entity_goes_with_the_only_message_that_named_it(store, later, left):
    found = iter([entities("团子", 种类="猫"), entities("团子", 年龄="三岁")])
    chat = Chat(store, lambda _: next(found))
    chat.say("a", "我的猫叫团子。")
    chat.say("b", later)
    assert len(store.profile("mei")) == 2
    store.forget("a", store.messages("a")[0].id)
    assert [(fact.name, fact.value) for fact in store.profile("mei")] == left


def test_a_nested_agent_reads_a_message_that_its_parent_has_yet_to_save(store, monkeypatch):
    answered, put = threading.Event(), store.put

    def put_late(config, *rest):
        if not config["configurable"]["checkpoint_ns"]:
            answered.wait(30)
        return put(config, *rest)

    monkeypatch.setattr(store, "put", put_late)
    chat = Chat(None, answers=lambda _: answered.set() or "ok")
    parent = StateGraph(MessagesState).add_node("agent", chat.graph).add_edge(START, "agent").compile(store)
    parent.invoke({"messages": ["My home is Hangzhou."]}, {"configurable": {"thread_id": "t", "user_id": "mei"}})
    assert [(fact.value, fact.position) for fact in store.profile("mei")] == [("Hangzhou", 0)]


def test_a_long_message_is_read_over_several_turns(store):
    chat = Chat(store)
    chat.say("a", "My pet is Tom. " + "Nothing much happened today. " * 8000 + "My city is Beijing.")
    assert (len(chat.reader.requests), chat.known) == (16, {"pet": "Tom"})
    chat.say("a", "Hello")
    assert chat.known == {"pet": "Tom", "city": "Beijing"}


def test_what_a_failed_call_missed_is_read_in_the_next_turn(chat):
    chat.reads = lambda _: "no JSON"
    chat.say("a", "My city is Beijing")
    chat.reads = reads_moves
    assert "Beijing" in chat.say("a", "Hello")


def test_threads_of_one_user_run_at_once(store):
    chats = [Chat(store) for _ in range(4)]

    def talk(n):
        for turn in range(4):
            chats[n].say(f"t{n}", f"My thing{n} is v{n}x{turn}")
            store.correct_fact("mei", "User", f"note{n}", str(turn))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(talk, range(4)))
    assert chats[0].known == {k: v for n in range(4) for k, v in [(f"thing{n}", f"v{n}x3"), (f"note{n}", "3")]}


@pytest.mark.slow
def test_a_followed_profile_is_that_of_the_shown_messages(chat, store, db):
    chance, threads = random.Random(1), ["t0"]
    chat.say("t0", "Hello")
    for step in range(40):
        thread, action = chance.choice(threads), chance.random()
        if action < 0.2 and store.info(thread).turns > 1:
            store.rewind(thread)
        elif action < 0.35:
            store.fork(thread, f"t{step + 1}")
            threads.append(f"t{step + 1}")
        else:
            chat.say(thread, f"My {chance.choice(['city', 'pet', 'job'])} is v{step:02}")
        said = [pair for t in threads for m in store.messages(t) for pair in re.findall(r"My (\w+) is (\w+)", m.text)]
        assert chat.known == dict(sorted(said))
    with ThreadStore(db) as other:
        assert other.profile("mei") == store.profile("mei")


def test_a_turn_decodes_no_more_for_a_large_profile(chat, store, monkeypatch):
    def decoded_in_a_turn(said):
        calls, unseal = [], store._codec.unseal
        with monkeypatch.context() as patch:
            patch.setattr(store._codec, "unseal", lambda body: calls.append(1) or unseal(body))
            told = chat.say("a", said)
        assert "pet: Tom" in told and len(told) < 4000
        return len(calls)

    chat.say("a", "My pet is Tom")
    small = decoded_in_a_turn("My city is Beijing")
    chat.say("b", "Hello")
    many = [facts.Claim(0, facts.Statement(n, 0, 0, f"P{n}", "person", "age", "3"), True, True) for n in range(1000)]
    Branch(store, "b").record_facts(many, (2, 0))
    chat.say("a", "Hello")
    assert decoded_in_a_turn("My city is Hangzhou") <= small
    assert (len(Branch(store, "a").ledger()), len(store.profile("mei"))) == (500, 1002)


def test_a_chat_agent_remembers_its_user_but_not_in_a_batch(store):
    model = ScriptedModel(lambda _: "ok")
    agent = ChatAgent(model=model, checkpointer=store, user_id="mei")
    agent.record(user("My cat is allergic to chicken"))
    agent.reset()
    agent.step("What is my cat allergic to?")
    assert "chicken" in str(model.requests[-1])
    agent.batch(["What is my cat allergic to?"])
    assert "chicken" not in str(model.requests[-1])
    assert len(store.threads(user_id="mei")) == 2
