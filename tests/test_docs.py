"""The manual's Python examples run against a fake provider and print what they promise, and its links work.

A line `print(...)  # -> TEXT` promises that it prints TEXT, where "..." matches anything. Every `print` needs such a
comment. The examples of a task page are its steps, so they run in order, in one folder.
"""

import ast
import inspect
import io
import re
import runpy
import tokenize
import unicodedata
from functools import partial
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from unfray.testing import Reply, author

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
TASK_PAGES = [page for page in PAGES if page.parent.name in ("tasks", "zh")]
MARKDOWN = MarkdownIt().enable("table")


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/").removesuffix(".md")


def tokens_of(page):
    return MARKDOWN.parse(page.read_text("utf-8"))


def programs_of(page):
    """By a test's name, the examples that it runs. Blank lines give each example the line numbers of its page."""
    fences = [token for token in tokens_of(page) if token.type == "fence" and token.info == "python"]
    snippets = ["\n" * (fence.map[0] + 1) + fence.content for fence in fences]
    if page in TASK_PAGES and snippets:
        return {name_of(page): snippets}
    return {f"{name_of(page)}-{number}": [snippet] for number, snippet in enumerate(snippets)}


PROGRAMS = {name: snippets for page in PAGES for name, snippets in programs_of(page).items()}


def promises_in(code):
    """By the line on which each `print` begins, the text that it promises, or None."""
    tokens = tokenize.generate_tokens(io.StringIO(code).readline)
    comments = {token.start[0]: token.string for token in tokens if token.type == tokenize.COMMENT}
    promises = {}
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "print":
            comment = comments.get(node.end_lineno, "")
            promises[node.lineno] = comment.removeprefix("# -> ") if comment.startswith("# -> ") else None
    return promises


def matches(promise, printed):
    pattern = ".*".join(re.escape(part) for part in promise.split("..."))
    return re.fullmatch(pattern, printed.removesuffix("\n"), re.DOTALL) is not None


def broken_promises(code, name="example"):
    """Run an example. A line that runs several times must keep its promise each time, or with all that it prints."""
    promises = promises_in(code)
    printed = {line: [] for line in promises}

    def record(*values, **options):
        print(*values, **options | {"file": (output := io.StringIO())})
        printed[inspect.currentframe().f_back.f_lineno].append(output.getvalue())

    exec(compile(code, name, "exec"), {"__name__": "__main__", "print": record})
    broken = []
    for line, promise in sorted(promises.items()):
        texts = printed[line]
        if promise is None:
            broken.append(f"Line {line} has no `# -> TEXT`, and printed {texts}")
        elif not (matches(promise, "".join(texts)) or (texts and all(matches(promise, text) for text in texts))):
            broken.append(f"Line {line} promises {promise!r}, and printed {texts}")
    return broken


def anchors_in(tokens):
    """As GitHub makes them: lower case, no punctuation or symbols, hyphens for spaces, and a number for a repeat."""
    anchors = []
    for opening, inline in pairwise(tokens):
        if opening.type == "heading_open":
            text = "".join(child.content for child in inline.children if child.type in ("text", "code_inline"))
            kept = [char for char in text.lower() if char in " -_" or unicodedata.category(char)[0] in "LMN"]
            anchor = first = "".join(kept).replace(" ", "-")
            repeats = 0
            while anchor in anchors:
                repeats += 1
                anchor = f"{first}-{repeats}"
            anchors.append(anchor)
    return anchors


def local_links_of(page):
    """The file and the anchor of each link and image that stays in the repository."""
    children = [child for token in tokens_of(page) for child in token.children or []]
    addresses = [urlsplit(address) for child in children if (address := child.attrGet("href") or child.attrGet("src"))]
    return [
        ((page.parent / unquote(address.path)).resolve() if address.path else page, unquote(address.fragment))
        for address in addresses
        if not address.scheme
    ]


def obliging(write, body):
    """Leaves books to `write`. Otherwise it calls every tool that is offered, and then answers."""
    if re.search("Give chapters|You are writing|Take notes|给出第|你在写|做笔记", str(body["messages"])):
        return write(body)
    if "response_format" in body:
        return '{"items": ["milk", "eggs"]}'
    if body["messages"][-1]["role"] == "tool" or "tools" not in body:
        return "Here you are."
    functions = [tool["function"] for tool in body["tools"]]
    return Reply(
        calls=[{"name": f["name"], "args": dict.fromkeys(f["parameters"].get("required", []), "1")} for f in functions]
    )


@pytest.fixture(autouse=True)
def provider(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", (provider := serve(partial(obliging, author()))).base_url)
    monkeypatch.setenv("UNFRAY_MODEL", "fake")
    return provider


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_snippet_prints_what_it_promises(name, provider):
    assert [broken for snippet in PROGRAMS[name] for broken in broken_promises(snippet, name)] == []
    assert provider.refused == []


@pytest.mark.parametrize(
    ("code", "kept"),
    [
        ("print('猫', 1)  # -> 猫 1", True),
        ("print('a\\nb (c)')  # -> a...(c)", True),
        ("print(\n    1,\n)  # -> 1", True),
        ("for n in (1, 2):\n    print('n', n)  # -> n ...", True),
        ("for n in (1, 2):\n    print(n, end='')  # -> 12", True),
        ("print(12)  # -> 1", False),
        ("print('abc')  # -> a.c", False),
        ("print(1)  # 1", False),
        ("print('# -> ...')", False),
        ("print(1)  # -> 2\nprint(2)  # -> 1", False),
        ("for n in (1, 2):\n    print(n)  # -> 1", False),
        ("for n in ():\n    print(n)  # -> 1", False),
    ],
)
def test_a_promise_is_checked_against_its_own_line(code, kept):
    assert (broken_promises(code) == []) is kept


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("support_bot", "Tickets: ['mei: 1', 'mei: 1']"),
        ("own_graph", "Tool rounds: 1"),
        ("role", "[ ] eggs"),
        ("team", "Editor: Here you are."),
    ],
)
def test_an_example_runs(name, printed, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert printed in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in local_links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_in(tokens_of(target)))
    ]
    assert broken == []


def test_anchors_are_made_as_on_github():
    page = """
# A user's `search_history`
## 1. 安装：第一步（可选）
## Disk ÷ [text](store.md), *role-play*
```sh
# a comment
```
## Limits
## Limits
"""
    expected = ["a-users-search_history", "1-安装第一步可选", "disk--text-role-play", "limits", "limits-1"]
    assert anchors_in(MARKDOWN.parse(page)) == expected


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_source_paths_that_a_page_names_exist(page):
    folders = "unfray|graphs|nodes|tools|tests|benchmarks|examples|scripts|docs"
    named = re.findall(rf"(?<![\w/.~-])(?:{folders})/[\w/.*-]*\w", page.read_text("utf-8"))
    assert [path for path in named if not any(ROOT.glob(path))] == []
