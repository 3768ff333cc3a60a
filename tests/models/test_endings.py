"""Only a known good ending is a success."""

import pytest
from langchain_core.messages import AIMessage

from unfray import ModelError, StopReason, create_agent
from unfray.models.endings import ending_of
from unfray.models.sse import EventReader
from unfray.testing import Raw, Reply
from unfray.testing.provider import _Handler

HALF = Raw(events=[{"choices": [{"delta": {"content": "Half an"}}]}])


@pytest.mark.parametrize(
    ("metadata", "ending"),
    [
        ({}, "done"),
        ({"finish_reason": "STOP"}, "done"),
        ({"finish_reason": "eos"}, "done"),
        ({"stop_reason": "stop_sequence"}, "done"),
        ({"stopReason": "end_turn"}, "done"),
        ({"status": "completed"}, "done"),
        ({"finish_reason": "MAX_TOKENS"}, "length"),
        ({"finish_reason": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}, "length"),
        ({"finish_reason": "sensitive"}, "content_filter"),
        ({"finish_reason": "RECITATION"}, "content_filter"),
        ({"prompt_feedback": {"block_reason": "OTHER"}}, "content_filter"),
        ({"stop_reason": "pause_turn"}, "incomplete"),
        ({"status": "incomplete"}, "incomplete"),
        ({"finish_reason": "never seen before"}, "incomplete"),
    ],
)
def test_each_providers_ending_is_read(metadata, ending):
    assert ending_of(AIMessage("Text", response_metadata=metadata)) == ending


def test_an_answer_with_an_unknown_ending_is_kept_but_is_not_done(serve, run):
    state = run(create_agent(serve([Reply("Half an", finish="preempted")]).model()), "Hi")
    assert (state["messages"][-1].text, state["stop_reason"]) == ("Half an", StopReason.INCOMPLETE)


@pytest.mark.parametrize("reason", ["network_error", "abort"])
def test_a_reply_that_the_server_broke_off_is_asked_for_again_unless_it_was_shown(serve, run, store, reason):
    graph = create_agent(serve([Reply("Half an", finish=reason), "Whole."]).model(), checkpointer=store)
    if run.streams:
        with pytest.raises(ModelError, match=reason):
            run(graph, "Hi")
        assert store.messages("t")[-1].response_metadata["interrupted"]
    else:
        assert [message.text for message in run(graph, "Hi")["messages"]] == ["Hi", "Whole."]


def ending(graph):
    thread = {"configurable": {"thread_id": "t"}}
    return [data for _, data in graph.stream("Hi", thread, stream_mode=["messages", "values"])][-1]["stop_reason"]


def test_a_stream_that_just_ends_is_not_done_on_a_server_that_gives_reasons(serve, store):
    provider = serve(["Whole.", HALF, HALF])
    graph = create_agent(provider.model(), checkpointer=store)
    assert (ending(graph), ending(graph)) == (StopReason.DONE, StopReason.INCOMPLETE)
    assert ending(create_agent(provider.model(), checkpointer=store)) is StopReason.INCOMPLETE


def test_a_first_stream_with_neither_reason_nor_terminator_is_not_done(serve, monkeypatch):
    send = _Handler._chunk
    monkeypatch.setattr(_Handler, "_chunk", lambda self, text: "[DONE]" in text or send(self, text))
    assert ending(create_agent(serve([HALF]).model())) is StopReason.INCOMPLETE


def test_a_server_that_never_gives_a_reason_works(serve):
    graph = create_agent(serve([HALF, HALF]).model())
    assert (ending(graph), ending(graph)) == (StopReason.DONE, StopReason.DONE)


def test_events_are_read_wherever_the_bytes_are_cut():
    body = ': ping\r\n\r\ndata: {"a": "行\u2028"}\r\n\r\nevent: x\ndata:{"b": 1}\n\ndata: [DONE]'.encode()
    reader = EventReader()
    events = [event for at in range(len(body)) for event in reader.feed(body[at : at + 1])]
    assert ([*events, *reader.finish()], reader.done) == ([{"a": "行\u2028"}, {"b": 1}], True)


def test_a_stream_of_nothing_but_keep_alives_times_out():
    with pytest.raises(TimeoutError):
        list(EventReader(patience=1e-9).feed(b": ping\n\n"))
