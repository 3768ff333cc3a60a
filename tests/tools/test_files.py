import os
import re
from types import SimpleNamespace

import pytest

from unfray.errors import ConfigError, ToolError
from unfray.tools.files import file_tools

CHINESE = "北京今天的天气很好，适合出门散步。\n"


@pytest.fixture
def folder(tmp_path):
    """A folder with links that lead to a neighbour whose name starts like its own."""
    inside, outside = tmp_path / "notes", tmp_path / "notes-private"
    inside.mkdir()
    outside.mkdir()
    (outside / "diary.txt").write_text("private")
    (inside / "file-link").symlink_to(outside / "diary.txt")
    (inside / "folder-link").symlink_to(outside)
    (inside / "dangling").symlink_to(outside / "new.txt")
    (inside / "loop").symlink_to(inside / "loop")
    return inside


@pytest.fixture
def files(folder):
    return SimpleNamespace(**{tool.__name__: tool for tool in file_tools(folder)})


def pages(tool, *args):
    """Everything that a tool gives when its advice on how to go on is followed."""
    onward = {}
    while True:
        page, _, advice = tool(*args, **onward).partition("\n[Cut: ")
        assert len(page) <= 6_000
        yield page
        if not advice:
            return
        onward = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", advice)}


def test_what_is_written_can_be_read_listed_and_found(files):
    files.write_file("plans/北京.txt", "Monday\nSee the Great Wall\n")
    assert files.read_file("plans/北京.txt") == "Monday\nSee the Great Wall\n"
    assert files.list_files() == "plans/"
    assert files.list_files("plans") == "北京.txt (26 bytes)"
    assert files.search_files("great wall") == "plans/北京.txt:2: See the Great Wall"


@pytest.mark.parametrize(
    "path",
    [
        "..",
        "../notes-private/diary.txt",
        "missing/../../notes-private/diary.txt",
        "{parent}/notes-private/diary.txt",
        "file-link",
        "folder-link",
        "folder-link/diary.txt",
        "folder-link/new.txt",
        "dangling",
        "loop/../file-link",
        "nul\0",
    ],
)
def test_no_path_leads_out(files, folder, path):
    path = path.format(parent=folder.parent)
    for use in [
        lambda: files.read_file(path),
        lambda: files.list_files(path),
        lambda: files.search_files("private", path),
        lambda: files.write_file(path, "changed"),
    ]:
        with pytest.raises(ToolError, match=r"outside the folder|not a valid path"):
            use()
    outside = folder.with_name("notes-private")
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"diary.txt": "private"}


def test_listing_and_searching_leave_out_links_that_lead_out(files):
    assert files.list_files() == "No entries."
    assert files.search_files("private") == "No matches."


def test_links_and_absolute_paths_that_stay_inside_work(files, folder):
    files.write_file(str(folder / "a.txt"), "hello")
    (folder / "b.txt").symlink_to("a.txt")
    (folder / "circle").symlink_to(".")
    assert files.read_file("circle/b.txt") == "hello"
    assert files.search_files("hello") == "a.txt:1: hello\nb.txt:1: hello"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *[(CHINESE, encoding) for encoding in ["utf-8", "utf-8-sig", "utf-16", "utf-32", "gb18030"]],
        ("你好", "gb18030"),
        ("plain text\n", "utf-16-le"),
        ("plain text\n", "utf-16-be"),
        ("Herr Müller möchte für die Prüfung üben, aber es ist spät.\n", "cp1252"),
    ],
)
def test_reads_and_searches_common_encodings(files, folder, text, encoding):
    (folder / "a.txt").write_bytes(text.encode(encoding))
    assert files.read_file("a.txt") == text
    assert files.search_files(text[:2]).startswith("a.txt:1:")


def test_a_long_file_is_read_in_pages_that_lose_nothing(files):
    text = "\n".join(f"line {number}" for number in range(3_000))
    files.write_file("lines.txt", text)
    assert "\n".join(pages(files.read_file, "lines.txt")) == text


def test_a_long_line_is_read_in_pages_that_lose_nothing(files):
    text = "".join(map(str, range(9_000)))
    files.write_file("line.txt", text)
    assert "".join(pages(files.read_file, "line.txt")) == text
    assert re.fullmatch(r"line.txt:1: …\d{100}45004501\d{92}…", files.search_files("45004501"))


@pytest.mark.slow
def test_long_listings_and_searches_come_in_pages_that_lose_nothing(files, folder):
    for number in range(600):
        (folder / f"{number:03}.txt").write_text("needle")
    for found in [pages(files.list_files), pages(files.search_files, "needle")]:
        assert [int(row[:3]) for page in found for row in page.splitlines()] == list(range(600))


def test_nul_and_lone_surrogates_become_harmless(files):
    files.write_file("odd.txt", "one\0two \ud800" + "\nmore" * 30)
    assert files.read_file("odd.txt").startswith("one␀two ?\n")
    assert files.search_files("two") == "odd.txt:1: one␀two ?"


def test_what_cannot_be_read_is_refused_and_not_searched(files, folder):
    (folder / "picture.png").write_bytes(b"\x89PNG\r\n" + bytes(range(256)) * 4)
    (folder / "short.txt").write_text("one line")
    os.mkfifo(folder / "pipe")
    for arguments, reason in [
        (["picture.png"], "not a text file"),
        (["pipe"], "not a file"),
        (["."], "not a file"),
        (["missing.txt"], "No such file"),
        (["short.txt", 5], "past the end"),
    ]:
        with pytest.raises(ToolError, match=reason):
            files.read_file(*arguments)
    assert files.search_files("png") == "No matches."


def test_a_failed_write_leaves_the_old_text_and_no_litter(files, folder, monkeypatch):
    files.write_file("a.txt", "old")
    before = set(folder.iterdir())

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ToolError, match="No space"):
        files.write_file("a.txt", "new")
    assert files.read_file("a.txt") == "old"
    assert set(folder.iterdir()) == before


def test_replacing_a_file_keeps_its_permissions(files, folder):
    (folder / "run.sh").touch(mode=0o700)
    files.write_file("run.sh", "true")
    assert (folder / "run.sh").stat().st_mode & 0o777 == 0o700


def test_the_folder_must_exist(tmp_path):
    with pytest.raises(ConfigError, match="not a folder"):
        file_tools(tmp_path / "missing")
