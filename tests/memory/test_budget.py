import json
import random
import re
from itertools import count, pairwise

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver

from unfray import Memory, StopReason, create_agent, explain
from unfray.memory.pieces import MOST_PIECES
from unfray.messages import user
from unfray.testing import Failure, Reply, ScriptedModel, call
from unfray.testing.rules import count_tokens, prompt_tokens


def is_summary(body):
    return bool(re.search("running summary|持续更新的摘要", body["messages"][0]["content"][:60]))


def answers(provider):
    return [body for body in provider.requests if not is_summary(body)]


def turns(number, words=40):
    return [(role, f"{role}{n}. " + "word " * words) for n in range(number) for role in ("user", "assistant")]


@pytest.mark.parametrize(
    "memory", [*(Memory(n, summary=False) for n in (40, 100, 160, 220)), *(Memory(max_messages=n) for n in range(1, 7))]
)
def test_a_call_and_its_results_stay_or_go_together(serve, memory):
    calls = [{"name": "f", "args": {}, "id": name} for name in ("c1", "c2")]
    results = [ToolMessage("result " * 20, tool_call_id=name) for name in ("c1", "c2")]
    provider = serve(lambda _: "ok")
    given = [("system", "Be brief."), "First", AIMessage("", tool_calls=calls), *results, ("ai", "Done."), "Second"]
    create_agent(provider.model(), memory=memory).invoke(given)
    sent = provider.requests[-1]["messages"]
    assert sum(message["role"] == "tool" for message in sent) in (0, 2)
    assert "No result was recorded" not in str(sent)
    assert sent[0]["content"].startswith("Be brief.")
    assert sent[-1]["content"].endswith("Second")


def test_the_last_n_window_holds_no_more_than_n(serve, invoke, store):
    provider = serve(lambda _: "ok")
    graph = create_agent(
        provider.model(), memory=Memory(max_messages=5, summary=False, recall=False), checkpointer=store
    )
    for turn in range(8):
        state = invoke(graph, f"Turn {turn}")
    assert [message["content"] for message in provider.requests[-1]["messages"]] == [
        "Turn 5",
        "ok",
        "Turn 6",
        "ok",
        "Turn 7",
    ]
    assert (len(provider.requests), len(state["messages"]), len(store.messages("t"))) == (8, 6, 16)


@pytest.mark.parametrize("saver", ["none", "other", "store"])
@pytest.mark.slow
def test_the_question_outlasts_a_hundred_tool_rounds(serve, invoke, store, saver):
    rounds = count()

    def step(n: int) -> str:
        """Take a step."""
        return f"Step {n} is done. " + "detail " * 30

    def answer(body):
        if is_summary(body):
            return f"Done up to step {re.findall('Step ([0-9]+) is', str(body))[-1]}."
        return call("step", n=n) if (n := next(rounds)) < 100 else "Finished."

    provider = serve(answer, context_window=2000)
    checkpointer = {"none": None, "other": InMemorySaver(), "store": store}[saver]
    state = invoke(create_agent(provider.model(), [step], max_steps=200, checkpointer=checkpointer), "Take 100 steps.")
    assert state["stop_reason"] is StopReason.DONE
    assert all("Take 100 steps." in str(body["messages"]) for body in answers(provider))
    assert re.search("Done up to step [89]", provider.requests[-1]["messages"][0]["content"])
    assert len(state["messages"]) + state.get("messages_offset", 0) == 202
    assert (len(state["messages"]) < 50) == (saver == "store")


def lines(size):
    return "".join(f"line {n:06}\n" for n in range(size // 12))


@pytest.mark.parametrize(
    "outputs", [[lines(200_000)], [lines(3000)] * 10, ["x" * 100_000]], ids=["200 kB", "ten results", "one line"]
)
def test_long_results_are_cut_with_a_mark_and_can_be_paged_through(serve, run, store, outputs):
    def dump(n: int) -> str:
        """Dump."""
        return outputs[n]

    def page(body):
        where = re.search(r"read_message\(message=(\d+), start=(\d+)\)", body["messages"][-1]["content"])
        asked.append(int(where[2]))
        return call("read_message", message=int(where[1]), start=int(where[2]))

    asked = []
    provider = serve([sum((call("dump", n=n) for n in range(len(outputs))), Reply()), page, "ok"], context_window=4096)
    run(create_agent(provider.model(), [dump], memory=Memory(summary=False), checkpointer=store), "Dump")
    assert [tool["function"]["name"] for tool in provider.requests[0]["tools"]] == ["dump"]
    assert provider.requests[-1]["messages"][-1]["content"][:100] == outputs[0][asked[0] :][:100]
    assert [message.text for message in store.messages("t")[2:-3]] == outputs


def test_a_pasted_message_larger_than_the_window_keeps_both_ends(serve, invoke, store):
    provider = serve(lambda _: "ok", context_window=2000)
    graph = create_agent(provider.model(), checkpointer=store)
    invoke(graph, pasted := f"Read this: {lines(50_000)} What is the last line?")
    sent = provider.requests[-1]["messages"][-1]["content"]
    assert (sent[:10], sent[-10:], "characters cut" in sent) == (pasted[:10], pasted[-10:], True)
    assert list(explain(store, "t").shortened) == [0]
    assert invoke(graph, "Thanks")["stop_reason"] is StopReason.DONE
    assert store.messages("t")[0].text == pasted


@pytest.mark.parametrize("price", [0.6, 1, 2])
def test_chinese_is_counted_by_script_and_corrected_from_usage(serve, invoke, store, price):
    def tokens(text):
        wide = sum(not sign.isascii() for sign in text)
        return count_tokens(text) + int((price - 1) * wide)

    provider = serve(lambda _: "好的。", context_window=4096, count_tokens=tokens)
    graph = create_agent(provider.model(), checkpointer=store)
    for size in (200, 400, 12_000):
        invoke(graph, "今天的天气很不错，我们去公园散步吧。" * (size // 18))
    account = explain(store, "t")
    assert 2500 < account.reported <= account.estimate <= 1.15 * account.reported


def test_an_image_costs_what_an_image_costs(serve, invoke):
    provider = serve(["A cat."], context_window=4096)
    state = invoke(create_agent(provider.model()), user("What?", images=b"\x89PNG" + random.randbytes(400_000)))
    assert len(json.dumps(provider.requests[0])) > 500_000
    assert explain(state).estimate < 1500


@pytest.mark.parametrize(
    "mishap",
    [
        Failure(400),
        Reply(""),
        *(Reply("Half a sum", finish=why) for why in ("length", "sensitive", "odd")),
        "I can't help.",
    ],
)
def test_a_failed_summary_leaves_the_old_one_and_is_tried_again(serve, run, store, mishap):
    summaries = ["The first summary."]
    provider = serve(lambda body: summaries[-1] if is_summary(body) else "ok", context_window=1200)
    graph = create_agent(provider.model(), memory=Memory(recall=False), checkpointer=store)
    assert run(graph, [*turns(12), "Go on"])["summary"] == "The first summary."
    summaries.append(mishap)
    state = run(graph, [*turns(24)[24:], "Go on"])
    assert (state["summary"], state["stop_reason"]) == ("The first summary.", StopReason.DONE)
    summaries.append("The second summary.")
    provider.requests.clear()
    assert run(graph, "Go on")["summary"] == "The second summary."
    assert "The first summary." in str(provider.requests[0]) and "user12." in str(provider.requests[:-1])
    assert run.shown == ("ok" if run.streams else "")
    assert [message["role"] for message in provider.requests[-1]["messages"]].count("system") == 1


def test_every_message_of_a_huge_import_reaches_the_summariser_in_pieces_that_fit(serve, invoke, store):
    provider = serve(lambda _: "rambling " * 1000 if is_summary(_) else "ok", context_window=2000)
    store.append("t", said := [*turns(100), ("user", lines(12_000)), ("assistant", "Read.")])
    state = invoke(create_agent(provider.model(), checkpointer=store), "Go on")
    seen = "".join(message["content"] for body in provider.requests for message in body["messages"])
    assert all(text[:14] in seen for _, text in said)
    assert seen.count("line 0") >= 995
    assert count_tokens(state["summary"]) < 400
    assert state["usage"]["calls"] == len(provider.requests) > 10


@pytest.mark.slow
def test_a_long_fold_keeps_its_progress_and_caps_a_turns_calls(serve, invoke, store):
    def answer(body):
        if not is_summary(body):
            return "ok"
        calls.append(body["messages"][-1]["content"])
        return Failure(429) if len(calls) in (9, 10) else f"Read to {re.findall('[0-9]{6}', calls[-1])[-1]}."

    calls, counts = [], []
    store.append("t", [("user", lines(144_000)), ("assistant", "Read."), *turns(20)])
    model = serve(answer, context_window=2000, may_refuse=True).model()
    for turn in range(6):
        state = invoke(create_agent(model, checkpointer=store), f"Turn {turn}")
        counts.append(len(calls) - sum(counts))
    assert counts[:2] == [10, MOST_PIECES] and counts[-1] == 0 and state["messages_offset"]
    read = "".join(re.search("(?s)<conversation>\n(.*)\n</conversation>", text)[1] for text in calls[:8] + calls[10:])
    assert read.startswith(f"User: {lines(144_000)}\n")


def test_a_caller_with_no_checkpointer_goes_on_where_the_last_fold_stopped(serve):
    provider = serve(lambda _: "ok", context_window=2000)
    graph, said = create_agent(provider.model()), [("user", lines(72_000)), ("assistant", "Read."), *turns(20)]
    for _ in range(3):
        graph.invoke([*said, "Go on"])
    read = "".join(str(body) for body in provider.requests if is_summary(body))
    assert (read.count("line 000000"), read.count("line 005999")) == (1, 1)


def test_turns_that_the_summariser_always_declines_do_not_stop_the_fold(serve, invoke, store):
    def answer(body):
        return "Sorry, I cannot." if is_summary(body) and "user0." in str(body) else "ok"

    store.append("t", turns(40))
    graph = create_agent(serve(answer, context_window=1200).model(), checkpointer=store)
    summaries = [invoke(graph, f"Turn {turn}")["summary"] for turn in range(3)]
    assert summaries == ["", "", "ok"]


def test_a_long_reading_for_entities_keeps_its_progress(serve, invoke, store):
    def answer(body):
        if "entities" not in body["messages"][0]["content"]:
            return "ok"
        calls.append(body["messages"][1]["content"])
        return Failure(402) if len(calls) == 3 else '{"entities": []}'

    calls = []
    graph = create_agent(serve(answer).model(), memory=Memory(entities=True), checkpointer=store)
    invoke(graph, lines(24_000))
    invoke(graph, "Go on")
    assert calls[3][:100] == calls[2][:100] and "Go on" in calls[-1]
    assert sum("line 000000" in text for text in calls) == 1


@pytest.mark.parametrize(
    "unit", ["lorem ipsum dolor sit amet ", "information management ", '{"id": 1, "ok": true}, ', "长文本。", "Привет "]
)
def test_a_huge_result_in_the_first_turn_fits_at_the_first_try(serve, invoke, unit):
    def dump() -> str:
        """Dump."""
        return unit * (200_000 // len(unit.encode()))

    assert invoke(create_agent(serve([call("dump"), "ok"]).model(), [dump]), "Dump")["stop_reason"] is StopReason.DONE


def test_a_chinese_conversation_gets_a_chinese_summary_from_the_model_chosen_for_it():
    scribe, model = ScriptedModel(["用户住在杭州。"]), ScriptedModel(["好"])
    said = [("user", "我住在杭州"), ("assistant", "记住了"), ("user", "谢谢")]
    create_agent(model, memory=Memory(max_messages=1, model=scribe)).invoke(said)
    assert "请用中文" in scribe.requests[0][-1].text
    assert model.requests[0][0].text == "此前对话的摘要：\n用户住在杭州。"


def test_a_caller_who_passes_the_growing_history_pays_for_each_summary_once(serve):
    provider, said = serve(lambda _: "ok"), []
    graph = create_agent(provider.model(), memory=Memory(max_messages=6))
    for turn in range(20):
        said.append(("user", f"Question {turn}."))
        said.append(("assistant", graph.invoke({"messages": said})["messages"][-1].text))
    read = re.findall(r"Question \d+\.", str([body for body in provider.requests if is_summary(body)]))
    assert len(read) == len(set(read)) > 15


@pytest.mark.slow
def test_most_requests_begin_as_the_one_before_did(serve, invoke, store):
    provider = serve(lambda _: "word " * 40, context_window=2000)
    graph = create_agent(provider.model(), checkpointer=store)
    for turn in range(40):
        invoke(graph, f"Topic{turn} " + "word " * 20)
    sent = [body["messages"] for body in answers(provider)]
    assert sum(after[: len(before) - 1] == before[:-1] for before, after in pairwise(sent)) > 28
    assert max(map(prompt_tokens, provider.requests)) <= 1750


def test_a_summary_never_reaches_another_thread_that_opens_like_a_stretch_of_its_own(invoke, store):
    scribe = ScriptedModel(lambda sent: "Card 4111." if "4111" in sent[-1].text else "Nothing.")
    graph = create_agent(ScriptedModel(lambda _: "ok"), memory=Memory(max_messages=2, model=scribe), checkpointer=store)
    for text in ("My card is 4111", "hi", "bye"):
        invoke(graph, text, "alice")
    invoke(graph, "hi", "bob")
    assert invoke(graph, "bye", "bob")["summary"] == "Nothing."
