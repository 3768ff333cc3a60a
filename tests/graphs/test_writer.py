import json
import re

import pytest
from langchain_core.messages import HumanMessage
from langgraph.types import Command

from unfray import ModelError, StopReason, UnfrayError, create_writer
from unfray.testing import Failure, Reply, ScriptedModel, author
from unfray.text import length
from unfray.writer.order import new_order

NOVEL = {"topic": "A lighthouse", "kind": "novel", "length": 900, "chapters": 3}


def prompts(provider, words="words. Give only"):
    return [body["messages"][1]["content"] for body in provider.requests if words in body["messages"][1]["content"]]


def but(**special):
    """The usual author, but for the requests that hold one of these words."""
    usual = author()

    def answer(body):
        found = next(
            (reply for word, reply in special.items() if word.replace("_", " ") in str(body["messages"])), usual
        )
        return found(body) or usual(body)

    return answer


@pytest.mark.parametrize("schema_mode", [True, False])
def test_a_tutorial_is_nested_and_each_section_knows_the_others(serve, run, store, schema_mode):
    usual = author()
    provider = serve(
        lambda body: (
            Failure(400, "No response_format") if "response_format" in body and not schema_mode else usual(body)
        )
    )
    state = run(
        create_writer(provider.model(), checkpointer=store),
        {"topic": "MySQL", "kind": "tutorial", "length": 5700, "language": "zh"},
    )
    document, entries = state["document"], [s for c in state["outline"]["chapters"] for s in c["sections"]]
    assert "response_format" in provider.requests[0]
    assert (len(re.findall("(?m)^# ", document)), state["stop_reason"]) == (1, StopReason.DONE)
    assert f"  - [1.2 {entries[1]['title']}](#12-{entries[1]['title']})" in document
    assert f"\n### 1.2 {entries[1]['title']}\n" in document
    assert abs(length(document) - 5700) < 60
    second = prompts(provider, "只写正文")[1]
    assert entries[0]["summary"] in second and entries[-1]["title"] in second


@pytest.mark.parametrize("script", [author(0.4), author(1.6), author(most=300)], ids=["40%", "160%", "at most 300"])
def test_length_is_measured_and_corrected_by_asking(script):
    model = ScriptedModel(script)
    state = create_writer(model).invoke({"topic": "写一部小说", "length": 6000, "chapters": 2})
    assert all(abs(row["written"] - row["asked"]) < 300 < row["asked"] for row in state["report"])
    assert sum(row["calls"] for row in state["report"]) == len(model.requests) - 1


def test_nothing_is_cut_or_follows_an_ending(serve):
    usual, said = author(most=250), []

    def answer(body):
        prompt = body["messages"][1]["content"]
        ends = "words. Give only" in prompt and "without bringing" not in prompt
        said.append(usual(body) + " THE END" * ends)
        return said[-1]

    text = create_writer(serve(answer).model()).invoke(NOVEL | {"chapters": 1})["messages"][-1].text
    assert (text.count("THE END"), text.endswith("THE END")) == (1, True)
    assert len(parts := text.split("\n\n")) > 2 and set(parts) <= set(said)


@pytest.mark.slow
def test_a_hundred_chapters_go_through_a_small_window_and_remember_the_dead(serve):
    def notes(body):
        return '{"summary": "他落水了。", "dead": "老周"}' if len(prompts(provider, "做笔记")) == 2 else None

    provider = serve(but(做笔记=notes), context_window=8000)
    state = create_writer(provider.model()).invoke(
        {"topic": "江湖小说", "length": 40_000, "chapters": 100, "brief": "第一人称"}
    )
    asked = prompts(provider, "只写正文")
    assert len(state["report"]) == len(asked) == 100
    assert all("老周已死（第2章）" in prompt for prompt in asked[2:])
    assert all("第一人称" in prompt and "- Ash:" in prompt for prompt in asked)
    assert state["messages"][97].text[-100:] in asked[98]
    assert len(asked[-1]) < 4000


def test_gaps_and_cuts_in_an_outline_are_asked_for_again(serve):
    def chapters(*numbers):
        return json.dumps({"title": "T", "chapters": [{"number": n, "title": f"C{n}"} for n in numbers]})

    script = iter([chapters(*range(1, 11), *range(45, 61)), *[Reply('{"chapters": [', finish="length")] * 3])
    provider = serve(but(Give_chapters=lambda _: next(script, None)))
    outline = (
        create_writer(provider.model())
        .invoke(NOVEL | {"chapters": 60, "review_outline": True})["__interrupt__"][0]
        .value["outline"]
    )
    assert [chapter["number"] for chapter in outline["chapters"]] == list(range(1, 61))
    assert "chapters 11 to 15" in prompts(provider, "Give chapters")[4]


@pytest.mark.parametrize(
    ("reply", "complaint"), [("I cannot.", "no JSON"), ('{"chapters": ["Only one"]}', "chapter 2")]
)
def test_an_outline_that_never_comes_fails_clearly(reply, complaint):
    with pytest.raises(ModelError, match=complaint):
        create_writer(ScriptedModel(lambda _: reply)).invoke(NOVEL)


def test_a_chapter_that_is_cut_off_is_continued():
    model = ScriptedModel(
        [
            Reply("One two three four five six seven eight nine ten eleven", finish="length"),
            "ten eleven " + "and more " * 5,
        ]
    )
    state = create_writer(model).invoke({"topic": "Counting", "length": 27, "outline": "## Numbers"})
    assert state["messages"][0].text == "One two three four five six seven eight nine ten eleven" + " and more" * 5


def test_a_chapter_that_repeats_the_last_is_rewritten(serve):
    usual, drafts = author(), []

    def chapter(body):
        drafts.append(drafts[0][50:250] + usual(body)[200:] if len(drafts) == 1 else usual(body))
        return drafts[-1]

    state = create_writer(serve(but(Give_only=chapter)).model()).invoke(NOVEL)
    assert [message.text for message in state["messages"]] == [drafts[0], *drafts[2:]]
    assert not any(row["repeats"] for row in state["report"])


def test_the_author_edits_the_outline_rewrites_a_chapter_and_adds_more(serve, run, store):
    def notes(body):
        return json.dumps({"summary": "Calm.", "dead": [] if "Spare him" in str(provider.requests) else ["Ash"]})

    provider = serve(but(Take_notes=notes))
    graph = create_writer(provider.model(), checkpointer=store)
    (pause,) = run(graph, NOVEL | {"review_outline": True})["__interrupt__"]
    assert "## Characters" in pause.value["markdown"] and not prompts(provider)
    assert "cannot be read" in run(graph, Command(resume="Hmm"))["__interrupt__"][0].value["error"]
    before = run(graph, Command(resume="# Mine\n## Storm\nAsh drowns."))
    assert before["document"].startswith("# Mine\n\n## Chapter 1: Storm\n")

    after = run(graph, {"rewrite": {"chapter": 1, "note": "Spare him"}})
    assert after["document"] != before["document"] and before["messages"][0].text[:200] in prompts(provider)[-1]
    longer = run(graph, {"add_chapters": 2})
    assert longer["document"].startswith(after["document"]) and len(longer["report"]) == 3
    assert "Calm." in prompts(provider)[-1] and "is dead" not in prompts(provider)[-1]


def test_a_chat_message_is_a_topic_and_a_later_one_a_further_chapter(invoke, store):
    graph = create_writer(ScriptedModel(author()), checkpointer=store)
    state = invoke(graph, "A 1,000-word story about a fox")
    assert "## Chapter 1" in state["document"] and abs(length(state["document"]) - 1000) < 30
    assert len(invoke(graph, "Now the fox meets a crow")["report"]) == 2


@pytest.mark.parametrize(
    "wrong",
    [{"topic": " "}, {"kind": "poem"}, {"length": 0}, {"length": "long"}, {"chapters": -1}, {"outline": "{"}],
)
def test_bad_input_is_refused_before_any_call_and_leaves_nothing_behind(wrong, invoke, store):
    graph = create_writer(model := ScriptedModel(author()), checkpointer=store)
    with pytest.raises(UnfrayError):
        invoke(graph, NOVEL | wrong)
    assert model.requests == []
    assert invoke(graph, "A 300-word story")["stop_reason"] is StopReason.DONE


@pytest.mark.parametrize("kind", ["novel", "tutorial"])
def test_every_list_that_a_server_is_asked_to_fill_has_an_end(serve, kind):
    provider = serve(author())
    create_writer(provider.model()).invoke({"topic": "Tea", "kind": kind, "length": 300, "chapters": 1})
    schemas = str([request.get("response_format") for request in provider.requests])
    assert schemas.count("'array'") == schemas.count("'maxItems'") > 0
    assert schemas.count("'string'") == schemas.count("'maxLength'") > 0  # Granite wrote "用具用具用具…" without end


@pytest.mark.parametrize(
    ("topic", "size"),
    [
        ("MySQL 8 字符集教程", 3000),
        ("写一篇1.5万字的小说", 15_000),
        ("两万字的故事", 20_000),
        *((f"写{size}字的教程", 17_000) for size in ("1万7千", "一万七千", "1万7", "1.7w", "17,000", "17k", "1.7 万")),
        ("三千五百字", 3500),
        ("十二万字", 120_000),
        ("一千零五字", 1005),
        ("每章3000字，共十万字", 100_000),
        ("《千字文》讲解，5000字", 5000),
        ("2024十万字小说", 100_000),
        *((topic, 3000) for topic in ("字数统计工具2024", "字数不限，写2050年", "万字纹")),
        ("每章字数2000", 6000),
        ("字数约有5千7", 5700),
        ("A 2,500-word guide to Python 3.11", 2500),
        ("Python 3 2000 words", 2000),
        ("The 100 words every learner needs", 3000),
    ],
)
def test_a_length_is_read_from_the_topic_only_where_it_is_one(topic, size):
    assert new_order({}, topic)["length"] == size


@pytest.mark.parametrize(
    "wrong", [{"rewrite": {"chapter": 9, "note": "x"}}, {"edits": {"9": "x"}}, {"topic": "Another"}]
)
def test_bad_steering_leaves_the_book_as_it_was(invoke, store, wrong):
    graph = create_writer(ScriptedModel(author()), checkpointer=store)
    document = invoke(graph, NOVEL)["document"]
    with pytest.raises(UnfrayError):
        invoke(graph, wrong)
    assert invoke(graph, {"messages": []})["document"] == document


def test_a_model_with_no_more_to_say_leaves_a_short_chapter_and_not_a_doubled_one():
    said = author(most=150)([HumanMessage("English"), HumanMessage("in about 150 words")])
    state = create_writer(ScriptedModel(lambda _: said)).invoke({"topic": "Tea", "length": 600, "outline": "## Tea"})
    assert (state["messages"][0].text, state["report"][0]["written"]) == (said, 150)
