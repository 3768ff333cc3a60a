"""Background runs. Two apps with a store each, on one database, stand for two replicas."""

import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from unfray import ThreadStore, create_agent, create_writer
from unfray.server import create_app
from unfray.testing import Failure, Reply, author, call

pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning"),  # LangServe's own
    # FastAPI hides it with `catch_warnings`, which fails when two servers build their routes at once.
    pytest.mark.filterwarnings("ignore::pydantic.warnings.UnsupportedFieldAttributeWarning"),
    pytest.mark.usefixtures("db"),
]

LONG = " ".join(f"词{number}" for number in range(120))


def pay(to: str) -> str:
    """Pay someone."""
    return f"Paid {to}"


@pytest.fixture
def stores():
    with ThreadStore() as one, ThreadStore() as other:
        yield one, other


@pytest.fixture
def replicas(stores, serve, host):
    def start(script):
        model, urls = serve(script).model(), []
        for store in stores:
            graphs = {"agent": create_agent(model, [pay], approve=["pay"]), "writer": create_writer(model=model)}
            urls.append(f"{host(create_app(graphs, store))}/threads/t")
        return urls

    return start


def start(url, given=None, graph="agent"):
    return httpx.post(f"{url}/runs", json={"graph": graph, "input": given}, timeout=60)


def follow(url, after=None, most=None):
    """Each event as its id, its name and its data."""
    events, fields = [], {}
    headers = {} if after is None else {"Last-Event-ID": str(after)}
    with httpx.stream("GET", f"{url}/events", headers=headers, timeout=60) as response:
        for line in response.raise_for_status().iter_lines():
            name, _, value = line.partition(": ")
            fields[name] = value
            if name == "data":
                events.append((int(fields["id"]), fields["event"], json.loads(value)))
            if len(events) == most:
                break
    return events


def words(events):
    return "".join(data["delta"][0]["content"] for _, _, data in events if "delta" in data)


@pytest.mark.slow
def test_any_number_follow_from_any_replica_and_reconnect_without_a_gap_or_a_repeat(replicas):
    urls = replicas([Reply(LONG, delay=0.01)])
    started = start(urls[0], "Talk")
    assert (started.status_code, started.json()["status"]) == (202, "running")

    def hop(step):
        events = []
        while not events or events[-1][1] != "end":
            events += follow(urls[len(events) // step % 2], events[-1][0] if events else None, most=step)
        return events

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(hop, [1000, 7, 19, 40])
    assert ([number for number, *_ in first], words(first)) == (list(range(1, len(first) + 1)), LONG)
    assert others == [first] * 3
    assert (first[0][2]["run_id"], first[-1][2]["stop_reason"]) == (started.json()["run_id"], "done")
    assert (follow(urls[1]), follow(urls[1], first[-1][0])) == (first, [])


@pytest.mark.slow
def test_a_pause_is_resumed_at_the_other_replica_and_the_ids_go_on(replicas):
    one, other = replicas([call("pay", to="Ann"), "Paid her."])
    start(one, "Pay")
    last, _, end = follow(other)[-1]
    assert (end["status"], end["interrupts"][0]["value"]["tool"]) == ("paused", "pay")
    assert start(other, {"resume": "approve"}, graph=None).status_code == 202
    events = follow(one, last)
    assert (events[0][:2], words(events), follow(one)) == ((last + 1, "start"), "Paid AnnPaid her.", events)


@pytest.mark.slow
def test_a_book_goes_on_with_no_client(replicas, stores):
    one, other = replicas(author())
    start(one, {"topic": "A story", "length": 600, "chapters": 3}, "writer")
    thread = httpx.get(other, params={"wait": True}, timeout=60).json()
    assert (thread["state"]["stop_reason"], follow(other)[-1][2]["status"]) == ("done", "done")


@pytest.mark.slow
def test_a_cancel_at_the_other_replica_keeps_what_was_shown(replicas):
    one, other = replicas([Reply(LONG, delay=0.5), "Again."])
    start(one, "Talk")
    assert [start(other, "More").status_code, httpx.post(f"{other}/rewind").status_code] == [409, 409]
    while not words(follow(other, most=4)):
        pass
    assert httpx.post(f"{other}/cancel", timeout=60).json()["status"] == "cancelled"
    events, thread = follow(other), httpx.get(one).json()
    assert (events[-1][2]["stop_reason"], thread["run"]["status"]) == ("cancelled", "cancelled")
    assert thread["transcript"][-1]["content"].startswith(words(events))
    assert start(other, "More").status_code == 202
    assert (words(follow(one)), httpx.post(f"{one}/cancel").json()["status"]) == ("Again.", "done")


@pytest.mark.slow
def test_of_runs_that_start_at_once_one_is_taken(replicas, stores):
    is_free = threading.Event()
    urls = replicas(lambda body: is_free.wait(60) and f"To {body['messages'][-1]['content']}")
    with ThreadPoolExecutor(4) as pool:
        statuses = list(pool.map(lambda at: start(urls[at % 2], f"Q{at}").status_code, range(4)))
    is_free.set()
    assert (sorted(statuses), words(follow(urls[0]))) == ([202, 409, 409, 409], f"To Q{statuses.index(202)}")
    assert len(stores[0].messages("t")) == 2


@pytest.mark.slow
def test_the_cause_of_a_failure_is_kept_and_the_run_goes_on_when_asked(replicas):
    one, other = replicas([Failure(402, "Insufficient balance"), "There."])
    start(one, "Hi")
    _, name, error = follow(other)[-1]
    assert start(other, {"resume": "approve"}).status_code == 422  # a run that is refused changes nothing
    thread = httpx.get(other).json()
    assert (name, error["status_code"], thread["unfinished"], thread["run"]["status"]) == ("error", 502, True, "failed")
    assert "Insufficient balance" in thread["run"]["error"]
    start(other)
    assert (words(follow(one)), httpx.get(one).json()["run"]["error"]) == ("There.", None)


@pytest.mark.parametrize(
    "body", [{"graph": "nope", "input": "Hi"}, {"input": {"odd": 1}}, {}, {"input": "Hi", "user_id": "mei"}]
)
def test_bad_input_is_refused_at_once_and_leaves_no_thread(replicas, stores, body):
    one, _ = replicas([])
    assert httpx.post(f"{one}/runs", json=body).status_code == 422
    assert (httpx.get(f"{one}/events").status_code, httpx.post(f"{one}/cancel").status_code) == (404, 404)
    assert stores[0].threads() == []


@pytest.mark.slow
def test_the_buffer_is_bounded_and_a_gap_is_told(replicas, stores, monkeypatch):
    monkeypatch.setattr("unfray.store.run_log.KEPT_BYTES", 3000)
    one, other = replicas([Reply(LONG, delay=0.01)])
    start(one, "Talk")
    last = follow(one)[-1][0]
    for after in (1, None, last + 50):
        events = [event for event in follow(other, after) if event[0] > 0]
        assert [name for _, name, _ in events if name != "data"] == ["gap", "end"]
        assert ([number for number, *_ in events], len(events) < last) == (list(range(events[0][0], last + 1)), True)


def test_old_events_are_dropped(replicas, monkeypatch):
    monkeypatch.setattr("unfray.store.run_log.KEPT_SECONDS", -1)
    one, other = replicas(["Hello."])
    start(one, "Hi")
    while (events := follow(other))[-1][1] != "gap":
        time.sleep(0.05)
    assert events[-1][2]["status"] == "done"


def test_a_forgotten_message_leaves_the_events(replicas):
    one, other = replicas(["The code is 1234."])
    start(one, "Hi")
    answer = follow(one)[-1][2]["messages"][0]
    assert httpx.delete(f"{other}/messages/{answer['id']}").status_code == 204
    assert [name for _, name, _ in follow(one)] == ["gap"]


@pytest.mark.slow
def test_deleting_a_thread_ends_its_run_and_its_followers(replicas, stores):
    one, other = replicas([Reply(LONG, delay=0.5)])
    start(one, "Talk")
    with ThreadPoolExecutor() as pool, httpx.stream("GET", f"{one}/events", timeout=60) as response:
        following = pool.submit(response.read)
        assert httpx.delete(other, timeout=60).status_code == 204
        assert b"event: start" in following.result()
    assert stores[0].threads() == []


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.slow
def test_a_run_whose_server_is_stopped(serve, host, store, sent):
    is_free = threading.Event()
    provider = serve(lambda _: is_free.wait(60) and "There.")
    flags = ["--port", "0", "--model", "fake", "--base-url", provider.base_url]
    other = host(create_app({"agent": create_agent(provider.model())}, store)) + "/threads/t"
    with subprocess.Popen([sys.executable, "-m", "unfray", "serve", *flags], stderr=subprocess.PIPE, text=True) as one:
        assert start(one.stderr.readline().split()[-1] + "threads/t", "Hi").status_code == 202
        assert "route=/threads/{thread_id}/runs status=202" in one.stderr.readline()
        one.send_signal(sent)
        if sent == signal.SIGTERM:  # it lets the run finish
            time.sleep(0.5)
            is_free.set()
    _, name, data = follow(other)[-1]
    is_free.set()
    if sent == signal.SIGKILL:
        thread = httpx.get(other).json()
        assert (name, data["status"], thread["run"]["status"]) == ("error", "unfinished", "unfinished")
        assert thread["unfinished"]
        start(other)
    assert (words(follow(other)), [message.text for message in store.messages("t")]) == ("There.", ["Hi", "There."])
