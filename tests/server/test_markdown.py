"""The route that renders Markdown."""

import httpx
import pytest

from unfray.rendering import workers
from unfray.server import create_app

SLOW_TO_LEX = "```c\n" + "a \n" * 16_000 + "```"


def post(url, texts, **options):
    return httpx.post(f"{url}/markdown", json={"texts": texts}, timeout=60, **options)


@pytest.mark.slow
def test_it_is_behind_the_key_and_the_sign_in(host, store):
    with_key = host(create_app({}, store, api_keys=["k"]))
    with_sign_in = host(create_app({}, store, owner=lambda request: request.headers.get("X-Session")))
    for url, headers in ((with_key, {"X-Api-Key": "k"}), (with_sign_in, {"X-Session": "mei"})):
        assert post(url, ["a"]).status_code == httpx.get(f"{url}/threads").status_code == 401
        assert post(url, ["*a*"], headers=headers).json()[0]["nodes"] == [["p", {}, ["em", {}, "a"]]]


def test_its_limits_and_odd_texts(host, store):
    url = host(create_app({}, store))
    assert post(url, ["a"] * 201).status_code == post(url, [1]).status_code == 422
    assert "200,000 characters" in post(url, ["a" * 100_001] * 2).json()["detail"]
    answers = httpx.post(f"{url}/markdown", content=rb'{"texts": ["", "$\ud83d$\u0000"]}', timeout=60).json()
    assert [answer["rest"] for answer in answers] == ["", "$\ud83d$\0"]


@pytest.mark.slow
def test_a_slow_lexer_is_stopped_and_costs_only_its_colours(host, store):
    slow, usual = post(host(create_app({}, store)), [SLOW_TO_LEX, "```c\nint\n```"]).json()
    assert slow["nodes"] == [["codeblock", {"label": "c"}, SLOW_TO_LEX[5:-4]]]
    assert usual["nodes"][0][2] == ["span", {"class": "token-keyword"}, "int"]


@pytest.mark.parametrize("limit", ["SECONDS_PER_TEXT", "SECONDS_PER_BATCH"])
def test_a_text_that_takes_too_long_is_null(host, store, monkeypatch, limit):
    url = host(create_app({}, store))
    with monkeypatch.context() as patch:
        patch.setattr(workers, limit, 0.001 if limit == "SECONDS_PER_TEXT" else 0)
        assert post(url, ["- a\n" * 40_000]).json() == [None]
    assert post(url, ["a"]).json()[0]["nodes"] == [["p", {}, "a"]]
