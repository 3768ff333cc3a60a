"""Large requests are refused before they cost much, and what is allowed does not hold up other clients."""

import asyncio
import base64
import io
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from fastapi import Depends, FastAPI, HTTPException
from PIL import Image

from unfray import create_agent
from unfray.server import mount, wire
from unfray.server.body import MAX_MESSAGES, MAX_VALUES
from unfray.testing import ScriptedModel

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")  # LangServe's own

ROUTES = ["invoke", "batch", "stream", "stream_log", "stream_events"]


def send(url, route, *inputs):
    body = {"inputs": inputs} if route == "batch" else {"input": inputs[0]}
    return httpx.post(f"{url}/agent/{route}", json=body, timeout=60)


def with_files(*files):
    attachments = [{"name": "a.tiff", "data": base64.b64encode(file).decode()} for file in files]
    return [{"content": "Look", "attachments": attachments}]


def tiff(side):
    Image.new("1", (side, side)).save(file := io.BytesIO(), "TIFF", compression="group4")
    return file.getvalue()


@pytest.mark.slow
def test_too_many_messages_are_refused_on_every_route_before_one_is_read(site, monkeypatch):
    url, read = site([]), []
    monkeypatch.setattr(wire, "to_messages", read.append)
    many = [{"role": "user", "content": "a"}] * 40_000
    responses = [send(url, route, given) for route in ROUTES for given in (["a"] * 40_000, {"messages": many})]
    responses.append(send(url, "batch", *[["a"] * (MAX_MESSAGES // 2 + 1)] * 2))
    assert {(each.status_code, "the limit is 10,000" in each.text) for each in responses} == {(413, True)}
    assert read == []


@pytest.mark.slow
def test_so_are_too_many_values_of_any_kind_but_not_a_text_that_looks_like_them(site):
    url = site(["ok"])
    for given in ([{"content": ["a"] * MAX_VALUES}], {"resume": [[]] * MAX_VALUES}, {"resume": [0] * MAX_VALUES}):
        response = send(url, "invoke", given)
        assert (response.status_code, "JSON keys and values" in response.text) == (413, True)
    response = send(url, "invoke", [{"content": ["a"] * 40_000}])
    assert (response.status_code, "40,000 parts" in response.text) == (413, True)
    body = {"input": "Hi", "note": '\\"[{0,' * MAX_VALUES}
    assert httpx.post(f"{url}/agent/invoke", json=body, timeout=60).status_code == 200


@pytest.mark.slow
def test_a_body_that_is_a_long_run_of_one_character_is_refused(site):
    url = site([])
    runs = [start + character * 1_000_000 for start in ("", '"') for character in '"\\ [,a1']
    assert {httpx.post(f"{url}/agent/invoke", content=run, timeout=60).status_code for run in runs} == {400, 413}


@pytest.mark.slow
def test_the_attachments_of_a_request_share_their_limits(site):
    url, huge = site([]), with_files(tiff(13_000))
    for route in ROUTES:
        response = send(url, route, huge)
        assert (response.status_code, "million pixels" in response.text) == (422, True)
    response = send(url, "batch", with_files(tiff(2_000)), with_files(tiff(4_800)))
    assert (response.status_code, "million pixels" in response.text) == (422, True)
    response = send(url, "batch", with_files(b"a") * 60, with_files(b"a") * 60)
    assert (response.status_code, "120 attachments" in response.text) == (413, True)


@pytest.mark.parametrize("work", ["to_messages", "attachments"])
def test_others_are_answered_while_an_input_is_read(site, monkeypatch, work):
    url, begun, release, real = site(lambda _: "ok"), threading.Event(), threading.Event(), getattr(wire, work)

    def slowly(given):
        begun.set()
        with pytest.raises(RuntimeError, match="no running event loop"):
            asyncio.get_running_loop()
        release.wait(30)
        return real(given)

    monkeypatch.setattr(wire, work, slowly)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(send, url, "stream", with_files(b"A note"))
        begun.wait(30)
        assert httpx.get(f"{url}/health").status_code == 200
        release.set()
    assert "A note" in answer.result().text


def test_a_caller_whom_the_app_refuses_has_nothing_decoded(host, store):
    def refuse():
        raise HTTPException(403)

    mount(app := FastAPI(), create_agent(ScriptedModel()), store=store, dependencies=[Depends(refuse)])
    assert send(host(app), "invoke", with_files(tiff(13_000))).status_code == 403
