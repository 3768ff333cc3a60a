import asyncio
import json
import subprocess
import sys
import threading
from itertools import count

import pytest
from langchain_core.tools import StructuredTool, tool
from langchain_openai import ChatOpenAI

from unfray import StopReason, create_agent
from unfray.testing import Raw, Reply, ScriptedModel, call


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sunny in {city}"


def results(state):
    return [(message.status, message.text) for message in state["messages"] if message.type == "tool"]


@pytest.mark.parametrize(
    ("name", "args", "told"),
    [
        ("weather", '{"city": 北京}', "not valid JSON"),
        ("weather", "null", "not a JSON object"),
        ("weather", "[]", "not a JSON object"),
        ("weather", '{"town": "Oslo"}', "city"),
        ("wether", "{}", "The tools are: weather"),
        ("", "{}", "no tool named"),
    ],
)
def test_a_bad_call_gets_an_error_and_its_good_sibling_runs(serve, run, store, name, args, told):
    provider = serve([Reply(calls=[{"name": name, "args": args}]) + call("weather", city="Rome"), "Done.", "Yes."])
    graph = create_agent(provider.model(), [weather], checkpointer=store)
    (_, complaint), good = sorted(results(run(graph, "Weather?")))
    assert told in complaint
    assert good == ("success", "Sunny in Rome")
    assert run(graph, "Still there?")["messages"][-1].text == "Yes."


@pytest.mark.parametrize("ending", ["length", "stop", "tool_calls", None, "broken"])
@pytest.mark.parametrize("args", ['{"city": "Osl', '{"city": "Oslo"'])
def test_a_call_that_is_cut_off_does_not_run(serve, run, ending, args):
    piece = {"index": 0, "id": "c1", "function": {"name": "weather", "arguments": args}}
    choice = {"finish_reason": None if ending == "broken" else ending}
    streamed = Raw(events=[{"choices": [choice | {"delta": {"tool_calls": [piece]}}]}], broken=ending == "broken")
    whole = Raw({"choices": [choice | {"message": {"tool_calls": [piece]}}]})
    provider = serve([streamed if run.streams else whole, "Sorry."])
    ((status, text),) = results(run(create_agent(provider.model(), [weather]), "Weather?"))
    assert status == "error"
    assert "did not run" in text
    assert "did not run" in provider.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize("call_id", [None, "", "call_0", "x" * 80, "a b/c"])
def test_calls_with_unusable_ids_are_each_paired_with_their_own_result(serve, run, store, call_id):
    def both(*cities):
        return Reply(calls=[{"name": "weather", "args": {"city": city}, "id": call_id} for city in cities])

    provider = serve([both("A", "B"), "One.", both("C", "D"), "Two."])
    graph = create_agent(provider.model(), [weather], checkpointer=store)
    run(graph, "First")
    run(graph, "Second")
    sent = provider.requests[-1]["messages"]
    asked = {c["id"]: json.loads(c["function"]["arguments"])["city"] for m in sent for c in m.get("tool_calls", [])}
    answered = {m["tool_call_id"]: m["content"].removeprefix("Sunny in ") for m in sent if m["role"] == "tool"}
    assert asked == answered
    assert sorted(asked.values()) == ["A", "B", "C", "D"]


def test_tools_that_raise_exit_or_hang_get_errors_and_siblings_keep_their_results(serve, run, store):
    release = threading.Event()

    def fail() -> str:
        """Raises."""
        raise KeyError("sk-abcdefghijklmnopqrstuvwxyz")

    def leave() -> str:
        """Exits."""
        sys.exit(4)

    def hang() -> str:
        """Blocks."""
        release.wait()

    async def doze() -> str:
        """Waits."""
        await asyncio.Event().wait()

    provider = serve([call("fail") + call("leave") + call("hang") + call("doze") + call("weather", city="Rome"), "ok"])
    graph = create_agent(provider.model(), [fail, leave, hang, doze, weather], tool_timeout=0.5, checkpointer=store)
    found = results(run(graph, "Go"))
    release.set()
    assert [status for status, _ in found] == ["error"] * 4 + ["success"]
    assert found[0][1] == "Error: KeyError: '***'"
    assert "exit" in found[1][1]
    assert all("timed out after 0.5 s" in text for _, text in found[2:4])


@pytest.mark.parametrize("way", ["graph.invoke('Go')", "asyncio.run(graph.ainvoke('Go'))"])
@pytest.mark.slow
def test_the_process_exits_though_a_tool_never_returns(way):
    program = f"""
import asyncio, time
from unfray import create_agent
from unfray.testing import ScriptedModel, call
def hang() -> str:
    time.sleep(1000)
graph = create_agent(ScriptedModel([call("hang"), "Gave up."]), [hang], tool_timeout=0.1)
print({way}["messages"][-1].text)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True, timeout=100) == "Gave up.\n"


def test_a_model_that_repeats_itself_is_warned_and_then_stopped(serve, run):
    provider = serve(lambda body: call("weather", city="Rome") if "tools" in body else "It is sunny.")
    state = run(create_agent(provider.model(), [weather]), "Weather?")
    warned = ["Warning" in request["messages"][-1]["content"] for request in provider.requests]
    assert warned.index(True) == 3
    assert len(results(state)) == 5
    assert (state["stop_reason"], state["messages"][-1].text) == (StopReason.LOOP, "It is sunny.")


def test_polling_whose_result_changes_goes_on(invoke):
    progress = count()

    def poll() -> int:
        """How far it is."""
        return next(progress)

    state = invoke(create_agent(ScriptedModel([call("poll")] * 12 + ["Ready."]), [poll]), "Wait")
    assert state["stop_reason"] is StopReason.DONE


@pytest.mark.parametrize(
    ("cap", "reason"), [({"max_steps": 2}, StopReason.MAX_STEPS), ({"max_total_tokens": 150}, StopReason.MAX_TOKENS)]
)
@pytest.mark.parametrize("obeys", [True, False])
def test_caps_end_in_an_answer(serve, run, store, cap, reason, obeys):
    cities = count()
    provider = serve(
        lambda body: "So far." if obeys and "tools" not in body else call("weather", city=f"{next(cities)}")
    )
    graph = create_agent(provider.model(), [weather], checkpointer=store, **cap)
    for _ in range(2):  # each turn has the whole allowance
        before = len(provider.requests)
        state = run(graph, "Weather everywhere?")
        assert state["stop_reason"] is reason
        assert state["messages"][-1].text == ("So far." if obeys else f"I had to stop before finishing ({reason}).")
        assert not state["messages"][-1].tool_calls
        assert 2 <= len(provider.requests) - before == state["usage"]["calls"] <= 4


@pytest.mark.parametrize("name", ["查询天气", "math.sqrt", "x" * 100])
def test_a_tool_may_have_any_name(serve, run, name):
    provider = serve([lambda body: call(body["tools"][0]["function"]["name"], city="北京"), "晴。"])
    state = run(create_agent(provider.model(), [StructuredTool.from_function(weather, name=name)]), "天气？")
    assert results(state) == [("success", "Sunny in 北京")]
    assert state["messages"][1].tool_calls[0]["name"] == state["messages"][2].name == name


def test_nul_and_lone_surrogates_pass_through_requests_and_storage(serve, run, store):
    odd = "a\0b\ud83dc"
    provider = serve([call("weather", city=odd), odd, "ok"])
    graph = create_agent(provider.model(), [weather], system_prompt=odd, checkpointer=store)
    run(graph, odd, thread=odd)
    assert run(graph, "Again", thread=odd)["stop_reason"] is StopReason.DONE
    assert store.messages(odd)[0].text == odd
    assert provider.requests[-1]["messages"][1]["content"] == "a\0b\ufffdc"


def test_usage_counts_the_calls_that_a_tool_makes(run):
    inner = create_agent(ScriptedModel(["A long inner answer."]))

    def consult(question: str) -> str:
        """Ask an expert."""
        return inner.invoke(question)["messages"][-1].text

    state = run(create_agent(ScriptedModel([call("consult", question="Why?"), "So."]), [consult]), "Go")
    assert state["usage"]["calls"] == 3


def test_a_return_direct_tool_ends_the_turn_with_its_result(invoke, store):
    @tool(return_direct=True)
    def lookup() -> str:
        """Look it up."""
        return "42"

    graph = create_agent(ScriptedModel([call("lookup"), "Welcome."]), [lookup], checkpointer=store)
    assert invoke(graph, "Go")["messages"][-1].text == "42"
    assert invoke(graph, "Thanks")["messages"][-1].text == "Welcome."


def test_a_tool_that_raises_is_logged_with_its_traceback_and_no_key(serve, run, caplog):
    keys = ["sk-" + "a" * 20, "plain" + "b" * 20]

    def fail() -> str:
        try:
            raise OSError(f"denied for {keys[0]}")
        except OSError as error:
            raise RuntimeError(f"gave up with {keys[1]}") from error

    model = ChatOpenAI(base_url=serve([call("fail"), "Sorry."]).base_url, api_key=keys[1], model="m")
    state = run(create_agent(model, [fail]), "Go")
    assert results(state) == [("error", "Error: RuntimeError: gave up with ***")]
    assert all(word in caplog.text for word in ("The tool fail", "Traceback", "in fail", "OSError: denied"))
    assert not any(key in caplog.text + repr(vars(caplog.records[-1])) for key in keys)
