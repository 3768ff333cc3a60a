from pathlib import Path

import pytest

from unfray.documents import read_document, reading
from unfray.errors import InputError, ToolError
from unfray.tools import file_tools

OLD_OFFICE = b"\xd0\xcf\x11\xe0" + bytes(60)
PASSWORD = f"/ID[<01><01>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'ab' * 32}>/U<{'cd' * 32}>>>"


def paragraph(text, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>"


def test_a_pdf_keeps_its_headings_paragraphs_and_lines(pdf):
    data = pdf([("Report", 20), ("Costs", 14), "Rent is high.", "- Food", "- Fuel", "", "That is all."])
    assert read_document(data, "a").text == "# Report\n\n## Costs\n\nRent is high.\n- Food\n- Fuel\n\nThat is all."


def test_a_chinese_word_is_not_broken_at_the_end_of_a_line(pdf):
    lines = ["沈舟在码头捡到一盏灯，带着它走向远处的灯", "塔。", "两人出海"]
    assert read_document(pdf(lines), "a").text == "沈舟在码头捡到一盏灯，带着它走向远处的灯塔。\n两人出海"


def test_pages_without_text_are_named(pdf):
    assert "no text on pages 2-3, 5" in read_document(pdf(["One"], [], [], ["Four"], []), "a").annotated


def test_a_word_file_keeps_headings_lists_and_tables_in_order(docx):
    rows = (f"<w:tr><w:tc>{paragraph(a)}</w:tc><w:tc>{paragraph(b)}</w:tc></w:tr>" for a, b in ("名价", "灯3"))
    data = docx(
        paragraph("第一章", '<w:pStyle w:val="1"/>'),
        paragraph("出海", '<w:numPr><w:ilvl w:val="0"/><w:numId w:val="1"/></w:numPr>'),
        f"<w:tbl>{''.join(rows)}</w:tbl>",
        "a_b * c",
        styles='<w:style w:type="paragraph" w:styleId="1"><w:name w:val="heading 1"/></w:style>',
        numbering='<w:abstractNum w:abstractNumId="0"><w:lvl w:ilvl="0"><w:numFmt w:val="bullet"/></w:lvl>'
        '</w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>',
    )
    text = "# 第一章\n\n- 出海\n\n| 名 | 价 |\n| --- | --- |\n| 灯 | 3 |\n\na_b * c"
    assert read_document(data, "a").annotated == text


def test_what_a_word_file_loses_is_named(docx):
    document = read_document(docx("Body", "<w:altChunk/>", header1=paragraph("Draft")), "a")
    assert document.note == "Not read: page headers and footers; embedded documents."


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda pdf, docx: pdf([], []), "has no text. If it is a scan"),
        (lambda pdf, docx: pdf(["Secret"], trailer=PASSWORD), "is encrypted"),
        (lambda pdf, docx: pdf(["Cut"])[:40], "is damaged"),
        (lambda pdf, docx: pdf(*[[]] * 2001), "has 2,001 pages"),
        (lambda pdf, docx: docx("Cut")[:-30], "is damaged"),
        (lambda pdf, docx: docx("<w:p/>"), "has no text"),
        (lambda pdf, docx: docx("a" * 31_000_000), "unpacks to more than 30 MB"),
        (lambda pdf, docx: OLD_OFFICE + "WordDocument".encode("utf-16-le"), "is in Word's old .doc format"),
        (lambda pdf, docx: OLD_OFFICE + "EncryptedPackage".encode("utf-16-le"), "is encrypted"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(pdf, docx, make, reason):
    with pytest.raises(InputError, match=f"^file {reason}"):
        read_document(make(pdf, docx), "file")


def test_reading_stops_at_the_time_limit(pdf, monkeypatch):
    monkeypatch.setattr(reading, "MAX_SECONDS", 0)
    with pytest.raises(InputError, match="takes more than 0 seconds"):
        read_document(pdf(["Too slow"]), "file")


@pytest.mark.slow
def test_file_tools_read_and_search_documents_and_never_overwrite_one(pdf, docx):
    for name, data in {"a.pdf": pdf(["灯塔亮起"], []), "b.docx": docx("开头", "旧灯塔"), "c.pdf": pdf([])}.items():
        Path(name).write_bytes(data)
    read, _, search, write = file_tools(".")
    assert search("灯塔").splitlines() == [
        "a.pdf: searched in part. Not read: no text on page 2 (scanned or blank).",
        "a.pdf:3: 灯塔亮起",
        "b.docx:3: 旧灯塔",
        "c.pdf: not searched. The file has no text. If it is a scan, run OCR on it first.",
    ]
    assert read("a.pdf", line=3) == "灯塔亮起"
    with pytest.raises(ToolError, match="would destroy"):
        write("b.docx", "new")
