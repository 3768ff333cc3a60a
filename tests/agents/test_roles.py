import asyncio
import threading

import pytest
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from unfray import Action, ModelError, Role, StopReason, Team, ThreadStore, UnfrayError
from unfray.actions import cause_of
from unfray.testing import Failure, Reply, ScriptedModel


def texts(messages):
    return [message.text for message in messages]


class Upper(Action):
    """Shout it."""

    def run(self, message):
        return message.text.upper()


class Twice(Action):
    async def run(self, message):
        return message.text * 2


class Topics(BaseModel):
    topics: list[str]


class Plan(Action):
    async def run(self, message):
        plan = await self.aask(f"Topics of {message.text}?", result=Topics)
        self.queue(*(Explain(topic=topic) for topic in plan.topics))
        return plan


class Explain(Action):
    prompt = "Explain {topic}, after: {input}"


@pytest.mark.parametrize("way", ["run", "arun"])
async def test_actions_run_in_order_and_their_output_enters_memory(way):
    role = Role("Ann", actions=[Action("Ask", prompt="Answer."), Upper, Twice()], model=ScriptedModel(["ok"]))
    last = await role.arun("go") if way == "arun" else role.run("go")
    assert (last.text, last.name, cause_of(last), role.result.stop_reason) == ("OKOK", "Ann", "Twice", StopReason.DONE)
    role.add_memory("A note")
    assert texts(role.get_memories()) == ["go", "ok", "OK", "OKOK", "A note"]
    assert texts(role.get_memories(2)) == ["OKOK", "A note"]
    assert texts(role.get_memories(cause=Upper)) == ["OK"]
    assert role.result.usage["calls"] == 1


def test_the_character_reaches_every_prompt_and_so_does_a_later_change():
    class Poet(Role):
        profile, goal, constraints, description = "a poet", "move people", "be brief", "You love rain."

    model, own = ScriptedModel(lambda _: "ok"), ScriptedModel(lambda _: "ok")
    role = Poet("Li", model=model)
    role.set_actions([Action("One", prompt="Write."), Action("Two", prompt="Write.", model=own)])
    role.run("go")
    character = (
        "Your name is Li.\nYou are: a poet.\nYour goal: move people.\nYour constraints: be brief.\nYou love rain."
    )
    assert model.requests[0][0].text == own.requests[0][0].text == character
    role.system_prompt = "Be a critic."
    role.run("again")
    assert model.requests[1][0].text == own.requests[1][0].text == "Be a critic."


def test_set_todo_chooses_where_to_begin():
    role = Role(actions=[Upper, Twice])
    role.set_todo(Twice)
    assert [role.run("a").text, role.run("a").text] == ["aa", "AA"]


def test_queued_actions_are_checkpointed_and_resume_in_a_new_role(serve):
    def teacher(script):
        return Role("T", actions=[Plan, Upper], model=serve(script).model(), checkpointer=ThreadStore(), thread_id="t")

    with pytest.raises(ModelError):
        teacher(['{"topics": ["joins", "keys"]}', "On joins", Failure(402)]).run("SQL")
    role = teacher([lambda body: body["messages"][-1]["content"]])
    assert role.run().text == "EXPLAIN KEYS, AFTER: ON JOINS"
    assert [cause_of(message) for message in role.get_memories()] == ["user", "Plan", "Explain", "Explain", "Upper"]


def test_each_step_can_be_overridden():
    class Picky(Role):
        def observe(self, news):
            return [message for message in news if "please" in message.text]

        async def think(self):
            return Upper() if len(self.get_memories()) == 1 else super().think()

        def act(self, action):
            self.add_memory(f"About to {action.name}")
            self.set_actions([Twice] if action.name == "Upper" else [])
            return super().act(action)

    role = Picky()
    assert role.run("now") is None
    assert role.run("please").text == "About to TwiceAbout to Twice"
    assert texts(role.get_memories())[:3] == ["please", "About to Upper", "ABOUT TO UPPER"]


def test_in_react_mode_the_model_chooses_until_it_is_done_or_capped():
    model = ScriptedModel(["Hmm.", "Nothing is done yet, so Upper.", "I choose Twice.", "upper", "DONE"])
    role = Role(actions=[Upper, Twice], mode="react", model=model)
    assert (role.run("a").text, role.result.stop_reason) == ("AA", StopReason.DONE)
    assert "- Upper: Shout it." in model.requests[0][-1].text
    role = Role(actions=[Twice], mode="react", max_steps=3, model=ScriptedModel(lambda _: "Twice"))
    assert (role.run("a").text, role.result.stop_reason) == ("a" * 8, StopReason.MAX_STEPS)


def test_an_action_may_pause_for_a_person():
    class Confirm(Action):
        def run(self, message):
            return interrupt("Sure?")

    role = Role(actions=[Confirm, Upper])
    assert (role.run("go"), role.result.interrupts[0].value) == (None, "Sure?")
    assert role.run(Command(resume="yes")).text == "YES"


def test_a_team_passes_each_message_to_those_who_watch_its_cause():
    roles = [
        Role("C", actions=[Twice], watch=[Upper]),
        Role("A", actions=[Upper]),
        Role("Idle", actions=[Twice], watch=["None"]),
    ]
    result = Team(roles).run("go")
    assert [(message.name, message.text) for message in result.messages] == [(None, "go"), ("A", "GO"), ("C", "GOGO")]
    assert result.stop_reason is StopReason.DONE
    assert [texts(role.get_memories()) for role in roles] == [["GO", "GOGO"], ["go", "GO"], []]


@pytest.mark.parametrize(
    ("cap", "reason"), [({"max_rounds": 3}, "max_rounds"), ({"max_total_tokens": 50}, "max_tokens")]
)
def test_a_team_that_never_rests_is_capped_and_can_go_on(cap, reason):
    model = ScriptedModel(lambda _: "No, you.")
    roles = [
        Role(name, actions=[Action(name, prompt="Reply.")], watch=watch, model=model)
        for name, watch in (("A", ["user", "B"]), ("B", ["A"]))
    ]
    team = Team(roles, **cap)
    first = team.run("Debate")
    assert first.stop_reason == reason
    names = [message.name for message in team.run().messages[1:]]
    assert len(names) > len(first.messages) and names == (["A", "B"] * 9)[: len(names)]


@pytest.mark.parametrize(
    "wrong",
    [
        lambda: Role(gaol="x"),
        lambda: Role(mode="plan"),
        lambda: Role(actions=["Draft"]),
        lambda: Team([]),
        lambda: Team([Role(), Role()]),
        lambda: Role(actions=[Action()]).run("go"),
    ],
)
def test_what_cannot_work_is_refused(wrong):
    with pytest.raises(UnfrayError):
        wrong()


def test_actions_that_a_token_cap_cut_off_are_taken_on_the_next_run():
    role = Role(actions=[Action("Ask", prompt="Answer."), Upper], watch="user")
    role.model = ScriptedModel(["ok"])
    team = Team([role], max_total_tokens=1)
    assert team.run("go").stop_reason == "max_tokens"
    assert texts(team.run().messages) == ["go", "ok", "OK"]


def test_a_role_may_be_no_more_than_its_act_and_remembers_its_output_once():
    class Writer(Role):
        async def act(self, action):
            self.add_memory("正文")
            return "正文"

    role = Writer(profile="作家")
    assert role.run("题目").text == "正文"
    assert [message.text for message in role.get_memories()] == ["题目", "正文"]


def test_a_role_that_could_never_act_is_an_error():
    with pytest.raises(UnfrayError, match="nothing to do"):
        Role("Idle").run("Go")
    with pytest.raises(UnfrayError, match="Name it act"):
        type("Ported", (Role,), {"_act": lambda self: "x"})


def test_an_action_may_take_plain_text():
    class Shout(Action):
        def run(self, topic: str):
            return topic.upper()

    assert Role(actions=[Shout]).run("mysql").text == "MYSQL"
    assert Action(prompt="写{input}", model=ScriptedModel([lambda said: said[-1].text])).run("灯塔") == "写灯塔"


@pytest.mark.parametrize("finish", ["content_filter", "pause_turn"])
def test_half_an_answer_is_no_output_but_is_counted(finish):
    cut = [Reply("Half", finish=finish)] * (1 if finish == "content_filter" else 3)
    role = Role("Mei", actions=[Action("Say", prompt="Say it.")], model=ScriptedModel([*cut, "Whole."]))
    with pytest.raises(ModelError):
        role.run("Go")
    assert texts(role.get_memories()) == ["Go"]
    assert (role.run().text, role.result.usage["calls"]) == ("Whole.", len(cut) + 1)


@pytest.mark.parametrize("action", [Action("Say", prompt="Say it."), Plan])
async def test_a_cancelled_action_counts_its_call_and_runs_again(action):
    loop, asked, released = asyncio.get_running_loop(), asyncio.Event(), threading.Event()

    def slowly(_):
        loop.call_soon_threadsafe(asked.set)
        released.wait()
        return "Late."

    role = Role("Mei", actions=[action], model=ScriptedModel([slowly, '{"topics": []}']))
    task = asyncio.create_task(role.arun("Go"))
    await asked.wait()
    task.cancel()
    await asyncio.wait([task])
    released.set()
    assert "topics" in (await role.arun()).text
    assert role.result.usage["calls"] == 2


def test_a_failed_action_keeps_the_answer_that_a_person_gave_it():
    class Confirm(Action):
        def run(self, message):
            return self.ask(interrupt("Which?"))

    role = Role("Mei", actions=[Confirm], model=ScriptedModel([Reply("Half", finish="content_filter"), "Whole."]))
    role.run("Go")
    with pytest.raises(ModelError):
        role.run(Command(resume="This"))
    assert role.run().text == "Whole."


@pytest.mark.parametrize("way", ["run", "arun", "invoke", "run inside a loop"])
def test_users_code_may_really_await(way):
    class Slow(Action):
        async def run(self, message):
            await asyncio.sleep(0.001)
            self.queue(Upper)
            return "".join(await asyncio.gather(self.aask("One?"), self.aask("Two?")))

    class Dreamer(Role):
        async def observe(self, news):
            await asyncio.sleep(0.001)
            return news

        async def think(self):
            await asyncio.sleep(0.001)
            return super().think()

        async def act(self, action):
            await asyncio.to_thread(self.add_memory, f"Before {action.name}:")
            return super().act(action)

    async def in_a_loop():
        return role.run("go")

    role = Dreamer(actions=[Slow], model=ScriptedModel(lambda _: "ok"), thread_id="t")
    ways = {
        "run": lambda: role.run("go"),
        "arun": lambda: asyncio.run(role.arun("go")),
        "invoke": lambda: role.graph.invoke({"messages": ["go"]}, {"configurable": {"thread_id": "t"}}),
        "run inside a loop": lambda: asyncio.run(in_a_loop()),
    }
    ways[way]()
    assert texts(role.get_memories()) == ["go", "Before Slow:", "okok", "Before Upper:", "BEFORE UPPER:"]


def test_a_note_may_come_before_the_first_run_or_after_a_cap():
    first, second = Role("A", actions=[Upper]), Role("B", actions=[Twice], watch=Upper)
    team = Team([first, second], max_rounds=1)
    first.add_memory("Before")
    assert team.run("go").stop_reason == "max_rounds"
    first.add_memory("Between")
    assert texts(team.run().messages) == ["go", "GO", "GOGO"]
    assert texts(first.get_memories()) == ["Before", "go", "GO", "Between"]


def test_a_team_s_graph_can_describe_its_state():
    assert "messages" in Role(actions=[Upper]).graph.get_output_jsonschema()["properties"]
