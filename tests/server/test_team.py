"""Sign-in, the routes that change threads and users, usage, and what the operator sees."""

import json
import logging
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Annotated

import httpx
import pytest
from fastapi import Depends, FastAPI, Header, HTTPException, Request
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from unfray import Memory, create_agent
from unfray.cli import app as command
from unfray.errors import StoreError
from unfray.server import create_app, mount
from unfray.testing import Raw, ScriptedModel, author

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")  # LangServe's own


def sign_in(request: Request, x_session: Annotated[str | None, Header()] = None):
    if not x_session:
        raise HTTPException(401, "Who are you?")
    request.state.user_id = x_session


SIGN_IN = {"dependencies": [Depends(sign_in)], "owner": lambda request: request.state.user_id}


def say(url, text, thread="t", graph="agent", fields=None, **options):
    body = {"input": text, "config": {"configurable": {"thread_id": thread, **(fields or {})}}}
    return httpx.post(f"{url}/{graph}/invoke", json=body, timeout=60, **options).raise_for_status().json()["output"]


@pytest.mark.parametrize("on_app", [False, True])
def test_mount_finds_the_owner_that_a_dependency_has_set(host, store, on_app):
    app = FastAPI(dependencies=SIGN_IN["dependencies"] * on_app)
    agent = create_agent(ScriptedModel(["Hello"]), memory=Memory(scope="user"))
    mount(app, agent, store=store, owner=SIGN_IN["owner"], dependencies=SIGN_IN["dependencies"] * (not on_app))
    say(host(app), "Hi", headers={"X-Session": "mei"})
    assert [(info.id, info.user_id) for info in store.threads()] == [("mei/t", "mei")]


def test_the_applications_sign_in_gives_threads_the_page_and_memory_by_its_users(host, store):
    @dataclass
    class Context:
        user_id: str = ""

    model = ScriptedModel(lambda _: "Noted.")
    options = {"context_schema": Context, "system_prompt": lambda context: f"For {context.user_id}."}
    inner = create_app({"agent": create_agent(model, memory=Memory(scope="user"), **options)}, store, **SIGN_IN)
    (outer := FastAPI()).mount("/chat", inner)
    url, mei = host(outer) + "/chat", {"headers": {"X-Session": "mei", "Host": "chat.example.com"}}
    say(url, "My cat is called Mochi.", "t1", **mei)
    say(url, "What is my cat called?", "t2", fields={"user_id": "bob"}, **mei)
    assert ("Mochi" in str(model.requests[-1]), model.requests[-1][0].text) == (True, "For mei.")
    assert [each["id"] for each in httpx.get(f"{url}/threads", **mei).json()] == ["t2", "t1"]
    assert httpx.get(f"{url}/threads/t2/explain", **mei).json()["recalled_elsewhere"][0]["thread_id"] == "t1"
    assert httpx.get(f"{url}/user", **mei).json() == {"id": "mei", "name": "mei"}
    for path in ("/", "/threads", "/graphs", "/v1/models", "/metrics"):
        assert [httpx.get(url + path, **given).status_code for given in ({}, mei)] == [401, 200], path
    assert [httpx.get(url + path).status_code for path in ("/health", "/ready")] == [200, 200]


def test_a_trusted_header_is_required_wherever_there_is_a_users_data(site):
    url, key = site([], api_keys=["shared"], user_header="X-User"), [("Authorization", "Bearer shared")]
    tries = [
        key,
        [("X-User", "mei")],
        [*key, ("X-User", "mei"), ("X-User", "bob")],
        [*key, ("X-User", "小梅".encode())],
    ]
    assert [httpx.get(f"{url}/threads", headers=each).status_code for each in tries] == [401, 401, 401, 200]
    assert httpx.get(f"{url}/user", headers=tries[-1]).json()["name"] == "小梅"
    assert [httpx.get(url + path, headers=key).status_code for path in ("/v1/models", "/metrics")] == [200, 200]


@pytest.mark.usefixtures("db")
@pytest.mark.slow
def test_rename_fork_rewind_and_forget(site, store, numbered):
    url = site(numbered, api_keys=["k"])
    with httpx.Client(base_url=f"{url}/threads/", headers={"X-API-Key": "k"}) as client:
        for text in ("One", "My password is hunter2", "Three"):
            say(url, text, headers=client.headers)

        def texts(thread):
            return [message["content"] for message in client.get(thread).json()["transcript"]]

        assert client.patch("t", json={"title": " 猫的\n事 "}).json()["title"] == "猫的 事"
        assert [each["title"] for each in httpx.get(f"{url}/threads", headers=client.headers).json()] == ["猫的 事"]
        assert client.patch("t", json={"title": ""}).json()["title"] == "One"
        assert client.post("t/fork", json={"id": "copy", "at": 4}).status_code == 201
        assert texts("copy") == texts("t")[:4] != texts(client.post("t/fork").json()["id"])
        assert client.post("t/rewind").json()["removed"][0]["content"] == "Three"
        assert client.delete(f"t/messages/{client.get('t').json()['transcript'][2]['id']}").status_code == 204
        assert "hunter2" not in str([texts("t"), texts("copy")])
        refused = [
            client.patch("t", json={"title": "x" * 201}),
            client.post("t/fork", json={"id": "a/b"}),
            client.post("t/rewind", json={"turns": 0}),
            client.post("t/fork", json={"id": "copy"}),
            client.post("t/fork", json={"at": 99}),
            client.post("t/rewind", json={"turns": 9}),
            client.delete("t/messages/none"),
            client.patch("none", json={"title": "x"}),
            client.post("none/fork"),
        ]
        assert [each.status_code for each in refused] == [422] * 3 + [409] * 3 + [404] * 3
        assert "key-" not in str([each.text for each in refused])


def test_a_profile_is_read_and_edited(site):
    url, fact = site([]) + "/profile", {"name": "User", "attribute": "allergy", "value": "花生"}
    assert httpx.put(url, json=fact).status_code == 204
    assert [{name: each[name] for name in fact} for each in httpx.get(url).json()] == [fact]
    assert httpx.put(url, json=fact | {"value": " "}).status_code == 422
    statuses = [httpx.delete(url, params={"name": "User", "attribute": "allergy"}).status_code for _ in range(2)]
    assert (statuses, httpx.get(url).json()) == ([204, 404], [])


@pytest.mark.usefixtures("db")
def test_deleting_a_user_takes_their_threads_of_every_kind(site, store):
    url = site(author(), Memory(scope="user"), user_header="X-User")
    for name in ("mei", "bob"):
        say(url, "Hi", headers={"X-User": name})
        say(url, {"topic": "A story", "length": 300, "chapters": 1}, "book", "writer", headers={"X-User": name})
    assert httpx.delete(f"{url}/user", headers={"X-User": "mei"}, timeout=60).status_code == 204
    assert sorted(info.id for info in store.threads()) == ["bob/book", "bob/t"]
    assert {each.user_id for each in store.usage()} == {"bob"}


@pytest.mark.parametrize("scope", ["thread", "user"])
def test_the_local_user_is_deleted_without_the_stores_other_threads(site, store, scope):
    store.append("old", "From the command")
    say(url := site(["Hello"], Memory(scope=scope)), "Hi")
    httpx.delete(f"{url}/user", timeout=60)
    assert [info.id for info in store.threads()] == ["old"]


def billed(_):
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    usage |= {"prompt_tokens_details": {"cached_tokens": 64}, "completion_tokens_details": {"reasoning_tokens": 12}}
    choice = {"index": 0, "message": {"role": "assistant", "content": "Hello"}, "finish_reason": "stop"}
    return Raw({"choices": [choice], "usage": usage})


@pytest.mark.usefixtures("db")
def test_usage_by_thread_user_and_model_outlives_a_rewind_and_a_thread(host, serve, store):
    provider = serve(billed)
    models = {name: provider.model().model_copy(update={"model_name": name}) for name in ("big", "small")}
    url = host(create_app({name: create_agent(model) for name, model in models.items()}, store, user_header="X-User"))
    mei = {"headers": {"X-User": "mei"}}
    for thread, graph in (("a", "big"), ("a", "big"), ("a", "small"), ("b", "small")):
        say(url, "Hi", thread, graph, **mei)
    say(url, "Hi", "a", "big", headers={"X-User": "bob"})
    httpx.post(f"{url}/threads/a/rewind", **mei)
    httpx.delete(f"{url}/threads/b", **mei)

    usage = httpx.get(f"{url}/usage", **mei).json()
    rows = [(row["thread_id"], row["model"], row["calls"]) for row in usage["rows"]]
    assert rows == [("a", "big", 2), ("a", "small", 1), (None, "small", 1)]
    tokens = {"input": 400, "cache_read": 256, "cache_write": 0, "output": 80, "reasoning": 48}
    assert usage["total"] == {"calls": 4} | {f"{kind}_tokens": count for kind, count in tokens.items()}
    filters = [{"thread_id": "a"}, {"since": date.today() + timedelta(2)}, {"until": date.today() + timedelta(2)}]
    assert [httpx.get(f"{url}/usage", params=each, **mei).json()["total"]["calls"] for each in filters] == [3, 0, 4]
    listed = json.loads(CliRunner().invoke(command, ["usage", "--json", "--since", "2020-01-01"]).stdout)
    assert [each["user_id"] for each in listed] == ["bob", "mei", "mei", "mei"]
    assert "bob   bob/a" in CliRunner().invoke(command, ["usage", "--user-id", "bob"]).stdout


def test_one_log_line_a_request_and_metrics_behind_the_key(site, chat, caplog):
    caplog.set_level(logging.INFO, "unfray")
    url, key = site(billed, api_keys=["the-secret-key"]), {"headers": {"X-API-Key": "the-secret-key"}}
    say(url, "private words", **key)
    chat(url, "the-secret-key").say("private words")
    for path in ("/search?q=private", "/threads/t", "/private", "/threads/a%0Ab"):
        httpx.get(url + path, **key)
    assert httpx.get(f"{url}/metrics").status_code == 401
    metrics = httpx.get(f"{url}/metrics", **key).text
    lines = [record.getMessage() for record in caplog.records if record.name == "unfray.access"][:7]
    routes = ["/agent/invoke", "/v1/chat/completions", "/search", "/threads/{thread_id}", "other"]
    assert [line.split()[1].removeprefix("route=") for line in lines] == [*routes, "/threads/{thread_id}", "other"]
    assert [word for word in ("private", "secret", "\n") if word in "".join(lines)] == []
    samples = {
        (s.name, *s.labels.values()): s.value for f in text_string_to_metric_families(metrics) for s in f.samples
    }
    assert samples["unfray_requests_total", "POST", "/agent/invoke", "200"] == 1
    assert (samples["unfray_tokens_total", "cache_read", "fake"], "key-" in metrics) == (128, False)


def test_readiness_tries_the_database(site, store, monkeypatch):
    def fail(**_):
        raise StoreError("Cannot use the database at its secret address.")

    url = site([], api_keys=["k"])
    assert httpx.get(f"{url}/ready").status_code == 200
    with monkeypatch.context() as patch:
        patch.setattr(store._db, "transaction", fail)
        unready = httpx.get(f"{url}/ready")
        assert (unready.status_code, "secret" in unready.text, httpx.get(f"{url}/health").status_code) == (
            503,
            False,
            200,
        )
