"""An author's own book, cut into chapters."""

import io
import random

import docx
import pytest

from unfray.documents import read_document
from unfray.writer.manuscript import heading_like, read_manuscript
from unfray.writer.numerals import value_of, written_like

ZH, EN = "　　林晚回到小镇，天已经黑了。\n", "Mae came home, and it was dark.\n"


def read(text):
    book = read_manuscript(text)
    assert book.front + "".join(chapter.heading + chapter.text for chapter in book.chapters) == text
    return book


def titles(book):
    return [chapter.entry.title for chapter in book.chapters]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("第一章 Home", "第二章 Attic"),
        ("　　第1回　Home", "　　第2回　Attic"),
        ("正文 第001章 Home", "正文 第002章 Attic"),
        ("☆、第十一章：Home", "☆、第十二章：Attic"),
        ("【第一章】Home", "【第二章】Attic"),
        ("第一章 Home\n第一章 Home", "第二章 Attic\n第二章 Attic"),
        ("第一节 Home", "第二节 Attic"),
        ("Chapter One: Home", "Chapter Two: Attic"),
        ("            CHAPTER IV.\n            Home", "            CHAPTER V.\n\n            Attic"),
        ("CHAPTER I. Home.", "CHAPTER II. Attic."),
        ("**Chapter 1 — Home**", "Chapter 2 — Attic"),
        ("## Home", "## Attic"),
        ("# Home", "# Attic"),
        ("Home\n----", "Attic\n-----"),
        ("**Home**", "**Attic**"),
        ("1. Home", "2. Attic"),
        ("一、Home", "二、Attic"),
        ("1\n\nHome", "2\n\nAttic"),
        ("Part One: Home", "Part Two: Attic"),
        ("\fChapter 1 Home", "Chapter 2 Attic"),
        ("📖 第一章 Home", "✉️ 第二章 Attic"),
    ],
)
def test_chapters_are_found_under_any_usual_heading(first, second, newline):
    book = read(f"\ufeff# Keys\n\n{first}\n\n{ZH}{EN}\n{second}\n\n{EN}".replace("\n", newline))
    assert (book.title, titles(book)) == ("Keys", ["Home", "Attic"])
    assert [chapter.text.replace(newline, "\n") for chapter in book.chapters] == [ZH + EN, EN]


@pytest.mark.parametrize(
    "numbers", ["1 2 3", "I II III", "一 二 三", "（一） （二） （三）", "One Two Three", "-1- -2- -3-"]
)
def test_bare_numbers(numbers):
    book = read("".join(f"{number}\n\n{EN}\n1984\n\n1. eggs\n2. milk\n\n{ZH}\n" for number in numbers.split()))
    assert [chapter.entry.number for chapter in book.chapters] == [1, 2, 3]
    assert all(chapter.entry.is_untitled for chapter in book.chapters)


@pytest.mark.parametrize("preface", ["", "献给母亲。\n"])
@pytest.mark.parametrize("page", ["", " …… 3", "\t12"])
@pytest.mark.parametrize("prologue", [True, False])
def test_a_table_of_contents_is_front_matter(prologue, page, preface):
    headings = ["楔子", "第一卷 春", "第一章 归来", "第二章 阁楼", "第二卷 秋", "第一章 钥匙", "尾声"][not prologue :]
    front = "《钥匙》\n作者：某人\n目录\n" + "".join(f"{heading}{page}\n" for heading in headings) + preface
    book = read(front + "".join(f"\n{heading}\n{ZH}" for heading in headings))
    assert (book.title, book.front) == ("钥匙", front)
    assert [(each.entry.title, each.entry.volume, each.entry.numbered) for each in book.chapters] == [
        ("楔子", "", False),
        ("归来", "第一卷 春", True),
        ("阁楼", "第一卷 春", True),
        ("钥匙", "第二卷 秋", True),
        ("尾声", "第二卷 秋", False),
    ][not prologue :]
    assert book.chapters[-2].heading == f"\n第二卷 秋\n{ZH}\n第一章 钥匙\n"


@pytest.mark.parametrize(
    "line",
    [
        "第三章的稿子还没写，她想。",
        "第三章写完了",
        "第三章 写得不好，她想。",
        "第三章。",
        "第三回合他倒下了",
        "第一部电影很好看",
        "尾声渐近",
        "Chapter 3 was the one that she",
        "Chapter Three. That was where she had stopped reading.",
        "Part of her knew",
        "Book two tickets",
        "```\n第三章 代码\n```",
    ],
)
def test_prose_that_opens_like_a_heading_stays_prose(line):
    book = read(f"第一章 归来\n{ZH}{line}\n{ZH}第二章 阁楼\n{ZH}{line}\n{ZH}")
    assert [chapter.text for chapter in book.chapters] == [f"{ZH}{line}\n{ZH}"] * 2


def test_misnumbered_chapters_and_odd_titles_are_kept():
    headings = ["第1章 甲", "第2章 再见。", "第3章 你好，世界！", "第3章 丁", "第9章 戊"]
    assert titles(read("".join(f"{each}\n{ZH}" for each in headings))) == ["甲", "再见。", "你好，世界！", "丁", "戊"]


@pytest.mark.parametrize("text", ["", ZH * 3, f"{EN}\nShe waited\n\n{EN}", f"{ZH * 5}1\n{ZH}"])
def test_text_without_headings_is_one_chapter(text):
    assert [(chapter.heading, chapter.text) for chapter in read(text).chapters] == [("", text)]


@pytest.mark.parametrize(("style", "label"), [("Heading 1", ""), (None, "第{}章 "), (None, "")])
@pytest.mark.slow
def test_a_word_file(style, label):
    document = docx.Document()
    document.add_paragraph("钥匙", style and "Title")
    for number, title in enumerate(["归来", "阁楼"], 1):
        document.add_paragraph(style=style).add_run(label.format(number) + title).bold = True
        document.add_paragraph(ZH.strip() * 20)
    document.save(data := io.BytesIO())
    book = read(read_document(data.getvalue(), "book.docx").text)
    assert (book.title, titles(book)) == ("钥匙", ["归来", "阁楼"])


def test_any_text_adds_up():
    rows = [
        "第一章",
        "第二章 甲",
        "第一卷",
        "楔子",
        "# 书",
        "## 乙",
        "### 1",
        "1",
        "2",
        "Chapter I",
        "Home",
        "===",
        "---",
    ]
    rows += ["", "", " ", "```", "**丙**", "#", "## *", "\ufeff", "目录", "书名：", "Part 2", "0.", ZH, EN * 9]
    for seed in range(1000):
        rng = random.Random(seed)
        text = "".join(
            row + rng.choice(["\n", "\n\n", "\r\n", "\r", ""]) for row in rng.choices(rows, k=rng.randrange(14))
        )
        assert all(heading_like(chapter.heading, 7, "新") for chapter in read(text).chapters)


@pytest.mark.parametrize(
    ("sample", "number", "expected"),
    [
        ("第十一章", 12, "第十二章"),
        ("\n第二卷 秋\n\n　　第一百零九回　阁楼\n\n", 110, "　　第一百一十回　Keys"),
        ("## 第009章：《阁楼》", 10, "## 第010章：《Keys》"),
        ("【第９章】阁楼", 10, "【第１０章】Keys"),
        ("CHAPTER IV", 5, "CHAPTER V"),
        ("CHAPTER I.\nTHE ATTIC\n\n", 2, "CHAPTER II.\nKEYS"),
        ("**Chapter Twenty: Chapter and Verse**", 21, "**Chapter Twenty-One: Keys**"),
        ("- 3 -", 4, "- 4 -"),
        ("三、三更", 4, "四、Keys"),
        ("## The Attic", 4, "## Keys"),
        ("## 楔子", 1, "## 第一章 Keys"),
        ("", 2, "Chapter 2: Keys"),
    ],
)
def test_a_new_heading_is_in_the_authors_style(sample, number, expected):
    assert heading_like(sample, number, "Keys") == expected


@pytest.mark.parametrize("sample", ["7", "007", "７", "七", "柒", "一〇五", "VII", "vii", "Seven", "SEVEN"])
def test_numerals_are_read_as_they_are_written(sample):
    assert [value_of(written_like(sample, number)) for number in range(1, 400)] == list(range(1, 400))


def test_a_table_of_contents_with_bare_numbers():
    headings = ["Prologue", "I. Home", "II. Attic"]
    front = "KEYS\n\nCONTENTS\n\n" + "".join(f"{heading}\n" for heading in headings)
    book = read(front + "".join(f"\n{heading}\n\n{EN * 9}" for heading in headings))
    assert (book.front, titles(book)) == (front, ["Prologue", "Home", "Attic"])


def test_a_volume_that_is_named_in_each_heading():
    book = read(f"第一卷 春 第一章 归来\n{ZH}第一卷 春 第二章 阁楼\n{ZH}第二卷 秋 第三章 门\n{ZH}")
    assert titles(book) == ["归来", "阁楼", "门"]
    assert [chapter.entry.volume for chapter in book.chapters] == ["第一卷 春", "第一卷 春", "第二卷 秋"]
    assert heading_like(book.chapters[-1].heading, 4, "窗") == "第二卷 秋 第四章 窗"


def test_a_first_chapter_without_a_heading_is_a_chapter():
    book = read(f"《钥匙》\n{ZH * 40}第二章 阁楼\n{ZH}")
    assert (book.title, [chapter.text for chapter in book.chapters]) == ("钥匙", [ZH * 40, ZH])


def test_a_short_first_line_is_no_title_where_other_chapters_have_none():
    book = read(f"第一章\n{ZH}第二章\n砰\n{ZH}第三章\n{ZH}")
    assert [chapter.text for chapter in book.chapters] == [ZH, f"砰\n{ZH}", ZH]


def test_the_last_title_may_be_a_sentence():
    assert titles(read(f"Chapter 1: Home\n\n{EN}\nChapter 2: Mae arrives.\n\n{EN}")) == ["Home", "Mae arrives"]
