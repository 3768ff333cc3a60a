"""A client sends its history again: continued, regenerated, edited or cut to a window."""

import asyncio
import base64
import itertools
import json
import operator
import random
import re
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from unfray import Memory, ThreadStore, UnfrayError, create_agent, create_writer
from unfray.messages import to_messages, to_openai, user
from unfray.messages.alignment import align
from unfray.messages.utterances import Utterance
from unfray.store import rows
from unfray.testing import Reply, ScriptedModel, author, call

THREAD = {"configurable": {"thread_id": "t"}}
RED, BLUE = b"\x89PNG red", b"\x89PNG blue"


@pytest.fixture(params=["memory", "store"])
def saver(request):
    with ThreadStore(":memory:") as store:
        yield store if request.param == "store" else InMemorySaver()


def transcript(graph):
    if isinstance(graph.checkpointer, ThreadStore):
        return graph.checkpointer.messages("t")
    return graph.get_state(THREAD).values["messages"]


def texts(graph):
    return " ".join(message.text for message in transcript(graph))


def said(words):
    """Role dicts from words: those that begin with U are the user's, with S a system's, and others answers."""
    return [{"role": {"U": "user", "S": "system"}.get(word[0], "assistant"), "content": word} for word in words.split()]


def turns(first, last):
    return " ".join(f"U{number} A{number}" for number in range(first, last + 1))


def counting():
    numbers = itertools.count(1)
    return ScriptedModel(lambda _: f"R{next(numbers)}")


def buy(item: str) -> Command:
    """Put an item into the cart."""
    return Command(update={"items": [item]})


class Cart(TypedDict):
    items: Annotated[list[str], operator.add]


@pytest.mark.parametrize(
    ("held", "sent", "expected"),
    [
        ("U1 A1", "U1 A1 U2", "U1 A1 U2"),
        ("U1 A1 U2 A2", "U1 A1 U2", "U1 A1 U2"),
        ("U1 A1 U2 A2", "U1 A1 Ux", "U1 A1 Ux"),
        ("U1 A1 U2 A2", "U1 Ax U2", "U1 Ax U2"),
        ("U1 A1 U2 A2", "U2 A2 U3", "U1 A1 U2 A2 U3"),
        ("U1 A1 U2 A2", "A2 U3", "U1 A1 U2 A2 U3"),
        ("U1 A1 U2 A2", "A1 U2", "U1 A1 U2"),
        ("U1 A1 U2 A2", "U2 Ax U3", "U1 A1 U2 Ax U3"),
        ("U1 A1 U2 A2", "Ux A1 U2 A2 U3", "Ux A1 U2 A2 U3"),
        (turns(1, 3), "U1 A1 Ux Ax U3 A3 U4", "U1 A1 Ux Ax U3 A3 U4"),
        (turns(1, 2), "U1 A1 Ux Ax U2 A2 U3", "U1 A1 Ux Ax U2 A2 U3"),
        ("U1 A1", "U1 A1 Ux Ax U2", "U1 A1 Ux Ax U2"),
        ("U1 A1", "U1 A1 Ax U2", "U1 A1 Ax U2"),
        ("S U1 A1 U2 A2", "S A1 U2 A2 U3", "S U1 A1 U2 A2 U3"),
        ("S U1 A1", "Sx U1 A1 U2", "S U1 A1 Sx U2"),
        ("S U1 A1", "S U2", "S U1 A1 U2"),
        ("S U1 A1 Sx U2 A2", "S U3", "S U1 A1 Sx U2 A2 S U3"),
        ("S U1 A1 Sx U2 A2 S U3 A3", "S U4", "S U1 A1 Sx U2 A2 S U3 A3 U4"),
        ("S Sx U1 A1", "S Sy U2", "S Sx U1 A1 Sy U2"),
        # Far back, in a window and in a whole history
        (turns(1, 60), "U1 A1 U2", "U1 A1 U2"),
        (turns(1, 60), "U1 Ax Uy", "U1 Ax Uy"),
        (turns(1, 60), "A29 U30 A30 Ux", turns(1, 30) + " Ux"),
        (f"S {turns(1, 60)}", "S U30 A30 U31", f"S {turns(1, 30)} U31"),
        # What a client leaves out is kept
        (turns(1, 60), "U1 A1 U60 A60 U61", turns(1, 60) + " U61"),
        (turns(1, 60), "U1 A59 U60 A60 U61", turns(1, 60) + " U61"),
        (turns(1, 3), "U1 A1 U3 A3 U4", turns(1, 3) + " U4"),
        (turns(1, 3), "U1 A1", turns(1, 3)),
        ("U1 Along-answer U2 A2", "answer U2 A2 U3", "U1 Along-answer U2 A2 U3"),
        # The same words again
        ("U A U A", "U", "U A U A U"),
        ("U A U A", "U A U A U", "U A U A U"),
        ("U A U A", "U A U", "U A U A U"),
        ("U1 A U2 A U3 A", "U1 A U2", "U1 A U2"),
        ("U1 A U2 A U3 A", "U1 A U3 A U4", "U1 A U2 A U3 A U4"),
        ("U1 A1 U1 Ax", "U1 Ax U2", "U1 A1 U1 Ax U2"),
        # Examples that are new
        ("U1 A1", "Ux Ax U2", "U1 A1 Ux Ax U2"),
        ("U1 A", "Ux A U2", "U1 A Ux A U2"),
        (turns(1, 9), "A4 Ux", turns(1, 9) + " A4 Ux"),
        # Questions that got no answer
        ("U1", "U1", "U1"),
        ("U1", "U1 U2", "U1 U2"),
        ("U1 A1 U2", "U1 A1 U2", "U1 A1 U2"),
        ("U1 A1 U2 U3", "U1 A1 U2", "U1 A1 U2 U3 U2"),
        ("U1 A1 U2 U3 A3", "U1 A1 U3 A3 U4", "U1 A1 U2 U3 A3 U4"),
    ],
)
def test_the_thread_becomes_what_the_history_means(saver, held, sent, expected):
    graph = create_agent(counting(), checkpointer=saver)
    graph.update_state(THREAD, {"messages": said(held)}, "model")
    graph.invoke(said(sent), THREAD)
    assert texts(graph) == f"{expected} R1"


def test_the_old_branch_stays_in_the_history(saver, run):
    graph = create_agent(counting(), checkpointer=saver)
    for sent in ("U1", "U1 R1 U2", "U1 R1 U2", "U1 R1 Ux", "Ux R4 U3"):
        run(graph, said(sent))
    assert texts(graph) == "U1 R1 Ux R4 U3 R5"
    assert run.shown == ("R5" if run.streams else "")
    past = {" ".join(m.text for m in state.values.get("messages", [])) for state in graph.get_state_history(THREAD)}
    assert past >= {"U1 R1 U2 R2", "U1 R1 U2 R3"}


def test_a_history_is_aligned_with_the_checkpoint_that_the_caller_names(saver):
    graph = create_agent(counting(), checkpointer=saver)
    graph.invoke("U1", THREAD)
    graph.invoke("U2", THREAD)
    earlier = graph.get_state(THREAD).config
    graph.invoke(said("U1 R1 Ux"), THREAD)
    graph.invoke(said("U1 Ax U2 R2 U3"), earlier)
    assert texts(graph) == "U1 Ax U2 R2 U3 R4"


def test_ids_tell_the_same_words_apart_and_regenerate_the_first_answer(saver):
    graph = create_agent(ScriptedModel(lambda _: "ok"), checkpointer=saver)
    for _ in range(12):
        before = graph.invoke("ok", THREAD)["messages"]
    assert graph.invoke(before[2], THREAD)["messages"][:24] == before
    after = graph.invoke(before[:5], THREAD)["messages"]
    assert (after[:5], len(after)) == (before[:5], 6)
    first, answer = graph.invoke(before[:1], THREAD)["messages"]
    assert (first.id, answer.id == before[1].id) == (before[0].id, False)


def test_a_message_is_still_replaced_or_removed_by_its_id(saver):
    graph = create_agent(counting(), checkpointer=saver)
    first, answer, *_ = graph.invoke(said("U1 A1 U2"), THREAD)["messages"]
    graph.invoke([HumanMessage("Ux", id=first.id), "U3"], THREAD)
    graph.invoke([RemoveMessage(id=answer.id), "U4"], THREAD)
    assert texts(graph) == "Ux U2 R1 U3 R2 U4 R3"
    graph.invoke([*(RemoveMessage(id=message.id) for message in transcript(graph)), *said("U4 R3 U5")], THREAD)
    assert texts(graph) == "U4 R3 U5 R4"


def test_memory_forgets_what_is_edited_away_and_keeps_what_came_before(store):
    def scribe(sent):
        found = sorted(marks_in(sent))
        if "JSON" in str(sent):
            return json.dumps({"entities": [{"name": mark, "type": "thing", "facts": ["was said"]} for mark in found]})
        return "Summary of " + " ".join(found)

    scribes = ScriptedModel(scribe)
    graph = create_agent(counting(), memory=Memory(max_messages=4, entities=True, model=scribes), checkpointer=store)
    for number in range(1, 13):
        state = graph.invoke(f"U-m{number}x", THREAD)
    assert marks_in(state["summary"]) & marks_in(state["entities"]) >= {"m1x", "m8x"}
    calls = len(scribes.requests)
    state = graph.invoke(said("U-m6x R6 U-m7x R7 U-m99x"), THREAD)
    assert marks_in(state["entities"]) == {f"m{number}x" for number in (*range(1, 8), 99)}
    assert {"m1x"} <= marks_in(state["summary"]) <= marks_in(state["entities"])
    assert len(scribes.requests) - calls <= 2


@pytest.mark.parametrize(("edited", "turns_kept"), [(2, 10), (5, 4), (9, 8)])
def test_going_back_past_an_edit_brings_back_no_memory_of_other_words(store, edited, turns_kept):
    scribes = ScriptedModel(lambda sent: "Summary of " + " ".join(sorted(marks_in(sent))))
    graph = create_agent(counting(), memory=Memory(max_messages=4, model=scribes), checkpointer=store)
    for number in range(1, 13):
        graph.invoke(f"U-m{number}x", THREAD)
    graph.invoke(said(texts(graph).replace(f"m{edited}x", "m99x") + " U-m13x"), THREAD)
    store.fork("t", "copy", at=2 * turns_kept)
    store.rewind("t", 13 - turns_kept)
    for thread_id in ("t", "copy"):
        state = graph.invoke("U-m50x", {"configurable": {"thread_id": thread_id}})
        assert marks_in([state["summary"], state["messages"]]) == marks_in(store.messages(thread_id))


def test_the_state_goes_back_with_the_turns_that_are_taken_back(saver):
    script = [step for item in ("tea", "cups", "pots") for step in (call("buy", item=item), f"A-{item}")]
    graph = create_agent(ScriptedModel([*script, "A3", "A4"]), [buy], state_schema=Cart, checkpointer=saver)
    graph.invoke("U1", THREAD)
    assert graph.invoke(said("U1 A-tea U2"), THREAD)["items"] == ["tea", "cups"]
    assert graph.invoke(said("U1 A-tea U2"), THREAD)["items"] == ["tea", "pots"]
    assert graph.invoke(said("Ux A-tea U2 A-pots U3"), THREAD)["items"] == ["tea", "pots"]
    assert graph.invoke(said("Ux Ax U4"), THREAD)["items"] == ["tea"]
    assert [message.type for message in transcript(graph)] == ["human", "ai", "tool", "ai", "human", "ai"]


def test_a_failed_turn_that_is_sent_again_runs_no_tool_twice(saver):
    model = ScriptedModel(["A1", call("buy", item="tea"), ValueError("Down"), "A2"])
    graph = create_agent(model, [buy], state_schema=Cart, checkpointer=saver)
    graph.invoke("U1", THREAD)
    with pytest.raises((UnfrayError, ValueError)):
        graph.invoke(said("U1 A1 U2"), THREAD)
    assert graph.invoke(said("U1 A1 U2"), THREAD)["items"] == ["tea"]
    assert [message.type for message in transcript(graph)[2:]] == ["human", "ai", "tool", "ai"]


@pytest.mark.parametrize(
    ("sent", "kinds"),
    [
        (said("U2 A2 U3 Wait. U4"), "human ai human ai human ai tool human ai"),
        (said("U2 A2 U3 Approve? U4"), "human ai human ai human ai tool ai human ai"),
        (said("U1 A1 Ux"), "human ai human ai"),
        (None, "human ai human ai human ai tool ai"),
    ],
)
def test_a_paused_call_is_closed_unless_it_is_taken_back_or_answered(saver, sent, kinds):
    model = ScriptedModel(["A2", Reply("Wait.") + call("buy", item="tea"), "Done."])
    graph = create_agent(model, [buy], approve=["buy"], state_schema=Cart, checkpointer=saver)
    graph.invoke(said("U1 A1 U2"), THREAD)
    paused = graph.invoke("U3", THREAD)["messages"]
    result = ToolMessage("Bought by hand.", tool_call_id=paused[-1].tool_calls[0]["id"])
    state = graph.invoke(sent or list(map(to_openai, [*paused, result])), THREAD)
    assert " ".join(message.type for message in state["messages"]) == kinds
    assert (state["messages"][-1].text, state["items"]) == ("Done.", [])


@pytest.mark.parametrize(
    ("marks", "sent", "expected"),
    [
        ({"interrupted": True}, "U1 A1 U2", "U1 A1 U2"),
        ({"interrupted": True}, "U1 A1 U2 Hal U3", "U1 A1 U2 Half U3"),
        ({"interrupted": True}, "U1 A1 U3", "U1 A1 U2 Half U3"),
        ({"withheld": "moderation"}, "U1 A1 U2", "U1 A1 U2"),
        ({"withheld": "moderation"}, "U1 A1 U2 U3", "U1 A1 U2 U3"),
    ],
)
def test_interrupted_and_withheld_turns(saver, marks, sent, expected):
    graph = create_agent(counting(), checkpointer=saver)
    broken = [HumanMessage("U2", response_metadata=marks)]
    if "interrupted" in marks:
        broken = ["U2", AIMessage("Half", response_metadata=marks)]
    graph.update_state(THREAD, {"messages": [*said("U1 A1"), *broken]}, "model")
    asked = graph.invoke(said(sent), THREAD)["messages"][-2]
    assert texts(graph) == f"{expected} R1"
    assert "withheld" not in asked.response_metadata


def test_the_same_words_with_another_picture_are_another_message(saver):
    model = ScriptedModel([ValueError("Down"), "Blue.", "Red.", "Yes."])
    graph = create_agent(model, checkpointer=saver)
    with pytest.raises((UnfrayError, ValueError)):
        graph.invoke(user("Which?", images=RED), THREAD)
    graph.invoke(user("Which?", images=BLUE), THREAD)
    assert base64.b64encode(BLUE).decode() in str(model.requests[-1])
    graph.invoke([to_openai(user("Which?", images=BLUE)), ("ai", "Blue."), user("Which?", images=RED)], THREAD)
    graph.invoke(["Which?", ("ai", "Blue."), "Which?", ("ai", "Red."), "Sure?"], THREAD)
    assert texts(graph) == "Which? Which? Blue. Which? Red. Sure? Yes."
    assert [len(message.content) for message in transcript(graph) if message.text == "Which?"] == [2, 2, 2]


@pytest.mark.parametrize(
    "form",
    [
        lambda data: {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}", "detail": "low"}},
        lambda data: {"type": "image_url", "image_url": f"data:image/png;base64,{data}"},
        lambda data: {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}},
        lambda data: {"type": "image", "source_type": "base64", "mime_type": "image/png", "data": data},
    ],
)
def test_an_attachment_is_known_in_any_form(form):
    thread = dict(enumerate([user("Look", images=RED), AIMessage("It is a small square, all in one colour.")]))
    for picture, edits in ((RED, 0), (BLUE, 1)):
        question = HumanMessage([{"type": "text", "text": "Look"}, form(base64.b64encode(picture).decode())])
        assert len(align([question, thread[1], HumanMessage("And?")], thread).edits) == edits


def test_a_book_is_neither_repeated_nor_taken_back(saver):
    graph = create_writer(ScriptedModel(author()), checkpointer=saver)
    order = "A 3000-word novel about a harbour"
    book = graph.invoke(order, THREAD)
    after = graph.invoke([order, ("assistant", book["document"][:200]), "Go on"], THREAD)["messages"]
    assert after[: len(book["messages"])] == book["messages"]
    assert [message.text for message in after if message.type == "human"] == [order, "Go on"]


@pytest.mark.parametrize("sent", ["U{0} A{0} U{1} A{1} Ux", "U{0} A{0} U{1}", "U1 A1 U{1} A{1} Ux", "Ux Ax Uy"])
def test_a_window_costs_the_same_on_a_thread_of_any_length(tmp_path, monkeypatch, sent):
    built, build = [], rows.build_message
    monkeypatch.setattr(rows, "build_message", lambda fields: built.append(1) or build(fields))

    def rows_read(length):
        memory = Memory(max_messages=4, summary=False, recall=False)
        with ThreadStore(tmp_path / f"{length}.db") as store:
            graph = create_agent(
                ScriptedModel([f"A{length - 1}", f"A{length}", "R"]), memory=memory, checkpointer=store
            )
            graph.invoke(said(f"{turns(1, length - 2)} U{length - 1}"), THREAD)
            graph.invoke(f"U{length}", THREAD)
            built.clear()
            graph.invoke(said(sent.format(length - 1, length)), THREAD)
            return len(built)

    assert rows_read(100) < 150
    assert rows_read(600) < 150


@pytest.mark.parametrize("words", ["U{0} A{0}", "U{0} A", "U A"])
def test_aligning_a_whole_history_is_linear(monkeypatch, words):
    compared, repeats = [], Utterance.repeats
    monkeypatch.setattr(Utterance, "repeats", lambda *pair: compared.append(1) or repeats(*pair))

    def comparisons(length):
        thread = to_messages(said(" ".join(map(words.format, range(length)))))
        edited = [HumanMessage("Edited") if at % 50 == 10 else message for at, message in enumerate(thread)]
        compared.clear()
        assert align([*thread, HumanMessage("New")], dict(enumerate(thread))).exact
        align([*edited, HumanMessage("New")], dict(enumerate(thread)))
        return len(compared)

    assert comparisons(800) < 5 * comparisons(200)


class Client:
    """A chat client with habits of its own. It believes in its `turns`: each a question, then its reply's messages."""

    def __init__(self, chance, saver):
        self.chance, self.turns, self.numbers, self.fails = chance, [], itertools.count(), False
        self.window = chance.choice([None, None, 5, 6, 9])
        self.system = chance.choice([[], [{"role": "system", "content": "Be brief."}]])
        self.keeps = chance.choice(["answer", "streamed text", "tool rounds", "ids"])
        self.says_ok = chance.random() < 0.3
        scribe = ScriptedModel(lambda sent: "Summary of " + " ".join(sorted(marks_in(sent))))
        memory = Memory(max_messages=chance.choice([None, 4, 8]), model=scribe)
        self.graph = create_agent(
            ScriptedModel(self.model), [buy], memory=memory, state_schema=Cart, checkpointer=saver
        )

    def fresh(self):
        return self.chance.choice(["This is what is said in m{}x", "这是现在要说的话 m{}x"]).format(next(self.numbers))

    def model(self, sent):
        if self.fails:
            raise ValueError("Down")
        if sent[-1].type != "tool" and self.chance.random() < 0.3:
            return Reply(self.chance.choice(["", "One moment. "])) + call("buy", item=f"item {next(self.numbers)}")
        return "ok" if self.says_ok else f"{self.fresh()}\n"

    def act(self):
        """Continue, regenerate, or edit a question or an answer, and drop or keep what followed that."""
        act = self.chance.choice(["go on"] * 4 + ["fail", "regenerate", "question", "answer", "in place"])
        question = HumanMessage(self.fresh(), id=f"u{next(self.numbers)}")
        if len(self.turns) > 2 and act != "go on":
            at = self.chance.choice([len(self.turns) - 1, self.chance.randrange(1, len(self.turns))])
            if act == "regenerate":
                question, self.turns = self.turns[at][0], self.turns[:at]
            elif act == "question":
                self.turns = self.turns[:at]
            elif act == "answer":
                self.turns = self.turns[: at + 1]
                self.edit(self.turns[at], -1)
            elif act == "in place" and not self.window:
                self.edit(self.turns[at - 1], self.chance.choice([0, -1]))
            elif act == "fail":
                self.fails = True
                with pytest.raises((UnfrayError, ValueError)):
                    self.send(question)
                self.fails = False
        self.send(question)

    def edit(self, turn, at):
        turn[at] = turn[at].model_copy(update={"content": self.fresh()})

    def send(self, question):
        history = [message for turn in self.turns for message in self.as_kept(turn)]
        history.append(question if self.keeps == "ids" else to_openai(question))
        self.state = self.run([*self.system, *history[-(self.window or len(history)) :]])
        thread = transcript(self.graph)
        asked = max(at for at, message in enumerate(thread) if message.type == "human")
        self.turns.append([question, *thread[asked + 1 :]])

    def run(self, given):
        if self.chance.random() < 0.5:
            return self.graph.invoke(given, THREAD)
        return asyncio.run(self.graph.ainvoke(given, THREAD))

    def as_kept(self, turn):
        question, *reply = turn
        if self.keeps == "ids":
            return turn
        if self.keeps == "tool rounds":
            return list(map(to_openai, turn))
        shown = reply if self.keeps == "streamed text" else reply[-1:]
        return [to_openai(question), ("assistant", "".join(m.text for m in shown if m.type == "ai").strip())]

    def belief(self):
        return [message for turn in self.turns for message in turn]


def marks_in(value):
    return set(re.findall(r"m\d+x", str(value)))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_the_thread_is_what_its_client_believes(saver, seed):
    client = Client(random.Random(seed), saver)
    for _ in range(20):
        client.act()
        thread, belief = transcript(client.graph), client.belief()
        assert [message.text for message in thread[: len(client.system)]] == ["Be brief."] * len(client.system)
        for held, believed in zip(thread[len(client.system) :], belief, strict=True):
            assert held.type == believed.type
            assert held.text.strip().removeprefix("One moment. ") == believed.text.strip().removeprefix("One moment. ")
        assert marks_in(client.state.get("summary")) <= marks_in([message.text for message in belief])
        assert client.state["items"] == [c["args"]["item"] for m in belief for c in getattr(m, "tool_calls", [])]
