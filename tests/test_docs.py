"""Every Python example of the manual and of examples/ runs, against a fake provider."""

import re
import runpy
from pathlib import Path

import pytest

from unfray.testing import Reply, author

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("README*.md"), *sorted(ROOT.glob("docs/*.md"))]
SNIPPETS = {
    f"{page.stem}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"(?s)```python\n(.*?)```", page.read_text("utf-8")))
}


def obliging(body):
    """Calls every tool that is offered, and then answers."""
    if re.search("Outline a|You are writing|Take notes|大纲|你在写", str(body["messages"])):
        return author()(body)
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
    monkeypatch.setenv("OPENAI_BASE_URL", (provider := serve(obliging)).base_url)
    monkeypatch.setenv("UNFRAY_MODEL", "fake")
    return provider


@pytest.mark.parametrize("name", SNIPPETS)
def test_a_snippet_runs(name, provider):
    exec(compile(SNIPPETS[name], name, "exec"), {"__name__": "__main__"})
    assert provider.refused == []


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else []
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_paths_that_a_page_names_exist(page):
    folders = "unfray|graphs|nodes|tools|tests|benchmarks|examples|scripts|docs"
    named = re.findall(rf"(?<![\w/.~-])(?:{folders})/[\w/.-]*\w", page.read_text("utf-8"))
    assert [path for path in named if not (ROOT / path).exists()] == []
