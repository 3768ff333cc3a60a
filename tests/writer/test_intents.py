import pytest

from unfray.writer.book import Book
from unfray.writer.intent import plain_intent
from unfray.writer.order import new_order
from unfray.writer.sizes import sizes_in

OUTLINE = "楔子：雨\n第一章 来客\n第二章 旧信\n第三章 火\n第四章 归途\n尾声：晴"
BOOK = Book.with_sections(new_order({"kind": "novel", "outline": OUTLINE}, "雨夜"), {})


@pytest.mark.parametrize(
    ("order", "sizes"),
    [
        ("共8章，17000字", (8, 17_000, None)),
        ("写十二章，每章两千字左右", (12, None, 2000)),
        ("每章2000字", (None, None, 2000)),
        ("一章三千字，一共五万字", (None, 50_000, 3000)),
        ("分6章，3000字/章", (6, None, 3000)),
        ("第3章要有反转，全书1.2万字", (None, 12_000, None)),
        ("章鱼的故事，八章，每章不少于1500字", (8, None, 1500)),
        ("三章鱼一只猫", (None, None, None)),
        ("ten chapters of 2,000 words each", (10, None, 2000)),
        ("A 12-chapter mystery, 30k words", (12, 30_000, None)),
        ("twenty-four chapters, about 800 words per chapter", (24, None, 800)),
        ("In chapter 3 she dies. 5000 words", (None, 5000, None)),
    ],
)
def test_sizes_are_read_from_an_order(order, sizes):
    assert sizes_in(order) == sizes


@pytest.mark.parametrize(
    ("said", "verb", "chapters"),
    [
        *(
            (said, "go_on", [])
            for said in ("继续", "请继续写吧", "接着写！", "好的，继续", "Go on.", "please continue")
        ),
        *((said, "undo", []) for said in ("撤销", "撤回刚才的修改", "改回去", "Undo that", "undo the last change")),
        ("把第3章重写一下", "rewrite", ["3"]),
        ("重写第二章：节奏快一点", "rewrite", ["2"]),
        ("第一章到第三章重新写", "rewrite", ["1", "2", "3"]),
        ("第2章太平淡了，重写第2章", "rewrite", ["2"]),
        ("Could you rewrite chapters 2 and 4? More dialogue.", "rewrite", ["2", "4"]),
        ("redo the second chapter", "rewrite", ["2"]),
        ("删掉第四章", "delete", ["4"]),
        ("最后一章不要了", "delete", ["4"]),
        ("Delete ch. 1", "delete", ["1"]),
        ("再写两章", "go_on", []),
        ("加一章，写他回到故乡", "add", []),
        ("在第2章后面插入一章", "add", ["2"]),
        ("Add a chapter before chapter 3 where they meet", "add", ["3"]),
        ("修改大纲：凶手是管家", "change_outline", []),
        ("改成10章", "change_outline", []),
        ("删掉第1章，重写第2章", "unsure", []),
    ],
)
def test_a_plain_message_is_read_by_code(said, verb, chapters):
    intent = plain_intent(said, BOOK)
    assert (intent.verb, intent.chapters) == (verb, chapters)


@pytest.mark.parametrize(
    "said",
    [
        "他继续往前走，删掉了手机里的照片",
        "不要删掉第3章",
        "别重写第二章",
        "She rewrote the will and went on to Paris",
        "Don't delete chapter 2",
        "第三章写得真好",
    ],
)
def test_a_commands_words_within_a_sentence_are_no_command(said):
    assert plain_intent(said, BOOK) is None


def test_a_deletion_with_further_words_is_only_proposed():
    assert not plain_intent("删掉第3章，不对，先留着", BOOK).is_sure
