import json
import re
import zipfile
from pathlib import Path

import pytest

from unfray.testing import Failure, author

WRITE = ["write", "novel", "A lighthouse", "--length", "600", "--chapters", "3", "-o", "book.md"]
BOOK = Path("book.md")


@pytest.fixture
def provider(serve):
    """Its `then` maps a request's number to something that happens in its place, or before it."""
    usual = author()
    made = serve(lambda body: made.then.get(len(made.requests), lambda: None)() or usual(body))
    made.then = {}
    return made


def test_the_file_grows_by_chapter_and_the_same_command_goes_on(cli, provider):
    provider.then[4] = lambda: Failure(402)
    Path("brief.txt").write_bytes("用第一人称写，语气平静。".encode("gb18030"))
    first = cli(*WRITE, "--brief", "brief.txt")
    assert (first.status, (partial := BOOK.read_text()).count("## Chapter")) == (1, 1)
    assert "1/3" in first.err and "min left" in first.err
    second = cli(*WRITE, "--brief", "brief.txt")
    assert (second.status, BOOK.read_text().startswith(partial), len(provider.requests)) == (0, True, 8)
    assert second.out.split()[:4] == ["CHAPTER", "ASKED", "WRITTEN", "CALLS"]
    assert "第一人称" in str(provider.requests[-2])
    assert (cli(*WRITE).status, len(provider.requests)) == (0, 8)


def test_a_draft_that_is_asked_for_again_is_announced(cli, provider):
    provider.then[2] = lambda: " ".join(f"word{n}" for n in range(400))
    assert re.search(r"Section 1: a draft had 400 of \d+\. Try 2 begins", cli(*WRITE).err)


def test_someones_file_is_not_replaced_unasked(cli, provider):
    BOOK.write_text("My diary")
    assert "--force" in cli(*WRITE).err
    assert (BOOK.read_text(), provider.requests) == ("My diary", [])
    assert cli(*WRITE, "--force").status == 0


@pytest.mark.slow
def test_a_restart_replaces_the_books_own_file_but_no_edits_to_it(cli, provider):
    cli(*WRITE)
    assert cli(*WRITE, "--restart", "--chapters", "2").status == 0
    assert BOOK.read_text().count("## Chapter") == 2
    assert "--force" in cli("write", "novel", "Another", "-o", "book.md", "--restart").err
    BOOK.write_text(edited := BOOK.read_text() + "\nMine.\n")
    for _ in ("before the edit is taken in", "and after"):
        assert ("--force" in cli(*WRITE, "--restart").err, BOOK.read_text()) == (True, edited)
        cli(*WRITE)


@pytest.mark.parametrize("more", [[], ["--restart"]])
@pytest.mark.slow
def test_a_file_that_has_become_another_books_is_left_alone(cli, provider, more):
    cli(*WRITE)
    cli("write", "novel", "Another", "--length", "300", "-o", "book.md", "--force")
    other = BOOK.read_text()
    assert (cli(*WRITE, *more).status, BOOK.read_text()) == (1, other)


@pytest.mark.slow
def test_hand_edits_are_taken_in_or_stop_the_command(cli, provider):
    cli(*WRITE)
    BOOK.write_bytes((edited := BOOK.read_text() + "\nAnd then Ash slept.\n").replace("\n", "\r\n").encode("utf-8-sig"))
    assert cli(*WRITE, "--add-chapters", "1").status == 0
    assert BOOK.read_text().startswith(edited) and "## Chapter 4" in BOOK.read_text()
    assert "And then Ash slept." in str(provider.requests[7])  # the ledger reads it
    BOOK.write_text(edited := BOOK.read_text().replace("## Chapter 2", "## Interlude"))
    assert "cannot be taken in" in cli(*WRITE, "--rewrite", "1", "--note", "Darker").err
    assert BOOK.read_text() == edited


def test_an_edit_during_the_run_is_kept(cli, provider):
    provider.then[4] = lambda: BOOK.write_text(BOOK.read_text() + "\nMine.\n") and None
    assert "edited meanwhile" in cli(*WRITE).err
    assert cli(*WRITE).status == 0
    assert "Mine.\n\n## Chapter 2" in BOOK.read_text()


@pytest.mark.slow
def test_a_rewrite_that_was_cut_off_is_done_once(cli, provider):
    cli(*WRITE)
    before, provider.then[9] = BOOK.read_text(), lambda: Failure(402)
    assert [cli(*WRITE, "--rewrite", "2", "--note", "Darker").status for _ in range(2)] == [1, 0]
    changed = [old != new for old, new in zip(before.split("##"), BOOK.read_text().split("##"), strict=True)]
    assert (changed, len(provider.requests)) == ([False, False, True, False], 10)


@pytest.mark.slow
def test_the_outline_is_edited_in_a_file_first(cli, provider):
    assert (cli(*WRITE, "--outline", "plan.md").status, BOOK.exists()) == (3, False)
    Path("plan.md").write_text(Path("plan.md").read_text() + "\n## Epilogue\n")
    assert cli(*WRITE, "--outline", "plan.md").status == 0
    assert "## Epilogue" in BOOK.read_text()


@pytest.mark.parametrize("name", ["book.docx", "book.epub"])
def test_other_formats_hold_the_text_and_read_no_file(cli, serve, name):
    Path("secret.png").write_text("SECRET")
    outline = json.dumps({"title": "../x: <b>?", "chapters": ["a/b"]})
    serve(lambda body: outline if "response_format" in body else "正文 <script> ![a](secret.png)")
    assert cli("write", "tutorial", "MySQL 教程", "--length", "30", "-o", name).status == 0
    with zipfile.ZipFile(name) as archive:
        held = b"".join(map(archive.read, archive.namelist())).decode(errors="replace")
    assert "正文" in held and "&lt;script&gt;" in held and "SECRET" not in held
    assert not Path("../x").exists()


@pytest.mark.slow
def test_an_edit_during_a_rewrite_does_not_undo_it(cli, provider):
    cli(*WRITE)
    first, provider.then[8] = (
        BOOK.read_text().split("##")[1],
        lambda: BOOK.write_text(BOOK.read_text() + "\nMine.\n") and None,
    )
    assert [cli(*WRITE, "--rewrite", "1", "--note", "Darker").status for _ in range(2)] == [1, 0]
    assert first not in BOOK.read_text() and BOOK.read_text().endswith("Mine.\n")


@pytest.mark.slow
def test_steering_reaches_a_book_that_is_not_finished(cli, provider):
    provider.then |= dict.fromkeys([1, 4], lambda: Failure(402))
    for title in ("Old", "New"):
        Path("plan.md").write_text(f"## {title}\n## Second\n## Third")
        assert cli(*WRITE, "--outline", "plan.md").status == 1
    assert cli(*WRITE, "--rewrite", "1", "--note", "Darker").status == 0
    assert "Chapter 1: New" in BOOK.read_text() and "Darker" in str(provider.requests)


@pytest.mark.parametrize("steering", [[], ["--rewrite", "2"]])
@pytest.mark.slow
def test_a_refused_chapter_stops_the_command_and_a_note_goes_on(cli, provider, steering):
    provider.then |= dict.fromkeys([4, 5, 6], lambda: "抱歉，我无法满足这个请求。")
    stopped = cli(*WRITE)
    assert (stopped.status, BOOK.read_text().count("## Chapter"), "is complete" in stopped.err) == (1, 1, False)
    assert "Chapter 2 was not written" in stopped.err and "--note" in stopped.err
    assert cli(*WRITE, *steering, "--note", "Gentler").status == 0
    assert BOOK.read_text().count("## Chapter") == 3 and "抱歉" not in BOOK.read_text()
    assert "Gentler" in str(provider.requests[6])


@pytest.mark.slow
def test_a_message_steers_the_book_and_is_not_taken_twice(cli, provider):
    cli(*WRITE)
    before, provider.then[8] = BOOK.read_text(), lambda: Failure(402)
    assert "Add 1 chapter after chapter 1." in cli(*WRITE, "--say", "add a chapter after chapter 1").err
    assert cli(*WRITE, "--say", "add a chapter after chapter 1").status == 0
    assert BOOK.read_text().count("## Chapter") == 4
    assert "Undone" in cli(*WRITE, "--say", "undo").err and BOOK.read_text() == before
    asked = cli(*WRITE, "--say", "rewrite chapter 7")
    assert ("has no chapter 7" in asked.err, asked.out, BOOK.read_text()) == (True, "", before)


def test_a_changed_outline_file_applies_to_what_is_unwritten(cli, provider):
    Path("plan.md").write_text("## Ebb\n## Flood\n## Calm\n")
    provider.then[3] = lambda: Failure(402)
    assert cli(*WRITE, "--outline", "plan.md").status == 1
    first = BOOK.read_text()
    Path("plan.md").write_text("## Ebb\n## Storm\n## Calm\n")
    assert cli(*WRITE, "--outline", "plan.md").status == 0
    assert BOOK.read_text().startswith(first + "\n## Chapter 2: Storm")


def test_the_models_reading_of_an_unclear_outline_goes_beside_the_authors_file(cli, provider):
    Path("plan.md").write_text("Prose.")
    provider.then[1] = lambda: '{"line_1": "chapter"}'
    done = cli("write", "novel", "A lighthouse", "--length", "200", "-o", "book.md", "--outline", "plan.md")
    assert (done.status, Path("plan.md").read_text(), "plan.2.md" in done.err) == (3, "Prose.", True)
    assert cli("write", "novel", "A lighthouse", "-o", "book.md", "--outline", "plan.2.md").status == 0


def test_a_manuscript_is_read_with_progress_and_goes_on_in_another_file(cli, provider):
    own = "第一章 来客\r\n\u3000\u3000雨还在下。\r\n\r\n第二章 旧信\r\n\u3000\u3000信是空的。\r\n"
    Path("mine.txt").write_bytes(own.encode("gb18030"))
    command = ["write", "novel", "雨城", "--manuscript", "mine.txt", "--encoding", "gb18030", "-o"]
    assert "never written to" in cli(*command, "mine.txt").err
    assert "2/2 旧信: read" in cli(*command, "new.txt").err
    assert Path("new.txt").read_bytes().decode().startswith(own + "\r\n第三章 ")
    Path("new.txt").write_bytes(Path("new.txt").read_bytes().replace("空的".encode(), "湿的".encode()))
    assert cli(*command, "new.txt", "--add-chapters", "1").status == 0
    assert Path("new.txt").read_bytes().decode().startswith(own.replace("空的", "湿的") + "\r\n第三章 ")
    assert "第四章 " in Path("new.txt").read_text()


@pytest.mark.slow
def test_a_remark_on_an_outline_under_review_needs_no_outline_flag(cli, provider):
    assert cli(*WRITE, "--outline", "plan.md").status == 3
    done = cli(*WRITE, "--say", "change the outline: more storms")
    assert (done.status, "waits for your approval" in done.err, BOOK.exists()) == (3, True, False)
    assert cli(*WRITE).status == 0


@pytest.mark.slow
def test_an_undo_does_not_discard_hand_edits_unasked(cli, provider):
    cli(*WRITE)
    BOOK.write_text(edited := BOOK.read_text() + "\nAnd then Ash slept.\n")
    assert ("for good" in cli(*WRITE, "--say", "undo").err, BOOK.read_text()) == (True, edited)
    BOOK.write_text(edited := edited + "\nAnd woke.\n")
    assert cli(*WRITE, "--rewrite", "3", "--note", "Darker").status == 0
    assert (cli(*WRITE, "--say", "undo").status, BOOK.read_text()) == (0, edited)


def test_rewrite_names_a_chapter_of_a_manuscript_by_its_heading(cli, provider):
    Path("mine.txt").write_text("".join(f"Chapter {n}\n\nIt rained on day {n}.\n\n" for n in (2, 3, 4)))
    command = ["write", "novel", "Rain", "--manuscript", "mine.txt", "-o", "new.txt"]
    cli(*command)
    assert "has no chapter 1" in cli(*command, "--rewrite", "1").err
    done = cli(*command, "--rewrite", "3")
    assert [f"day {n}" in Path("new.txt").read_text() for n in (2, 3, 4)] == [True, False, True]
    assert [row.split()[0] for row in done.out.splitlines()[1:]] == ["2", "3", "4", "5"]
