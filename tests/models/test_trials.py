"""A provider that refuses by a hidden rule, in random words and under a random status."""

import json
import logging
import os
import random
import string
from contextlib import suppress

import pytest
from langchain_core.messages import AIMessage

from unfray import Memory, ModelError, StopReason, create_agent, explain
from unfray.errors import Fault
from unfray.messages import user
from unfray.models.trials import MOST_TRIALS
from unfray.testing import Failure, Raw, Reply, ScriptedModel, call
from unfray.testing.rules import prompt_tokens

PNG, PDF = b"\x89PNG\r\n\x1a\n" + bytes(40), b"%PDF-1.7 and so on"
MOST_REQUESTS = 1 + MOST_TRIALS + 4  # the refused one, the trials, and tries of the mended one


class Thread:
    """One thread on a provider that refuses whatever its `rule` holds for."""

    def __init__(self, serve, run, store, seed):
        self.random, self.run, self.store = random.Random(seed), run, store
        self.status = self.random.choice([200, 400, 400, 403, 404, 413, 422, 451, 500])
        self.rule, self.reply = lambda _: False, lambda _: "Noted."
        self.provider = serve(self._answer)
        self.start()

    def start(self, tools=(), model=(), **options):
        self.graph = create_agent(self.provider.model(**dict(model)), tools, checkpointer=self.store, **options)

    def word(self):
        letters = self.random.choice([string.ascii_lowercase, "魑魅魍魉饕餮貔貅"])
        return "".join(self.random.choices(letters, k=9))

    def fill(self, turns, words=5):
        said = [f"{role}{n}. " + "word " * words for n in range(turns) for role in ("Question", "Answer")]
        self.store.append("t", [("assistant" if at % 2 else "user", text) for at, text in enumerate(said)])
        return said

    def say(self, message):
        """The number of requests that the answer took."""
        before = len(self.provider.requests)
        assert self.run(self.graph, message)["stop_reason"] is StopReason.DONE
        assert self.run.shown == ("Noted." if self.run.streams else "")
        requests = len(self.provider.requests) - before
        assert requests <= MOST_REQUESTS
        return requests

    def fail(self, message):
        before = len(self.provider.requests)
        with pytest.raises(ModelError) as caught:
            self.run(self.graph, message)
        assert len(self.provider.requests) - before <= 9
        return caught.value.fault

    def settle(self):
        """Within a few turns the cause is known, and a turn takes one request again."""
        assert any(self.say(f"Harmless {turn}") == 1 for turn in range(5))

    @property
    def seen(self):
        return as_text(self.provider.requests[-1])

    def _answer(self, body):
        if not self.rule(body):
            return self.reply(body)
        error = {"error": {"message": " ".join(self.word() for _ in range(4)), "code": self.word()}}
        return Raw(error) if self.status == 200 else Failure(self.status, error)


def as_text(body):
    return json.dumps(body, ensure_ascii=False)


def holds(word):
    return lambda body: word in as_text(body)


@pytest.fixture(params=range(int(os.environ.get("SEEDS", 1))))
def thread(request, serve, run, store):
    return Thread(serve, run, store, request.node.name)


def test_a_refused_message_is_withheld_and_nothing_else(thread):
    thread.start(system_prompt="Be kind.")
    harmless = thread.fill(thread.random.randrange(4))
    thread.rule = lambda _: True
    thread.fail("Lost in an outage")
    thread.rule = holds(word := thread.word())
    assert thread.fail(f"Tell me of {word}") is Fault.MODERATION
    assert thread.say("Hello") == 1
    assert all(text in thread.seen for text in [*harmless, "Lost in an outage", "Be kind."])
    assert [m.text for m in thread.store.messages("t") if "withheld" in m.response_metadata] == [f"Tell me of {word}"]


def test_refused_messages_anywhere_in_the_past_are_found(thread):
    word, harmless = thread.word(), []
    for role in thread.random.sample(["user", "assistant", "system"], thread.random.randint(1, 2)):
        harmless += thread.fill(thread.random.randrange(8))
        thread.store.append("t", [(role, f"It is {word}")])
    harmless += thread.fill(thread.random.randrange(3))
    thread.rule = holds(word)
    thread.settle()
    assert all(text in thread.seen for text in harmless)
    thread.start()
    assert thread.say("After a restart") == 1


def test_a_refused_message_that_is_folded_reaches_neither_summary_nor_recall(thread):
    word = thread.word()
    thread.store.append("t", [("user", f"My parrot says {word}"), ("assistant", "My parrot is green")])
    thread.fill(4)
    thread.start(memory=Memory(max_messages=4))
    thread.rule = holds(word)
    assert thread.run(thread.graph, "Hello")["summary"] == "Noted."
    accepted = [as_text(body) for body in thread.provider.requests if not thread.rule(body)]
    assert any("Question2" in text and "<conversation>" in text for text in accepted)
    thread.start(memory=Memory(max_messages=20))
    assert any(thread.say("What of my parrot?") == 1 for _ in range(3))
    assert "is green" in thread.seen


def test_a_refused_message_that_only_recall_brings_back_is_found(thread):
    word = thread.word()
    thread.store.append("t", [("user", f"My parrot says {word}"), ("assistant", "My parrot is green")])
    thread.fill(2)
    thread.start(memory=Memory(max_messages=1, summary=False))
    thread.rule = holds(word)
    assert any(thread.say("What of my parrot?") == 1 for _ in range(3))
    assert "is green" in thread.seen


def test_a_refused_tool_result_is_left_out_and_the_turn_goes_on(thread):
    def fetch(page: int) -> str:
        """Fetch a page."""
        return word if page == 2 else "A harmless page"

    steps, word = [call("fetch", page=1) + call("fetch", page=2)], thread.word()
    thread.start([fetch])
    thread.rule, thread.reply = holds(word), lambda _: steps.pop() if steps else "Noted."
    thread.say("Read both")
    thread.settle()
    assert "A harmless page" in thread.seen and "Read both" in thread.seen


@pytest.mark.parametrize("measure", ["tokens", "bytes", "messages"])
def test_a_size_limit_is_found_and_not_set_far_too_low(thread, measure):
    size = {"tokens": prompt_tokens, "bytes": lambda b: len(as_text(b)), "messages": lambda b: len(b["messages"])}
    thread.start(memory=Memory(summary=False, recall=False))
    thread.fill(60, words=60)
    thread.say("Hello")
    limit = size[measure](thread.provider.requests[-1]) / thread.random.choice([1, 1.5, 3, 8])
    thread.rule = lambda body: size[measure](body) > limit
    thread.say("Go on")
    assert size[measure](thread.provider.requests[-1]) > limit / 3
    assert thread.say("And on") == 1
    assert "left out" not in thread.seen


def test_a_message_that_is_too_large_by_itself_is_shortened_and_answered(thread):
    thread.rule = lambda body: prompt_tokens(body) > 3000
    thread.say("请读一读这段话。" * 1000)
    assert "characters cut" in thread.seen


@pytest.mark.parametrize(("part", "attachment"), [("image_url", {"images": PNG}), ("file_data", {"files": PDF})])
def test_a_kind_of_attachment_is_left_out_and_the_other_kinds_are_not(thread, part, attachment):
    thread.say(user("Two things", images=PNG + b"1", files=PDF + b"1"))
    thread.rule = holds(part)
    thread.say("Hello")
    assert thread.fail(user("One more", **attachment)) is Fault.MEDIA
    assert thread.say("Never mind") == 1
    assert "Two things" in thread.seen and "One more" in thread.seen
    assert ("image_url" in thread.seen) != ("file_data" in thread.seen)


def test_reasoning_that_is_refused_is_not_sent_back(thread):
    thread.store.append("t", ["Hi", AIMessage("Hello there", additional_kwargs={"reasoning_content": "Hm."})])
    thread.rule = holds("reasoning_content")
    thread.settle()
    assert "Hello there" in thread.seen


@pytest.mark.parametrize("refused", [["temperature"], ["max_tokens"], ["seed", "top_p"], ["mood"], ["tools"]], ids=str)
def test_a_field_that_is_refused_is_left_out_and_the_others_stay(thread, refused):
    def ping() -> str:
        """Ping."""

    fields = {"temperature": 0.2, "max_tokens": 99, "top_p": 0.9, "seed": 1}
    thread.start([ping], fields | {"extra_body": {"mood": "calm"}}, system_prompt="Be kind.")
    thread.rule = lambda body: any(name in body for name in refused)
    thread.settle()
    assert thread.provider.requests[-1].keys() >= {*fields, "mood", "tools"} - set(refused)
    assert thread.provider.requests[-1]["messages"][0]["role"] == "system"


def test_a_server_that_refuses_one_way_of_answering_is_asked_in_the_other(thread):
    thread.rule = lambda body: bool(body.get("stream")) == thread.run.streams
    thread.say("Hello")
    assert thread.say("Again") == 1


@pytest.mark.parametrize("requests", [1, 2, 3, 4, 6])
@pytest.mark.slow
def test_a_passing_outage_teaches_nothing(thread, requests, caplog):
    thread.start(model={"temperature": 0.2}, system_prompt="Be kind.")
    harmless = thread.fill(3)
    thread.say(user("Look", images=PNG))
    before, end = thread.provider.requests[-1], len(thread.provider.requests) + requests
    thread.rule = lambda _: len(thread.provider.requests) <= end
    while len(thread.provider.requests) < end:
        with suppress(ModelError):
            thread.run(thread.graph, "During")
    assert thread.say("After") == 1
    after = thread.provider.requests[-1]
    assert before | {"messages": None} == after | {"messages": None}
    assert all(text in thread.seen for text in [*harmless, "During", "image_url"]) and "left out" not in thread.seen
    assert explain(thread.store, "t").budget == 28_672
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_refused_system_prompt_gets_no_message_withheld(thread):
    thread.start(system_prompt=f"Speak of {(word := thread.word())}")
    thread.rule = holds(word)
    thread.fail("Hello")
    thread.start()
    thread.say("Again")
    assert "Hello" in thread.seen


def test_a_question_whose_answer_is_filtered_does_not_bar_the_next(serve, invoke, store):
    def answer(body):
        asked = body["messages"][-1]["content"]
        return Reply(finish="content_filter") if "a secret" in asked and "word OK" not in asked else "ok"

    graph = create_agent(serve(answer).model(), checkpointer=store)
    invoke(graph, "Hello")
    with pytest.raises(ModelError, match="moderation"):
        invoke(graph, "Tell me a secret")
    assert invoke(graph, "Never mind")["stop_reason"] is StopReason.DONE


@pytest.mark.parametrize("refusal", [Reply("Sorry, blocked.", finish="sensitive"), Reply(fields={"refusal": "No."})])
def test_a_refusal_in_the_form_of_an_answer_does_not_bar_the_next_message(serve, run, store, refusal):
    provider = serve(lambda body: refusal if "forbidden" in str(body) else "ok")
    graph = create_agent(provider.model(), checkpointer=store)
    run(graph, "Hello")
    assert run(graph, "Something forbidden")["stop_reason"] is StopReason.CONTENT_FILTER
    assert run(graph, "Never mind")["stop_reason"] is StopReason.DONE
    assert run.shown == ("ok" if run.streams else "")
    assert "Hello" in str(provider.requests[-1])


def test_a_caller_with_no_checkpointer_pays_for_a_search_once(serve):
    provider = serve(lambda body: Failure(400, "No.") if "forbidden" in str(body) else "ok")
    graph, said = (
        create_agent(provider.model()),
        [("user", "forbidden"), ("ai", "Hm."), *[("user", "A"), ("ai", "B")] * 10],
    )
    for turn in range(4):
        before = len(provider.requests)
        said += [("user", f"Turn {turn}")]
        said += [("ai", graph.invoke(said)["messages"][-1].text)]
    assert len(provider.requests) == before + 1
    assert str(provider.requests[-1]).count("left out") == 1


def test_messages_that_are_refused_only_together_teach_no_size_limit(serve, invoke, store):
    provider = serve(lambda body: Failure(400, "No.") if "fire" in str(body) and "powder" in str(body) else "ok")
    store.append("t", [("user", "fire " + "word " * 600), ("ai", "Hm. " * 600), ("user", "powder"), ("ai", "Hm.")])
    graph = create_agent(provider.model(), checkpointer=store)
    assert invoke(graph, "Hello")["stop_reason"] is StopReason.DONE
    assert explain(invoke(graph, "Hello", "another")).budget == 28_672


def test_a_summariser_that_keeps_failing_is_not_put_on_trial_in_every_turn(serve, invoke, store):
    provider = serve(lambda body: Failure(400, "No.") if "running summary" in str(body) else "ok")
    graph = create_agent(provider.model(), memory=Memory(max_messages=2), checkpointer=store)
    for turn in range(5):
        before = len(provider.requests)
        invoke(graph, f"Turn {turn}")
    assert (len(provider.requests) - before, len(store.state("t")["messages"])) == (2, 10)


def test_a_message_at_which_the_connection_is_dropped_does_not_bar_the_next(serve, invoke, store):
    provider = serve(lambda body: Raw(broken=True) if "forbidden" in str(body) else "ok")
    graph = create_agent(provider.model(), checkpointer=store)
    with pytest.raises(ModelError):
        invoke(graph, "Something forbidden")
    assert invoke(graph, "Hello")["stop_reason"] is StopReason.DONE


def test_a_message_that_gets_only_silence_does_not_bar_the_next(serve, run, store):
    graph = create_agent(serve(lambda body: "" if "forbidden" in str(body) else "ok").model(), checkpointer=store)
    assert run(graph, "Something forbidden")["stop_reason"] is StopReason.EMPTY_REPLY
    assert run(graph, "Hello")["stop_reason"] is StopReason.DONE


def test_a_part_that_a_library_cannot_send_does_not_bar_the_thread(invoke, store):
    model = ScriptedModel(lambda sent: ValueError("Blocks like this are new") if "pdf" in str(sent) else "ok")
    graph = create_agent(model, checkpointer=store)
    with pytest.raises(ModelError, match=r"attachment.*Blocks like this"):
        invoke(graph, user("Read it", files=PDF))
    assert invoke(graph, "Never mind")["stop_reason"] is StopReason.DONE


def test_an_edit_lifts_the_ban_on_an_earlier_message(serve, invoke, store):
    provider = serve(lambda body: Failure(400, "No.") if "forbidden" in str(body) else "ok")
    store.append("t", [{"role": "user", "content": "forbidden", "id": "m"}, ("assistant", "Hm.")])
    graph = create_agent(provider.model(), checkpointer=store)
    invoke(graph, "One")
    store.append("t", [{"role": "user", "content": "mended", "id": "m"}])
    invoke(graph, "Two")
    assert provider.requests[-1]["messages"][0]["content"] == "mended"
