"""A call that nobody observes goes past LangChain's callbacks. Nothing else about it may differ."""

from unittest import mock

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.globals import set_llm_cache
from langchain_core.messages import AIMessage
from langchain_core.rate_limiters import InMemoryRateLimiter
from langchain_openai import ChatOpenAI

from unfray import create_agent
from unfray.errors import ModelError
from unfray.testing import Reply


class Observer(BaseCallbackHandler):
    replies = 0

    def on_llm_end(self, *_, **__):
        self.replies += 1


def ping() -> str:
    """Ping."""
    return "pong"


def test_the_request_and_the_reply_are_the_same_with_an_observer_and_without(serve):
    def turn(callbacks):
        calling = Reply(calls=[{"name": "ping", "args": {}, "id": "c1"}])
        provider = serve([calling, Reply("好的。", fields={"reasoning_content": "想一想"})])
        state = create_agent(provider.model(), [ping]).invoke("你好", {"callbacks": callbacks})
        replies = [message.model_dump(exclude={"id"}) for message in state["messages"][1::2]]
        for reply in replies:
            reply["response_metadata"] |= dict.fromkeys(["latency", "timestamp", "id"])
        return replies, state["usage"]

    assert turn([]) == turn([observer := Observer()])
    assert observer.replies == 2


@pytest.mark.parametrize("is_global", [True, False])
def test_a_cache_answers_the_second_call(serve, is_global):
    provider, cache = serve(["First.", "Second."]), InMemoryCache()
    graph = create_agent(provider.model(cache=None if is_global else cache))
    set_llm_cache(cache if is_global else None)
    try:
        assert [graph.invoke("Hi")["messages"][-1].text for _ in range(2)] == ["First."] * 2
    finally:
        set_llm_cache(None)


def test_a_key_that_only_the_request_knows_reaches_neither_the_error_nor_the_thread(serve, store, run):
    key = "tok-9f8e7d6c5b4a39281706"
    model = serve(api_key="another", may_refuse=True).model().bind(extra_headers={"Authorization": f"Bearer {key}"})
    with pytest.raises(ModelError, match=r"provided: \*\*\*"):
        run(create_agent(model, checkpointer=store), "Hi")
    assert key not in str(list(store.list(None)))


@pytest.mark.parametrize("option", [{"stream": True}, {"ls_structured_output_format": {"schema": {}}}])
def test_options_that_langchain_reads_itself_still_work(serve, option):
    answer = create_agent(serve(["Hello."]).model().bind(**option)).invoke("Hi")["messages"][-1]
    assert answer.text == "Hello." and "usage_estimated" not in answer.response_metadata


def test_a_rate_limiter_is_asked(serve):
    with mock.patch.object(InMemoryRateLimiter, "acquire") as acquire:
        create_agent(serve(["Hello."]).model(rate_limiter=InMemoryRateLimiter())).invoke("Hi")
    assert acquire.call_count == 1


def test_a_mock_of_invoke_takes_the_providers_place(serve):
    with mock.patch.object(ChatOpenAI, "invoke", return_value=AIMessage("Mocked.")):
        assert create_agent(serve().model()).invoke("Hi")["messages"][-1].text == "Mocked."
