import random

import pytest

from unfray import UnfrayError
from unfray.testing import Failure
from unfray.writer.book import Book
from unfray.writer.document import document_of
from unfray.writer.requests import _continued

BODY = "　　沈默推开门，雨还在下。他把伞靠在墙边，点了一支烟。\r\n　　“你来了。”她说，  没有回头。\r\n"
CHINESE = "《雨城》\r\n作者：某人\r\n\r\n" + "\r\n".join(
    f"第{n}章　{t}\r\n\r\n{BODY * 3}" for n, t in ("一来", "二信", "三火")
)
ENGLISH = (
    "# Salt\n\n## Chapter One: Ebb\n\nMara *waited*.\n\nThe tide went out.\n\n## Chapter Two: Flood\n\nIt came back."
)


def test_a_manuscript_goes_on_in_its_own_form_and_stays_verbatim(desk):
    document = desk(manuscript=CHINESE)["document"]
    assert desk.state["cast"][0]["name"] == "Ash"
    new = document.removeprefix(CHINESE)
    assert document.startswith(CHINESE) and new.startswith("\r\n第四章　") and "\r\n\r\n　　" in new
    assert "\n" not in new.replace("\r\n", "") and "没有回头" in desk.prompts[-2]


def test_one_in_markdown_does_too(desk):
    document = desk(manuscript=ENGLISH, add_chapters=2)["document"]
    assert document.startswith(ENGLISH + "\n\n## Chapter Three: ") and "\n\n## Chapter Four: " in document


def test_its_cast_and_ledger_are_built_first_and_resumably(desk):
    calls = []

    def notes(request):
        calls.append(request)
        people = [{"name": "沈默", "description": "侦探", "relations": ""}]
        return Failure(402) if len(calls) == 3 else {"summary": f"笔记{len(calls)}", "people": people}

    desk.answers["people"] = notes
    with pytest.raises(UnfrayError):
        desk(manuscript=CHINESE)
    state = desk(manuscript=CHINESE)
    assert [state["ledger"][key]["summary"] for key in "123"] == ["笔记1", "笔记2", "笔记4"]
    assert state["cast"][0]["name"] == "沈默" and len(state["report"]) == 4


def test_a_message_beside_it_says_how_it_goes_on(desk):
    assert len(desk("她失踪了", manuscript=CHINESE)["report"]) == 4 and "她失踪了" in desk.prompts[-2]


def test_an_insertion_changes_only_the_numbers_after_it_and_undo_restores_them(desk):
    before = desk(manuscript=CHINESE)["document"]
    document = desk(insert={"after": 1})["document"]
    assert f"第一章　来\r\n\r\n{BODY * 3}\r\n第二章　" in document and f"第三章　信\r\n\r\n{BODY * 3}" in document
    assert "第五章　" in document and desk(undo=True)["document"] == before


def test_an_empty_one_is_refused(desk):
    with pytest.raises(UnfrayError, match="empty"):
        desk(manuscript=" \n")
    assert desk.model.requests == []


def written(*headings):
    return "".join(f"{line}\n\n" + ("" if "卷" in line else f"　　{line[-1]}来了，雨还在下。\n\n") for line in headings)


def numbers(document):
    return " ".join(line.split()[0][1:] for line in document.splitlines() if line.startswith("第"))


VOLUMES = written("第一卷 风", "第一章 甲", "第二章 乙", "第二卷 云", "第一章 丙", "第二章 丁")


def test_a_message_names_a_chapter_by_the_number_in_its_heading(desk):
    before = desk(manuscript=written("第21章 甲", "第22章 乙", "第23章 丙"))["document"]
    assert desk("删掉第2章")["document"] == before and "没有第2章" in desk.reply
    state = desk("删掉第22章")
    assert (state["understood"], "乙来了" in state["document"]) == ("删除第22章。", False)
    assert numbers(desk("在第21章前面加一章")["document"]) == "21章 22章 23章 24章"


def test_where_numbers_restart_it_must_name_the_volume(desk):
    before = desk(manuscript=VOLUMES)["document"]
    assert desk("删掉第1章")["document"] == before and "卷号" in desk.reply
    assert "丙来了" not in desk("删掉第二卷第一章")["document"]


@pytest.mark.parametrize(
    ("change", "left"),
    [
        ({"delete": 2}, "一卷 一章 二卷 一章 二章 三章"),
        ({"delete": [1, 3]}, "一卷 一章 二卷 一章 二章"),
        ({"insert": {"after": 2}}, "一卷 一章 二章 三章 二卷 一章 二章 三章"),
        ({"insert": {"before": 1}}, "一卷 一章 二章 三章 二卷 一章 二章 三章"),
    ],
)
def test_each_volume_keeps_its_heading_and_counts_from_one(desk, change, left):
    before = desk(manuscript=VOLUMES)["document"]
    assert numbers(desk(**change)["document"]) == left and desk(undo=True)["document"] == before


def test_any_mix_of_headings_stays_verbatim():
    forms = [
        "第{}章 题",
        "## Chapter {}",
        "## 雨",
        "# 第{}卷 风",
        "第{}卷\n\n题记。",
        "楔子",
        "第{}章\n来客",
        "{}",
        "第1卷 春 第{}章 归",
    ]
    for chance in map(random.Random, range(300)):
        own = chance.sample(forms, 3)
        text = "".join(f"{chance.choice(own).format(chance.randint(1, 4))}\n\n雨还在下。\n\n" for _ in range(8))
        assert document_of(Book.of(_continued({"manuscript": text}, is_asked=False))) == text
