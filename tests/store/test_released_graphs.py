"""Threads of every graph as release 0.1 left them, most in mid-run. The programs below made them, on that release."""

import shutil
from pathlib import Path
from typing import TypedDict

import pytest
from langgraph.types import Command, interrupt

from unfray import Action, Role, Team, ThreadStore, create_agent, create_roleplay, create_writer
from unfray.server.book_view import view_of
from unfray.testing import ScriptedModel, author

DONE = "<CAMEL_TASK_DONE>"


def texts(messages):
    return [message.text for message in messages]


def thread(name):
    return {"configurable": {"thread_id": name}}


class Upper(Action):
    def run(self, message):
        return message.text.upper()


class Explain(Action):
    __module__ = "program"  # a queued action is stored under its module's name
    prompt = "Explain {topic}."


class Plan(Action):
    def run(self, message):
        self.queue(Explain(topic="joins"), Action("Quiz", prompt="Ask about {topic}.", topic="索引"))
        self.queue(Explain(topic="keys"))
        return "Three parts."


class Confirm(Action):
    def run(self, message):
        return interrupt("Sure?")


class Basket(TypedDict, total=False):
    order: str
    notes: list[str]


def pay(to: str) -> str:
    """Pay."""
    return f"Paid {to}"


def team(store):
    roles = [
        Role("Loud", actions=[Upper]),
        Role("Echo", actions=[Action("Again", run=lambda message: f"{message.text}!")], watch=Upper),
        Role("Quiet", actions=[Action("Listen", run=lambda _: None)], watch="Again"),
        Role("Idle", actions=[Upper], watch="Nothing"),
    ]
    return Team(roles, checkpointer=store, thread_id="team")


def teacher(store, script):
    return Role("T", actions=[Plan, Upper], model=ScriptedModel(script), checkpointer=store, thread_id="queued")


def careful(store):
    return Role("C", actions=[Confirm, Upper], checkpointer=store, thread_id="interrupted")


def writer(store, script):
    return create_writer(ScriptedModel(script), checkpointer=store)


def play(store, script):
    return create_roleplay(ScriptedModel(script), with_task_specify=False, human="user", checkpointer=store)


def agent(store, script):
    return create_agent(
        ScriptedModel(script), [pay], approve=["pay"], review=lambda text: "secret" in text, checkpointer=store
    )


def shop(store, script):
    return create_agent(ScriptedModel(script), state_schema=Basket, checkpointer=store)


@pytest.fixture
def old():
    shutil.copy(Path(__file__).parent / "fixtures" / "format-1-graphs.sqlite", "old.db")
    with ThreadStore("old.db") as store:
        yield store


def test_each_is_listed_with_its_kind_and_title(old):
    assert {info.id: (info.kind, info.title) for info in old.threads()} == {
        "team": ("team", "m0"),
        "queued": ("team", "SQL"),
        "interrupted": ("team", "Delete it"),
        "outlined": ("writer", "僭姘冶"),
        "half written": ("writer", "oekm ttke rrak"),  # a book has its own title
        "play": ("roleplay", "Build a price feed"),
        "approval": ("agent", "Pay Ann"),
        "review": ("agent", "Tell me"),
        "shop": ("agent", "Two teas, please"),
    }


def test_a_team_keeps_each_role_s_memory_and_goes_on(old):
    crew = team(old)

    def check(turns):
        loud = [text for turn in range(turns) for text in (f"m{turn}", f"M{turn}")]
        echo = [text for turn in range(turns) for text in (f"M{turn}", f"M{turn}!")]
        expected = [loud, echo, echo[1::2], ["A note"]]
        for count in (0, 3, 99):
            assert [texts(role.get_memories(count)) for role in crew.roles] == [each[-count:] for each in expected]

    check(10)
    for turn in range(10, 15):
        result = crew.run(f"m{turn}")
        check(turn + 1)
    assert texts(result.messages) == [text for turn in range(15) for text in (f"m{turn}", f"M{turn}", f"M{turn}!")]
    assert len(old.get_tuple(thread("team")).checkpoint["channel_values"]["messages"]) < 12
    old.rewind("team", 7)
    crew.run("m8")
    check(9)


def test_a_role_takes_its_queued_actions(old):
    role = teacher(old, lambda sent: sent[-1].text.splitlines()[0])
    assert (role.run().text, role.result.stop_reason) == ("EXPLAIN KEYS.", "done")
    assert texts(role.get_memories()) == [
        *("SQL", "Three parts."),
        *("Explain joins.", "Ask about 索引.", "Explain keys.", "EXPLAIN KEYS."),
    ]


def test_a_role_takes_the_answer_to_its_interrupt(old):
    role = careful(old)
    assert (role.run(Command(resume="yes")).text, role.result.stop_reason) == ("YES", "done")
    assert texts(role.get_memories()) == ["Delete it", "yes", "YES"]


def test_a_book_goes_on_from_its_outline_s_review(old):
    graph = writer(old, author())
    (pause,) = graph.get_state(thread("outlined")).interrupts
    state = graph.invoke(Command(resume="approve"), thread("outlined"))
    assert (state["stop_reason"], state["outline"]) == ("done", pause.value["outline"])
    assert [row["chapter"] for row in state["report"]] == [1, 2]


def test_a_half_written_book_is_finished(old):
    written = texts(old.messages("half written"))
    state = writer(old, author()).invoke(None, thread("half written"))
    assert (state["stop_reason"], len(written), len(state["report"])) == ("done", 2, 4)
    assert texts(state["messages"][:2]) == written
    assert all(text in state["document"] for text in texts(state["messages"]))
    assert [row["calls"] for row in state["report"]] == [2, 2, 2, 2]


def test_a_play_takes_the_person_s_instruction(old):
    graph = play(old, ["A chart."])
    graph.invoke(Command(resume="Plot them."), thread("play"))
    state = graph.invoke(Command(resume=DONE), thread("play"))
    assert texts(state["messages"][1:]) == ["Fetch prices.", "A feed.", "Plot them.", "A chart.", DONE]
    assert state["stop_reason"] == "task_done"


@pytest.mark.parametrize(("name", "said"), [("approval", ["Paid Ann", "Done."]), ("review", ["Tell me", "The secret"])])
def test_an_agent_takes_the_person_s_decision(old, name, said):
    state = agent(old, ["Done."]).invoke(Command(resume="approve"), thread(name))
    assert (texts(state["messages"][-2:]), state["stop_reason"]) == (said, "done")


def test_an_agent_with_the_writer_s_field_names_stays_an_agent(old):
    state = shop(old, ["Three."]).invoke("And one more", thread("shop"))
    assert (state["order"], state["notes"], state["messages"][-1].text) == ("tea", ["no sugar"], "Three.")
    assert old.info("shop").kind == "agent"


def test_a_released_book_can_be_revised_and_the_change_undone(old):
    graph, book = writer(old, author()), thread("half written")
    before = graph.invoke(None, book)["document"]
    assert len(graph.invoke({"messages": ["delete chapter 1"]}, book)["report"]) == 3
    assert graph.invoke({"undo": True}, book)["document"] == before


def test_a_book_is_shown_on_the_page(old):
    outlined, begun = (view_of(old.state(name), None)["book"] for name in ("outlined", "half written"))
    assert outlined["is_under_review"] and not outlined["length"]
    assert begun["sections"][0]["html"].startswith("<p>") and begun["sections"][-1]["is_due"]
