"""No route, event, callback, log or stored row shows a key or a provider's headers."""

import json
import logging
import threading
import traceback
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

from unfray import ModelError, create_agent
from unfray.models import chat_model
from unfray.models.redaction import with_redaction
from unfray.server import create_app
from unfray.testing import Raw, call

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")  # LangServe's own

KEY, HEADER = "7f3a.NoKnownShape9", "organisation-4711"
THREAD = {"configurable": {"thread_id": "t"}}
ROUTES = ["invoke", "batch", "stream", "stream_log", "stream_events"]
MODELS = {
    "ours": lambda url: chat_model("fake", base_url=url, api_key=KEY),
    "openai": lambda url: ChatOpenAI(model="fake", base_url=url, api_key=KEY),
    "anthropic": lambda url: ChatAnthropic(model="claude-fake", base_url=url, api_key=KEY),
}


@pytest.fixture(scope="module")
def refusing():
    """The URL of a server that answers every request with a 401, which quotes the key."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            body = json.dumps({"error": {"message": f"Who is {KEY}?"}}).encode()
            self.send_response(401)
            self.send_header("X-Account", HEADER)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def leaks(*shown):
    return [secret for secret in (KEY, HEADER) if secret in repr(shown)]


def traced(collector):
    runs = list(collector.traced_runs)
    for run in runs:
        runs += run.child_runs
    return [(run.error, run.outputs) for run in runs]


async def everything_shown(graph):
    """What each way of watching a run gives, with the errors that end them."""
    shown, collector = [], RunCollectorCallbackHandler()
    config = THREAD | {"callbacks": [collector]}
    modes = ["messages", "values", "debug", "tools", "custom"]
    for stream in (
        graph.astream_log("Hi", config),
        graph.astream_events("Hi", config),
        graph.astream("Hi", config, stream_mode=modes),
    ):
        try:
            async for item in stream:
                shown.append(item)
        except ModelError as error:
            shown += traceback.format_exception(error)
    with suppress(ModelError):
        graph.invoke("Hi", config)
    return shown, traced(collector)


def everything_served(url):
    bodies = {"batch": {"inputs": ["Hi"], "config": THREAD}}
    usual = {"input": "Hi", "config": THREAD}
    runs = [httpx.post(f"{url}/agent/{route}", json=bodies.get(route, usual), timeout=60) for route in ROUTES]
    reads = [httpx.get(f"{url}/threads/t{route}") for route in ("", "/export", "/explain")]
    return [(response.text, response.headers) for response in runs + reads]


@pytest.mark.parametrize("provider", MODELS)
@pytest.mark.slow
async def test_a_refused_key_reaches_no_event_or_callback(refusing, store, caplog, provider):
    caplog.set_level(logging.DEBUG, "unfray")
    graph = create_agent(MODELS[provider](refusing), checkpointer=store)
    shown, runs = await everything_shown(graph)
    assert "refused the API key" in repr(shown) and "Who is ***" in repr(runs)
    assert leaks(shown, runs, caplog.text, store.get_tuple(THREAD)) == []
    events = [item for item in shown if isinstance(item, dict) and item.get("event") == "on_chat_model_error"]
    assert events and not any(hasattr(event["data"]["error"], "response") for event in events)


async def test_nor_does_a_key_that_is_quoted_within_a_stream(serve, store):
    error = {"error": {"message": f"{KEY} has no credit", "code": "insufficient_quota"}}
    provider = serve(lambda body: Raw(events=[error]) if body.get("stream") else Raw(error), api_key=KEY)
    graph = create_agent(provider.model(), checkpointer=store)
    shown, runs = await everything_shown(graph)
    assert ("*** has no credit" in repr(runs), leaks(shown, runs)) == (True, [])


@pytest.mark.parametrize("provider", MODELS)
def test_a_refused_key_reaches_no_route(refusing, host, store, caplog, provider):
    served = everything_served(host(create_app({"agent": create_agent(MODELS[provider](refusing))}, store)))
    assert all("refused the API key" in text for text, _ in served[: len(ROUTES)])
    assert leaks(served, caplog.text) == []


@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
@pytest.mark.slow
def test_nor_does_it_from_a_users_own_graph(refusing, host, store, caplog, way):
    own = StateGraph(MessagesState).add_node("ask", getattr(RunsModel(MODELS["anthropic"](refusing)), way))
    served = everything_served(host(create_app({"agent": own.add_edge(START, "ask")}, store)))
    assert "Who is ***" in caplog.text
    assert leaks(served, caplog.text, store.get_tuple(THREAD)) == []


def test_errors_are_redacted_first_after_langchain_merges_two_configs():
    for count in range(1, 60):
        others = CallbackManager([BaseCallbackHandler() for _ in range(count)])
        ours = with_redaction({"callbacks": others})["callbacks"]
        more = CallbackManager([BaseCallbackHandler() for _ in range(count)])
        assert ours.merge(more).merge(others).handlers[0] is ours.handlers[0]


class RunsModel:
    def __init__(self, model):
        self.model = model

    def invoke(self, state):
        return {"messages": [self.model.invoke(state["messages"])]}

    async def ainvoke(self, state):
        return {"messages": [await self.model.ainvoke(state["messages"])]}


@pytest.mark.parametrize("source", ["the model", "the environment", "its own model", "its own request"])
@pytest.mark.slow
async def test_a_tools_error_shows_no_key(refusing, serve, store, caplog, monkeypatch, source):
    if source == "the environment":
        monkeypatch.setenv("WEATHER_TOKEN", KEY)

    def look() -> str:
        """Fails."""
        if source == "its own model":
            MODELS["anthropic"](refusing).invoke("Hi")
        if source == "its own request":
            httpx.post(refusing, params={"api_key": KEY}, json={}).raise_for_status()
        raise RuntimeError("It failed.", {"with": [KEY]}) from OSError(2, "No such file", KEY)

    def script(body):
        return "Sorry." if body["messages"][-1]["role"] == "tool" else call("look")

    provider = serve(script, api_key=KEY if source == "the model" else None)
    graph = create_agent(provider.model(), [look], checkpointer=store)
    shown, runs = await everything_shown(graph)
    results = [message.text for message in store.messages("t") if message.type == "tool"]
    assert len(results) == 4 and all("***" in result for result in results)
    assert leaks(shown, runs, caplog.text, results) == []
