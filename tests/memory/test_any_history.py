"""For any history, however broken, and any budget: the request is legal and fits, and the record is unchanged."""

import copy
import itertools
import random
import re

import pytest
from langchain_core.messages import AIMessage, ChatMessage, FunctionMessage, HumanMessage, SystemMessage, ToolMessage

from unfray import Memory, create_agent
from unfray.messages import to_dict

IDS = ["a", "b", "call_0", "", None, "x" * 60, "有空 格"]
NAMES = ["lookup", "查询天气", "math.sqrt", ""]
FILLERS = ["plain words ", "汉字很多", '{"k": [1, 2.5]} ', "\0", "\ud83d", "😀", "\n\n", "<think>", "a1B2+/"]
IMAGE = {"type": "image", "base64": "iVBORw0KGgo=", "mime_type": "image/png"}


def history(chance, longest):
    marks = itertools.count()

    def text():
        said = f"MARK{next(marks)}." + chance.choice(FILLERS) * int(longest ** chance.random())
        return chance.choice([said] * 6 + ["", " "])

    def content():
        return chance.choice([text, text, text, lambda: [text(), {"type": "text", "text": text()}, IMAGE], list])()

    def foreign():
        odd = [{"type": "refusal", "refusal": text()}, {"no": "type"}]
        return [chance.choice([*odd, {"type": "output_text", "text": text()}, {"type": "image", "base64": "é"}])]

    def calls(args):
        return [
            {"name": chance.choice(NAMES), "id": chance.choice(IDS), "args": args()} for _ in range(chance.randrange(3))
        ]

    kinds = [
        lambda: HumanMessage(content(), name=chance.choice([None, "Stock Trader"])),
        lambda: HumanMessage(text()),
        lambda: HumanMessage([{"type": "tool_result", "content": text()}]),
        lambda: chance.choice([HumanMessage, AIMessage, SystemMessage])(foreign()),
        lambda: AIMessage(content()),
        lambda: AIMessage(
            text(), tool_calls=calls(lambda: {"q": text()}), invalid_tool_calls=calls(lambda: "{" + text())
        ),
        lambda: AIMessage(text(), additional_kwargs={"function_call": {"name": "old", "arguments": "{}"}}),
        lambda: ToolMessage(content(), tool_call_id=chance.choice(IDS) or ""),
        lambda: ToolMessage(text(), tool_call_id=chance.choice(IDS) or ""),
        lambda: SystemMessage(text()),
        lambda: FunctionMessage(text(), name="old"),
        lambda: ChatMessage(text(), role=chance.choice(["user", "assistant", "narrator"])),
    ]
    return [chance.choice(kinds)() for _ in range(chance.randrange(1, 16))]


def lookup(q: str) -> str:
    """Look it up."""
    return q


def marks_in(value):
    return set(re.findall(r"MARK\d+\.", str(value)))


def recorded(message):
    return {name: value for name, value in to_dict(message).items() if name not in ("id", "response_metadata")}


@pytest.mark.parametrize("seed", range(4))
def test_with_room_for_all_no_text_is_dropped(serve, seed):
    chance, provider = random.Random(seed), serve(lambda _: "ok", context_window=100_000)
    graph = create_agent(provider.model(tool_calling=["native", "prompt"][seed % 2]), [lookup])
    for _ in range(40):
        messages = history(chance, longest=20)
        before = copy.deepcopy(messages)
        state = graph.invoke({"messages": messages})
        assert marks_in(provider.requests[-1]) == marks_in(list(map(to_dict, messages)))
        assert messages == before
        assert list(map(recorded, state["messages"][:-1])) == list(map(recorded, before))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_under_any_budget_the_request_is_legal_and_fits(serve, store, invoke, seed):
    """The estimate always fits. The provider counts these odd texts its own way, and may ask for less once."""
    chance, provider = random.Random(seed), serve(lambda _: "ok", may_refuse=True)
    for case in range(12):
        provider.context_window = window = int(300 * 20 ** chance.random())
        memory = Memory(max_messages=chance.choice([None, 1, 5]), summary=chance.random() < 0.7)
        graph = create_agent(provider.model(), [lookup], memory=memory, checkpointer=chance.choice([None, store]))
        messages = history(chance, longest=2000)
        reply = invoke(graph, {"messages": messages}, f"t{case}")["messages"][-1]
        assert reply.response_metadata["request"]["estimate"] <= window - window // 8
        if graph.checkpointer:
            assert list(map(recorded, store.messages(f"t{case}")[:-1])) == list(map(recorded, messages))
    assert all("maximum context length" in reason for reason in provider.refused)
    assert len(provider.refused) <= 3
