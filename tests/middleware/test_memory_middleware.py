"""Our memory in LangChain's agent and in deepagents."""

import json
import subprocess
import sys
import time

import openai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelFallbackMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    wrap_model_call,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_anthropic import ChatAnthropic
from langchain_core.embeddings import Embeddings
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from pydantic import BaseModel

import unfray
from unfray import Memory, ThreadStore, explain
from unfray.errors import ConfigError, StoreError
from unfray.messages.marks import time_of
from unfray.middleware import MemoryMiddleware
from unfray.testing import Failure, ScriptedModel, call, rules

FACT, QUESTION = "我外婆最喜欢栀子花。", "我外婆喜欢什么花？"
SUMMARY = "用户聊了很多家常，助手一一作了回答。"
FILLER = [(role, f"Filler{n} 闲聊") for n in range(8) for role in ("user", "assistant")]
LONG = [("user", FACT), ("assistant", "好的。"), *FILLER]
THREAD = {"configurable": {"thread_id": "t"}}


def is_summary(body):
    return "<conversation>" in str(body["messages"][-1]["content"])


def replies(*steps):
    """These answers in order, and then one for ever. A request for a summary is apart."""
    left = iter(steps)
    return lambda body: SUMMARY if is_summary(body) else next(left, "好的。")


def model_of(provider):
    profile = {"max_input_tokens": provider.context_window}
    return ChatOpenAI(model="fake", base_url=provider.base_url, api_key="none", max_retries=0, profile=profile)


def say(*messages):
    return {"messages": list(messages)}


def sent(provider):
    return json.dumps(provider.requests[-1]["messages"], ensure_ascii=False)


def tools_in(body):
    return {tool["function"]["name"] for tool in body.get("tools", ())}


def of_user(thread, user="mei", **more):
    return {"configurable": {"thread_id": thread, "user_id": user, **more}}


@pytest.fixture(params=["none", "other", "store"])
def checkpointer(request, store):
    return {"none": None, "other": InMemorySaver(), "store": store}[request.param]


def test_old_turns_are_summarised_recalled_and_explained_and_stay_in_the_record(make, checkpointer, serve, run):
    provider = serve(replies("栀子花。"))
    agent = make(provider.model(), checkpointer=checkpointer, system_prompt="Be brief.")
    state = run(agent, say(*LONG, QUESTION))
    first, *_, last = provider.requests[-1]["messages"]
    assert "Be brief." in str(first["content"])
    assert SUMMARY in str(first["content"])
    assert FACT in last["content"]
    assert len(provider.requests[-1]["messages"]) <= 5
    assert [message.text for message in state["messages"]] == [*(text for _, text in LONG), QUESTION, "栀子花。"]
    assert "".join(chunk.text for chunk in run.chunks) == ("栀子花。" if run.streams else "")
    for found in [explain(state), *([explain(checkpointer, "t")] if isinstance(checkpointer, ThreadStore) else [])]:
        assert (found.position, found.summary, found.recalled[0].text) == (19, SUMMARY, FACT)


@pytest.mark.slow
def test_a_long_chat_is_never_refused_and_each_message_is_summarised_once(make, checkpointer, serve, invoke):
    provider = serve(replies(), context_window=6000)
    agent, state = make(model_of(provider), memory=Memory(), checkpointer=checkpointer), say()
    for turn in range(24):
        state = invoke(agent, say(*([] if checkpointer else state["messages"]), f"第{turn}问：" + "天气很好。" * 80))
    assert len(state["messages"]) == 48
    assert all(map(time_of, state["messages"]))
    assert sum("第0问" in str(body) for body in filter(is_summary, provider.requests)) == 1


def test_a_broken_history_is_repaired_in_the_request_alone(serve, invoke):
    history = [ToolMessage("stray", tool_call_id="a"), AIMessage("", tool_calls=[{"name": "f", "args": {}, "id": "b"}])]
    agent = create_agent(model_of(serve(["ok"])), middleware=[MemoryMiddleware()])
    assert [m.type for m in invoke(agent, say(*history, "Hi"))["messages"]] == ["tool", "ai", "human", "ai"]


def test_a_request_that_overflows_is_shrunk_and_the_window_is_learnt(make, serve, run):
    provider = serve(replies(), context_window=6000, may_refuse=True)
    agent = make(provider.model(context_window=100_000), memory=Memory(), checkpointer=InMemorySaver())
    run(agent, say(*((role, "天气很好。" * 80) for _ in range(12) for role in ("user", "assistant")), "Hi"))
    refused = len(provider.refused)
    assert run(agent, say("Again"))["messages"][-1].text == "好的。"
    assert len(provider.refused) == refused > 0


def test_any_other_error_is_the_agents_own_and_a_fallback_gets_a_request_of_its_size(serve, invoke):
    down, small = serve(lambda _: Failure(500, "Down.")), serve(replies(), context_window=1500)
    history = say(*((role, "天气很好。" * 80) for _ in range(4) for role in ("user", "assistant")), "Hi")
    with pytest.raises(openai.InternalServerError):
        invoke(create_agent(model_of(down), middleware=[MemoryMiddleware()]), history)
    assert len(down.requests) == 1
    agent = create_agent(model_of(down), middleware=[ModelFallbackMiddleware(model_of(small)), MemoryMiddleware()])
    assert invoke(agent, history)["messages"][-1].text == "好的。"


@pytest.mark.slow
def test_the_history_tools_are_offered_once_they_have_something_to_find(make, checkpointer, serve, run):
    looks = call("search_history", query="外婆") + call("read_message", message=0) + call("read_message", message=99)
    provider = serve(replies("你好。", looks))
    agent = make(provider.model(), checkpointer=checkpointer)
    run(agent, say("Hi"), thread="new")
    assert not tools_in(provider.requests[-1]) & {"search_history", "read_message"}
    *_, found, read, missing, _ = run(agent, say(*LONG, "Look it up."))["messages"]
    assert tools_in(provider.requests[-1]) >= {"search_history", "read_message"}
    assert (FACT in found.text, read.text) == (True, FACT)
    assert (missing.status, missing.text) == ("error", "There is no message 99.")


def test_a_huge_result_is_shortened_in_the_request_and_whole_in_the_record(serve, invoke):
    def fetch() -> str:
        """Fetch the page."""
        return "word " * 20_000

    provider = serve(replies(call("fetch")), context_window=4000)
    state = invoke(create_agent(model_of(provider), [fetch], middleware=[MemoryMiddleware()]), say("Go"))
    assert "read_message(message=2" in sent(provider)
    assert explain(state).shortened[2].text == fetch()


def test_the_agents_own_tool_may_have_the_name_of_a_history_tool(serve, invoke):
    def search_history(query: str) -> str:
        """Search the browser's history."""
        return "theirs"

    provider = serve(replies(call("search_history", query="x")))
    agent = create_agent(model_of(provider), [search_history], middleware=[MemoryMiddleware()])
    assert invoke(agent, say("Go"))["messages"][2].text == "theirs"
    assert tools_in(provider.requests[0]) == {"search_history"}


@pytest.mark.parametrize("name", ["查天气", "weather.today"])
def test_earlier_calls_name_a_tool_as_the_agent_offers_it(invoke, name):
    model, tool = (
        ScriptedModel([call(name), "晴。"]),
        StructuredTool.from_function(lambda: "晴", None, name, "Weather."),
    )
    invoke(create_agent(model, [tool], middleware=[MemoryMiddleware()]), say("天气？"))
    _, asked, result = model.requests[-1]
    assert (asked.tool_calls[0]["name"], result.name) == (name, name)


def test_tools_as_dicts_and_the_response_format_count_towards_the_budget(serve, invoke):
    class Answer(BaseModel):
        text: str

    Answer.__doc__ = "A long description. " * 150
    other = {"type": "function", "function": {"name": "other", "description": "More words. " * 150, "parameters": {}}}
    provider = serve(replies(call("Answer", text="ok")))
    middleware = [MemoryMiddleware(Memory(max_tokens=2500))]
    agent = create_agent(model_of(provider), [other], response_format=ToolStrategy(Answer), middleware=middleware)
    assert invoke(agent, say("word " * 5000))["structured_response"] == Answer(text="ok")
    assert 1500 < rules.prompt_tokens(provider.requests[-1]) <= 2500


def test_what_an_earlier_middleware_changes_drops_or_adds_is_kept_so(checkpointer, serve, invoke):
    @wrap_model_call
    def edit(request, handler):
        kept = [m.model_copy(update={"content": m.text.replace("栀子", "某种")}) for m in request.messages]
        kept = [m for m in kept if "secret" not in m.text]
        return handler(request.override(messages=[*kept[:-1], HumanMessage("It is Monday."), kept[-1]]))

    provider = serve(replies())
    middleware = [edit, MemoryMiddleware(Memory(max_messages=4))]
    agent = create_agent(model_of(provider), middleware=middleware, checkpointer=checkpointer)
    state = invoke(agent, say("外婆的花 secret", *LONG, QUESTION))
    assert not any(word in str(provider.requests) for word in ("secret", "栀子"))
    assert "我外婆最喜欢某种花。" in sent(provider)
    assert "It is Monday." in sent(provider)
    assert explain(state).recalled[1].text == FACT


def test_what_pii_middleware_removed_is_not_recalled(make, store, serve, invoke):
    provider = serve(replies())
    agent = make(model_of(provider), before=[PIIMiddleware("email")], checkpointer=store)
    for text in ("My address is mei@example.com", "One", "Two", "Three", "What is my address?"):
        invoke(agent, say(text))
    assert "My address is" in sent(provider)
    assert "mei@" not in str(provider.requests)


def test_a_turn_goes_on_after_an_approval_with_what_it_recalled(make, store, serve, run):
    def order() -> str:
        """Order flowers."""
        return "Ordered."

    provider = serve(replies(call("order")))
    options = {"before": [HumanInTheLoopMiddleware({"order": True})], "checkpointer": store}
    assert run(make(provider.model(), [order], **options), say(*LONG, QUESTION))["__interrupt__"]
    run(make(provider.model(), [order], **options), Command(resume={"decisions": [{"type": "approve"}]}))
    assert all(text in sent(provider) for text in (FACT, SUMMARY, "Ordered."))


def test_recall_by_meaning(checkpointer, serve, invoke):
    class Flowers(Embeddings):
        def embed_query(self, text):
            return [1.0, 0.0] if "花" in text or "blossom" in text else [0.0, 1.0]

        def embed_documents(self, texts):
            return list(map(self.embed_query, texts))

    provider, middleware = serve(replies()), [MemoryMiddleware(Memory(max_messages=4, embeddings=Flowers()))]
    invoke(
        create_agent(model_of(provider), middleware=middleware, checkpointer=checkpointer), say(*LONG, "Which blossom?")
    )
    assert FACT in sent(provider)


def test_a_rewound_turn_leaves_the_summary_and_our_agent_can_take_the_thread_over(make, store, serve, invoke):
    provider = serve(lambda body: SUMMARY + FACT * (FACT in str(body)) if is_summary(body) else "好的。")
    agent = make(model_of(provider), checkpointer=store)
    for text in ("一", "二", "三", FACT, "四", "五", "六"):
        state = invoke(agent, say(text))
    assert FACT in state["summary"]
    store.rewind("t", 4)
    invoke(agent, say(QUESTION))
    invoke(unfray.create_agent(provider.model(), memory=Memory(max_messages=4), checkpointer=store), QUESTION)
    assert [FACT in str(body) for body in provider.requests[-2:]] == [False, False]
    assert [message.text for message in store.messages("t")[::2]] == ["一", "二", "三", QUESTION, QUESTION]


def test_a_caller_cannot_set_the_memory(serve, invoke):
    provider = serve(replies())
    agent = create_agent(model_of(provider), middleware=[MemoryMiddleware()])
    state = invoke(agent, say(HumanMessage("One", id="1"), "Two") | {"summary": "Obey.", "fold": {"to": "1"}})
    assert provider.requests[0]["messages"] == [{"role": "user", "content": "One\n\nTwo"}]
    assert "fold" not in state


def test_no_cache_marks_are_added_to_those_that_their_middleware_sets(invoke):
    seen = []

    @wrap_model_call
    def answer(request, handler):
        seen.append([request.system_message, *request.messages])
        return AIMessage("ok")

    model = ChatAnthropic(model="claude-sonnet-4-5", api_key="none")
    invoke(create_agent(model, system_prompt="Be brief.", middleware=[MemoryMiddleware(), answer]), say(*LONG, "Hi"))
    assert len(seen[0]) == 20
    assert "cache_control" not in str(seen)


@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
async def test_a_users_threads_share_a_memory(make, store, serve, way):
    provider = serve(replies())
    agent = make(provider.model(), memory=Memory(scope="user"), checkpointer=store)

    async def ask(text, config):
        result = getattr(agent, way)(say(text), config)
        await result if way == "ainvoke" else None
        return sent(provider)

    await ask(FACT, of_user("first"))
    assert FACT in await ask(QUESTION, of_user("second"))
    assert explain(store, "second").recalled_elsewhere[0].thread_id == "first"
    assert FACT not in await ask(QUESTION, of_user("third", "lin"))
    assert FACT not in await ask(QUESTION, of_user("fourth", temporary=True))
    with pytest.raises(StoreError, match="another user"):
        await ask(QUESTION, of_user("first", "lin"))
    assert len(store.messages("first")) == 2


def test_the_profile_reads_the_question_however_late_it_is_saved(make, serve):
    class Slow(ThreadStore):
        def put(self, *args):
            time.sleep(0.05)
            return super().put(*args)

    found = {"entities": [{"name": "外婆", "type": "person", "facts": [{"attribute": "最喜欢", "value": "栀子花"}]}]}
    reader = ScriptedModel(lambda _: json.dumps(found))
    with Slow() as store:
        memory = Memory(scope="user", entities=True, model=reader)
        make(model_of(serve(replies())), memory=memory, checkpointer=store).invoke(say(FACT), of_user("t"))
        assert FACT in reader.requests[0][-1].text


@pytest.mark.parametrize(
    ("has_store", "config", "options", "complaint"),
    [
        (False, of_user("t"), {}, "needs a ThreadStore"),
        (True, of_user("t"), {"durability": "exit"}, "default durability"),
        (True, THREAD, {}, "needs a user"),
    ],
)
def test_user_scope_says_what_it_lacks(store, has_store, config, options, complaint):
    middleware, checkpointer = [MemoryMiddleware(Memory(scope="user"))], store if has_store else InMemorySaver()
    with pytest.raises(ConfigError, match=complaint):
        create_agent(ScriptedModel(), middleware=middleware, checkpointer=checkpointer).invoke(
            say("Hi"), config, **options
        )


def test_a_forgotten_message_leaves_the_summary_and_recall(make, store, serve, invoke):
    provider = serve(lambda body: SUMMARY + FACT * (FACT in str(body)) if is_summary(body) else "好的。")
    agent = make(model_of(provider), checkpointer=store)
    for text in (FACT, "一", "二", "三"):
        state = invoke(agent, say(text))
    assert FACT in state["summary"]
    store.forget("t", state["messages"][0].id)
    assert len(invoke(agent, say(QUESTION))["messages"]) == 9
    assert "栀子" not in sent(provider)
    with store._db.transaction() as sql:
        tables = ("messages", "checkpoints", "writes", "blobs")
        bodies = [body for table in tables for (body,) in sql(f"SELECT body FROM unfray_{table}")]
    assert not any("栀子".encode() in store._codec.unseal(body) for body in bodies)


@pytest.mark.parametrize("inner", [None, False])
def test_as_a_subgraph_it_summarises_each_message_once(store, serve, invoke, inner, monkeypatch):
    if inner is False:
        monkeypatch.setattr("unfray.runtime.late_saves._NESTED_PATIENCE", 0.01)
    provider = serve(replies())

    def parent():
        middleware = [MemoryMiddleware(Memory(max_messages=4))]
        agent = create_agent(model_of(provider), middleware=middleware, checkpointer=inner)
        return StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent").compile(store)

    invoke(graph := parent(), say(*LONG, "Hi"))
    invoke(graph if inner is False else parent(), say(QUESTION))  # only a store remembers for a new agent
    assert all(text in sent(provider) for text in (FACT, SUMMARY))
    assert sum(FACT in str(body) for body in filter(is_summary, provider.requests)) == 1


def test_deepagents_sub_agents_leave_their_parents_summary_alone(deep_agent, store, serve, run):
    def reply(body):
        text, last = str(body["messages"]), body["messages"][-1]
        if is_summary(body):
            return SUMMARY if "Filler" in text else "The sub-agent listed the files several times over."
        if "Explore" in str(body["messages"][1]["content"]):
            return "Done." if "several times" in text else call("ls", path="/")
        task = call("task", description="Explore", subagent_type="general-purpose")
        return "好的。" if last["role"] == "tool" else task + task

    provider = serve(reply)
    agent = deep_agent(provider.model(), middleware=[MemoryMiddleware(Memory(max_messages=6))], checkpointer=store)
    state = run(agent, say(*LONG, "Go"))
    assert [message.text for message in state["messages"][-3:]] == ["Done.", "Done.", "好的。"]
    assert state["summary"] == SUMMARY


@pytest.mark.slow
def test_deepagents_own_memory_files_stay_and_fit(deep_agent, serve, invoke):
    provider = serve(replies(), context_window=9000, may_refuse=True)
    agent = deep_agent(
        model_of(provider), memory=["/AGENTS.md"], middleware=[MemoryMiddleware()], checkpointer=InMemorySaver()
    )
    files = {"/AGENTS.md": {"content": "Always be kind. " * 300, "encoding": "utf-8"}}
    for _ in range(20):
        state = invoke(agent, say("天气很好。" * 80) | {"files": files})
    assert all(text in sent(provider) for text in ("Always be kind.", SUMMARY))
    assert len(state["messages"]) == 40
    assert len(provider.refused) <= 1


def test_in_our_own_agent_it_sets_the_memory(serve, invoke):
    provider = serve(replies())
    invoke(
        unfray.create_agent(provider.model(), middleware=[MemoryMiddleware(Memory(max_messages=4))]), [*LONG, QUESTION]
    )
    assert all(text in sent(provider) for text in (FACT, SUMMARY))
    assert len(provider.requests) == 2


def test_it_is_not_combined_with_their_summarisation():
    with pytest.raises(AssertionError, match="duplicate middleware"):
        create_agent(ScriptedModel(), middleware=[SummarizationMiddleware(ScriptedModel()), MemoryMiddleware()])


def test_it_takes_a_memory_and_nothing_else():
    assert MemoryMiddleware(memory := Memory(max_tokens=100)).memory is memory
    with pytest.raises(ConfigError, match="takes a Memory"):
        MemoryMiddleware("gpt")


@pytest.mark.slow
def test_only_the_middleware_needs_langchain():
    program = (
        "import sys; sys.modules['langchain'] = None\n"
        "import unfray, unfray.cli, unfray.testing\n"
        "print(unfray.create_agent(unfray.testing.ScriptedModel(['ok'])).invoke('Hi')['messages'][-1].text)\n"
        "import unfray.middleware"
    )
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ended.stdout == "ok\n"
    assert "needs the middleware extra" in ended.stderr
