import pytest

from unfray import UnfrayError


def test_an_order_in_words_gives_its_chapters_and_length_and_says_so_first(desk):
    updates = desk.graph.stream({"messages": ["写一个侦探故事，共8章，1700字"]}, {"configurable": {"thread_id": "b"}})
    said = next(update["understand"]["understood"] for update in updates if "understand" in update)
    assert (said, desk.model.requests) == ("小说，8章，共1700字。", [])
    assert len(desk("写一个侦探故事，共8章，1700字")["report"]) == 8


def test_each_chapter_has_the_length_that_was_ordered_for_it(desk):
    report = desk("一部武侠小说，四章，每章300字")["report"]
    assert [row["asked"] for row in report] == [300] * 4


@pytest.mark.parametrize("as_topic", [False, True])
def test_the_model_tells_the_kind_where_the_words_do_not(desk, as_topic):
    desk.answers["\nunclear"] = {"kind": "novel"}
    words = "雨夜，侦探在古宅里发现一具尸体，600字"
    assert "## 第1章" in (desk(topic=words) if as_topic else desk(words))["document"]


def test_a_subject_that_may_be_either_gets_a_question_and_keeps_its_sizes(desk):
    desk.answers["\nunclear"] = {"kind": "unclear"}
    assert "document" not in desk("唐朝的长安城，两章，600字") and desk.reply == "是写小说，还是写教程？"
    assert desk("小说")["understood"] == "小说，2章，共600字。"


def test_a_greeting_orders_nothing(desk):
    desk.answers["\nunclear"] = {"kind": "none"}
    assert "document" not in desk("Hello there") and desk.reply.startswith("What shall I write?")
    assert desk("A 300-word story")["understood"] == "A novel, 300 words."


def test_lengths_that_disagree_are_asked_about(desk):
    assert "document" not in desk("写小说，共2章，每章200字，总共5000字") and "以哪个字数为准" in desk.reply
    assert [row["asked"] for row in desk("每章200字")["report"]] == [200, 200]


def test_an_outline_that_nobody_can_place_is_refused_with_its_line(desk):
    desk.answers["line_1"] = "I do not know."
    with pytest.raises(UnfrayError, match=r"(?i)line 1"):
        desk(topic="A story", outline="Prose.")
    assert desk("A 300-word story")["report"]


def test_the_models_reading_of_an_unclear_outline_waits_for_approval(desk):
    [pause] = desk(topic="A story", length=200, outline="Prose.")["__interrupt__"]
    assert (len(pause.value["outline"]["chapters"]), len(desk.prompts)) == (1, 1)
    assert len(desk("ok")["report"]) == 1


def test_volumes_and_a_prologue_are_structure_and_the_setting_is_background(desk):
    outline = "世界观：海水每年上涨一尺\n楔子 潮\n第一卷 风起\n第一章 来客\n第二卷 云涌\n第二章 旧信\n尾声 晴"
    state = desk(topic="沉城", kind="novel", length=800, outline=outline)
    headings = [line for line in state["document"].splitlines() if line.startswith("#")]
    assert [each.lstrip("# ")[:3] for each in headings] == [
        "沉城",
        "楔子 ",
        "第一卷",
        "第1章",
        "第二卷",
        "第2章",
        "尾声 ",
    ]
    assert all("海水每年上涨一尺" in prompt for prompt in desk.prompts[::2])


def test_a_model_that_numbers_each_batch_from_1_still_fills_the_outline(desk):
    desk.answers["Give chapters 1 to 2"] = {"title": "Salt", "chapters": [{"number": 1, "title": "Ebb"}]}
    desk.answers["Give chapters 2 to 2"] = {"title": "Salt", "chapters": [{"number": 1, "title": "Flood"}]}
    outline = desk("A story in two chapters, 200 words")["outline"]
    assert [each["title"] for each in outline["chapters"]] == ["Ebb", "Flood"] and '"minItems": 2' in desk.prompts[0]
