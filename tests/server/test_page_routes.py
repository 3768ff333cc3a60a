"""The routes that the page needs: asking again, importing, the limits, and the codes of errors."""

import json

import httpx
import pytest

from unfray import Memory
from unfray.server import Limits
from unfray.testing import Failure, call

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")  # LangServe's own

EXPORT = json.dumps([{"uuid": "c1", "name": "杭州", "chat_messages": [{"sender": "human", "text": "去杭州"}]}])


@pytest.fixture
def client(site):
    opened = []

    def start(*args, **options):
        opened.append(httpx.Client(base_url=site(*args, **options), timeout=60))
        return opened[-1]

    yield start
    for each in opened:
        each.close()


def run(http, route="/threads/t/runs", **body):
    response = http.post(route, json=body)
    if response.is_success:
        http.get(f"/threads/{response.json()['thread_id']}/events")
    return response


def refusal(response):
    return response.status_code, response.json()["code"]


def said(store, thread_id="t"):
    return [message.text for message in store.messages(thread_id)]


@pytest.mark.usefixtures("db")
@pytest.mark.slow
def test_asking_again_never_drops_a_later_turn_or_a_call(client, store):
    http = client(["A1", "A2", "B2", "C1", call("pay", to="Ann")])
    for text in ("Q1", "Q2"):
        run(http, input=text)

    def retry(position, **more):
        asked = {"position": position, "message_id": store.messages("t")[min(position, 3)].id}
        return run(http, "/threads/t/retry", **asked | more)

    for refused in (retry(0), retry(3), retry(9), retry(2, message_id="other")):
        assert refusal(refused) == (409, "thread_changed")
    for refused in (retry(2, text=" "), retry(2, graph="none"), retry(-1), retry(0, fork_id="t")):
        assert refused.status_code in (409, 422)
    assert said(store) == ["Q1", "A1", "Q2", "A2"]
    assert retry(2, text="改了").status_code == retry(0, fork_id="f").status_code == 202
    assert (said(store), said(store, "f")) == (["Q1", "A1", "改了", "B2"], ["Q1", "C1"])
    retry(2)
    assert refusal(retry(2)) == (409, "thread_changed")


def test_an_import_is_the_callers_and_keeps_to_its_own_limit(client, store):
    http = client([], user_header="X-User", limits=Limits(body_bytes=20, import_bytes=500))

    def post(content, name="mei"):
        return http.post("/import", content=content, headers={"X-User": name})

    (made,) = post(EXPORT).json()["new"]
    assert post(EXPORT).json() == {"new": [], "updated": [], "unchanged": 1, "left_out": {}}
    assert refusal(post(b"")) == refusal(post(b'{"a": [1')) == (422, "bad_export")
    assert refusal(post(iter([b" " * 300] * 2))) == (413, "too_large")
    assert [(info.id, info.user_id) for info in store.threads()] == [(f"mei/{made}", "mei")]
    assert len(post(EXPORT, "bob").json()["new"]) == 1
    assert http.get("/limits", headers={"X-User": "mei"}).json() == {"body_bytes": 20, "import_bytes": 500}


def test_a_failure_keeps_its_code_and_only_a_new_thread_can_be_temporary(client, store):
    http = client(["Hi.", Failure(401, "Bad key"), "Hi."], Memory(scope="user"))
    assert refusal(http.get("/threads/t/run")) == (404, "no_thread")
    run(http, input="Hello")
    assert refusal(run(http, input={"resume": "approve"})) == (422, "not_waiting")
    assert refusal(run(http, input="Secret", temporary=True)) == (422, "bad_input")
    run(http, input="Again")
    latest = http.get("/threads/t/run").json()
    assert (latest["status"], latest["code"]) == ("failed", "model_auth") and "Bad key" in latest["error"]
    run(http, "/threads/new/runs", input="Secret", temporary=True)
    assert {info.id: info.temporary for info in store.threads()} == {"t": False, "new": True}
