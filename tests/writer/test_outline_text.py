"""Outlines as their authors write them."""

import json
import random
import re

import pytest

from unfray.testing import ScriptedModel
from unfray.writer.arranging import ArrangeOutline
from unfray.writer.outline import Outline, UnclearOutline

A, B = "林晚回到小镇。", "她打开阁楼的门。"


def shape(outline):
    return [(chapter.title, chapter.summary) for chapter in outline.chapters]


@pytest.mark.parametrize("kind", ["novel", None])
@pytest.mark.parametrize(
    "text",
    [
        f"第一章 归来\n{A}\n第二章 阁楼\n{B}",
        f"\ufeff第1章：归来\r\n　　{A}\r\n\r\n第2章：阁楼\r\n　　{B}\r\n",
        f"第一章归来\n{A}\n第二章阁楼\n{B}",
        f"第一回　归来：{A}\n第二回　阁楼：{B}",
        f"第０１章 归来——{A}\n第０２章 阁楼——{B}",
        f"第一章 归来 {A}\n第二章 阁楼 {B}",
        f"第一章《归来》{A}\n第二章《阁楼》{B}",
        f"【第一章】归来\n{A}\n【第二章】阁楼\n{B}",
        f"**第一章 归来**：{A}\n**第二章 阁楼** {B}",
        f"- 第一章 归来：{A}\n- 第二章 阁楼：{B}",
        f"1. 归来：{A}\n2. 阁楼：{B}",
        f"1. **归来**：{A}\n1. **阁楼**：{B}",
        f"一、归来\n{A}\n二、阁楼\n{B}",
        f"01 归来\n{A}\n02 阁楼\n{B}",
        f"##第一章 归来\n{A}\n\n---\n\n##第二章 阁楼\n{B}",
        f"## 第一章 归来\n{A}\n第二章 阁楼\n{B}",
        f"## 归来\n{A}\n## 第二章 阁楼\n{B}",
        f"```markdown\n## 归来\n> {A}\n## 阁楼\n> {B}\n```",
        f"第一章\n标题：归来\n{A}\n第二章\n标题：阁楼\n{B}",
        f"| 序号 | 章节名 | 主要情节 |\n|-|-|-|\n| 1 | 归来 | {A} |\n| 2 | 阁楼 | {B} |",
        f"章节\t标题\t概要\n第一章\t归来\t{A}\n第二章\t阁楼\t{B}",
        f"一、故事简介\n旧事。\n二、人物设定\n1. 林晚：记者\n三、章节大纲\n1. 归来：{A}\n2. 阁楼：{B}\n",
        f"人物：\n- 林晚：记者\n\n1. 归来：{A}\n2. 阁楼：{B}",
        f"## 伏笔\n- 第二章：钥匙\n## 第一章 归来\n{A}\n## 第二章 阁楼\n{B}",
        f"第一章 归来\n{A}\n第二章 阁楼\n{B}\n\n人物设定\n林晚：记者",
        json.dumps({"第一章 归来": A, "第二章 阁楼": B}),
    ],
)
def test_chapters_are_found_in_any_usual_form(text, kind):
    assert shape(Outline.read(text, kind)) == [("归来", A), ("阁楼", B)]


@pytest.mark.parametrize(
    "text",
    [
        "CHAPTER ONE - Home\nMae returns.\nCHAPTER TWO - The Attic\nShe climbs.",
        "Chapter I. Home. Mae returns.\nChapter II. The Attic. She climbs.",
        "Ch. 1: Home — Mae returns.\nCh. 2: The Attic — She climbs.",
        "Keys\n====\n\nHome\n----\nMae returns.\n\nThe Attic\n----\nShe climbs.",
        "---\ntitle: Keys\n---\n## 1. Home\nMae returns.\n## 2. The Attic\nShe climbs.\n## Tone and style\nDry.",
        "# Keys\n# Home\nMae returns.\n# The Attic\nShe climbs.",
        "I. Home\nMae returns.\nII. The Attic\nShe climbs.",
    ],
)
def test_english_chapters_too(text):
    assert shape(Outline.read(text, "novel")) == [("Home", "Mae returns."), ("The Attic", "She climbs.")]


@pytest.mark.parametrize(
    ("text", "volumes"),
    [
        ("楔子\n卷一 春\n写相遇。\n第一章 甲\n卷二 秋\n第一章 乙\n番外一 丙", ["", "卷一 春", "卷二 秋", "卷二 秋"]),
        ("# 书\n## 楔子\n## 春\n写相遇。\n### 第1章 甲\n## 秋\n### 第2章 乙\n## 番外一 丙", ["", "春", "秋", ""]),
        ("## 楔子\n## 上卷\n写相遇。\n- 甲\n## 下卷\n- 乙\n## 番外一 丙", ["", "上卷", "下卷", ""]),
        (
            {
                "楔子": "",
                "volumes": [{"title": "春", "aim": "写相遇。", "chapters": ["甲"]}, {"卷二": ["乙", "番外一 丙"]}],
            },
            ["", "春", "卷二", "卷二"],
        ),
    ],
)
def test_volumes_and_chapters_without_a_number(text, volumes):
    outline = Outline.read(text, "novel")
    assert [chapter.title for chapter in outline.chapters] == ["楔子", "甲", "乙", "番外一 丙"]
    assert outline.labels() == ["楔子", "1", "2", "番外一 丙"]
    assert [chapter.volume for chapter in outline.chapters] == volumes
    assert "写相遇。" in outline.background


@pytest.mark.parametrize("kind", ["novel", None])
@pytest.mark.parametrize(
    "notes",
    [
        "- 事件：{}\n- 钩子：有人",
        "1. {}\n2. 天亮了。",
        "人物：林晚\n主题：{}\n尾声：雨",
        "第一章的钥匙，{}",
        "**冲突**\n{}",
    ],
)
@pytest.mark.parametrize("mark", ["", "## "])
def test_notes_under_a_chapter_are_its_summary(mark, notes, kind):
    outline = Outline.read(f"{mark}第一章 归来\n{notes.format(A)}\n{mark}第二章 阁楼\n{notes.format(B)}", kind)
    assert shape(outline) == [("归来", notes.format(A)), ("阁楼", notes.format(B))]
    assert len(list(outline.walk())) == 2


@pytest.mark.parametrize(
    "cast",
    [
        "## 人物设定\n- 林晚：记者\n- **老周**（房东）",
        "主要人物\n林晚，记者\n老周 房东",
        "## 角色\n### 林晚\n- 身份：记者\n### 老周\n房东",
        "## 人物\n### 主角\n- 林晚：记者\n### 配角\n- 老周：房东",
        "【人物】\n女主：林晚，记者\n配角：老周，房东",
        "人物：林晚（记者）、老周（房东）",
        "人物表\n姓名：林晚\n职业：记者\n姓名：老周\n职业：房东",
        "## 人物\n| 姓名 | 身份 |\n|---|---|\n| 林晚 | 记者 |\n| 老周 | 房东 |",
        "## 人物\n| 序号 | 姓名 | 简介 |\n|---|---|---|\n| 1 | 林晚 | 记者 |\n| 2 | 老周 | 房东 |",
    ],
)
def test_the_cast_and_the_background(cast):
    outline = Outline.read(f"《钥匙》大纲\n{cast}\n## 世界观与设定\n小镇多雨。\n## 第一章 归来\n{A}", "novel")
    assert (outline.title, shape(outline)) == ("钥匙", [("归来", A)])
    assert [person.name for person in outline.characters] == ["林晚", "老周"]
    assert "记者" in outline.characters[0].description and "房东" in outline.characters[1].description
    assert outline.background == "世界观与设定\n小镇多雨。"


@pytest.mark.parametrize("kind", ["tutorial", None])
def test_a_tutorial_keeps_its_sections_and_its_background_chapter(kind):
    text = "# SQL\n## Introduction\n## Background\n- Sets\n  - Unions\n## Tables\n```sh\n# log in\n```\n### Keys"
    assert [(at, entry.title) for at, entry in Outline.read(text, kind).walk()] == [
        ((1,), "Introduction"),
        ((2,), "Background"),
        ((2, 1), "Sets"),
        ((2, 1, 1), "Unions"),
        ((3,), "Tables"),
        ((3, 1), "Keys"),
    ]
    assert Outline.read("## Introduction\n## Chapter 1: Tables\n## Appendix A", kind).labels() == [
        "Introduction",
        "1",
        "Appendix A",
    ]


def test_unknown_keys_and_long_summaries_are_kept():
    chapter = {
        "title": "Home",
        "summary": "Rain. " * 200,
        "pov": "Mae",
        "sections": [{"title": "Gate", "mood": "grim"}],
    }
    given = {"genre": "noir", "cast": [{"name": "Mae", "age": 41}], "chapters": [chapter]}
    outline = Outline.read(json.dumps(given), "novel")
    assert (outline.background, outline.characters[0].description) == ("genre: noir", "age: 41")
    assert outline.chapters[0].line(None) == f"Home: {'Rain. ' * 199}Rain.\ntitle: Gate; mood: grim\npov: Mae"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("第一章 甲\n第二章 乙\n\n第四章 丁", 'line 4, "第四章 丁", has the number 4 where 3 is due'),
        ("1. Home\n2. Attic\n2. Cellar", 'line 3, "2. Cellar"'),
        ("第一章 甲\n第二章 乙\n第一章 丙", "line 3"),
        ("# 书\n## 第一章 甲\n## 随手记\n## 第二章 乙", 'line 3, "随手记", is neither'),
        ("## Home\n## Conflict\n## Attic", 'line 2, "Conflict"'),
        ("第一章 甲\n第二章她上楼，门开了。", "line 2"),
        ("第1章 甲\n第2-5章 赶路", "line 2"),
        ("## 第1章 甲\n## 第2章至第5章 赶路", "line 2"),
        ("\nMae comes home and finds a key.", 'line 2, "Mae comes home'),
    ],
)
def test_what_is_unclear_is_refused_with_its_line(text, said):
    with pytest.raises(UnclearOutline, match=re.escape(said)):
        Outline.read(text, "novel")


def test_a_mark_settles_a_line():
    outline = Outline.read(
        "第一章 甲\n第一章 的钥匙 {note}\n## 随手记 {background}\n雨。\n第三章 丙 {chapter}", "novel"
    )
    assert (shape(outline), outline.background) == ([("甲", "第一章 的钥匙"), ("丙", "")], "随手记\n雨。")


# Any outline

PIECES = [
    *[
        "Home",
        "归来",
        "她走了。",
        "It rains.",
        "第一章",
        "第三章 夜",
        "Chapter 2",
        "第一卷",
        "Act I",
        "楔子",
        "Prologue",
    ],
    *[
        "Characters",
        "人物",
        "主角",
        "Background",
        "主题",
        "大纲",
        "Title",
        "Relations",
        "age",
        "1984",
        "1",
        "1.",
        "2.1",
        "一、",
    ],
    *[
        "# ",
        "#",
        "- ",
        "> ",
        "**",
        "_",
        "```",
        "---",
        "===",
        "|",
        "|-|",
        "§",
        "{chapter}",
        "&#10;",
        "\\",
        "《",
        "》",
        "（",
        "）",
    ],
    *[
        ": ",
        "：",
        ", ",
        " - ",
        " ",
        "  ",
        "\t",
        "\n",
        "\n",
        "\n\n",
        "\r",
        "\u3000",
        "\u2028",
        "\ufeff",
        "\x00",
        "{",
        '["',
    ],
]


def any_outline(rng):
    def words(least=0):
        return "".join(rng.choices(PIECES, k=rng.choice([least, 1, 1, 2, 3, 6])))

    def section(depth, **fields):
        below = [section(depth + 1) for _ in range(rng.choice([0, 0, 0, 2]) if depth < 3 else 0)]
        plain = {"number": None, "title": words(1), "summary": words(), "volume": "", "numbered": True}
        return plain | {"sections": below} | fields

    volumes = rng.choice([[""], ["", words(), words()], ["第一卷 春", "Act II"]])
    return {
        "title": words(),
        "background": words(),
        "characters": [
            {"name": words(), "description": words(), "relations": words()} for _ in range(rng.randrange(3))
        ],
        "chapters": [
            section(1, volume=rng.choice(volumes), numbered=rng.random() < 0.8) for _ in range(rng.randint(1, 4))
        ],
    }


@pytest.mark.parametrize("kind", ["novel", "tutorial", None])
@pytest.mark.slow
def test_any_outline_comes_back_from_the_store_and_from_its_markdown(kind):
    for seed in range(1000):
        stored = any_outline(random.Random(seed))
        outline = Outline.model_validate(stored)
        assert outline.model_dump() == stored
        assert Outline.read(stored, kind) == outline
        assert Outline.read(outline.as_markdown(), kind) == outline, seed


def test_an_outline_of_the_first_release_keeps_its_numbering():
    chapters = [{"number": None, "title": title, "summary": "", "sections": []} for title in ("楔子", "1. 归来")]
    stored = {"title": "钥匙", "characters": [], "chapters": chapters}
    for outline in (Outline.model_validate(stored), Outline.read(stored, "novel")):
        assert (outline.labels(), shape(outline)) == (["1", "2"], [("楔子", ""), ("1. 归来", "")])


def test_no_line_is_dropped():
    forms = [
        "# {}",
        "## {}",
        "### {}",
        "- {}",
        "  - {}",
        "1. {}",
        "{}。",
        "**{}**",
        "> {}",
        "主题：{}",
        "人物：{}",
        "楔子 {}",
    ]
    forms += [
        "第一卷 {}",
        "## 人物\n{}",
        "## 大纲\n{}",
        "书名：{}",
        "| 甲 | {} |\n|-|-|",
        "大纲：{}",
        "1.1 {}",
        "## § {}",
    ]
    read = 0
    for seed in range(1500):
        rng = random.Random(seed)
        rows = [form.format(f"w{at}x") for at, form in enumerate(rng.choices(forms, k=5))]
        rows.insert(rng.randrange(6), rng.choice(["第一章 w5x", "## 第一章 w5x", "## w5x"]))
        try:
            kept = Outline.read("\n".join(rows), rng.choice(["novel", "tutorial"])).model_dump_json()
        except UnclearOutline:
            continue
        read += 1
        assert [at for at in range(6) if f"w{at}x" not in kept] == [], rows
    assert read > 500


# With the model


async def test_the_model_sorts_only_the_unclear_lines():
    asked = []

    def answer(messages):
        asked.append(str(messages))
        return '{"line_3": "background"}'

    text = f"## 第一章 归来\n{A}\n## 随手记\n多写雨。\n## 第二章 阁楼\n{B}"
    outline = await ArrangeOutline(text=text, kind="novel", model=ScriptedModel(answer)).run()
    assert (shape(outline), outline.background) == ([("归来", A), ("阁楼", B)], "随手记\n多写雨。")
    assert len(asked) == 1 and "line_3: ## 随手记" in asked[0]


async def test_the_model_finds_chapters_in_plain_lines():
    model = ScriptedModel(
        lambda _: '{"line_1": "book_title", "line_2": "chapter", "line_3": "note", "line_4": "chapter"}'
    )
    outline = await ArrangeOutline(text=f"钥匙\n归来\n{A}\n阁楼：{B}", kind="novel", model=model).run()
    assert (outline.title, shape(outline)) == ("钥匙", [("归来", A), ("阁楼", B)])


@pytest.mark.parametrize("reply", ["I cannot say.", '{"line_1": "poem"}', '{"line_1": "note"}'])
async def test_an_unusable_answer_leaves_the_outline_unclear(reply):
    with pytest.raises(UnclearOutline, match='line 1, "Just prose'):
        await ArrangeOutline(text="Just prose.", kind="novel", model=ScriptedModel(lambda _: reply)).run()


@pytest.mark.parametrize(
    "text",
    [
        "📖 第一章 雾起\n捡到一盏灯。\n✉️ 第二章 旧信\n读到父亲的信。",
        "## 🌊 第一章 雾起\n捡到一盏灯。\n## 🌊 第二章 旧信\n读到父亲的信。",
        "① 雾起：捡到一盏灯。\n② 旧信：读到父亲的信。",
        '章节,标题,概要\n1,雾起,捡到一盏灯。\n2,"旧信","读到父亲的信。"',
    ],
)
def test_emoji_circled_numbers_and_commas(text):
    chapters = Outline.read(text, "novel").chapters
    assert [chapter.line() for chapter in chapters] == ["雾起: 捡到一盏灯。", "旧信: 读到父亲的信。"]


def test_the_title_may_follow_a_remark_and_a_finale_is_a_chapter():
    outline = Outline.read("以下是大纲：\n\n# 《雾港》\n\n第一章 雾起\n捡灯。\n大结局 归港\n灯亮。", "novel")
    assert (outline.title, outline.labels()) == ("雾港", ["1", "大结局 归港"])
