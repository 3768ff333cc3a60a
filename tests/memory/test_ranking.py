"""Recall by period and by passage, and what keeps the wrong things out."""

import time
from datetime import datetime, timedelta

import pytest

from unfray import Memory, create_agent
from unfray.errors import ConfigError
from unfray.messages import assistant, user
from unfray.testing import ScriptedModel, call

NOW = "2025-03-13T09:00"  # a Thursday


def at(time):
    return {"metadata": {"timestamp": time}}


@pytest.fixture(params=["state", "thread", "user"])
def ask(request, store):
    """Gives the last message that the model is sent, after this history."""

    def ask(history, question, tokens=700, script=("ok",), **configurable):
        model, way = ScriptedModel(list(script)), request.param
        memory = Memory(max_tokens=tokens, max_messages=3, summary=False, scope="user" if way == "user" else "thread")
        if way == "user":
            store.create({f"s{n}": [message] for n, message in enumerate(history)}, user_id="u")
        graph = create_agent(model, memory=memory, checkpointer=None if way == "state" else store)
        said = [question] if way == "user" else [*history, *(user(".", **at("2000-01-01")) for _ in range(6)), question]
        graph.invoke(said, {"configurable": {"thread_id": "t", "user_id": "u", **configurable}})
        return model.requests[-1][-1].text

    return ask


def diary(days=120):
    dates = (datetime.fromisoformat(NOW) - timedelta(days=back) for back in range(days, 0, -1))
    return [user(f"Entry e{day:%m%d}x", **at(day.isoformat())) for day in dates]


@pytest.mark.parametrize(
    ("question", "day"),
    [
        ("What happened last Tuesday?", "0311"),
        ("Remind me of 30 days ago.", "0211"),
        ("我前天干了啥？", "0311"),
        ("1月中旬呢", "0115"),
        ("上个月怎么样", "0220"),
        ("2024-12-24", "1224"),
    ],
)
def test_a_period_is_recalled_though_no_keyword_matches(ask, question, day):
    sent = ask(diary(), user(question, **at(NOW)), tokens=2000)
    assert f"e{day}x" in sent
    assert "e1201x" not in sent
    assert "Today is Thursday 2025-03-13." in sent or "今天是2025-03-13，周四。" in sent


def test_a_period_chooses_among_equal_matches(ask):
    assert "e0105x" in ask(diary(), user("Show the entry of January 5th.", **at(NOW)), tokens=250)


@pytest.mark.parametrize("told_by", ["config", "message", "machine"])
def test_days_are_the_users(ask, told_by, monkeypatch, request):
    history = [user(f"Note {name}", **at(f"2025-03-{time}Z")) for name, time in [("A", "11T15:00"), ("B", "12T15:00")]]
    asked = "2025-03-13T01:00+08:00" if told_by == "message" else "2025-03-12T17:00Z"
    request.addfinalizer(lambda: (monkeypatch.undo(), time.tzset()))
    monkeypatch.setenv("TZ", "Asia/Shanghai" if told_by == "machine" else "America/Lima")
    time.tzset()
    sent = ask(history, user("Yesterday?", **at(asked)), **{"timezone": "Asia/Shanghai"} if told_by == "config" else {})
    assert ("Note A" in sent, "Note B" in sent, "2025-03-13" in sent) == (False, True, True)


def test_an_unknown_zone_is_named(ask):
    with pytest.raises(ConfigError, match="Mars/Olympus"):
        ask(diary(9), "Yesterday?", timezone="Mars/Olympus")


@pytest.mark.parametrize("time", ["0001-01-01T00:00+14:00", "9999-12-31T23:59-12:00", "1969-12-31", "never"])
def test_any_timestamp_is_harmless(ask, time):
    assert "A puppy" in ask([user("A puppy", **at(time))], user("My puppy of last week?", **at(time)))


def test_the_model_can_search_by_date(ask):
    sent = ask(diary(), user("Look", **at(NOW)), tokens=2000, script=[call("search_history", query="3 days ago"), "ok"])
    assert "2025-03-10] User: Entry e0310x" in sent


@pytest.mark.parametrize(
    ("filler", "facts", "question"),
    [
        (
            "Clause {} is about the rent and its payment. ",
            ["The boiler is by Vaillant.", "Ring Ana for the boiler."],
            "Tell me of the boiler",
        ),
        ("第{}条说的是租金和付款的办法。", ["锅炉是威能牌的。", "锅炉坏了就找安师傅。"], "锅炉的事呢"),
    ],
)
def test_facts_far_apart_in_a_long_text_are_quoted_by_passage(ask, filler, facts, question):
    clauses = [filler.format(n) for n in range(3000)]
    clauses[1100], clauses[2300] = (f"{fact} " for fact in facts)
    sent = ask([assistant("".join(clauses))], question, tokens=3000)
    assert [fact in sent for fact in facts] == [True, True]
    assert filler.format(1700) not in sent


def test_earlier_turns_do_not_drown_a_question_that_stands_by_itself(store, invoke):
    topic = "quarterly revenue forecast spreadsheet margin invoice ledger audit payroll"
    history = ["My passport is in the blue drawer.", *(f"{topic} {n}" for n in range(300))]
    model = ScriptedModel(["ok"])
    graph = create_agent(model, memory=Memory(max_tokens=300, max_messages=3, summary=False), checkpointer=store)
    invoke(graph, [*history, "Where on earth did I put my passport this time?"])
    assert "blue drawer" in model.requests[0][-1].text
