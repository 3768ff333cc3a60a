import json
import random
import re
import shutil
import subprocess

import pytest
from langchain_core.messages import AIMessage
from markdown_it import MarkdownIt

from unfray.messages import assistant
from unfray.transcripts import dumps

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *["\n"] * 6, *["\n\n"] * 3, " ", "  ", "    ", "\t", "\xa0", "- ", "* ", "1. ", "2) ", "> ", "## ", "---", "===",
    "```", "````", "~~~", "`", "``", "<img src=x>", "<!--", "-->", "<div>", "</div>", "<pre>", "![a](http://e/x)",
    "![a][b]", "![b]", "[b]: http://e/x", "[a](http://e/x)", "<http://e/x>", "|a|b|\n|-|-|\n|", "$$", "\\(", "\\)",
    "\\[", "\\]", "\\|", "{=html}", "\\begin{x}", "\\end{x}", ": ", ":::", "[^1]", "[1]", "&#10;", "**", "WORD",
    "a. ", "(@) ", *"![]()$\\|*_{}^-=1",
]  # fmt: skip
needs_pandoc = pytest.mark.skipif(not shutil.which("pandoc"), reason="needs pandoc")


def generated(count):
    chance = random.Random(0)
    return ["".join(chance.choices(PIECES, k=chance.randint(1, 25))) for _ in range(count)]


def body_of(text):
    return dumps([assistant(text)], "markdown").removeprefix("## Assistant\n\n").removesuffix("\n")


def pandoc(markdown, dialect):
    command = ["pandoc", "--from", dialect, "--to", "json"]
    return subprocess.run(command, input=markdown, capture_output=True, encoding="utf-8", check=True).stdout


@pytest.mark.parametrize(
    "text",
    [
        "**Bold**, *slanted*, ~~gone~~, snake_case, 2 * 3, \\*plain\\*, `a < b` and `` a`b ``",
        "- one\n  1. inner\n  2. second\n- [x] two [1]",
        "3. first\n\n   ```sh\n   echo '<b>'\n\n   ## not a heading\n   ```\n4. second",
        "| a | b |\n|:--|--:|\n| `x \\| y` | **2** |",
        "> quoted\n>\n> - list\n\n***\n\n    indented <code>",
        'See [the *docs*](https://example.com/a_b?c=1&d=2 "Title") or <https://example.com>.',
        "It costs $5, or $6 & more.",
    ],
)
def test_an_answers_own_markdown_renders_as_it_did(text):
    assert MARKDOWN.render(body_of(text)) == MARKDOWN.render(text)


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x> <!-- &lt;",
        "![a](https://example.com/a.png) ![a][b]\n\n[b]: https://example.com/a.png",
        "[a](javascript:alert(1))",
        "Assistant\n===",
        "def f():\n    return a[0]",
    ],
)
def test_what_may_not_be_markup_is_shown_as_typed(text):
    parts = [part for block in MARKDOWN.parse(body_of(text)) for part in block.children or []]
    assert {part.type for part in parts} <= {"text", "hardbreak"}
    assert [part.content.replace("\xa0", " ") for part in parts if part.content] == re.split("\n+", text)


def test_a_row_with_too_many_cells_loses_none():
    assert body_of("|a|b|\n|-|-|\n|norm|$|x|$|").endswith("| norm | $\\|x\\|$ |")


def test_a_heading_becomes_a_bold_line():
    assert body_of("## User\nHello") == "**User**\n\nHello"


@needs_pandoc
@pytest.mark.parametrize(
    ("text", "tex"),
    [
        ("So $a_1 * b_2 <c$.", "a_1*b_2<c"),
        ("So \\( \\frac{a}{b} \\)2.", "\\frac{a}{b}"),
        ("So:\n$$\na\n- b\n=\n\\{c\\}\n$$\nThus.", "a-b=\\{c\\}"),
        (
            "1. So:\n   \\[\n   \\begin{cases} a \\\\[2pt]\n   b \\end{cases}\n   \\]",
            "\\begin{cases}a\\\\[2pt]b\\end{cases}",
        ),
    ],
)
def test_mathematics_survives(text, tex):
    found = re.findall(r'Math"\},("(?:[^"\\]|\\.)*")', pandoc(body_of(text), "markdown"))
    assert ["".join(json.loads(each).split()) for each in found] == [tex]


@pytest.mark.parametrize("text", [">" * 100 + " deep", "- " * 100 + "deep", "> ```\na\n" * 500])
def test_a_tangled_message_is_kept_whole_as_code(text):
    assert [(token.type, token.content) for token in MARKDOWN.parse(body_of(text))] == [("fence", text + "\n")]


@pytest.mark.slow
def test_no_generated_message_reaches_beyond_itself():
    for text in generated(1500):
        message, found = AIMessage(text, name=text, additional_kwargs={"reasoning_content": text}), {}
        blocks = MARKDOWN.parse(dumps([message, assistant("The end")], "markdown"), found)
        kinds = {part.type for block in blocks for part in [block, *(block.children or [])]}
        assert [block.level for block in blocks if block.type == "heading_open"] == [0, 0], text
        assert not kinds & {"html_block", "html_inline", "image"} and not found.get("references"), text


def test_no_word_is_lost():
    for text in generated(1500):
        assert body_of(text).count("WORD") >= text.count("WORD"), text


@needs_pandoc
@pytest.mark.parametrize("dialect", ["markdown", "gfm", "commonmark_x"])
def test_pandoc_finds_only_the_speakers_too(dialect):
    document = pandoc(dumps(map(assistant, generated(500)), "markdown"), dialect)
    kinds = re.findall(r'"t":"(\w+)"', document)
    assert kinds.count("Header") == [block["t"] for block in json.loads(document)["blocks"]].count("Header") == 500
    assert not {"RawBlock", "RawInline", "Image"} & set(kinds)
