import pytest
from langgraph.types import Command

from unfray import UnfrayError
from unfray.testing import Failure

PLAN = "第一章 来客\n第二章 旧信\n第三章 火\n第四章 归途"


@pytest.fixture
def begun(desk):
    """Two chapters of four."""
    desk(topic="雨夜", kind="novel", length=1200, outline=PLAN, review_outline=True)
    desk("先写两章")
    assert len(desk.texts) == 2
    return desk


def titles(desk):
    return [chapter["title"] for chapter in desk.state["outline"]["chapters"]]


def test_go_on_finishes_a_book_and_adds_nothing_to_a_finished_one_unasked(begun):
    before = begun.texts
    assert len(begun("继续")["report"]) == 4 and begun.texts[:2] == before
    assert len(begun("继续")["report"]) == 4 and "已经写完" in begun.reply and not begun.prompts
    assert len(begun("是")["report"]) == 5


def test_a_rewrite_changes_one_chapter_and_can_be_undone(novel):
    before, document = novel.texts, novel.state["document"]
    assert novel("把第2章重写一下，多些对话")["understood"] == "重写第2章。" and "多些对话" in novel.prompts[0]
    assert [old == new for old, new in zip(before, novel.texts, strict=True)] == [True, False, True]
    assert (novel("撤销")["document"], novel.prompts) == (document, [])
    assert novel("撤销")["document"] == document and novel.reply == "没有可以撤销的修改。"


@pytest.mark.parametrize("given", [{"messages": ["删掉第2章"]}, {"delete": 2}])
def test_a_deletion_renumbers_the_rest_and_can_be_undone(novel, given):
    before, document, ledger = novel.texts, novel.state["document"], novel.state["ledger"]
    state = novel(**given)
    assert novel.texts == before[::2] and "第3章" not in state["document"] and state["ledger"]["2"] == ledger["3"]
    assert (novel(undo=True)["document"], novel.state["ledger"]) == (document, ledger)


@pytest.mark.parametrize(
    "given", [{"messages": ["在第1章后面加一章，写一场追逐"]}, {"insert": {"before": 2, "note": "写一场追逐"}}]
)
def test_a_chapter_is_inserted_and_can_be_taken_out_again(novel, given):
    before, document = novel.texts, novel.state["document"]
    novel(**given)
    assert [novel.texts[0], *novel.texts[2:]] == before and "追逐" in novel.prompts[0] and "追逐" in novel.prompts[1]
    assert novel(undo=True)["document"] == document


def test_changes_are_undone_from_the_last_to_the_first(novel):
    documents = [novel.state["document"]]
    for given in ({"insert": {"before": 1}}, {"edits": {"3": "他走了。"}}, {"delete": [1, 2]}, {"add_chapters": 2}):
        documents.append(novel(**given)["document"])
    assert len(set(documents)) == 5
    assert [novel(undo=True)["document"] for _ in range(4)] == documents[-2::-1]


def test_what_happens_next_adds_a_chapter(novel):
    assert novel("第二天，管家失踪了")["understood"] == "在最后加1章。" and len(novel.texts) == 4


def test_a_remark_on_the_outline_changes_only_what_is_unwritten(begun):
    before = begun.texts
    begun.reads("outline")
    begun("后面的情节我想让凶手是管家")
    assert begun.texts == before and "凶手是管家" in begun.prompts[-1] and "大纲已修改" in begun.reply
    assert (titles(begun)[:2], titles(begun)[3]) == (["来客", "旧信"], "归途") and titles(begun)[2] != "火"


def test_a_remark_on_an_outline_under_review_gives_a_new_one_to_approve(desk):
    desk(topic="雨夜", kind="novel", length=800, outline=PLAN, review_outline=True)
    desk.reads("outline", 3)
    [pause] = desk("第三章别写火灾")["__interrupt__"]
    assert "火" not in [each["title"] for each in pause.value["outline"]["chapters"]]
    assert len(desk(Command(resume="approve"))["report"]) == 4


def test_the_authors_new_outline_applies_to_what_is_unwritten(begun):
    before = begun.texts
    begun(outline="第一章 来客\n第二章 旧信\n第三章 洪水")
    assert (begun.texts, titles(begun), begun.prompts) == (before, ["来客", "旧信", "洪水"], [])
    assert "第3章 洪水" in begun(go_on=True)["document"]


def test_an_outline_that_lacks_a_written_chapter_is_refused(begun):
    before = begun.state["document"]
    with pytest.raises(UnfrayError, match=r"Chapter 2 \(旧信\) is written"):
        begun(outline="第一章 来客")
    assert begun(go_on=False)["document"] == before


def test_the_number_and_length_of_the_chapters_to_come_can_change(begun):
    begun("改成3章")
    begun("每章500字")
    assert [row["asked"] for row in begun("继续")["report"]][2:] == [500]


@pytest.mark.parametrize(
    ("said", "wish", "words"),
    [
        ("你觉得这本书怎么样？", "other", "没有改动"),
        ("第三章写得真好", "next", "吗？"),
        ("第一章太平淡了，气氛再紧张一些", "next", "要重写第1章吗"),
        ("那段感情戏太假了", "rewrite", "没有改动"),
        ("第2章没什么用", "delete", "要删除第2章吗"),
        ("重写第9章", "other", "没有第9章"),
        ("再写一本科幻的", "new_book", "一个会话只写一本书"),
        ("大纲里的结局不好", "outline", "已经写好"),
    ],
)
def test_when_it_is_unsure_it_asks_and_changes_nothing(novel, said, wish, words):
    before = novel.state["document"]
    novel.reads(wish)
    assert novel(said)["document"] == before and words in novel.reply and len(novel.prompts) <= 1


def test_a_proposal_is_carried_out_on_yes_and_dropped_on_no(novel):
    novel.reads("delete", 2)
    novel("中间那段没什么用")
    assert len(novel("不")["report"]) == len(novel("是")["report"]) == 3
    novel("中间那段没什么用")
    assert len(novel("好的")["report"]) == 2


def test_edits_to_the_cast_and_the_ledger_reach_later_prompts(begun):
    cast = [{"name": "沈默", "description": "左眼失明", "relations": ""}]
    state = begun(cast=cast, ledger={"1": {"facts": ["钥匙在井底"]}})
    assert (state["cast"], state["ledger"]["1"]["facts"], begun.prompts) == (cast, ["钥匙在井底"], [])
    begun("继续")
    assert "左眼失明" in begun.prompts[0] and "钥匙在井底" in begun.prompts[0]


def test_later_chapters_that_rest_on_a_changed_fact_are_named_and_revised_on_yes(desk):
    desk(topic="雨夜", kind="novel", length=900, chapters=3)
    desk(edits={"3": "他摸出那把钥匙，钥匙是铜的，已经生了绿锈。"}, ledger={"1": {"facts": ["钥匙是铜的"]}})
    before = desk.texts
    assert desk("重写第1章")["affected"] == [{"chapter": "3", "fact": "钥匙是铜的"}] and "第3章" in desk.reply
    assert desk.texts[1:] == before[1:]
    assert desk("是")["understood"] == "重写第3章。" and desk.texts[1] == before[1] and desk.texts[2] != before[2]


def test_a_change_that_fails_midway_goes_on_and_is_one_change(novel):
    document = novel.state["document"]
    novel.answers["笔记"] = Failure(402)
    with pytest.raises(UnfrayError):
        novel("在第1章前面加一章")
    novel.answers.clear()
    assert len(novel(None)["report"]) == 4
    assert novel(undo=True)["document"] == document


@pytest.mark.parametrize(
    "wrong",
    [
        {"delete": 9},
        {"delete": [1, 2, 3]},
        {"insert": {"note": "x"}},
        {"insert": {"after": 1, "count": -1}},
        {"undo": True},
        {"cast": [{"description": 3}]},
        {"ledger": {"7": {"facts": []}}},
        {"ledger": {"1": {"facts": "x"}}},
        {"delete": 1, "undo": True},
        {"manuscript": "第一章\n别的书"},
        {"topic": 5},
        {"brief": ["x"]},
    ],
)
def test_a_wrong_field_is_refused_and_the_book_stays(novel, wrong):
    before = novel.state["document"]
    with pytest.raises(UnfrayError):
        novel(**wrong)
    assert (novel(go_on=True)["document"], novel.prompts) == (before, [])


def test_fields_that_are_null_are_left_out(begun):
    assert len(begun(topic=None, go_on=None, delete=None, rewrite=None)["report"]) == 4


@pytest.mark.parametrize("said", ["别重写第二章，我很喜欢", "第2章是不是太长了？", "第2章和前面的第1章有矛盾"])
def test_the_models_word_is_not_enough_for_a_negation_a_question_or_several_chapters(novel, said):
    before = novel.texts
    novel.reads("rewrite")
    novel(said)
    assert novel.texts == before and "吗？" in novel.reply


@pytest.mark.parametrize("said", ["下一章里她问：“你改名字了？”", "One more chapter about the trial"])
def test_what_the_next_chapter_is_about_adds_one_unasked(novel, said):
    assert len(novel(said)["report"]) == 4


def test_naming_another_chapter_corrects_a_proposal_and_keeps_its_verb(novel):
    before = novel.texts
    novel.reads("delete", 2)
    novel("中间那段没什么用")
    novel("不，是第3章")
    novel("是")
    assert novel.texts == before[:2]


def test_go_on_does_not_accept_a_further_chapter_for_an_unfinished_book(begun):
    begun("第二章写得真好")
    assert len(begun("继续")["report"]) == 4


def test_a_length_beside_a_command_is_the_new_length(novel):
    report = novel.state["report"]
    assert novel("把第2章扩写到500字")["report"][1]["asked"] == 500
    assert novel("撤销")["report"] == report
    assert [row["asked"] for row in novel("再写两章，每章120字")["report"][3:]] == [120, 120]


def test_one_section_of_a_tutorial_is_rewritten_alone(desk):
    before = desk(topic="MySQL", length=800, outline="## A\n### a\n### b\n## B\n### c\n### d")["document"]
    after = desk("rewrite section 2.1")["document"]
    changed = [old != new for old, new in zip(before.split("###"), after.split("###"), strict=True)]
    assert changed == [False, False, False, True, False]
    assert desk("delete section 2.1")["document"] == after and "whole chapters" in desk.reply


def test_untitled_chapters_follow_their_summaries_into_a_new_outline(desk):
    desk(topic="雨夜", kind="novel", length=400, outline="第一章\n他来了。\n第二章\n他走了。")
    before = desk.texts
    state = desk(outline="第一章\n他来了。\n第二章\n他病了。\n第三章\n他走了。")
    assert ([row["chapter"] for row in state["report"]], desk.texts) == ([1, 3], before)


def test_an_outline_that_was_written_from_is_not_undone(begun):
    document = begun(outline="第一章 来客\n第二章 旧信\n第三章 洪水", go_on=True)["document"]
    assert begun("撤销")["document"] == document and "第3章" in begun.reply
    with pytest.raises(UnfrayError, match="Chapter 3 has been written"):
        begun(undo=True)


def test_the_authors_text_outlives_a_rewrite_that_was_cut_off_or_is_undone(novel):
    novel.answers["只写正文"] = Failure(402)
    with pytest.raises(UnfrayError):
        novel("重写第2章")
    novel.answers.clear()
    novel(edits={"2": "他走了。"})
    assert novel.texts[1] == "他走了。"
    novel(edits={"2": "他又来了。"}, rewrite={"chapter": 2, "note": "长一些"})
    novel("撤销")
    assert novel.texts[1] == "他又来了。"
    novel("撤销")
    assert "不能恢复" in novel.reply and novel.texts[1] == "他又来了。"
    novel("是")
    assert novel.texts[1] == "他走了。"


@pytest.mark.parametrize("said", ["删掉第1章", "在第1章前面加一章", "重写第2章"])
def test_a_rewind_takes_a_change_back(novel, said):
    before = novel.state["document"]
    novel(said)
    novel.graph.checkpointer.rewind("book")
    assert (novel(go_on=True)["document"], novel.prompts) == (before, [])


def test_a_fork_keeps_each_text_under_its_own_title(novel):
    store, chapters = novel.graph.checkpointer, novel.state["document"].split("\n## ")

    def shown(thread):
        return novel.graph.invoke({"go_on": False}, {"configurable": {"thread_id": thread}})["document"].split("\n## ")

    novel("删掉第1章")
    store.fork("book", "early", at="section-2")
    store.fork("book", "whole")
    store.rewind("whole")
    assert (shown("early"), shown("whole")) == (chapters[:3], [chapters[0], *chapters[2:]])


def test_a_book_keeps_its_language_when_its_order_is_forgotten(desk):
    state = desk("写一个侦探故事，共2章，400字")
    desk.graph.checkpointer.forget("book", state["messages"][0].id)
    assert desk("加一章")["document"].startswith(state["document"] + "\n## 第3章")
