import pytest

from unfray.writer.book import Book
from unfray.writer.intent import plain_intent
from unfray.writer.order import kinds_named, new_order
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
        ("二十一章五万字", (21, 50_000, None)),
        ("每章500字共2万字", (None, 20_000, 500)),
        ("3卷，每卷10章，每章两三千字", (30, None, 3000)),
        ("大陆章回体小说，前三章要有悬念", (None, None, None)),
        ("a man who dies every night in 3000 words", (None, 3000, None)),
        ("sixty chapters, fifty thousand words", (60, 50_000, None)),
        ("a dozen chapters of two thousand five hundred words", (12, None, 2500)),
        ("8 chapters of 17000 words in total", (8, 17_000, None)),
        ("ten 500-word chapters", (10, None, 500)),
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
        ("make each chapter two thousand words", "change_outline", []),
        ("删掉第1章，重写第2章", "unsure", []),
        *((said, "no", []) for said in ("不要删掉第3章", "第二章别重写", "先别继续", "Don't delete chapter 2")),
        *(
            (said, "rewrite", ["3"])
            for said in ("重写倒数第二章", "redo the second to last chapter", "把《火》重写一下")
        ),
        ("rewrite the first two chapters", "rewrite", ["1", "2"]),
        ("重写楔子和第1章", "rewrite", ["楔子：雨", "1"]),
        ("rewrite chapter IV with more dialogue", "rewrite", ["4"]),
        ("删掉最后两章", "delete", ["3", "4"]),
    ],
)
def test_a_plain_message_is_read_by_code(said, verb, chapters):
    intent = plain_intent(said, BOOK)
    assert (intent.verb, intent.chapters) == (verb, chapters)


@pytest.mark.parametrize(
    "said",
    [
        "他继续往前走，删掉了手机里的照片",
        "她说：“继续。”",
        'He shouted, "Undo!"',
        "第2章改得很好",
        "3 chapters",
        "She rewrote the will and went on to Paris",
        "第三章写得真好",
    ],
)
def test_a_commands_words_within_a_sentence_are_no_command(said):
    assert plain_intent(said, BOOK) is None


@pytest.mark.parametrize(
    "said",
    [
        "删掉第3章，不对，先留着",
        "删掉第3章，算了",
        "Rewrite chapter 3? No.",
        "第3章删了吗",
        "继续？",
        "修改第2章的标题",
    ],
)
def test_a_command_that_is_asked_or_may_be_taken_back_is_only_proposed(said):
    assert not plain_intent(said, BOOK).is_sure


@pytest.mark.parametrize("said", ["能不能删掉第3章？", "Could you delete chapter 3?", "不，删掉第3章"])
def test_a_polite_or_corrected_one_is_sure(said):
    assert plain_intent(said, BOOK).is_sure


@pytest.mark.parametrize(
    ("topic", "kinds"),
    [
        *((topic, []) for topic in ("A tour guide falls in love", "少年入门青云宗", "A boy learns how to fly")),
        *((topic, ["tutorial"]) for topic in ("A guide to Rust", "Python入门，5000字", "How to cook")),
    ],
)
def test_an_everyday_word_names_a_tutorial_only_as_the_main_noun(topic, kinds):
    assert kinds_named(topic) == kinds
