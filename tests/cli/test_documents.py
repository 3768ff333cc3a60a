from pathlib import Path

import pytest


def test_the_encoding_names_how_piped_and_attached_text_is_read(cli, serve):
    provider = serve(["ok"])
    Path("note.txt").write_bytes("這個".encode("gbk"))
    assert cli("ask", "--encoding", "gbk", "-a", "note.txt", piped="問題".encode("gbk"))[0] == 0
    assert "問題\n\n[note.txt]\n這個" in provider.requests[0]["messages"][-1]["content"]


def test_an_unknown_encoding_is_refused(cli):
    status, _, error = cli("ask", "Hi", "--encoding", "klingon")
    assert status and "no encoding 'klingon'" in error


@pytest.mark.slow
def test_a_brief_and_an_outline_may_be_documents(cli, serve, pdf, docx):
    provider = serve(lambda _: "海上起了雾。" * 40)
    Path("brief.pdf").write_bytes(pdf(["主角是守塔人"], []))
    Path("outline.docx").write_bytes(docx("第一章 雾起", "沈舟捡到一盏灯。"))
    files = ["--brief", "brief.pdf", "--outline", "outline.docx", "-o", "book.md"]
    _, _, said = cli("write", "novel", "灯塔", "--length", "200", *files)
    assert "no text on page 2" in said
    assert "主角是守塔人" in str(provider.requests) and "沈舟捡到一盏灯" in str(provider.requests)
