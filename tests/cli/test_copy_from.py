import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

OLD = "old #1.db"


@dataclass
class Cart:
    items: int


class State(MessagesState):
    cart: Cart


@pytest.fixture(autouse=True)
def old_file(own_home):
    def answer(state):
        return {"messages": [("assistant", interrupt("Sure?") if "cart" in state else "你好")]}

    with SqliteSaver.from_conn_string(OLD) as saver:
        graph = StateGraph(State).add_node(answer).add_edge(START, "answer").compile(saver)
        graph.invoke({"messages": "Hi"}, {"configurable": {"thread_id": "a"}})
        graph.invoke({"messages": "Buy", "cart": Cart(2)}, {"configurable": {"thread_id": "b"}})


@pytest.mark.parametrize("change", ["", "PRAGMA journal_mode = DELETE; ALTER TABLE writes DROP COLUMN task_path"])
def test_it_copies_names_what_stays_behind_and_leaves_the_file_as_it_is(cli, store, change):
    with closing(sqlite3.connect(OLD)) as connection:
        connection.executescript(change)
    before = Path(OLD).read_bytes()
    status, out, err = cli("threads", "copy-from", OLD)
    assert (status, out.split()[4:]) == (0, ["a", "2", "b", "1", "a", "waiting", "approval", "or", "question"])
    assert "copied as plain data" in err
    assert store.state("b")["cart"] == {"items": 2}
    assert Path(OLD).read_bytes() == before


def test_it_takes_some_threads_and_fails_if_one_is_skipped(cli, store):
    assert cli("threads", "copy-from", OLD, "a", "--user-id", "mei").status == 0
    assert [(info.id, info.user_id) for info in store.threads()] == [("a", "mei")]
    status, out, _ = cli("threads", "copy-from", OLD, "--json")
    assert (status, [bool(each["skipped"]) for each in json.loads(out)]) == (1, [True, False])


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("absent.db", "Cannot read"),
        ("text.db", "not a database"),
        ("threads.db", "not a SqliteSaver"),
        ("x://a", "URL"),
    ],
)
def test_a_wrong_source_is_one_line(cli, store, source, complaint):
    Path("text.db").write_text("words " * 200)
    status, _, err = cli("threads", "copy-from", source)
    assert (status, complaint in err, err.count("\n")) == (1, True, 1)
    assert not Path("absent.db").exists()
