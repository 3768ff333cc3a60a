"""Plain tokens take a short way to their reader when no handler listens. Nobody may notice a difference."""

import asyncio
import functools
import threading
from contextlib import aclosing, suppress

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel

from unfray import ModelError, create_agent
from unfray.models.relay import Relay
from unfray.testing import Raw, Reply, call

WORDS = ["One", " two", " 三", " four"]
STOP = {"choices": [{"delta": {}, "finish_reason": "stop"}]}
USAGE = {"prompt_tokens": 5, "completion_tokens": 4, "total_tokens": 9}


def events(*tokens, field="content"):
    return [{"choices": [{"delta": {field: token}}]} for token in ("", *tokens)]


class Listener(BaseCallbackHandler):
    def __init__(self):
        self.tokens, self.errors = [], []

    def on_llm_new_token(self, token, **_):
        self.tokens += [token] if token else []

    def on_chain_error(self, error, *, parent_run_id=None, **_):
        self.errors += [] if parent_run_id else [type(error)]


@pytest.fixture
def pushed(monkeypatch):
    chunks, push = [], Relay.push
    monkeypatch.setattr(Relay, "push", lambda self, chunk: (chunks.append(chunk), push(self, chunk)))
    return chunks


@pytest.fixture(params=["stream", "astream"])
def read(request):
    """Gives each streamed message to a function."""

    async def waiting(graph, take):
        async for chunk, _ in graph.astream("Hi", {"configurable": {"thread_id": "t"}}, stream_mode="messages"):
            take(chunk)

    def blocking(graph, take):
        for chunk, _ in graph.stream("Hi", {"configurable": {"thread_id": "t"}}, stream_mode="messages"):
            take(chunk)

    return blocking if request.param == "stream" else lambda *args: asyncio.run(waiting(*args))


REPLIES = {
    "plain": Raw(events=[*events(*WORDS), STOP, {"choices": [], "usage": USAGE}]),
    "reasoning": Raw(events=[*events("Hm", "m.", field="reasoning"), *events(*WORDS), STOP]),
    "tags": Raw(events=[*events("<thi", "nk>Hm", "</think>", *WORDS), STOP]),
    "half a pair": Raw(events=[*events("Hi ", "\ud83d", "\ude00", "!"), STOP]),
    "with more": Raw(events=[*events("A"), events("B")[1] | {"usage": USAGE}, *events("C"), STOP]),
    "server's fault": Raw(events=[*events(*WORDS), {"choices": [{"delta": {}, "finish_reason": "error"}]}]),
    "error": Raw(events=[*events(*WORDS), events("!")[1] | {"error": {"message": "Overloaded"}}]),
    "broken": Raw(events=events(*WORDS), broken=True),
}


@pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)
def test_both_ways_show_and_store_the_same(serve, store, read, pushed, reply):
    def outcome(callbacks):
        chunks, graph = [], create_agent(serve([reply]).model(), checkpointer=store)
        with suppress(ModelError):
            read(graph.with_config(callbacks=callbacks), chunks.append)
        stored = store.messages("t")[-1]
        store.delete_thread("t")
        assert {chunk.id for chunk in chunks} == {stored.id}
        for mark in ("latency", "timestamp", "request"):
            stored.response_metadata.pop(mark, None)
        return [message.model_dump(exclude={"id"}) for message in (*chunks, stored)]

    observed = outcome([Listener()])
    assert not pushed
    assert outcome([]) == observed
    assert pushed


@pytest.mark.parametrize("place", ["graph", "model"])
def test_a_handler_gets_every_token(serve, read, place):
    listener, provider = Listener(), serve([REPLIES["plain"]])
    graph = create_agent(provider.model(callbacks=[listener] if place == "model" else None))
    read(graph.with_config(callbacks=[listener] if place == "graph" else []), lambda _: None)
    assert listener.tokens == WORDS


def test_a_tracer_that_wraps_the_stream_method_gets_every_token(serve, monkeypatch):
    seen, stream = [], BaseChatModel.stream

    @functools.wraps(stream)
    def traced(*args, **options):
        for chunk in stream(*args, **options):
            seen.append(chunk.content)
            yield chunk

    monkeypatch.setattr(BaseChatModel, "stream", traced)
    list(create_agent(serve([REPLIES["plain"]]).model()).stream("Hi", stream_mode="messages"))
    assert list(filter(None, seen)) == WORDS


@pytest.mark.parametrize("option", [{"streaming": False}, {"disable_streaming": True}])
def test_a_model_that_does_not_stream_is_sent_no_option_of_ours(serve, read, option):
    chunks, provider = [], serve(["Hello"])
    read(create_agent(provider.model(**option)), chunks.append)
    assert "".join(chunk.content for chunk in chunks) == "Hello"
    assert "on_token" not in provider.requests[0]


def test_no_token_waits_for_the_next(serve, read):
    was_read, in_time = threading.Semaphore(0), []

    def one_by_one():
        first, *tokens = events(*WORDS)
        yield first
        for event in tokens:
            yield event
            in_time.append(was_read.acquire(timeout=20))
        yield STOP

    read(create_agent(serve([Raw(events=one_by_one())]).model()), lambda chunk: chunk.content and was_read.release())
    assert in_time == [True] * len(WORDS)


async def test_no_tool_runs_ahead_of_a_slow_reader(serve, store, pushed):
    ran = []

    def launch() -> str:
        """Launch it."""
        ran.append(True)
        return "Gone."

    graph = create_agent(serve([Reply("I will launch it now.") + call("launch")]).model(), [launch], checkpointer=store)
    async with aclosing(graph.astream("Go", {"configurable": {"thread_id": "t"}}, stream_mode="messages")) as chunks:
        await anext(chunks), await anext(chunks)
        await asyncio.sleep(0.3)
    assert pushed
    assert not ran


@pytest.mark.parametrize("listeners", [[], [Listener()]], ids=["alone", "observed"])
async def test_a_stream_that_is_closed_within_a_reply_keeps_its_words_and_leaves_no_task(serve, store, listeners):
    graph = create_agent(serve([Reply("word " * 500, delay=0.01)]).model(), checkpointer=store)
    config = {"configurable": {"thread_id": "t"}, "callbacks": listeners}
    async with aclosing(graph.astream("Go", config, stream_mode="messages")) as chunks:
        shown = [(await anext(chunks))[0].content for _ in range(3)]
    reply = store.messages("t")[-1]
    assert reply.response_metadata["interrupted"]
    assert reply.content.startswith("".join(shown))
    assert not [task for task in asyncio.all_tasks() if "cancellable" in repr(task)]
    assert all(listener.errors == [GeneratorExit] for listener in listeners)
