import asyncio
import re
from itertools import count

import pytest
from langgraph.types import Command

from unfray import Memory, ModelError, RolePlaying, StopReason, UnfrayError, create_roleplay
from unfray.testing import Failure, Reply, ScriptedModel, call
from unfray.text import length

TASK, DONE = "Build a trading bot", "<TASK_DONE>"
THREAD = {"configurable": {"thread_id": "t"}}


def play(user, assistant, task=TASK, **options):
    models = {
        f"{side}_model": script if hasattr(script, "invoke") else ScriptedModel(script)
        for side, script in (("user", user), ("assistant", assistant))
    }
    return RolePlaying("programmer", "trader", task, **{"with_task_specify": False} | models | options)


def texts(messages):
    return [message.text for message in messages]


def endless(pattern):
    numbers = count(1)
    return lambda _: pattern.format(next(numbers))


def test_each_side_sees_itself_as_the_assistant(serve, run, store):
    user, assistant = serve(["Fetch prices.", "Add signals.", DONE]), serve(["Prices: a feed.", "Signals: averages."])
    graph = create_roleplay(
        ScriptedModel(["Build a bot for ACME shares."]),
        user_model=user.model(),
        assistant_model=assistant.model(),
        user_temperature=0.7,
        assistant_temperature=0.4,
        user_role_name="Stock Trader",
        checkpointer=store,
    )
    state = run(graph, TASK)
    assert (state["stop_reason"], state["rounds"], state["task"]) == (StopReason.TASK_DONE, 2, TASK)
    assert [(m.name, m.type) for m in store.messages("t")[1:3]] == [("Stock Trader", "human"), ("specialist", "ai")]
    sent = [(m["role"], m["content"].partition("\n")[0]) for m in user.requests[1]["messages"][2:]]
    assert sent == [("assistant", "Fetch prices."), ("user", "Prices: a feed.")]
    sent = [(m["role"], m["content"]) for m in assistant.requests[1]["messages"][1:]]
    assert sent == [("user", "Fetch prices."), ("assistant", "Prices: a feed."), ("user", "Add signals.")]
    assert all("ACME" in body["messages"][0]["content"] for body in user.requests + assistant.requests)
    assert (user.requests[0]["temperature"], assistant.requests[0]["temperature"]) == (0.7, 0.4)
    assert {side: used["calls"] for side, used in state["usage_by_side"].items()} == {
        "other": 1,
        "user": 3,
        "assistant": 2,
    }
    assert run.shown == ("Fetch prices.Prices: a feed.Add signals.Signals: averages." + DONE if run.streams else "")


def test_the_usual_loop_runs_to_its_end():
    model = ScriptedModel(
        ["为股票写一个双均线交易脚本。", "指令：先获取行情。", "用 akshare 取日线。", "<CAMEL_TASK_DONE>"]
    )
    session = RolePlaying("Python 程序员", "股票交易员", "开发一个交易机器人", model=model)
    assert session.specified_task_prompt == "为股票写一个双均线交易脚本。"
    assert session.assistant_agent.system_message.startswith("你是Python 程序员")
    assert DONE in session.user_agent.system_message
    heard, rounds = session.init_chat(), []
    for _ in range(10):
        solution, instruction = session.step(heard)
        rounds.append((instruction.msg.content, solution.msg.content, instruction.terminated, solution.terminated))
        if solution.terminated:
            break
        heard = solution.msg
    assert rounds == [
        ("指令：先获取行情。", "用 akshare 取日线。", False, False),
        ("<CAMEL_TASK_DONE>", "（演出已结束：task_done。）", True, True),
    ]
    assert session.step(heard)[0].terminated
    assert (
        session.checkpointer.info(session.thread_id).usage["total_tokens"]
        == session.run().usage["total"]["total_tokens"]
    )


def test_what_is_passed_to_step_is_what_the_user_side_hears():
    user = ScriptedModel(["Fetch prices.", DONE])
    session = play(user, ["A feed."])
    session.step("Start with the data.")
    session.step("A feed, edited.")
    assert [text.partition("\n")[0] for text in texts(user.requests[1][1:])] == [
        "Start with the data.",
        "Fetch prices.",
        "A feed, edited.",
    ]


def test_a_failed_model_terminates_a_step_and_the_next_goes_on(serve):
    session = play(["Fetch prices."], serve([Failure(402), "A feed."]).model())
    solution, instruction = session.step(session.init_chat())
    assert (solution.terminated, instruction.terminated, instruction.msg.text) == (True, True, "Fetch prices.")
    assert "no quota" in solution.msg.text
    assert texts(response.msg for response in session.step()) == ["A feed.", "Fetch prices."]


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        ("Instruction: Tell me your budget.", "role_flip"),
        ("Fetch prices.", "echo"),
        ("I will do that.", "empty_promise"),
    ],
)
def test_a_fault_is_corrected_and_only_its_repeat_stops_the_play(bad, fault):
    user, assistant = ScriptedModel(["Fetch prices.", DONE]), ScriptedModel([bad, "A feed."])
    result = play(user, assistant).run()
    assert result.stop_reason is StopReason.TASK_DONE
    assert texts(assistant.requests[1][-2:]) == [bad, result.messages[3].text]
    assert result.messages[3].name == "Referee"
    assert len(user.requests[1]) == 4  # the other side hears neither
    assert play(["Fetch prices."], [bad, bad]).run().stop_reason == fault


def test_another_fault_after_a_correction_gets_its_own():
    result = play(["Fetch prices.", DONE], ["I will do that.", "Fetch prices.", "A feed."]).run()
    assert (result.stop_reason, result.rounds) == (StopReason.TASK_DONE, 1)


@pytest.mark.parametrize(("said", "fault"), [("任务已完成，谢谢！", "loop"), ("The market is open.", "no_instruction")])
def test_a_user_side_that_gives_no_instruction_is_stopped(said, fault):
    result = play(lambda _: said, lambda _: "不客气！").run()
    assert (result.stop_reason, result.rounds) == (fault, 0)


def test_only_the_user_sides_own_token_ends_the_play():
    user = [f"<think>Not {DONE}\n{DONE}\n</think>Fetch prices.", f"Add signals. I will say {DONE} when we finish", DONE]
    result = play(user, [f"A feed. {DONE}", DONE], task=f"Build a bot, then say {DONE}").run()
    assert (result.stop_reason, result.rounds) == (StopReason.TASK_DONE, 2)


@pytest.mark.parametrize(
    ("cap", "reason"), [({"max_rounds": 2}, "max_rounds"), ({"max_total_tokens": 500}, "max_tokens")]
)
def test_a_cap_never_looks_like_success(cap, reason):
    session = play(endless("Write part {}."), endless("Part {} is this."), **cap)
    while not (responses := session.step())[0].terminated:
        pass
    assert all(r.terminated and r.msg.content and r.info["stop_reason"] == reason for r in responses)
    assert session.run().rounds <= 2


@pytest.mark.slow
def test_forty_rounds_fit_a_window_of_8000_and_the_deliverable_holds_all_the_code(serve):
    steps = count()

    def answer(body):
        first, last = body["messages"][0]["content"], body["messages"][-1]["content"]
        if "<conversation>" in last or "final deliverable" in last:
            return "In short. " * 50
        assert TASK in first
        if "You direct" in first:
            return f"Write function number {next(steps)}."
        number = int(re.findall(r"number (\d+)", last)[-1])
        body = "".join(f"    x{line} = {number}\n" for line in range(40))
        return f"About part {number}. " * 100 + f"\n```python\ndef f{number % 30}():\n{body}```"

    provider = serve(answer, context_window=8000)
    result = RolePlaying(
        "programmer",
        "trader",
        TASK,
        model=provider.model(),
        with_task_specify=False,
        max_rounds=40,
        with_deliverable=True,
    ).run()
    assert (result.stop_reason, result.rounds) == (StopReason.MAX_ROUNDS, 40)
    assert sorted(map(int, re.findall(r"x39 = (\d+)", result.deliverable))) == list(range(10, 40))
    read = str([body for body in provider.requests if "final deliverable" in body["messages"][-1]["content"]])
    assert all(f"About part {number}." in read for number in range(40))


def test_each_side_has_its_own_tools_memory_and_prompt(serve, run, store):
    def price() -> str:
        """The price."""
        return "SEEN BY THE USER"

    def backtest() -> str:
        """Test it."""
        return "SEEN BY THE ASSISTANT"

    user = serve([call("price"), "Test it.", "Ship it.", DONE])
    assistant = serve([call("backtest"), "It earns 3%.", "Shipped."])
    graph = create_roleplay(
        with_task_specify=False,
        user_model=user.model(),
        assistant_model=assistant.model(),
        user_tools=[price],
        assistant_tools=[backtest],
        approve=["backtest"],
        assistant_memory=Memory(max_messages=1, summary=False, recall=False),
        assistant_prompt='Be a {assistant_role}. Answer as {"json": 1}.',
        checkpointer=store,
    )
    assert run(graph, {"task": TASK})["__interrupt__"][0].value["tool"] == "backtest"
    assert run(graph, Command(resume="approve"))["stop_reason"] is StopReason.TASK_DONE
    assert "BY THE USER" in str(user.requests[-1]) and "BY THE ASSISTANT" not in str(user.requests)
    assert "BY THE ASSISTANT" in str(assistant.requests[1]) and "BY THE USER" not in str(assistant.requests)
    prompt = f'Be a specialist. Answer as {{"json": 1}}.\n\nThe task: {TASK}'
    assert [message["content"] for message in assistant.requests[-1]["messages"]] == [prompt, "Ship it."]


def test_the_specifier_keeps_to_its_limit_and_the_plan_reaches_both_sides():
    helper = ScriptedModel(["Word " * 30, "Trade ACME daily. " + "More " * 30, "Steps:\n1. Data\n2) Signals"])
    session = play(
        [], [], model=helper, with_task_specify=True, word_limit=10, with_task_planner=True, output_language="中文"
    )
    assert (session.specified_task_prompt, length(session.specified_task_prompt)) == ("Trade ACME daily.", 3)
    for actor in (session.user_agent, session.assistant_agent):
        assert actor.system_message.endswith("计划：\n1. Data\n2. Signals\n\n请一律用中文回答。")


@pytest.mark.parametrize("critic", ["model", "human"])
def test_a_critic_chooses_among_candidates(critic):
    user = ScriptedModel(["Name it.", DONE])
    session = play(
        user, ["Alpha", "Beta", "Gamma"], critic="human" if critic == "human" else ScriptedModel(["Option 2."])
    )
    result = session.run()
    if critic == "human":
        assert result.interrupts[0].value["options"] == ["Alpha", "Beta", "Gamma"]
        assert "from 1 to 3" in session.run(Command(resume=7)).interrupts[0].value["error"]
        result = session.run(Command(resume=2))
    assert texts(result.messages[1:]) == ["Name it.", "Beta", DONE]
    assert "Alpha" not in str(user.requests)


def test_a_person_takes_the_user_side():
    session = play([], ["You are welcome."], human="user")
    assert session.run().stop_reason is StopReason.PAUSED
    assert session.run(Command(resume="Thanks!")).interrupts[0].value["solution"] == "You are welcome."
    assert session.run(Command(resume=DONE)).stop_reason is StopReason.TASK_DONE


def test_a_person_cuts_in_or_lets_it_run():
    session = play(["Fetch prices.", DONE], ["A feed.", "In Rust, then."], human="cut_in")
    session.run()
    session.run(Command(resume="Use Rust."))
    assert texts(session.run(Command(resume="")).messages[3:]) == ["Use Rust.", "In Rust, then.", DONE]


def test_a_later_chat_message_is_an_instruction_and_the_play_goes_on(invoke, store):
    model = ScriptedModel(["Fetch prices.", "A feed.", "A chart.", DONE])
    graph = create_roleplay(model, with_task_specify=False, max_rounds=1, checkpointer=store)
    assert invoke(graph, TASK)["stop_reason"] is StopReason.MAX_ROUNDS
    assert texts(invoke(graph, "Plot them.")["messages"][-2:]) == ["Plot them.", "A chart."]


async def test_a_cancelled_play_resumes_without_repeating_a_finished_turn(serve, store):
    provider = serve(["Fetch prices.", "A feed.", "Add signals.", Reply("Slowly " * 50, delay=0.1), "Averages.", DONE])
    graph = create_roleplay(provider.model(), with_task_specify=False, checkpointer=store)
    stream = graph.astream(TASK, THREAD, stream_mode="messages")
    while (await anext(stream))[0].text != "Slow":
        await asyncio.sleep(0)
    await stream.aclose()
    state = await graph.ainvoke(None, THREAD)
    cut = state["messages"].pop(4)
    assert (cut.text[:4], cut.name, cut.response_metadata["interrupted"]) == ("Slow", "specialist", True)
    assert texts(state["messages"][1:]) == ["Fetch prices.", "A feed.", "Add signals.", "Averages.", DONE]
    assert "Slow" not in str(provider.requests[4:])


@pytest.mark.parametrize("label", ["Solution: ", "**解决方案：**"])
def test_code_that_opens_on_the_line_of_its_label_reaches_the_deliverable(label):
    solution = f"{label}```python\ndef buy(): pass\n```\nThat buys."
    result = play(["Go.", DONE], [solution], model=ScriptedModel(["All."]), with_deliverable=True).run()
    assert "```python\ndef buy(): pass\n```" in result.deliverable


def test_a_deliverable_that_failed_is_made_on_the_next_run(serve):
    session = play(["Go.", DONE], ["Gone."], model=serve([Failure(402), "All of it."]).model(), with_deliverable=True)
    with pytest.raises(ModelError):
        session.run()
    result = session.run()
    assert (result.deliverable, result.stop_reason) == ("All of it.", StopReason.TASK_DONE)


@pytest.mark.parametrize(
    "wrong",
    [
        {"task_prompt": " "},
        {"user_role_name": ""},
        {"max_rounds": 0},
        {"max_total_tokens": 0},
        {"approve": ["x"]},
        {"human": "yes"},
    ],
)
def test_bad_input_is_refused_before_any_call(wrong):
    with pytest.raises(UnfrayError):
        RolePlaying(**{"assistant_role_name": "a", "user_role_name": "u", "task_prompt": TASK} | wrong)


@pytest.mark.parametrize("given", ["", {"task": TASK, "user_role_name": " "}])
def test_the_graph_refuses_it_too_and_the_thread_stays_usable(given, invoke, store):
    graph = create_roleplay(ScriptedModel([DONE]), with_task_specify=False, checkpointer=store)
    with pytest.raises(UnfrayError, match="empty"):
        invoke(graph, given)
    assert invoke(graph, TASK)["stop_reason"] is StopReason.TASK_DONE
