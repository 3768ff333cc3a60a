import pytest

from unfray.writer.markdown import tidied

PROSE = {
    "风起": "夜色深了，海上起了风。\n\n阿青关上了门。",
    "The Storm": "Night fell on the sea.\n\nAsh shut the door.",
}


def cases(zh, en):
    return [*((text, "风起") for text in zh), *((text, "The Storm") for text in en)]


@pytest.mark.parametrize(
    ("opening", "title"),
    cases(
        [
            "好的，以下是第二章的正文：\n\n",
            "好的，以下是…\n\n",
            "好的，以下是《风起》：\n\n",
            "好的，以下是为您创作的内容。\n\n---\n\n",
            "当然可以！下面是根据你的要求扩写后的版本，约500字。\n",
            "以下是第二章：风起\n\n",
            "**以下是本章正文：**\n\n",
            "没问题！\n\n这是重写后的草稿：\n\n## 风起\n\n",
            "好的，我来为你写这一章。\n\n",
            "好的，我们继续。\n\n# 第二章 风起\n\n",
            "好的，以下是第二章。",
            "收到，正文如下：",
            "根据您提供的大纲，我完成了这一章：\r\n\r\n",
            "好的，这是你要的故事：\n\n",
        ],
        [
            "Sure! Here is Chapter 2:\n\n",
            "Certainly. Here's the next part of the story, in about 500 words.\n\n***\n\n",
            "Here is Chapter 2: The Storm\n\n",
            "Here’s the revised version, with more dialogue:\n\n",
            "Of course!\n\n# The Storm\n\n",
            "Okay, here it is:\n",
            "Below is the section on storms, as requested.\n\n",
            "Sure, here's the chapter: ",
            "I've rewritten the chapter to be darker:\n\n",
            "Absolutely—here is the opening of your story.\n\n",
        ],
    ),
)
def test_an_opening_remark_is_dropped(opening, title):
    assert tidied(opening + PROSE[title], title, 2) == PROSE[title]


@pytest.mark.parametrize(
    ("closing", "title"),
    cases(
        [
            "\n\n（全文约500字）",
            "（全文约500字）",
            "\n(字数：498)",
            "\n\n---\n\n**字数统计：约1,200字**",
            "\n\n【本章共计五百余字】",
            "\n\n（注：本章约800字，为下一章埋下了伏笔。）",
            "\n\n（本章完）",
            "\n\n（第二章完，约500字）",
            "\n\n（未完待续）\n\n如需修改或继续写下一章，请告诉我。",
            "\n\n以上是第二章的内容，希望符合您的要求。",
            "\n\n希望这一章符合你的期待！",
            "\n\n需要我继续写第三章吗？",
        ],
        [
            "\n\n(Word count: 512)",
            " (about 500 words)",
            "\n\n*Word count: approximately 1,000 words*",
            "\n\n[End of Chapter 2]",
            "\n\n---\nLet me know if you'd like any changes!",
            "\n\nWould you like me to continue with Chapter 3?",
            "\n\n(498 words)\n\nI hope this meets your expectations.",
        ],
    ),
)
def test_a_closing_remark_is_dropped(closing, title):
    assert tidied(PROSE[title] + closing, title, 2) == PROSE[title]


def test_remarks_around_a_fence_of_markdown_are_dropped():
    assert tidied("Here is the section:\n```markdown\nText.\n```\n(1 word)", "Keys", 2) == "Text."


@pytest.mark.parametrize(
    ("opening", "title"),
    cases(
        [
            "“好的，以下是我的条件。”他说。\n\n",
            "好的，以下是我的条件：\n\n",
            "好的，我这就去。\n\n---\n\n",
            "好的。\n\n",
            "好的故事都有一个开头。\n\n",
            "好的，这是你的故事，她说。\n\n",
            "好的，这是最后一部分货款。\n\n",
            "这是一个关于背叛的故事。\n\n",
            "当然，这是后话。\n\n",
            "当然，这是故事的另一个版本。\n\n",
            "以下是本节的主要内容：\n\n- 索引\n\n",
            "下面是第三章用过的代码：\n\n```sql\nSELECT 1;\n```\n\n",
            "这是他写的第三封信，足有三千字。\n\n",
            "好的索引能让查询快上百倍。本节介绍如下两种：\n\n",
        ],
        [
            '"Sure, here is the draft," she said.\n\n',
            "Here is the story my mother told me:\n\n",
            "Sure enough, the rain came.\n\n",
            "Of course, this is only part of the story.\n\n",
            "Of course, here is where the story turns.\n\n",
            "Here is what this section covers:\n\n- Keys\n\n",
            "Okay.\n\n",
            "In this chapter, we look at storms.\n\n",
        ],
    ),
)
def test_prose_that_opens_like_a_remark_stays(opening, title):
    assert tidied(opening + PROSE[title], title, 2) == opening + PROSE[title]


@pytest.mark.parametrize(
    ("closing", "title"),
    cases(
        [
            "\n\n（那封信只有三百字。）",
            "\n\n信很短，全文不过五十字。",
            "\n\n“如需修改，请告诉我。”",
            "\n\n如果需要修改表结构，可以使用 ALTER TABLE。",
            "\n\n下一章我们可以看到索引的用法。",
            "\n\n我可以调整呼吸，却止不住发抖。",
            "\n\n希望明天是个晴天。",
            "\n\n两个字。",
            "\n\n字段的长度有限。（最多255字符）",
        ],
        [
            "\n\n(The letter ran to 500 words.)",
            "\n\nTHE END",
            "\n\nLet me know when you land, the note said.",
            "\n\nShall I ever see the end of this chapter of my life?",
            "\n\nI was happy to close that chapter.",
            "\n\nThe next chapter covers joins.",
            "\n\n```\n(500 words)\n```",
        ],
    ),
)
def test_prose_that_closes_like_a_remark_stays(closing, title):
    assert tidied(PROSE[title] + closing, title, 2) == PROSE[title] + closing
