"""What a provider's errors lead to, over real HTTP."""

import socket

import pytest
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from unfray import Memory, ModelError, StopReason, chat_model, create_agent, explain
from unfray.errors import Fault
from unfray.messages import user
from unfray.runs import Run
from unfray.testing import Failure, Raw, Reply, ScriptedModel, call
from unfray.testing.rules import prompt_tokens

THREAD = {"configurable": {"thread_id": "t"}}
KEY = "an-api-key-of-no-usual-form"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(40)


@pytest.fixture
def waits(monkeypatch):
    async def pause(self, seconds):
        waited.append(seconds)

    waited = []
    monkeypatch.setattr(Run, "pause", pause)
    return waited


def test_passing_faults_are_retried_after_the_wait_that_the_server_asks(serve, run, waits):
    script = [Failure(429, headers={"Retry-After": "7"}), Failure(503), Raw({"error": {"message": "Busy"}}), "ok"]
    if run.streams:
        script[2] = Raw(events=[script[2].body])
    assert run(create_agent(serve(script).model()), "Hi")["messages"][-1].text == "ok"
    assert waits[0] == 7
    assert len(waits) == 3 and waits[1] < waits[2] < 1


@pytest.mark.parametrize(
    ("failure", "fault", "tries"),
    [
        (Failure(401, f"Bad key {KEY}"), Fault.AUTH, 1),
        (Failure(400, [{"error": {"message": "API key not valid."}}]), Fault.AUTH, 1),
        (Failure(404, "No such model"), Fault.NOT_FOUND, 1),
        (Failure(429, {"error": {"message": "Spent.", "code": "insufficient_quota"}}), Fault.QUOTA, 1),
        (Failure(402, "Insufficient Balance"), Fault.QUOTA, 1),
        (Failure(429, headers={"Retry-After": "3600"}), Fault.RATE_LIMIT, 1),
        (Failure(500), Fault.SERVER, 5),
    ],
)
def test_a_lasting_fault_is_named_and_the_run_can_be_resumed(serve, run, store, failure, fault, tries):
    provider = serve([failure] * tries + ["ok"], api_key=KEY)
    graph = create_agent(provider.model(), checkpointer=store)
    with pytest.raises(ModelError) as caught:
        run(graph, "Hi")
    assert (caught.value.fault, len(provider.requests)) == (fault, tries)
    assert KEY not in f"{caught.value} {caught.value.__cause__} {caught.value.__context__} {list(store.list(None))}"
    assert graph.get_state(THREAD).values["stop_reason"] is StopReason.ERROR
    assert [message.text for message in run(graph, None)["messages"]] == ["Hi", "ok"]


@pytest.mark.parametrize(
    "failure",
    [Failure(429, "Rate limit reached for llama-3.2-vision-preview"), Failure(503, "moderation service unavailable")],
)
def test_the_status_outranks_loose_words(serve, run, store, failure):
    state = run(create_agent(serve([failure, "ok"]).model(), checkpointer=store), user("What is this?", images=PNG))
    assert state["messages"][-1].text == "ok"
    assert "withheld" not in store.messages("t")[0].response_metadata


def test_a_rate_limit_is_tried_for_a_minute_and_a_half_and_each_wait_is_announced(serve, waits, monkeypatch):
    monkeypatch.setattr("unfray.models.call.FIRST_WAIT", 0.5)
    events = []
    with pytest.raises(ModelError, match="rate-limited"):
        events.extend(create_agent(serve(lambda _: Failure(429)).model()).stream("Hi", stream_mode="custom"))
    assert 80 < sum(waits) < 105
    assert events == [{"type": "retry", "model": "fake", "fault": "rate_limit", "seconds": round(w, 1)} for w in waits]


@pytest.mark.parametrize(
    "refusal",
    [
        Failure(422, "input new_sensitive (1026)"),
        Failure(400, {"error": {"code": "InputTextSensitiveContentDetected", "message": "The request failed."}}),
        Failure(500, {"error": {"code": "sensitive_words_detected", "message": "The request failed."}}),
        Raw({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}),
        Raw({"choices": None, "base_resp": {"status_code": 1026, "status_msg": "input new_sensitive"}}),
        Reply(finish="sensitive"),
    ],
)
def test_moderation_in_any_form_is_not_retried_and_the_next_message_is_answered(serve, run, store, refusal):
    provider = serve(lambda body: refusal if "forbidden" in str(body) else "ok")
    graph = create_agent(provider.model(), checkpointer=store)
    run(graph, "Hello")
    with pytest.raises(ModelError, match="moderation"):
        run(graph, "Something forbidden")
    assert run(graph, "Thanks")["stop_reason"] is StopReason.DONE
    assert sum("forbidden" in str(body) for body in provider.requests) == 2


def test_a_one_off_413_teaches_nothing(serve, invoke, caplog):
    failures = [Failure(413, "")]
    graph = create_agent(serve(lambda _: failures.pop() if failures else "ok").model())
    assert explain(invoke(graph, "word " * 1000)).budget == explain(invoke(graph, "Hi")).budget == 28_672
    assert not caplog.text


def test_what_one_agent_is_refused_does_not_affect_another_on_the_same_model(serve, invoke, caplog):
    class Odd(BaseModel):
        odd: int

    class Even(BaseModel):
        even: int

    def answer(body):
        if "odd" in str(body.get("response_format")):
            return Failure(400, "This json_schema is too complex")
        return Failure(413, "") if prompt_tokens(body) > 2000 else '{"odd": 1, "even": 2}'

    model = (provider := serve(answer)).model()
    first, second = create_agent(model, response_format=Odd), create_agent(model, response_format=Even)
    assert explain(invoke(first, "word " * 5000)).budget < 2000
    assert explain(invoke(second, "Hi")).budget == 28_672
    assert "response_format" in provider.requests[-1]
    assert "refuses large requests" in caplog.text and "refuses a response schema" in caplog.text


def test_a_lesson_expires(serve, invoke, monkeypatch):
    monkeypatch.setattr("unfray.models.lessons.LIFETIME", 0)
    provider = serve([Failure(400, "invalid temperature: only 1 is allowed for this model"), "ok", "ok"])
    graph = create_agent(provider.model(temperature=0.2))
    invoke(graph, "One")
    invoke(graph, "Two")
    assert [body.get("temperature") for body in provider.requests] == [0.2, None, 0.2]


def test_an_error_in_the_program_is_raised_with_its_cause(run, store):
    model = ScriptedModel([bug := TypeError("image_url() takes no arguments"), "ok"])
    graph = create_agent(model, checkpointer=store)
    with pytest.raises(ModelError, match=r"an error in the program.*TypeError: image_url") as caught:
        run(graph, "Hi")
    assert (caught.value.fault, caught.value.__cause__) == (Fault.INTERNAL, bug)
    assert run(graph, None)["messages"][-1].text == "ok"


def test_a_generation_that_the_server_cannot_parse_is_asked_for_again(serve, run):
    failure = Failure(400, {"error": {"code": "tool_use_failed", "message": "Failed to call a function."}})
    assert run(create_agent(serve([failure, "ok"]).model()), "Hi")["messages"][-1].text == "ok"


def test_a_refused_connection_names_the_address(run):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"
        with pytest.raises(ModelError, match=f"{url}.* cannot be reached"):
            run(create_agent(chat_model("m", base_url=url)), "Hi")


def test_a_server_that_never_answers_times_out(serve, run):
    with pytest.raises(ModelError, match="did not answer in time"):
        run(create_agent(serve(lambda _: Reply("late", delay=2)).model(timeout=0.05)), "Hi")


def test_a_message_that_moderation_refuses_is_kept_but_not_sent_again(serve, run, store):
    refusal = Failure(400, {"error": {"code": "data_inspection_failed", "message": "Inappropriate content."}})
    provider = serve(lambda body: refusal if "forbidden" in str(body) else "ok")
    graph = create_agent(provider.model(), checkpointer=store)
    with pytest.raises(ModelError, match="moderation"):
        run(graph, "Something forbidden")
    assert [message.text for message in run(graph, "Hello")["messages"]] == ["Something forbidden", "Hello", "ok"]


def test_media_that_a_model_cannot_take_is_explained_and_the_thread_goes_on(serve, run, store):
    refusal = Failure(400, "unknown variant `image_url`, expected `text`")
    provider = serve(lambda body: refusal if "image_url" in str(body) else "ok")
    graph = create_agent(provider.model(), checkpointer=store)
    with pytest.raises(ModelError, match="cannot take this attachment"):
        run(graph, user("What is this?", images=PNG))
    assert run(graph, "Never mind")["messages"][-1].text == "ok"
    assert "What is this?" in provider.requests[-1]["messages"][0]["content"]
    assert store.messages("t")[0].content[1]["type"] == "image"


def test_an_old_image_does_not_bar_a_thread_from_a_text_model(serve, invoke, store):
    invoke(create_agent(serve(["A cat."]).model(), checkpointer=store), user("What is this?", images=PNG))
    provider = serve(lambda body: Failure(400, "image_url is not supported") if "image_url" in str(body) else "ok")
    assert invoke(create_agent(provider.model(), checkpointer=store), "Thanks")["messages"][-1].text == "ok"


def test_a_model_that_only_streams_is_streamed_for_summaries_too(serve, run, store):
    refusal = Failure(400, "parameter.enable_thinking must be set to false for non-streaming calls")
    provider = serve(lambda body: "ok" if body.get("stream") else refusal)
    graph = create_agent(provider.model(), memory=Memory(max_messages=2), checkpointer=store)
    for text in ("One", "Two", "Three"):
        state = run(graph, text)
    assert (state["messages"][-1].text, state["summary"]) == ("ok", "ok")
    assert sum(not request.get("stream") for request in provider.requests) == 1


@pytest.mark.parametrize(
    ("field", "complaint"),
    [
        ("stream_options", "Extra inputs are not permitted: stream_options"),
        ("max_tokens", "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        ("temperature", "Unsupported value: 'temperature' does not support 0.2 with this model."),
    ],
)
def test_a_field_that_the_server_refuses_is_sent_no_more(serve, run, field, complaint):
    provider = serve(lambda body: Failure(400, complaint) if field in body else "ok")
    assert run(create_agent(provider.model(max_tokens=50, temperature=0.2)), "Hi")["messages"][-1].text == "ok"


def test_a_server_that_takes_no_tools_gets_them_in_the_prompt(serve, run, caplog):
    def double(n: int) -> int:
        """Double a number."""
        return 2 * n

    written = 'Let me see. <tool_call>{"name": "double", "arguments": {"n": 4}}</tool_call>'
    provider = serve([Failure(400, '"auto" tool choice requires --enable-auto-tool-choice'), written, "It is 8."])
    state = run(create_agent(provider.model(), [double]), "Double 4")
    assert [message.text for message in state["messages"][1:]] == ["Let me see.", "8", "It is 8."]
    assert "tool_call" not in run.shown
    assert "described in the prompt" in caplog.text


OVERFLOWS = {
    "openai": lambda p, w: {"error": {"message": "Too long.", "code": "context_length_exceeded"}},
    "deepseek": lambda p, w: f"This model's maximum context length is {w} tokens. However, you requested {p} tokens.",
    "vllm": lambda p, w: f"maximum context length is {w} tokens. Your prompt contains at least {w + 1} input tokens",
    "dashscope": lambda p, w: f"<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, {w}]",
    "llama.cpp": lambda p, w: {"error": {"type": "exceed_context_size_error", "n_ctx": w, "n_prompt_tokens": p}},
    "gemini": lambda p, w: [{"error": {"message": f"It exceeds the maximum number of tokens allowed ({w})."}}],
    "anthropic": lambda p, w: f"prompt is too long: {p} tokens > {w} maximum",
    "siliconflow": lambda p, w: f"length of prompt_tokens ({p}) must be less than max_seq_len ({w}).",
    "xai": lambda p, w: f"This model's maximum prompt length is {w} but the request contains {p} tokens.",
    "ark": lambda p, w: "Total tokens of image and text exceed max message tokens",
    "zhipu": lambda p, w: {"error": {"code": "1261", "message": "Prompt 超长"}},
    "kimi": lambda p, w: "Input token length too long",
    "a finish reason": lambda p, w: Reply(finish="model_context_window_exceeded"),
}


@pytest.mark.parametrize("server", OVERFLOWS)
def test_an_overflow_teaches_the_window(serve, run, store, server):
    def answer(body):
        sizes.append(size := prompt_tokens(body))
        refusal = OVERFLOWS[server](size, 1500)
        return "ok" if size <= 1500 else refusal if isinstance(refusal, Reply) else Failure(400, refusal)

    sizes = []
    store.append("t", [(role, f"Turn {n}. " + "word " * 80) for n in range(25) for role in ("user", "assistant")])
    graph = create_agent(serve(answer).model(), checkpointer=store)
    assert run(graph, "Go on")["messages"][-1].text == "ok"
    assert sizes[0] > 1500 and max(sizes[-2 if run.streams else -1 :]) > 700  # a summary may follow a streamed answer
    sizes.clear()
    assert run(graph, "And on")["messages"][-1].text == "ok"
    assert max(sizes) <= 1500


def test_a_prompt_that_was_cut_silently_is_warned_of_and_sent_shorter(serve, invoke, caplog):
    def answer(body):
        usage = {"prompt_tokens": min(prompt_tokens(body), 1024), "completion_tokens": 1, "total_tokens": 0}
        return Raw({"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}], "usage": usage})

    provider = serve(answer)
    invoke(create_agent(provider.model()), [(role, "word " * 100) for _ in range(20) for role in ("assistant", "user")])
    assert "cuts long prompts silently" in caplog.text
    assert prompt_tokens(provider.requests[-1]) <= 1024


def test_models_fall_back_in_order(serve, run):
    down, spent, up = serve(lambda _: Failure(503)), serve([Failure(402)]), serve(["From the third."])
    state = run(create_agent([down.model(), spent.model(), up.model(), serve().model()]), "Hi")
    assert state["messages"][-1].text == "From the third."
    assert (len(down.requests), len(spent.requests)) == (2, 1)


def test_a_stream_that_breaks_keeps_what_was_shown_and_does_not_repeat_it(serve, store):
    provider = serve([Raw(events=[{"choices": [{"delta": {"content": "Half an"}}]}], broken=True), "ok"])
    graph = create_agent(provider.model(), checkpointer=store)
    with pytest.raises(ModelError):
        list(graph.stream("Hi", THREAD, stream_mode="messages"))
    assert [message.text for message in graph.invoke("Again", THREAD)["messages"]] == ["Hi", "Half an", "Again", "ok"]


def test_a_plain_chat_openai_gets_the_same_repairs(serve, run):
    def ping() -> str:
        """Ping."""
        return "pong"

    first = Reply("<think>Hm.</think>", [{"name": "ping", "args": "{", "id": ""}], {"reasoning_content": "Why?"})
    provider = serve([Failure(500), first, call("ping"), "Done."])
    state = run(create_agent(ChatOpenAI(model="m", base_url=provider.base_url, api_key="k"), [ping]), "Ping")
    assert [message.text for message in state["messages"][-2:]] == ["pong", "Done."]
    assert provider.requests[-1]["messages"][1]["reasoning_content"] == "Why?"


def test_an_older_turn_that_moderation_refuses_does_not_bar_the_thread(serve, invoke, store):
    provider = serve(lambda body: Failure(400, "Content Exists Risk") if "forbidden" in str(body) else "ok")
    store.append("t", [("system", "Be brief."), ("user", "Say it"), ("assistant", "The forbidden word")])
    graph = create_agent(provider.model(), checkpointer=store)
    for text in ("One", "Two", "Which word was it?"):
        assert invoke(graph, text)["stop_reason"] is StopReason.DONE
    said = [message["content"] for message in provider.requests[-1]["messages"]]
    assert said[:2] + said[3:] == ["Be brief.", "Say it", "One", "ok", "Two", "ok", "Which word was it?"]
    assert "refused by the provider" in said[2]
