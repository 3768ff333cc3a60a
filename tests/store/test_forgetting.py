"""These tests decode every row of every table that is left, and look for the secret, its terms and its vectors."""

import operator
import random
import shutil
import zlib
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
from langchain.agents import create_agent as langchains_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt

from unfray import Action, Memory, Role, Team, ThreadStore, create_agent, create_roleplay, create_writer, explain
from unfray.errors import ConfigError, StoreError
from unfray.graphs import compile_graph
from unfray.messages import user
from unfray.messages.marks import as_json
from unfray.nodes import AgentState, agent_node
from unfray.store import batches, forgetting, index, postings
from unfray.store.codec import _COMMON
from unfray.store.columns import unsealed
from unfray.testing import ScriptedModel, author, call
from unfray.text import terms

FIXTURES = Path(__file__).parent / "fixtures"
WORDS = ("marzipan", "鳄梨")
SECRETS = ["My password is marzipan.", "我的口令是鳄梨。", "My password is marzipan. " + "It is long. " * 500]
TABLES = {
    "sqlite": "SELECT name FROM sqlite_master WHERE type = 'table'",
    "postgres": "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()",
}


def holds(data, words=WORDS):
    return any((word.encode() if isinstance(data, bytes) else word) in data for word in words)


def traces(store, words=WORDS):
    """The tables that hold one of the words."""
    codec, found = store._codec, set()
    numbers = [codec.term(max(terms(word), key=len)) for word in words]
    with store._db.transaction() as sql:
        for (table,) in sql(TABLES[type(store._db).__name__.lower()]):
            for value in (value for row in sql(f"SELECT * FROM {table}") for value in row):
                with suppress(ValueError, TypeError):
                    value = bytes.fromhex(value)
                with suppress(StoreError, TypeError, ValueError):
                    value = codec.unseal(value)
                if isinstance(value, bytes | str) and holds(value, words):
                    found.add(table.removeprefix("unfray_"))
        for node, body in sql("SELECT node, body FROM unfray_postings"):
            its_terms = unsealed(codec, body, np.uint64)[0] >> np.uint64(32)
            if np.isin(its_terms, numbers).any() or node & 2**32 - 1 in numbers:
                found.add("postings")
        joined = "unfray_vectors AS v JOIN unfray_messages AS m ON m.thread = v.thread AND m.seq = v.seq"
        if any(b"forgotten" in codec.unseal(body) for (body,) in sql(f"SELECT m.body FROM {joined}")):
            found.add("vectors")
        if sql("SELECT 1 FROM unfray_blobs WHERE digest NOT IN (SELECT digest FROM unfray_uses)"):
            found.add("unused blobs")
    return found


def is_in_files(path):
    """Rows are compressed, so it tries to inflate from wherever one may begin."""
    for file in filter(Path.exists, (Path(path), Path(f"{path}-wal"))):
        data = file.read_bytes()
        name = zlib.adler32(_COMMON).to_bytes(4)
        for part in data.split(name)[1:]:
            with suppress(zlib.error):
                if holds(zlib.decompressobj(-15, zdict=_COMMON).decompress(part[:4000])):
                    return True
        if holds(data):
            return True
    return False


def assert_gone(store):
    assert traces(store) == set()
    assert not store.search(" ".join(WORDS))
    assert "://" in store._db.where or not is_in_files(store._db.where)
    for checkpoint in store.list(None):  # each still loads
        assert not holds(repr(checkpoint))
        assert "'forgotten': True" not in repr(checkpoint)


def pay(to: str) -> str:
    """Pay."""
    return f"Paid {to}"


def respond(sent):
    """Summaries and ledgers repeat the secret, and answers never do."""
    last = sent[-1]
    if not sent[0].text.startswith("Be brief."):
        known = " ".join(word for word in WORDS if any(word in message.text for message in sent))
        return f"The user spoke of fruit. {known} " + "They went on talking. " * 12
    if last.type == "tool":
        return "ok"
    if last.text.endswith("Look it up"):
        return call("search_history", query="password 口令")
    return call("pay", to="Ann") if last.text.endswith("Pay Ann") else "ok"


def agent(store, model=None, **memory):
    return create_agent(
        model or ScriptedModel(respond),
        [pay],
        approve=["pay"],
        system_prompt="Be brief.",
        memory=Memory(max_messages=4, **memory),
        checkpointer=store,
    )


def thread(name="t", user_id=None, **more):
    return {"configurable": {"thread_id": name, **({"user_id": user_id} if user_id else {}), **more}}


def talk(graph, *lines, on=None):
    for line in lines:
        result = graph.invoke({"messages": [line]}, on or thread())
    return result


def secret(text=SECRETS[0]):
    return HumanMessage(text, id="s")


def texts(store, name="t"):
    return [message.text for message in store.messages(name)]


def was_sent(model, since=0):
    return any(holds(message.text) for request in model.requests[since:] for message in request)


FRUIT = ["apple", "banana", "cherry", "damson", "elderberry", "fig"]


@pytest.mark.slow
def test_what_is_not_forgotten_is_found_by_these_tests(store):
    talk(agent(store), secret(), secret(SECRETS[2]), *FRUIT * 3)
    assert traces(store) == {"messages", "blobs", "postings"}
    assert "://" in store._db.where or is_in_files(store._db.where)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.slow
def test_a_generated_history_keeps_nothing_of_it_and_all_else(db, seed, monkeypatch):
    dice, model = random.Random(seed), ScriptedModel(respond)
    owner = dice.choice(["mei", None])
    monkeypatch.setattr(index, "BATCH", 5)
    monkeypatch.setattr(postings, "_FULL", 16)
    monkeypatch.setattr(postings, "_COMMON", 2)
    with ThreadStore(db, "passphrase" if seed % 5 == 4 else None) as store:
        options = {"scope": "user" if owner else "thread", "embeddings": DeterministicFakeEmbedding(size=8)}
        graph, names = agent(store, model, **options), ["t"]
        talk(graph, *FRUIT[: dice.randrange(6)], secret(dice.choice(SECRETS)), on=thread("t", owner))
        for step in range(16):
            name, move = dice.choice(names), dice.random()
            on, said = thread(name, owner), store.messages(name)
            if move < 0.1 and len(said) > 3:
                store.rewind(name)
            elif move < 0.2:
                names.append(f"fork {step}")
                (store.fork if dice.random() < 0.7 else store.copy_thread)(name, names[-1])
            elif move < 0.27 and name == "t":
                store.append(name, secret(f"{dice.choice(SECRETS)} Edited at {step}."))
            elif move < 0.34 and len(said) > 1 and said[-1].text == "ok" and said[-2].type == "human":
                graph.invoke({"messages": said[:-1]}, on)  # a regeneration
            elif move < 0.38:
                store.prune([name])
            elif move < 0.5:
                talk(graph, "Pay Ann", on=on)
            else:
                talk(graph, "Look it up" if move < 0.65 else f"{dice.choice(FRUIT)} {step}", on=on)
        before = {name: [m.id for m in store.messages(name) if m.id != "s"] for name in names}
        assert traces(store)

        store.forget("t", "s")

        assert_gone(store)
        assert {name: [m.id for m in store.messages(name)] for name in names} == before
        since = len(model.requests)
        for name in names:
            if graph.get_state(thread(name)).interrupts:
                assert graph.invoke(Command(resume="approve"), thread(name, owner))["messages"][-2].text == "Paid Ann"
            talk(graph, "What is my password? 我的口令是什么？", "Look it up", on=thread(name, owner))
        assert not was_sent(model, since)
        assert_gone(store)


@pytest.mark.parametrize(
    ("first", "then"),
    [
        (SECRETS[0], SECRETS[0]),
        (SECRETS[0], "My passwrod is marzipan!"),
        (SECRETS[1], "我的新口令是鳄梨。"),
        (SECRETS[2], SECRETS[2] + "And longer."),
        ("marzipan", "marzipan"),
    ],
)
@pytest.mark.parametrize("way", ["rewind", "resend"])
@pytest.mark.slow
def test_what_was_taken_back_goes_too_if_it_repeats_it(store, way, first, then):
    graph = agent(store)
    talk(graph, "apple", "Something else that was taken back.")
    store.rewind("t")
    talk(graph, first, *FRUIT)
    if way == "rewind":
        store.rewind("t", 1 + len(FRUIT))
    graph.invoke({"messages": [*store.messages("t")[:2], then]}, thread())

    store.forget("t", store.messages("t")[2].id)

    assert_gone(store)
    assert texts(store) == ["apple", "ok", "ok"]
    past = {message.text for state in graph.get_state_history(thread()) for message in state.values["messages"]}
    assert past >= {"Something else that was taken back.", *FRUIT}


def test_a_finished_sub_agents_messages_go_too(store):
    expert = create_agent(ScriptedModel(lambda _: "Marzipan? No: marzipan."))

    def consult() -> str:
        """Consult."""
        expert.invoke("Is marzipan a good one?")
        return "It is fine."

    graph = create_agent(ScriptedModel([call("consult"), "ok", "ok"]), [consult], checkpointer=store)
    talk(graph, secret())
    store.forget("t", "s")
    assert_gone(store)
    talk(graph, "apple")
    assert texts(store) == ["", "It is fine.", "ok", "apple", "ok"]


@pytest.mark.parametrize("compiler", [StateGraph.compile, compile_graph])
@pytest.mark.parametrize("as_node", [agent_node, lambda inner: inner])
@pytest.mark.slow
def test_a_parent_loses_the_summary_and_ledger_that_its_agent_gave_it(store, compiler, as_node):
    def reader(sent):
        if "<text>" not in sent[-1].text:
            return respond(sent)
        return as_json({"entities": [{"name": "User", "facts": {"password": "marzipan"}}] * holds(sent[-1].text)})

    inner = create_agent(
        ScriptedModel(lambda _: "ok"), memory=Memory(max_messages=4, entities=True, model=ScriptedModel(reader))
    )
    graph = compiler(StateGraph(AgentState).add_node("inner", as_node(inner)).add_edge(START, "inner"), store)
    assert holds(talk(graph, secret(), *FRUIT)["summary"])
    store.forget("t", "s")
    assert_gone(store)
    assert talk(graph, "grape")["summary"].startswith("The user spoke of fruit.")
    assert_gone(store)


@pytest.mark.parametrize(("short", "query", "stays"), [("1", "password", True), ("marzipan", "password today", False)])
def test_a_short_message_takes_only_the_results_that_quote_it(store, short, query, stays):
    store.create({"old": ["My password is tea.", HumanMessage(short, id="s")]}, user_id="mei")
    model = ScriptedModel([call("search_history", query=query), "ok"])
    talk(agent(store, model, scope="user"), "Look it up", on=thread("t", "mei"))
    store.forget("old", "s")
    assert ("My password is tea." in texts(store)[2]) is stays
    assert_gone(store)


def test_the_summary_goes_back_to_the_last_one_that_had_not_read_it(store):
    model = ScriptedModel(respond)
    graph = agent(store, model)
    talk(graph, *(f"early {n}" for n in range(10)), secret(), *FRUIT)
    assert holds(store.state("t")["summary"])
    store.forget("t", ["s"])
    assert store.state("t")["summary"].startswith("The user spoke of fruit.")
    since = len(model.requests)
    talk(graph, "grape")
    summarised = " ".join(request[-1].text for request in model.requests[since:-1])
    assert "cherry" in summarised
    assert "early 3" not in summarised
    assert_gone(store)


def test_a_summary_that_has_not_read_it_stays(store):
    talk(agent(store), *FRUIT, secret())
    before = store.state("t")
    store.forget("t", "s")
    assert before["summary"]
    assert all(store.state("t")[name] == before[name] for name in ("summary", "fold", "messages_offset"))


@pytest.mark.parametrize("pruned", [False, True])
def test_a_message_that_was_removed_earlier_leaves_the_summary_too(store, pruned):
    graph = agent(store)
    talk(graph, "apple", secret(), *FRUIT, RemoveMessage(id="s"), "grape")
    if pruned:
        store.prune(["t"])
    store.forget("t", "s")
    assert_gone(store)


def test_a_summary_that_has_read_part_of_it_goes(store):
    model = ScriptedModel(respond)
    graph = agent(store, model, max_tokens=1500)
    store.append("t", [secret(SECRETS[0] + " It is long, and goes on." * 9000), *FRUIT])
    talk(graph, "grape")
    assert store.state("t")["fold"]["summarising"][0] == "s"
    store.forget("t", "s")
    assert_gone(store)


def test_the_ledger_is_made_anew(store):
    def scribe(sent):
        if "entities" not in sent[0].text + sent[-1].text or sent[0].text.startswith("Be brief."):
            return respond(sent)
        facts = {"password": "marzipan"} if holds(sent[-1].text) else {"likes": "fruit"}
        return as_json({"entities": [{"name": "Mei", "type": "person", "facts": facts}]})

    graph = agent(store, ScriptedModel(scribe), entities=True)
    talk(graph, "Mei likes fruit", secret("Mei has the password marzipan"), "apple")
    assert holds(str(store.state("t")["entities"]))
    store.forget("t", "s")
    talk(graph, "banana")
    assert store.state("t")["entities"]["Mei"]["facts"] == {"likes": "fruit"}
    assert_gone(store)


def test_an_attachment_goes_unless_another_message_has_it(store, count_rows):
    shared, own = b"\x89PNG" + bytes(5000), b"\x89PNG" + bytes(6000)
    store.append("t", [user("mine", images=[shared, own]), user("kept", images=shared)])
    first, second = store.messages("t")
    store.forget("t", first.id)
    assert count_rows("blobs") == 1
    assert store.messages("t") == [second]


def test_forks_lose_it_and_other_users_threads_do_not(store):
    said = [secret(), AIMessage("ok")]
    store.create({"t": said}, user_id="mei")
    store.fork("t", "fork")
    store.fork("fork", "edited")
    store.append("edited", secret("No password."))
    store.create({"theirs": store.messages("t")}, user_id="mei2")
    store.create({"same id": [secret("Something else.")]}, user_id="mei")
    updated = store.info("fork").updated
    store.forget("t", "s")
    assert texts(store, "t") == texts(store, "fork") == ["ok"]
    assert texts(store, "edited") == ["No password.", "ok"]
    assert texts(store, "same id") == ["Something else."]
    assert [hit.thread_id for hit in store.search("marzipan")] == ["theirs"]
    assert (store.info("fork").updated, store.info("fork").title) == (updated, "")
    store.delete("theirs")
    assert_gone(store)


def test_more_forks_than_are_locked_together(store, monkeypatch):
    monkeypatch.setattr("unfray.store.forgetter._MOST_HELD", 2)
    store.append("t", [secret(), "apple"])
    for number in range(5):
        store.fork("t", f"fork {number}")
    store.forget("t", "s")
    assert_gone(store)


@pytest.mark.parametrize("text", SECRETS, ids=["English", "Chinese", "long"])
@pytest.mark.parametrize("paused", [False, True])
def test_what_the_history_tools_quoted_in_another_thread_goes(store, text, paused):
    calls = [("search_history", {"query": "password 口令"}), ("read_message", {"message": 0, "thread": "t"})]
    calls += [("read_message", {"message": 1, "thread": "t"}), *[("pay", {"to": "Ann"})] * paused]
    looking = AIMessage("", tool_calls=[{"name": n, "args": a, "id": f"c{at}"} for at, (n, a) in enumerate(calls)])
    graph = agent(store, ScriptedModel(lambda sent: looking if sent[-1].text == "Go" else respond(sent)), scope="user")
    store.create({"t": [secret(text), AIMessage("Noted, and kept safe.")]}, user_id="mei")
    talk(graph, "Go", *([] if paused else FRUIT), on=thread("other", "mei"))
    assert holds(repr(store.get_tuple(thread("other"))))
    store.forget("t", "s")
    assert_gone(store)
    if paused:
        graph.invoke(Command(resume="approve"), thread("other", "mei"))
    assert texts(store, "other")[2:5] == ["(forgotten)", "(forgotten)", "Noted, and kept safe."]


@pytest.mark.slow
def test_another_process_neither_sends_nor_writes_back_what_it_had_cached(store, db):
    model = ScriptedModel(respond)
    graph, on = agent(store, model, scope="user"), thread("t", "mei")
    talk(graph, secret(), *FRUIT, "Look it up", on=on)
    talk(graph, "What is my password?", on=thread("other", "mei"))
    assert was_sent(model, -1)
    with ThreadStore(db) as elsewhere:  # it shares no cache
        elsewhere.forget("t", "s")
    since = len(model.requests)
    talk(graph, "What is my password?", on=thread("other", "mei"))
    talk(graph, "What is my password?", *FRUIT, on=on)
    assert not was_sent(model, since)
    assert_gone(store)


@pytest.mark.parametrize("pruned", [False, True])
def test_later_answers_are_explained_by_the_same_messages(store, pruned):
    graph = agent(store)
    talk(graph, secret(), "My cat is called Tom.", *FRUIT, "What are my password and my cat called?")
    before = explain(store, "t")
    recent = texts(store)[before.recent.start : before.recent.stop]
    if pruned:
        store.prune(["t"])
    store.forget("t", "s")
    store.fork("t", "fork")
    for name in ("t", "fork"):
        after = explain(store, name)
        assert [m.id for m in after.recalled.values()] == [m.id for m in before.recalled.values() if m.id != "s"]
        assert texts(store)[after.recent.start : after.recent.stop] == recent
    assert "s" in [message.id for message in before.recalled.values()]


@pytest.mark.parametrize("which", [[0], [1], [2], [3], [0, 1, 2, 3]])
def test_a_thread_goes_on_without_any_part_of_a_tool_round(store, which):
    graph = agent(store)
    talk(graph, "Pay Ann")
    said = graph.invoke(Command(resume="approve"), thread())["messages"]
    store.forget("t", [said[at].id for at in which])
    assert talk(graph, "apple")["messages"][-1].text == "ok"
    assert store.info("t").messages == 6 - len(which)


def test_a_paused_call_that_is_forgotten_never_runs(store):
    graph = agent(store, ScriptedModel([call("pay", to="marzipan"), "ok"]))
    paused = talk(graph, "Pay them")
    store.forget("t", paused["messages"][-1].id)
    assert_gone(store)
    assert not graph.get_state(thread()).next
    assert [message.text for message in talk(graph, "apple")["messages"]] == ["Pay them", "apple", "ok"]


@pytest.mark.parametrize("script", [[], ["Your password is marzipan? It is sensitive."]], ids=["message", "draft"])
def test_a_review_that_waits_loses_it(store, script):
    asked = "Say it" if script else SECRETS[0]
    graph = create_agent(ScriptedModel([*script, "ok"]), review=lambda text: "marzipan" in text, checkpointer=store)
    assert talk(graph, secret(asked))["__interrupt__"]
    store.forget("t", "s")
    assert_gone(store)
    assert talk(graph, "apple")["messages"][-1].text == "ok"


@pytest.mark.parametrize("text", SECRETS, ids=["English", "Chinese", "long"])
def test_langchains_agent_loses_it_and_its_pause_goes_on(store, text):
    middleware = [HumanInTheLoopMiddleware({"pay": True})]
    model = ScriptedModel(respond)
    graph = langchains_agent(model, [pay], system_prompt="Be brief.", middleware=middleware, checkpointer=store)
    graph.invoke({"messages": [{"role": "user", "content": text}]}, thread(note=text))
    talk(graph, "apple", "Pay Ann")
    store.forget("t", store.messages("t")[0].id)
    assert_gone(store)
    result = graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), thread())
    assert [message.text for message in result["messages"]] == ["ok", "apple", "ok", "Pay Ann", "", "Paid Ann", "ok"]


def test_sends_and_interrupts_of_any_graph_lose_it(store):
    class State(MessagesState):
        summary: str
        heard: Annotated[list[int], operator.add]

    def ask(given):
        interrupt({"about": given["text"]})
        return {"heard": [len(given.get("messages", []))]}

    def fan_out(state):
        text = state["messages"][0].text
        return [Send("ask", {"text": text}), Send("ask", {"text": f"On {text}", "messages": state["messages"]})]

    graph = StateGraph(State).add_node(ask).add_conditional_edges(START, fan_out).compile(store)
    paused = graph.invoke({"messages": [secret(), "apple"], "summary": "my own"}, thread())
    store.forget("t", "s")
    assert_gone(store)
    result = graph.invoke(Command(resume={each.id: "yes" for each in paused["__interrupt__"]}), thread())
    assert (result["heard"], result["summary"]) == ([0, 1], "my own")


@pytest.mark.parametrize("shares_memory", [False, True])
@pytest.mark.parametrize("early", [0, 6])
@pytest.mark.slow
def test_a_nested_agent_loses_it_and_its_pause_goes_on(store, shares_memory, early):
    model = ScriptedModel(respond)
    inner = agent(None, model)
    schema, node = (AgentState, agent_node(inner)) if shares_memory else (MessagesState, inner)
    graph = StateGraph(schema).add_node("inner", node).add_edge(START, "inner").compile(store)
    talk(graph, *FRUIT[:early], secret(), *FRUIT, "Pay Ann")
    kept, since = [message.text for message in store.messages("t") if message.id != "s"], len(model.requests)
    store.forget("t", "s")
    assert_gone(store)
    graph.invoke(Command(resume="approve"), thread())
    talk(graph, "What is my password?")
    assert texts(store) == [*kept, "", "Paid Ann", "ok", "What is my password?", "ok"]
    assert not was_sent(model, since)


@pytest.mark.parametrize("at", [0, 1, 2, -1])
@pytest.mark.slow
def test_a_play_goes_on(store, at):
    count = iter(range(1000))

    def player(sent):
        if "<conversation>" in sent[-1].text:
            return respond(sent)
        return f"Solution: {' '.join(f'w{next(count)}' for _ in range(6))}. Next request."

    model = ScriptedModel(player)
    graph = create_roleplay(
        model, with_task_specify=False, human="user", memory=Memory(max_messages=4), checkpointer=store
    )
    graph.invoke({"task": SECRETS[0] if at == 0 else "Write a game."}, thread())
    for line in [SECRETS[0] if at == 1 else "Begin.", *FRUIT]:
        graph.invoke(Command(resume=f"Instruction: {line}"), thread())
    said, since = store.messages("t"), len(model.requests)
    store.forget("t", said[at].id)
    assert_gone(store)
    if not graph.get_state(thread()).interrupts:
        graph.invoke({}, thread())
    graph.invoke(Command(resume="Instruction: grape"), thread())
    assert texts(store)[-2] == "Instruction: grape"
    assert len(texts(store)) >= len(said) + 1
    assert not was_sent(model, since)


def test_a_team_answers_only_what_is_new_and_its_roles_remember_the_rest(store):
    class Count(Action):
        def run(self, message):
            return f"{len(self.role.get_memories())} so far"

    team = Team([Role("Counter", actions=[Count])], checkpointer=store, thread_id="t")
    for line in [secret(), *FRUIT]:
        team.run(line)
    store.forget("t", "s")
    assert_gone(store)
    team.run("grape")
    assert texts(store)[-3:] == ["13 so far", "grape", "14 so far"]


@pytest.mark.slow
def test_a_book_writes_a_forgotten_section_again_and_its_ledger_too(store):
    outline = {"title": "Fruit", "chapters": [{"title": name} for name in ("One", "Two", "Three")]}
    graph = create_writer(ScriptedModel(author()), checkpointer=store)
    graph.invoke({"topic": "A novel of fruit", "outline": outline, "length": 600}, thread())
    graph.invoke({"edits": {"2": SECRETS[0]}}, thread())
    graph.invoke({"rewrite": {"chapter": 3, "note": "Shorter."}}, thread())
    assert holds(store.state("t")["document"])
    store.forget("t", "section-2")
    assert_gone(store)
    assert ["notes" in message.response_metadata for message in store.messages("t")] == [True, False]
    assert len(graph.invoke({}, thread())["report"]) == 3
    assert all("notes" in message.response_metadata for message in store.messages("t"))


def test_a_book_loses_the_message_that_ordered_it(store):
    graph = create_writer(ScriptedModel(author()), checkpointer=store)
    graph.invoke({"messages": [secret("A tutorial on marzipan, in 300 words")], "review_outline": True}, thread())
    store.forget("t", "s")
    order = store.state("t")["order"]
    assert (order["topic"], store.info("t").title) == ("(forgotten)", order["outline"]["title"])
    assert graph.invoke({}, thread())["stop_reason"] == "paused"
    assert "document" in graph.invoke(Command(resume="approve"), thread())


@pytest.mark.parametrize(("name", "key"), [("format-1", None), ("format-1-encrypted", "passphrase")])
def test_a_database_of_format_1_forgets(name, key):
    shutil.copy(FIXTURES / f"{name}.sqlite", "old.db")
    with ThreadStore("old.db", key) as store:
        assert traces(store, ["花生"]) >= {"messages", "postings"}
        store.forget("t", store.messages("t")[0].id)
        assert traces(store, ["花生"]) == set()
        assert agent(store).invoke(Command(resume="approve"), thread())["messages"][-2].text == "Paid Ann"


def test_bad_input_changes_nothing_and_forgetting_twice_is_harmless(store):
    talk(agent(store), secret(), *FRUIT)
    with pytest.raises(StoreError, match="no thread 'nope'"):
        store.forget("nope", "s")
    with pytest.raises(StoreError, match="no message 'nope'"):
        store.forget("t", ["s", "nope"])
    for wrong in (0, None, [0], secret()):
        with pytest.raises(ConfigError, match="by their ids"):
            store.forget("t", wrong)
    store.forget("t", [])
    assert texts(store)[0] == SECRETS[0]
    store.forget("t", "s")
    talk(agent(store), "grape")
    before = store.state("t")
    store.forget("t", "s")
    assert store.state("t") == before


class Killed(BaseException):
    pass


def dies_at(monkeypatch, commit):
    """Every chance to commit is taken, and the process dies after so many."""
    left, give_way = iter(range(commit)), batches.Batches.give_way

    def dying(self):
        give_way(self)
        if next(left, None) is None:
            raise Killed
        return True

    monkeypatch.setattr(batches, "WORK_SECONDS", 0)
    monkeypatch.setattr(batches, "REST_SECONDS", 0)
    monkeypatch.setattr(batches.Batches, "give_way", dying)


@pytest.mark.slow
def test_a_forget_that_is_killed_anywhere_has_done_nothing_or_is_finished_on_opening(store, db, monkeypatch):
    graph = agent(store, scope="user")
    for commit in range(0, 1000, 9):
        name, owner = f"t{commit}", f"mei{commit}"
        talk(graph, "apple", secret(), *FRUIT[:3], "Look it up", on=thread(name, owner))
        store.fork(name, f"{name} fork")
        recent = len(explain(store, name).recent)
        with monkeypatch.context() as patch, suppress(Killed):
            dies_at(patch, commit)
            store.forget(name, "s")
            break
        hits = store.search("marzipan", user_id=owner)
        if any(holds(hit.message.text) for hit in hits):
            assert SECRETS[0] in texts(store, name)
            store.forget(name, "s")
        else:
            assert not holds(repr([store.state(name), store.state(f"{name} fork")]))
            ThreadStore(db).close()
        assert traces(store) == set()
        assert len(explain(store, name).recent) == recent
    assert 30 < commit < 990


def test_a_fork_that_is_being_made_meanwhile_fails(store, db, monkeypatch):
    store.append("t", [secret(), "apple"])
    finish = forgetting.finish

    def fork_first(sql, *rest):
        sql.close()
        with pytest.raises(StoreError, match="Try again"):
            store.fork("t", "fork")
        sql.__enter__()
        finish(sql, *rest)

    monkeypatch.setattr(forgetting, "finish", fork_first)
    store.forget("t", "s")
    assert [info.id for info in store.threads()] == ["t"]


def populate(store):
    graph = agent(store, scope="user", embeddings=DeterministicFakeEmbedding(size=8))
    store.create({"old": [secret(SECRETS[2]), *FRUIT * 6]}, user_id="marzipan")
    talk(graph, secret(), *FRUIT, "Pay Ann", on=thread("t", "marzipan"))
    talk(graph, SECRETS[1], on=thread("private", "marzipan", temporary=True))
    return graph


def rows_left(store):
    with store._db.transaction() as sql:
        tables = [table for (table,) in sql(TABLES[type(store._db).__name__.lower()])]
        return {table for table in tables if sql(f"SELECT 1 FROM {table} LIMIT 1")} - {"unfray_meta", "sqlite_sequence"}


def test_a_deleted_user_leaves_no_row_and_may_start_anew(store):
    graph = populate(store)
    assert store.delete_user("marzipan") == ["old", "t", "private"]
    assert rows_left(store) == set()
    assert_gone(store)
    assert store.delete_user("marzipan") == []
    assert len(talk(graph, "apple", on=thread("t", "marzipan"))["messages"]) == 2
    with pytest.raises(ConfigError):
        store.delete_user(None)


def test_deleting_a_user_spares_the_others(store):
    for name in ("mei", "Mei", "mei ", None):
        store.create({f"of {name}": [secret(SECRETS[2]), *FRUIT * 6]}, user_id=name)
    assert store.delete_user("mei") == ["of mei"]
    assert {hit.thread_id for hit in store.search("marzipan")} == {"of Mei", "of mei ", "of None"}


def test_a_deletion_that_is_killed_shows_nothing_and_is_finished_on_opening(store, db, monkeypatch):
    populate(store)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        dies_at(patch, 2)
        store.delete_user("marzipan")
    assert rows_left(store)
    assert store.threads() == store.search("marzipan") == store.search("marzipan", user_id="marzipan") == []
    ThreadStore(db).close()
    assert rows_left(store) == set()


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize("temporary", [False, True])
def test_a_turn_that_runs_meanwhile_leaves_nothing(store, db, is_first, temporary):
    def deleting(_):
        with ThreadStore(db) as elsewhere:
            elsewhere.delete_user("mei")
        return SECRETS[0]

    on = thread("t", "mei", temporary=temporary)
    graph = agent(store, ScriptedModel([deleting] if is_first else ["ok", deleting]), scope="user")
    with pytest.raises(StoreError, match="deleted"):
        talk(graph, *["apple"] * (not is_first), secret(), on=on)
    assert rows_left(store) == set()


def test_an_index_is_read_once_to_prune_many_threads_and_never_to_delete_their_user(store, monkeypatch):
    store.create({f"t{number}": FRUIT for number in range(20)}, user_id="mei")
    store.create({f"u{number}": FRUIT for number in range(20)}, user_id="bob")
    scans, read_entries = [], index.read_entries
    monkeypatch.setattr(index, "read_entries", lambda scope: scans.append(1) or read_entries(scope))
    assert len(store.delete_user("bob")) == 20
    assert not scans
    assert len(store.prune_older_than(timedelta(0))) == 20
    assert len(scans) == 1


@pytest.mark.parametrize("way", ["forget", "delete_user"])
def test_no_copy_is_left_where_sqlite_moved_a_row_from(way):
    """SQLite leaves one only now and then, so this puts one in the unused part of a page."""
    with ThreadStore("threads.db") as store:
        store.create({"t": [secret(), "apple"]}, user_id="mei")
        [(page,)] = store._db._sql("SELECT rootpage FROM sqlite_master WHERE name = 'unfray_meta'")
        [(size,)] = store._db._sql("PRAGMA page_size")
    with Path("threads.db").open("r+b") as file:
        file.seek((page - 1) * size + 100)
        file.write(SECRETS[0].encode())
    with ThreadStore("threads.db") as store:
        store.forget("t", "s") if way == "forget" else store.delete_user("mei")
        assert_gone(store)
