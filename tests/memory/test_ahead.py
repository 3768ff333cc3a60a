"""The summary that is made after a streamed answer, so that the next one need not wait for it."""

import asyncio

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from unfray import Memory, ThreadStore, create_agent
from unfray.testing import Failure, ScriptedModel

THREAD = {"configurable": {"thread_id": "t"}}


class Chat:
    """`log` has, for each turn, the model's calls in their order: "a" for an answer and "s" for a summary."""

    def __init__(self, saver):
        self.saver, self.log, self.requests, self.instead = saver, [], [], None

    def answer(self, request):
        is_summary = "running summary" in request[0].text
        self.log[-1] += "s" if is_summary else "a"
        if is_summary:
            return self.instead() if self.instead else f"The user asked about items up to {len(self.log)}. " * 5
        self.requests.append(request)
        return f"Answer {len(self.log)}. " + "It goes on for a while. " * 12

    def turn(self, *, sync=True):
        """On a new graph, as in a new process."""
        self.log.append("")
        graph = create_agent(ScriptedModel(self.answer), memory=Memory(max_tokens=1500), checkpointer=self.saver)
        given, modes = f"Item {len(self.log)}: " + "tell me more. " * 8, ["messages", "values", "custom"]

        async def read():
            return [chunk async for chunk in graph.astream(given, THREAD, stream_mode=modes)]

        chunks = list(graph.stream(given, THREAD, stream_mode=modes)) if sync else asyncio.run(read())
        assert "The user asked" not in "".join(data[0].text for mode, data in chunks if mode == "messages")
        return [data for mode, data in chunks if mode == "values"][-1]

    def until_summary(self):
        while "s" not in "".join(self.log):
            self.turn()


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize("saver", [ThreadStore, InMemorySaver])
@pytest.mark.slow
def test_no_streamed_answer_waits_for_a_summary_and_every_call_is_counted(saver, sync):
    chat = Chat(saver())
    calls = [chat.turn(sync=sync)["usage"]["calls"] for _ in range(22)]
    assert set(chat.log) == {"a", "as"} and 2 <= chat.log.count("as") <= 7
    assert calls == [1, *map(len, chat.log[:-1])]
    after = chat.log.index("as") + 1
    assert f"up to {after}." in chat.requests[after][0].text and f"Answer {after}." in str(chat.requests[after])


@pytest.mark.parametrize("failure", [KeyboardInterrupt, Failure(402)])
@pytest.mark.slow
def test_a_summary_that_is_stopped_or_fails_loses_nothing_else(store, failure):
    def fail():
        if failure is KeyboardInterrupt:
            raise failure
        return failure

    chat = Chat(store)
    chat.instead = fail
    try:
        chat.until_summary()
    except KeyboardInterrupt:
        assert failure is KeyboardInterrupt
    assert (store.state("t")["stop_reason"], len(store.messages("t"))) == ("done", 2 * len(chat.log))
    chat.instead = None
    assert "The user asked" in [chat.turn() for _ in range(3)][-1]["summary"]


def test_a_forgotten_message_takes_the_waiting_summary_with_it(store):
    chat = Chat(store)
    chat.instead = lambda: "The user asked about a secret, among other items. " * 5
    chat.until_summary()
    chat.instead = None
    store.forget("t", [store.messages("t")[0].id])
    chat.turn()
    assert "secret" not in str(chat.requests[-1])


@pytest.mark.slow
def test_a_rewind_drops_the_waiting_summary(store):
    chat = Chat(store)
    chat.until_summary()
    store.rewind("t", len(chat.log) - 1)
    assert not chat.turn().get("summary") and "Item 1:" in str(chat.requests[-1])
