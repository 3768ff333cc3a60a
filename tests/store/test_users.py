"""Owners, and the memory that a user's threads share."""

import random
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from unfray import Memory, ThreadStore, create_agent, create_roleplay, explain
from unfray.errors import ConfigError, StoreError
from unfray.messages import user
from unfray.testing import ScriptedModel, call

CAT = "我的猫对鸡肉过敏。"
ASKING = "我的猫对什么过敏？"


class Chat:
    def __init__(self, store, reply=lambda _: "ok", **options):
        self.model = ScriptedModel(reply)
        self.graph = create_agent(self.model, memory=Memory(**{"scope": "user"} | options), checkpointer=store)

    def __call__(self, thread, user_id, text, **more):
        """Gives all that the model was last sent."""
        self.graph.invoke({"messages": text}, {"configurable": {"thread_id": thread, "user_id": user_id, **more}})
        return "\n".join(message.text for message in self.model.requests[-1])


@pytest.fixture
def chat(store):
    return Chat(store)


def names(found):
    return sorted(getattr(each, "thread_id", None) or each.id for each in found)


@pytest.mark.parametrize("key", [None, "passphrase"])
def test_a_new_thread_recalls_its_users_others_with_date_and_thread(db, key):
    with ThreadStore(db, key) as store:
        Chat(store)("t1", "mei", [user(CAT, metadata={"timestamp": "2025-03-04T10:00"})])
    with ThreadStore(db, key) as store:
        assert f"[2025-03-04, thread t1]\nUser: {CAT}" in Chat(store)("t2", "mei", ASKING)
        assert CAT not in Chat(store)("t3", "bo", ASKING)
        assert CAT not in Chat(store, scope="thread")("t2", "mei", ASKING)
        account = explain(store, "t2", at=1)
        assert ("t1", 0, CAT) in [(*each[:2], each.message.text) for each in account.recalled_elsewhere]
        assert "Recalled from thread t1:" in str(account)
        assert (names(store.threads(user_id="mei")), store.info("t3").user_id) == (["t1", "t2"], "bo")


@pytest.mark.parametrize("user_id", [None, "", " ", True, ["mei"], "x" * 257])
def test_a_run_without_a_user_is_refused_and_saves_nothing(chat, store, user_id):
    with pytest.raises(ConfigError, match="user_id"):
        chat("t", user_id, CAT)
    assert store.threads() == []


def test_a_number_or_a_uuid_is_the_same_user_as_its_text(chat):
    for user_id in (42, uuid4()):
        chat(f"a{user_id}", user_id, CAT)
        assert CAT in chat(f"b{user_id}", str(user_id), ASKING)


def test_user_scope_needs_a_thread_store_and_an_agent():
    for saver in (None, InMemorySaver()):
        with pytest.raises(ConfigError, match="ThreadStore"):
            Chat(saver)("t", "mei", CAT)
    with pytest.raises(ConfigError, match="create_agent"):
        create_roleplay(ScriptedModel(), memory=Memory(scope="user"))
    with pytest.raises(ConfigError, match="scope"):
        Memory(scope="global")


def test_nothing_reaches_another_users_thread(chat, store):
    chat("t", "mei", CAT)
    theirs = {"configurable": {"thread_id": "t", "user_id": "bo"}}
    stock = StateGraph(MessagesState).add_node("a", lambda _: {}).add_edge(START, "a").compile(store)
    for attempt in (
        lambda: chat("t", "bo", "Hi"),
        lambda: Chat(store, scope="thread")("t", "bo", "Hi"),
        lambda: chat.graph.get_state(theirs),
        lambda: list(chat.graph.get_state_history(theirs)),
        lambda: chat.graph.update_state(theirs, {"messages": ["Hi"]}),
        lambda: stock.invoke({"messages": ["Hi"]}, theirs),
        lambda: store.append("t", ["Hi"], user_id="bo"),
        lambda: store.set_owner("t", "bo"),
        lambda: store.search("猫", "t", user_id="bo"),
    ):
        with pytest.raises(StoreError, match="another user"):
            attempt()
    assert len(store.messages("t")) == 2
    store.clear("t")
    with pytest.raises(StoreError, match="another user"):
        store.create({"t": ["Hi"]}, user_id="bo")
    store.create({"t": ["Hi"]})
    assert store.info("t").user_id == "mei"


def test_with_thread_scope_a_user_id_gives_no_owner(store):
    for user_id in ("ann", "bo", {"any": "thing"}):
        Chat(store, scope="thread")("group", user_id, "Hi")
    assert (store.info("group").user_id, store.info("group").turns) == (None, 3)


@pytest.mark.parametrize("filler", [0, 100])
@pytest.mark.parametrize("way", ["set_owner", "append", "run"])
def test_an_existing_thread_is_given_an_owner(chat, store, count_rows, way, filler):
    store.create({"old": [CAT, *(f"Filler {n}" for n in range(filler))]})
    assert names(store.search("猫", "old")) == ["old"]
    assert CAT not in chat("a", "mei", ASKING)
    {
        "set_owner": lambda: store.set_owner("old", "mei"),
        "append": lambda: store.append("old", [], user_id="mei"),
        "run": lambda: chat("old", "mei", "Hi"),
    }[way]()
    assert CAT in chat("b", "mei", ASKING)
    assert names(store.search("鸡肉")) == names(store.search("鸡肉", "old")) == ["old"]
    with pytest.raises(StoreError, match="no thread"):
        store.set_owner("unknown", "mei")


def test_a_temporary_thread_stays_apart(chat, store):
    chat("t1", "mei", CAT)
    assert CAT not in chat("secret", "mei", ASKING, temporary=True)
    assert CAT not in chat("secret", "mei", "我的狗对牛肉过敏。")
    store.fork("secret", "copy")
    assert "牛肉" not in chat("t2", "mei", "我的狗对什么过敏？")
    assert (store.search("牛", user_id="mei"), names(store.search("牛", "secret"))) == ([], ["secret"])
    assert {info.id for info in store.threads(user_id="mei") if info.temporary} == {"secret", "copy"}
    with pytest.raises(ConfigError, match="cannot be temporary"):
        chat("t1", "mei", "Hi", temporary=True)


@pytest.mark.parametrize("filler", [0, 100])
@pytest.mark.parametrize("way", ["rewind", "edit", "resend", "delete", "clear"])
def test_what_is_taken_back_is_gone_everywhere_at_once(chat, store, db, way, filler):
    store.create(
        {"t1": [HumanMessage("Hello", id="a"), ("assistant", "ok"), HumanMessage(CAT, id="b"), ("assistant", "ok")]},
        user_id="mei",
    )
    store.create({"filler": [f"Filler {n}" for n in range(filler)]}, user_id="mei")
    with ThreadStore(db) as other:
        elsewhere = Chat(other)
        assert CAT in elsewhere("t2", "mei", ASKING)
        {
            "rewind": lambda: store.rewind("t1"),
            "edit": lambda: store.append("t1", [HumanMessage("我的猫对鱼过敏。", id="b")]),
            "resend": lambda: chat("t1", "mei", ["Hello", ("assistant", "ok"), "我的猫对鱼过敏。"]),
            "delete": lambda: store.delete("t1"),
            "clear": lambda: store.clear("t1"),
        }[way]()
        sent = elsewhere("t3", "mei", ASKING)
        assert (CAT in sent, "对鱼过敏" in sent) == (False, way in ("edit", "resend"))
        assert other.search("鸡肉", user_id="mei") == []
        assert CAT not in [each.message.text for each in explain(other, "t2").recalled_elsewhere]


def test_a_quotation_that_is_deleted_during_a_turn_is_not_sent_again(store):
    def erase() -> str:
        """Erase."""
        return store.delete("t1") or "Done"

    store.create({"t1": [CAT]}, user_id="mei")
    model = ScriptedModel([call("erase"), "ok"])
    graph = create_agent(model, [erase], memory=Memory(scope="user"), checkpointer=store)
    graph.invoke(ASKING, {"configurable": {"thread_id": "t2", "user_id": "mei"}})
    assert [CAT in str(request) for request in model.requests] == [True, False]


def test_a_fork_is_not_quoted_twice_and_outlives_its_original(chat, store):
    chat("t1", "mei", CAT)
    store.fork("t1", "fork")
    store.copy_thread("t1", "copy")
    assert chat("t2", "mei", ASKING).count(CAT) == chat("fork", "mei", ASKING).count(CAT) == 1
    store.delete("t1")
    store.delete("copy")
    assert chat("t3", "mei", ASKING).count(CAT) == 1


def test_the_history_tools_cover_the_users_threads_alone(store):
    store.create({"mine": ["Hi", "My locker code is 4711."]}, user_id="mei")
    store.create({"theirs": ["Their locker code is 1234."]}, user_id="bo")
    store.create({"nobodys": ["A locker code is 9999."]})
    reads = [call("read_message", message=1, thread="mine")]
    reads += [call("read_message", message=0, thread=name) for name in ("theirs", "nobodys", "unknown")]
    chat = Chat(store, [call("search_history", query="locker"), *reads, "ok"])
    chat("t", "mei", "Look it up")
    found, read, *refused = (message.text for message in store.messages("t") if message.type == "tool")
    assert '[message=1, start=0, thread="mine"' in found
    assert read == "My locker code is 4711."
    assert ["has no thread" in text for text in refused] == [True] * 3
    assert "code is 1234" not in str(chat.model.requests)
    assert "code is 9999" not in str(chat.model.requests)


def test_a_caller_cannot_name_another_users_rows(chat, store):
    chat("theirs", "bo", CAT)
    chat("t", "mei", "Hi")
    account = {"elsewhere": [[thread, 0] for thread in range(5)], "recalled": [], "shortened": []}
    forged = store.messages("t")[-1]
    forged.response_metadata["request"] |= account
    store.append("t", [forged])
    assert CAT not in str(explain(store, "t"))


def test_a_nested_agent_has_user_scope_too(store):
    model = ScriptedModel(lambda _: "ok")
    agent = create_agent(model, memory=Memory(scope="user"))
    graph = StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent").compile(store)
    for thread, text in (("t1", CAT), ("t2", ASKING)):
        graph.invoke({"messages": [text]}, {"configurable": {"thread_id": thread, "user_id": "mei"}})
    assert CAT in model.requests[-1][-1].text


@pytest.mark.slow
def test_one_users_threads_may_run_at_once(store, db):
    def talk(number):
        with ThreadStore(db) as own:
            for turn in range(12):
                Chat(own)(f"t{number}", "mei", f"Parcel p{number}x{turn} has come.")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(talk, range(4)))
    assert len(store.search("parcel", user_id="mei", limit=100)) == 48
    assert all(names(store.search(f"p{n}x{turn}", user_id="mei")) == [f"t{n}"] for n in range(4) for turn in range(12))


SIMILAR_IDS = ["mei", "Mei", "mei ", " mei", "mei2", "mei/", "mei:1", "me", "m_i", "m%"]
SIMILAR_IDS += ["mei\0", "ｍｅｉ", "me\u00ed", "mei\u0301"]
SIMILAR_IDS += ["梅", "梅梅", "1", "01", "1.0", "-1", "None", "mei' OR '1'='1", "\ud800", "\ud801"]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_users_with_similar_ids_see_all_their_own_words_and_no_others(store, seed):
    chance, chat = random.Random(seed), Chat(store, max_messages=4, summary=False)
    threads, said = {}, 0  # each thread's user's number, and whether it is temporary

    def secret(who):
        nonlocal said
        return f"The secret is u{who}s{(said := said + 1)}end."

    def shown(who):
        own = (name for name, (owner, temporary) in threads.items() if owner == who and not temporary)
        return {(name, m.text) for name in own for m in store.messages(name) if m.text.startswith("The secret")}

    for step in range(150):
        who = chance.randrange(len(SIMILAR_IDS))
        user_id, new = SIMILAR_IDS[who], f"{chance.choice(SIMILAR_IDS[:10])}-{step}"
        own = [name for name, (owner, _) in threads.items() if owner == who]
        act = chance.choice(["run", "run", "fork", "rewind", "delete", "append"] if own else ["create", "temporary"])
        thread = chance.choice(own) if own else new
        if act == "create":
            store.create({new: [secret(who) for _ in range(chance.choice([1, 40]))]}, user_id=user_id)
        elif act == "append":
            store.append(new, [secret(who)], user_id=user_id)
        elif act == "fork":
            store.fork(thread, new)
        elif act == "rewind" and store.info(thread).turns:
            store.rewind(thread)
        elif act == "delete":
            store.delete(thread)
            del threads[thread]
        elif act in ("run", "temporary"):
            sent = chat(thread, user_id, secret(who), temporary=act == "temporary")
            assert sent.count("The secret is") == sent.count(f"The secret is u{who}s")
        if act in ("create", "append", "fork", "temporary"):
            threads[new] = threads[thread] if act == "fork" else (who, act == "temporary")
        hits = store.search("secret", user_id=user_id, limit=1000)
        assert {(hit.thread_id, hit.message.text) for hit in hits} == shown(who)
    for who, user_id in enumerate(SIMILAR_IDS):
        assert names(store.threads(user_id=user_id)) == sorted(name for name in threads if threads[name][0] == who)
