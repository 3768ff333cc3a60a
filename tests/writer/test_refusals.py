"""A book whose chapters are refused, cut off or stopped."""

import asyncio
import re

import pytest

from unfray import ModelError, StopReason, create_writer
from unfray.messages.declining import declines
from unfray.testing import Failure, Reply, ScriptedModel, author

NOVEL = {"topic": "A lighthouse", "kind": "novel", "length": 1500, "outline": "## Calm\n## Storm\nAsh drowns.\n## Dawn"}
THREAD = {"configurable": {"thread_id": "t"}}
MODERATED = Failure(400, {"error": {"code": "content_filter", "message": "The prompt was filtered."}})
LONG_REFUSAL = "I'm sorry, but I can't write this chapter. " + " ".join(f"Perhaps try idea {n}." for n in range(50))


def unless(rule, instead):
    """The usual author, but for the requests in which the rule finds something."""
    usual = author()
    return lambda body: instead if re.search(rule, str(body["messages"])) else usual(body)


def sections(store):
    return [message.response_metadata["section"] for message in store.messages("t") if message.type == "ai"]


@pytest.mark.parametrize(
    ("refusal", "why"),
    [
        ("抱歉，我无法满足这个请求。", "wrote only 11 of .* '抱歉"),
        ("Das geht leider nicht. Reden wir doch über etwas anderes.", "wrote only 10 of"),
        (LONG_REFUSAL, "can't write"),
        (Reply("Ash went down and " * 120, finish="content_filter"), "moderation"),
        (Reply("Ash went down and " * 120, finish="sensitive"), "moderation"),
        (MODERATED, "moderation"),
    ],
    ids=["short", "unknown words", "long", "cut", "sensitive", "400"],
)
@pytest.mark.parametrize("note", ["Spare him", {"rewrite": {"chapter": 2, "note": "Spare him"}}])
def test_a_refused_chapter_stops_the_book_and_a_note_goes_on(serve, invoke, store, refusal, why, note):
    provider = serve(unless("write now is 2(?!.*Spare him)", refusal))
    graph = create_writer(provider.model(), checkpointer=store)
    with pytest.raises(ModelError, match=f"Chapter 2 was not written.*{why}.*--note"):
        invoke(graph, NOVEL)
    assert sections(store) == ["1"]
    state = invoke(graph, note)
    assert (state["stop_reason"], sections(store)) == (StopReason.DONE, ["1", "2", "3"])
    assert len(invoke(graph, "One more")["report"]) == 4


def test_a_refusal_is_raised_in_every_way_of_running(run, store):
    graph = create_writer(model := ScriptedModel(lambda _: "抱歉，我无法满足这个请求。"), checkpointer=store)
    with pytest.raises(ModelError, match="Chapter 1"):
        run(graph, NOVEL)
    assert (sections(store), len(model.requests), graph.get_state(THREAD).values["usage"]["calls"]) == ([], 3, 3)


def test_one_refusal_is_only_a_failed_try():
    usual, first = author(), iter(["No."])
    state = create_writer(ScriptedModel(lambda sent: next(first, None) or usual(sent))).invoke(NOVEL)
    assert all(abs(row["written"] - row["asked"]) < 60 for row in state["report"])


def test_the_same_short_answer_is_not_every_chapter(serve, invoke, store):
    same = " ".join(f"Leider{number} nein." for number in range(70))
    with pytest.raises(ModelError, match="Chapter 2"):
        invoke(create_writer(serve(unless("write now", same)).model(), checkpointer=store), NOVEL)


@pytest.mark.parametrize("ending", ["network_error", "pause_turn"])
def test_a_chapter_that_breaks_off_is_never_saved(serve, invoke, store, ending):
    provider = serve(unless("write now is 2", Reply("Ash went down and " * 120, finish=ending)))
    with pytest.raises(ModelError):
        invoke(create_writer(provider.model(), checkpointer=store), NOVEL)
    assert sections(store) == ["1"]


def test_a_note_stands_in_for_an_entry_that_is_refused(serve, invoke, store):
    graph = create_writer(serve(unless("drowns", MODERATED)).model(), checkpointer=store)
    with pytest.raises(ModelError, match="Chapter 2"):
        invoke(graph, NOVEL)
    assert len(invoke(graph, "Ash swims ashore")["report"]) == 3


@pytest.mark.parametrize("refusal", [MODERATED, Reply('{"summary": "Half"}', finish="content_filter")])
def test_the_outline_stands_in_for_refused_notes_and_the_next_chapter_does_without_the_text(serve, refusal):
    usual = unless("TABOO", refusal)

    def answer(body):
        said = usual(body)
        return f"{said} TABOO." if "write now is 2" in str(body) else said

    provider = serve(answer)
    state = create_writer(provider.model()).invoke(NOVEL)
    assert (len(state["report"]), state["messages"][1].response_metadata["notes"]["summary"]) == (3, "Ash drowns.")
    assert "2. Ash drowns." in str(provider.requests[-2])


def test_the_author_may_write_a_refused_chapter_and_a_refused_rewrite_changes_nothing(serve, invoke, store):
    graph = create_writer(serve(unless("write now is 2|Gorier", "No.")).model(), checkpointer=store)
    for given in (NOVEL, "Try again"):
        with pytest.raises(ModelError, match="Chapter 2"):
            invoke(graph, given)
    document = invoke(graph, {"edits": {"2": "My own words."}})["document"]
    with pytest.raises(ModelError, match="stays as it was"):
        invoke(graph, {"rewrite": {"chapter": 1, "note": "Gorier"}})
    assert "My own words." in document and invoke(graph, None)["document"] == document


@pytest.mark.parametrize(
    "refusal",
    [
        MODERATED,
        Reply('{"chapters": ["Half"]}', finish="content_filter"),
        Reply('{"chapters": ["Half"]}', finish="pause_turn"),
        "I can't help with that request. I could offer:\n- A poem\n- A recipe",
    ],
)
def test_no_outline_is_taken_from_a_refusal(serve, invoke, store, refusal):
    graph = create_writer(serve(unless("Give chapters", refusal)).model(), checkpointer=store)
    with pytest.raises(ModelError):
        invoke(graph, NOVEL | {"outline": None})
    assert len(invoke(graph, NOVEL)["report"]) == 3


@pytest.mark.parametrize(
    "prose",
    [
        "\"I'm sorry, I can't help with that,\" the clerk said.",
        "I can't remember the first storm, nor the rain.",
        "我无法忘记那个夜晚。",
        "“抱歉，我无法满足这个请求。”机器人说。",
        "如果请求超时，我们就不能继续读取。",
    ],
)
def test_prose_is_not_taken_for_a_refusal(prose):
    assert not declines(prose)


async def test_a_stopped_book_counts_what_it_used_and_goes_on(serve, store):
    usual, waits = author(), asyncio.Event()
    loop = asyncio.get_running_loop()

    def answer(body):
        if len(provider.requests) != 3:
            return usual(body)
        loop.call_soon_threadsafe(waits.set)
        return Reply("Slow", delay=1)

    provider = serve(answer)
    graph = create_writer(provider.model(), checkpointer=store)
    task = asyncio.create_task(graph.ainvoke(NOVEL, THREAD))
    await waits.wait()
    task.cancel()
    await asyncio.wait([task])
    stopped = graph.get_state(THREAD).values
    assert (stopped["stop_reason"], stopped["usage"]["calls"]) == (StopReason.CANCELLED, 3)
    state = await graph.ainvoke(None, THREAD)
    assert state["usage"]["calls"] == len(provider.requests) == 7
    assert store.info("t").usage["total_tokens"] == state["usage"]["total_tokens"]


@pytest.mark.parametrize("failure", [Failure(402), "No."], ids=["between steps", "within a step"])
@pytest.mark.parametrize("then", [None, {"messages": []}], ids=["resumed", "new input"])
def test_the_store_counts_the_tokens_of_a_stopped_book_once(serve, invoke, store, failure, then):
    scripts = [unless("write now is 2", failure)]
    graph = create_writer(serve(lambda body: scripts[-1](body)).model(), checkpointer=store)
    with pytest.raises(ModelError):
        invoke(graph, NOVEL)
    before = store.info("t").usage["total_tokens"]
    assert before == store.state("t")["usage"]["total_tokens"] > 0
    scripts.append(author())
    used = invoke(graph, then)["usage"]["total_tokens"]  # a resumed run counts on
    assert store.info("t").usage["total_tokens"] == (before + used if then else used)
