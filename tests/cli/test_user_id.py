"""`--user-id` and `unfray profile`, against a local provider."""

import json
import re
from pathlib import Path

import pytest

from unfray.testing import Reply

MEI, BOB = ("--user-id", "mei"), ("--user-id", "bob")


def reply(body):
    if "<text>" not in (asked := body["messages"][-1]["content"]):
        return "ok"
    found = dict(re.findall(r"My (\w+) is (\w+)", asked.partition("<text>")[2]))
    return json.dumps({"entities": [{"name": "User", "type": "person", "facts": found}]})


@pytest.mark.slow
def test_a_profile_is_kept_shown_corrected_and_deleted(cli, serve):
    provider = serve(reply)
    cli("ask", "My city is Beijing", "--thread", "a", "--entities", *MEI)
    assert re.search(r"User +city +Beijing +\d{4}-.* a #0", cli("profile", "show", *MEI).out)
    assert cli("profile", "set", "User", "city", "杭州", *MEI).status == 0
    cli("chat", "--thread", "b", "--entities", *MEI, piped=b"Hello\n")
    assert "city: 杭州 [corrected]" in provider.requests[-1]["messages"][0]["content"]
    assert "city: 杭州" in cli("threads", "entities", "b").out
    (fact,) = json.loads(cli("profile", "show", "--json", *MEI).out)
    assert (fact["value"], fact["corrected"]) == ("杭州", True)
    assert cli("profile", "delete", "User", "city", *MEI).status == 0
    assert "Nothing is known" in cli("profile", "show", *MEI).err
    assert cli("profile", "delete", "User", "city", *MEI).status == 1
    assert cli("profile", "show").status == 2


def test_a_thread_goes_on_without_a_profile_that_the_provider_refuses(cli, serve):
    provider = serve(lambda body: Reply(finish="content_filter") if "taboo" in str(body) else reply(body))
    cli("profile", "set", "User", "hobby", "taboo", *MEI)
    assert cli("ask", "Hello", "--thread", "a", "--entities", *MEI).out == "ok\n"
    provider.requests.clear()
    assert cli("ask", "My pet is Tom", "--thread", "a", "--entities", *MEI).out == "ok\n"
    assert len(provider.requests) == 2
    assert "Tom" in cli("profile", "show", *MEI).out


@pytest.mark.slow
def test_a_users_threads_are_recalled_but_not_by_others_or_in_a_temporary_one(cli, serve):
    provider = serve(reply)
    cli("ask", "My cat is allergic to chicken", *MEI)
    for flags, is_recalled in [(MEI, True), (BOB, False), ((), False), ((*MEI, "--temporary"), False)]:
        assert cli("ask", "What is my cat allergic to?", *flags).status == 0
        assert ("chicken" in str(provider.requests[-1])) == is_recalled
    listed = cli("threads", "list", *MEI).out
    assert "USER" in listed and "mei (temporary)" in listed and "bob" not in listed
    assert "needs --user-id" in cli("ask", "Hi", "--temporary").err


@pytest.mark.parametrize(
    "command",
    [
        *(f"threads {name} t" for name in ("show", "explain", "entities", "fork", "rewind", "clear", "delete")),
        *("threads export t", "threads set-owner t", "threads forget t 0", "threads search secret --thread t"),
        *("ask Hi --thread t", "ask --resume --thread t", "chat --thread t"),
    ],
)
def test_another_users_thread_is_refused(cli, store, command):
    store.create({"t": "a secret"}, user_id="mei")
    status, out, err = cli(*command.split(), *BOB)
    assert (status, out) == (1, "") and "unfray: Thread 't' belongs to another user" in err
    assert [(info.id, info.messages) for info in store.threads()] == [("t", 1)]


def test_a_message_is_forgotten_and_its_user_deleted(cli, store):
    store.create({"a": ["我的口令是鳄梨", "tea"], "b": "coffee"}, user_id="mei")
    assert "has 2 messages" in cli("threads", "forget", "a", "2").err
    assert cli("threads", "forget", "a", "0", *MEI).status == 0
    assert [message.text for message in store.messages("a")] == ["tea"]
    assert cli("threads", "delete-user", "mei").out.split() == ["a", "b"]
    assert store.threads() == []


def test_threads_are_imported_given_searched_and_pruned_by_user(cli, store):
    Path("chat.json").write_text(json.dumps([{"role": "user", "content": f"garage {n}"} for n in range(3)]))
    cli("threads", "import", "chat.json", "--thread", "a", *MEI)
    for name in ("b", "c"):
        cli("threads", "import", "chat.json", "--thread", name)
    cli("threads", "set-owner", "b", *MEI)
    first, second = (cli("threads", "search", "garage", "--limit", "4", "--page", page, *MEI) for page in "12")
    assert "--page 2" in first.err and not second.err
    hits = re.findall(r"^(\w) +(\d)", first.out + second.out, re.MULTILINE)
    assert sorted(hits) == [(name, at) for name in "ab" for at in "012"]
    assert sorted(cli("threads", "prune", "--days", "0", *MEI).out.split()) == ["a", "b"]
    assert [info.id for info in store.threads()] == ["c"]
