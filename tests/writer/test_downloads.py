"""A book as Markdown, text, DOCX and EPUB, checked by an independent reader."""

import io
import re
import shutil
import subprocess
import textwrap
import zipfile
from xml.etree import ElementTree

import pytest
from bs4 import BeautifulSoup

from unfray.documents import read_document
from unfray.errors import InputError
from unfray.writer.downloads import MEDIA_TYPES, converted, section_html
from unfray.writer.manuscript import read_manuscript

needs_pandoc = pytest.mark.skipif(not shutil.which("pandoc"), reason="needs pandoc")

LINES = [
    "天黑了。",
    "“你这个***！*叹气*”",
    "1. 先别动。",
    "- 谁？",
    "* * *",
    "3*4*5，a_b_c，`x`",
    "<b>&amp;</b> ![图](a.png)",
]
BODY = "\n".join(f"{indent}{line}" for indent, line in zip(["　　", "    ", "", "", "", "\t", ""], LINES, strict=True))
NOVEL = f"# 钥匙\n\n## 第一卷 春\n\n### 第1章 归\\*来\n\n{BODY}\n\n### 第2章 阁楼\n\n门开了。\n"
TUTORIAL = """# SQL

## Contents

- [1 Tables](#1-tables)
  - [1.1 Keys](#11-keys)

## 1 Tables

See [keys](#11-keys), [the manual](https://example.com/?a=1&b=2) and [a file](x.md). Use **one** `id`.

### 1.1 Keys

3. Three
   - Inner
4. Four

| Name | Type |
|---|--:|
| id | int |

```sql
# all rows
SELECT *
  FROM t WHERE a < 1;
```

> Mind this.
"""


def read_back(data, format):
    command = ["pandoc", "--from", {"md": "commonmark"}.get(format, format), "--to", "html", "--wrap=none"]
    return BeautifulSoup(subprocess.run(command, input=data, capture_output=True, check=True).stdout, "html.parser")


def texts(page, selector):
    return [text for tag in page.select(selector) if (text := tag.get_text().strip())]


def paragraphs(text):
    return texts(BeautifulSoup(section_html(text, prose=True), "html.parser"), "p")


def test_each_line_of_a_novel_is_a_paragraph():
    assert paragraphs(BODY) == LINES
    assert section_html('She was *sure*. "F**k, *no*."', prose=True) == '<p>She was <em>sure</em>. "F**k, *no*."</p>\n'
    assert (
        section_html("_Never_, said snake_case_name.", prose=True) == "<p><em>Never</em>, said snake_case_name.</p>\n"
    )


@pytest.mark.parametrize(
    ("paragraph", "width", "indent", "between"),
    [
        ("Mae came home late and found that the door of the attic stood open. " * 4, 72, "", "\n\n"),
        ("林晚回到小镇，阁楼的门开着。" * 7, 30, "　　", "\n"),
    ],
)
def test_hard_wrapped_lines_are_joined(paragraph, width, indent, between):
    wrapped = textwrap.fill(paragraph, width, initial_indent=indent)
    assert paragraphs(between.join([wrapped] * 2)) == [paragraph.strip()] * 2


@needs_pandoc
@pytest.mark.parametrize("format", ["md", "docx", "epub"])
def test_a_novel_keeps_its_headings_and_paragraphs(format):
    page = read_back(converted("钥匙", NOVEL, format, chinese=True, prose=True), format)
    assert texts(page, "h1, h2, h3")[-3:] == ["第一卷 春", "第1章 归*来", "第2章 阁楼"]
    assert texts(page, "p")[-8:] == [*LINES, "门开了。"]
    assert not page.select("img, b, pre, li")


@needs_pandoc
@pytest.mark.parametrize("format", ["docx", "epub"])
def test_a_tutorial_keeps_its_lists_tables_and_code(format):
    page = read_back(converted("SQL", TUTORIAL, format, chinese=False, prose=False), format)
    assert (page.ol["start"], texts(page, "ol ul li"), len(page.select("ol > li"))) == ("3", ["Inner"], 2)
    assert (texts(page, "th"), texts(page, "td")) == (["Name", "Type"], ["id", "int"])
    assert texts(page, "pre") == ["# all rows\nSELECT *\n  FROM t WHERE a < 1;"]
    assert texts(page, "blockquote") == ["Mind this."]
    assert texts(page, "a[href='https://example.com/?a=1&b=2']") == ["the manual"]


def test_plain_text():
    novel = converted("钥匙", NOVEL, "txt", chinese=True, prose=True).decode()
    assert novel.split("\n\n") == ["钥匙", "第一卷 春", "第1章 归*来", *LINES, "第2章 阁楼", "门开了。\n"]
    tutorial = converted("SQL", TUTORIAL, "txt", chinese=False, prose=False).decode()
    assert "3. Three\n   - Inner\n4. Four\n\nName\tType\nid\tint\n\n# all rows\nSELECT *\n  FROM" in tutorial
    assert "the manual (https://example.com/?a=1&b=2)" in tutorial


def files(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_tables_of_contents_lead_to_the_headings():
    epub = files(converted("SQL", TUTORIAL, "epub", chinese=False, prose=False))
    assert next(iter(epub.items())) == ("mimetype", MEDIA_TYPES["epub"].encode())
    links = re.findall(r'<a href="(.+?)#(.+?)">(.+?)</a>', epub["EPUB/nav.xhtml"].decode())
    assert [words for _, _, words in links] == ["1 Tables", "1.1 Keys"]
    assert all(f'id="{name}">{words}<' in epub[f"EPUB/{file}"].decode() for file, name, words in links)

    word = files(converted("SQL", TUTORIAL, "docx", chinese=False, prose=False))["word/document.xml"].decode()
    first, second = re.findall(r'bookmarkStart [^>]*w:name="(.+?)"', word)
    assert re.findall(r'w:anchor="(.+?)"', word) == [first, second, second]
    assert word.count(">Contents<") == word.count(">TOC ") == 1


@pytest.mark.parametrize("prose", [True, False])
@pytest.mark.parametrize("format", ["docx", "epub"])
@pytest.mark.parametrize(
    "text", ["", "## A\x00<\x0c\ud800\n\nB\x1b\uffff &#12; ]]> <script>\n\n##\n\n##### C\n\n- # D\n-"]
)
def test_odd_characters_do_not_break_the_xml(text, format, prose):
    parts = files(converted("A & <B>\x07", text, format, chinese=False, prose=prose))
    trees = [ElementTree.fromstring(data) for name, data in parts.items() if name.endswith(("ml", ".opf", ".ncx"))]
    words = "".join(words for tree in trees for words in tree.itertext())
    assert "A & <B>" in words and ("<script>" in words or not text)


@pytest.mark.parametrize("prose", [True, False])
def test_the_html_runs_and_fetches_nothing(prose):
    text = '<img src=x onerror=go()>\n\n![a](https://example.com/a.png) [b](javascript:go())\n\n## <script>"'
    page = BeautifulSoup(section_html(text, prose=prose), "html.parser")
    assert {tag.name for tag in page.find_all()} <= {"p", "a", "h2"} and not page.select("a[href^=javascript]")


def test_an_unknown_format_is_refused():
    with pytest.raises(InputError, match="md, txt, docx, epub"):
        converted("SQL", TUTORIAL, "pdf", chinese=False, prose=False)


@pytest.mark.parametrize("format", ["md", "txt", "docx"])
def test_a_download_can_be_continued_as_a_manuscript(format):
    data = converted("钥匙", NOVEL, format, chinese=True, prose=True)
    book = read_manuscript(read_document(data, "book.docx").text if format == "docx" else data.decode())
    assert book.title == "钥匙"
    assert [(each.entry.volume, each.entry.number) for each in book.chapters] == [("第一卷 春", 1), ("第一卷 春", 2)]
    assert book.chapters[1].text.strip() == "门开了。"
