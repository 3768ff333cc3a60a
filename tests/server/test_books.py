"""The routes for a writer's book."""

import io
from urllib.parse import unquote

import docx
import httpx
import pytest

from unfray.server import Limits
from unfray.testing import author

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")  # LangServe's own

ORDER = {"topic": "雨夜", "kind": "novel", "length": 600, "outline": "# 雨城\n\n## 来客\n\n## 旧信\n\n## 归途"}


@pytest.fixture
def client(site):
    def run(given, thread="b"):
        body = {"input": given, "config": {"configurable": {"thread_id": thread}}}
        opened.post("/writer/invoke", json=body).raise_for_status()
        return opened.get(f"/threads/{thread}/book").json()

    url = site(author(), api_keys=["mine", "other"], limits=Limits(body_bytes=100_000))
    with httpx.Client(base_url=url, headers={"Authorization": "Bearer mine"}, timeout=60) as opened:
        opened.run = run
        yield opened


@pytest.mark.slow
def test_sections_come_in_the_books_order_and_texts_only_where_they_are_asked_for(client):
    first, *rest = client.run(ORDER)["book"]["sections"]
    book = client.run({"insert": {"before": 1}})["book"]
    assert [each["text"] for each in book["sections"][1:]] == [each["text"] for each in (first, *rest)]
    assert [each["position"] for each in book["sections"]] == [3, 0, 1, 2] and book["undo"] == ["在第1章之前加1章。"]
    assert book["length"] == sum(each["length"] for each in book["sections"]) and book["is_complete"]
    some = client.get("/threads/b/book", params={"digests": first["digest"]}).json()["book"]["sections"]
    assert ["html" in each for each in some] == [False, True, False, False]
    assert client.get("/threads").json()[0]["title"] == book["title"] == "雨城"


@pytest.mark.parametrize(
    "order", ["A story in 2 chapters of 100 words each, 900 words in all", "小说，共2章，每章100字，共900字"]
)
@pytest.mark.slow
def test_each_answer_to_a_question_is_understood(client, order):
    asked = client.run(order)
    assert asked["book"] is None and "900" in asked["reply"]
    client.run(order, "c")
    books = [client.run(answer, thread)["book"] for answer, thread in zip(asked["answers"], "bc", strict=True)]
    assert [book["target"] for book in books] == [900, 200]


@pytest.mark.parametrize(
    ("title", "name"),
    [("雨城：上/下", "雨城：上 下"), ('../a"b\r\nX: y', "a b X y"), ("?", "book"), ("雨" * 99, "雨" * 60)],
)
def test_a_files_name_is_the_title_as_far_as_that_is_safe(client, title, name):
    client.run({"topic": "雨", "length": 100, "outline": {"title": title, "chapters": [{"title": "一"}]}})
    response = client.get("/threads/b/book/download", params={"format": "epub"})
    assert unquote(response.headers["Content-Disposition"].partition("UTF-8''")[2]) == f"{name}.epub"
    assert response.headers["Content-Type"] == "application/epub+zip" and response.content.startswith(b"PK")


def test_a_book_that_is_unwritten_missing_or_anothers_is_refused(client):
    client.run(ORDER | {"review_outline": True})
    paths = ["b/book/download", "b/book/download?format=pdf", "none/book"]
    assert [client.get(f"/threads/{path}").status_code for path in paths] == [409, 422, 404]
    for path in ("b/book", "b/book/download"):
        assert client.get(f"/threads/{path}", headers={"Authorization": "Bearer other"}).json()["code"] == "no_thread"


@pytest.mark.slow
def test_a_file_is_read_as_text(client):
    text = "第一章　来\r\n\r\n　　沈默推开门，雨还在下。他把伞靠在墙边，点了一支烟。\r\n" * 3
    assert client.post("/documents/text", content=text.encode("gbk")).json() == {"text": text, "left_out": []}
    document, file = docx.Document(), io.BytesIO()
    document.add_heading("第一章 来")
    document.add_paragraph("雨还在下。")
    document.save(file)
    assert client.post("/documents/text", content=file.getvalue()).json()["text"].split("\n\n")[0] == "# 第一章 来"
    wrong = [b"", b"\x89PNG\r\n\x1a\n" + bytes(range(256)), file.getvalue()[:-500], b"a" * 100_001]
    assert [client.post("/documents/text", content=data).status_code for data in wrong] == [422, 422, 422, 413]
