import pytest
from langchain_core.messages import AIMessage

from unfray import UnfrayError
from unfray.models.structured import parse
from unfray.writer import Outline


@pytest.mark.parametrize(
    "text",
    [
        'Sure!\n```json\n{"title": "SQL", "chapters": [{"title": "Basics", "sections": ["Tables", "Rows"]}, '
        '"Joins"]}\n```\nEnjoy.',
        '{"标题": "SQL", "章节": [{"标题": "第一章 Basics", "小节": [{"名称": "Tables"}, "Rows"]}, {"标题": "Joins"}]}',
        '{"Title": "SQL", "directory": [{"Basics": ["1.1 Tables", "1.2 Rows"]}, {"Joins": []}]}',
        '{"outline": {"title": "SQL", "chapters": {"Basics": ["Tables", "Rows"], "Joins": "Two tables"}}}',
        "# SQL\n\n## Chapter 1: Basics\n### Tables\n### Rows\n## Chapter 2: Joins\nTwo tables [or more].",
        "Here it is:\n\n# SQL\n- **Basics**: first steps\n  - Tables\n  - Rows\n- Joins",
        "# SQL\r\n1. Basics\r\n1.1 Tables\r\n1.2 Rows\r\n2. Joins\r\n",
    ],
)
def test_an_outline_is_read_in_any_usual_form(text):
    outline = parse(AIMessage(text), Outline)
    assert outline.title == "SQL"
    assert [(at, entry.title) for at, entry in outline.walk()] == [
        ((1,), "Basics"),
        ((1, 1), "Tables"),
        ((1, 2), "Rows"),
        ((2,), "Joins"),
    ]


def test_the_markdown_for_an_author_is_read_back():
    outline = Outline.read(
        {
            "title": "海",
            "人物": [{"姓名": "阿青", "关系": {"阿明": "哥哥"}}],
            "章节": [{"标题": "风起: 上", "概要": "出海。"}],
        }
    )
    again = Outline.read(outline.as_markdown())
    assert (again.title, again.chapters, again.characters[0].line()) == ("海", outline.chapters, "- 阿青: 阿明: 哥哥")


@pytest.mark.parametrize("given", ["Just prose.", "{}", '{"chapters": [{"summary": "No title"}]}', "{oops", 7])
def test_an_outline_that_cannot_be_read_is_refused(given):
    with pytest.raises(UnfrayError, match="cannot be read"):
        Outline.read(given)


@pytest.mark.parametrize(
    "text",
    [
        "**Title:** Sea\n**Characters:**\n- Ann: keeper\n\n**Chapter 1: Storm**\nIt blows.\n**Chapter 2: 8.0 Calm**",
        "书名：Sea\n人物：\n- Ann：守塔人\n\n第一章 Storm\n起风。\n二、8.0 Calm",
    ],
)
def test_characters_are_not_taken_for_chapters(text):
    outline = Outline.read(text)
    assert (outline.title, outline.characters[0].name) == ("Sea", "Ann")
    assert [chapter.title for chapter in outline.chapters] == ["Storm", "8.0 Calm"]
