"""Prompts, hooks and overridden methods may really wait, however the graph is run."""

import asyncio

import pytest
from langchain_core.messages import SystemMessage

from unfray import ChatAgent, Memory, RolePlaying, create_agent
from unfray.testing import ScriptedModel, call


async def waits():
    await asyncio.sleep(0.001)
    return "Be brief."


async def asks_an_agent():
    return (await create_agent(ScriptedModel(["Be brief."])).ainvoke("What is the rule?"))["messages"][-1].text


@pytest.mark.parametrize("prompt", [waits, asks_an_agent])
def test_a_prompt_may_be_a_coroutine(run, prompt):
    model = ScriptedModel(["Yes"])
    run(create_agent(model, system_prompt=prompt), "Hi")
    assert model.requests[0][0].text == "Be brief."


@pytest.mark.parametrize("prompt", [waits, asks_an_agent])
def test_a_prompt_may_start_a_loop_of_its_own(prompt):
    model = ScriptedModel(["Yes"])
    ChatAgent(lambda: SystemMessage(asyncio.run(prompt())), model).step("Hi")
    assert model.requests[0][0].text == "Be brief."


async def test_a_sync_run_within_a_running_loop_awaits_its_prompt():
    model = ScriptedModel(["Yes"])
    ChatAgent(waits, model).step("Hi")
    assert model.requests[0][0].text == "Be brief."


def test_a_review_may_be_a_coroutine(run, store):
    async def is_secret(text):
        await asyncio.sleep(0.001)
        return "secret" in text

    graph = create_agent(ScriptedModel(["Hello", "A secret"]), review=is_secret, checkpointer=store)
    assert "__interrupt__" not in run(graph, "Hi")
    assert run(graph, "Tell me")["__interrupt__"][0].value["text"] == "A secret"


def test_a_prompt_is_made_once_for_each_request_and_again_after_a_fold(run, store):
    summaries = []

    def prompt(state):
        summaries.append(state.get("summary", ""))
        return "Be brief."

    def weather() -> str:
        """The weather."""
        return "Sunny"

    model = ScriptedModel([call("weather"), "Sunny", "Yes"])
    memory = Memory(max_messages=4, model=ScriptedModel(["The user asked about the weather."]))
    graph = create_agent(model, [weather], system_prompt=prompt, memory=memory, checkpointer=store)
    run(graph, "Weather?")
    assert summaries == ["", ""]
    run(graph, "Sure?")
    summary = "The user asked about the weather."
    assert summaries[2:] == [summary if run.streams else "", summary]  # a streamed turn has made it ahead


class Patient(ChatAgent):
    async def astep(self, message, **options):
        await waits()
        return await super().astep(f"{message}, please", **options)


def test_sync_callers_run_an_overridden_astep():
    agent = Patient(model=ScriptedModel(lambda sent: sent[-1].text))
    assert agent.step("Tea").msg.text == "Tea, please"
    assert [response.msg.text for response in agent.batch(["Milk", "Jam"])] == ["Milk, please", "Jam, please"]


def test_a_plays_step_runs_an_overridden_astep():
    class PatientPlay(RolePlaying):
        async def astep(self, input_msg=None):
            rules.append(await waits())
            return await super().astep(input_msg)

    rules, model = [], ScriptedModel(["Instruction: Fetch prices.", "Here is a feed."])
    play = PatientPlay("programmer", "trader", "Build a bot", model=model, with_task_specify=False)
    answer, _ = play.step(play.init_chat())
    assert (answer.msg.text, rules) == ("Here is a feed.", ["Be brief."])
