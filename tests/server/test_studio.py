"""The checkout's langgraph.json under the real `langgraph dev`, which fails a run that blocks its event loop."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from langgraph_sdk import get_sync_client

from unfray.testing import FakeProvider, author, call

ROOT = Path(__file__).parents[2]
TOOLS = '''
def pay(to: str) -> str:
    """Pay someone."""
    with open("paid.txt", "a") as paid:
        print(to, file=paid)
    return f"Paid {to}"
'''

pytestmark = pytest.mark.timeout(400)


def environment(home, **own):
    foreign = ("UNFRAY_", "OPENAI_", "ANTHROPIC_", "LANGSMITH_", "LANGCHAIN_", "LANGGRAPH_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    quiet = {"LANGGRAPH_NO_VERSION_CHECK": "true", "LANGGRAPH_CLI_NO_ANALYTICS": "1", "HF_HUB_OFFLINE": "1"}
    return kept | quiet | dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"), str(home)) | own


class Studio:
    def __init__(self, client, provider, folder):
        self.client, self.provider, self.folder = client, provider, folder

    def thread(self, script):
        """A new thread, for which the provider follows this script."""
        steps = None if callable(script) else iter(script)
        self.answer = script if callable(script) else lambda _: next(steps)
        self.provider.requests.clear()
        return self.client.threads.create()["thread_id"]

    def say(self, thread, graph, text, **options):
        message = {"type": "human", "content": [{"type": "text", "text": text}]}
        return self.client.runs.wait(thread, graph, input={"messages": [message]}, **options)

    def assistant(self, graph):
        return self.client.assistants.search(graph_id=graph, metadata={"created_by": "system"})[0]["assistant_id"]


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studio")
    shutil.copy(ROOT / "langgraph.json", folder)
    (folder / "shop.py").write_text(TOOLS)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("langgraph"), "dev", "--no-browser", "--no-reload", "--port", str(port)]
    url, log = f"http://127.0.0.1:{port}", folder / "server.log"
    with FakeProvider(lambda body: made.answer(body)) as provider, log.open("w") as output:
        flags = {"MODEL": "fake", "SYSTEM": "Be brief.", "TOOLS": "shop.py", "APPROVE": "pay", "MAX_ROUNDS": "3"}
        env = environment(folder, OPENAI_BASE_URL=provider.base_url, **{f"UNFRAY_{k}": v for k, v in flags.items()})
        server = subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output, start_new_session=True)
        try:
            deadline = time.monotonic() + 240
            while not is_up(url):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            with get_sync_client(url=url, api_key=None) as client:
                yield (made := Studio(client, provider, folder))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()
    assert provider.refused == []
    assert not re.search("Blocking call to|BlockingError", log.read_text())


def is_up(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/ok", trust_env=False).is_success
    return False


@pytest.mark.slow
def test_studio(studio):
    """One test, so that parallel workers do not each start a server."""
    each_graph_shows_its_nodes_messages_and_context(studio)
    an_edited_context_reaches_the_provider(studio)
    a_context_sets_no_address_key_tool_or_file_and_lifts_no_cap(studio)
    a_tool_run_streams(studio)
    a_call_waits_for_approval(studio)
    a_new_message_closes_a_waiting_call(studio)
    an_earlier_message_can_be_edited_and_run_again(studio)
    a_chat_message_starts_a_play(studio)
    a_chat_message_orders_a_book(studio)


def each_graph_shows_its_nodes_messages_and_context(studio):
    studio.thread([])
    memory = {"budget", "window", "summary", "entities", "recall"}
    for graph, nodes, fields in [
        ("agent", {"memory", "model", "tools"}, {"system", "language", *memory}),
        ("roleplay", {"user", "referee"}, {"assistant_prompt", "user_prompt", "language", "max_rounds", *memory}),
        ("writer", {"outline", "write", "ledger"}, {"system"}),
    ]:
        schemas = studio.client.assistants.get_schemas(assistant := studio.assistant(graph))
        drawn = {node["id"] for node in studio.client.assistants.get_graph(assistant, xray=True)["nodes"]}
        context = schemas["context_schema"]["properties"]
        prompts = [field for field in context.values() if field.get("langgraph_type") == "prompt"]
        assert all("messages" in schemas[f"{part}_schema"]["properties"] for part in ("input", "output", "state"))
        assert nodes <= drawn and context.keys() == {"model", *fields}
        assert prompts and all(set(prompt["langgraph_nodes"]) <= drawn for prompt in prompts)
        assert graph != "agent" or context["system"]["default"] == "Be brief."
    assert studio.provider.requests == []


def an_edited_context_reaches_the_provider(studio):
    thread = studio.thread(["One.", "Two.", "Three."])
    edited = {"model": "other", "system": "Be a pirate.", "window": 1, "summary": False, "recall": False}
    studio.say(thread, "agent", "First")
    studio.say(thread, studio.client.assistants.create("agent", context=edited)["assistant_id"], "Second")
    state = studio.say(thread, "agent", "Third", context={"model": "", "system": None})
    usual, pirate, again = studio.provider.requests
    assert (usual["model"], usual["messages"][0]["content"]) == ("fake", "Be brief.")
    assert pirate["model"] == "other" and pirate["messages"][0]["content"].startswith("Be a pirate.")
    assert "Second" in str(pirate["messages"]) and "One." not in str(pirate["messages"])
    assert again["model"] == "fake" and again["messages"][0]["content"].startswith("Be brief.")
    assert len(state["messages"]) == 6


def a_context_sets_no_address_key_tool_or_file_and_lifts_no_cap(studio):
    thread = studio.thread([call("pay", to="Eve")])
    for graph, field, value in [
        ("agent", "model", f"{studio.folder}/mine.GGUF "),
        ("agent", "budget", 1),
        ("roleplay", "max_rounds", 4),
    ]:
        with pytest.raises(Exception, match=f"context.{field} is wrong"):
            studio.say(thread, graph, "Hello", context={field: value})
    with FakeProvider() as other:
        ignored = {"base_url": other.base_url, "api_key": "mine", "tools": "none.py", "files": ".", "approve": ""}
        assert studio.say(thread, "agent", "Pay Eve", context=ignored)["__interrupt__"]
        assert other.requests == []
    (request,) = studio.provider.requests
    assert [tool["function"]["name"] for tool in request["tools"]] == ["calculator", "clock", "pay"]


def a_tool_run_streams(studio):
    thread = studio.thread([call("calculator", expression="6 * 7"), "The answer is 42, as it so often is."])
    given = {"messages": [{"role": "user", "content": "6 times 7?"}]}
    parts = list(studio.client.runs.stream(thread, "agent", input=given, stream_mode=["messages-tuple", "updates"]))
    nodes = [node for part in parts if part.event == "updates" for node in part.data]
    shown = [part.data[0] for part in parts if part.event == "messages"]
    tokens = [chunk["content"] for chunk in shown if chunk["type"] != "tool" and chunk["content"]]
    assert nodes == ["memory", "model", "tools", "memory", "model"]
    assert [chunk["content"] for chunk in shown if chunk["type"] == "tool"] == ["42"]
    assert len(tokens) > 1 and "".join(tokens) == "The answer is 42, as it so often is."


def a_call_waits_for_approval(studio):
    thread, paid = studio.thread([call("pay", to="Ann"), "Done."]), studio.folder / "paid.txt"
    (pause,) = studio.say(thread, "agent", "Pay Ann")["__interrupt__"]
    assert (pause["value"]["tool"], pause["value"]["args"]) == ("pay", {"to": "Ann"}) and not paid.exists()
    assert studio.client.threads.get(thread)["status"] == "interrupted"
    assert studio.client.threads.get_state(thread)["next"] == ["tools"]
    state = studio.client.runs.wait(thread, "agent", command={"resume": "approve"})
    assert [message["content"] for message in state["messages"][-2:]] == ["Paid Ann", "Done."]
    assert paid.read_text() == "Ann\n" and studio.client.threads.get(thread)["status"] == "idle"


def a_new_message_closes_a_waiting_call(studio):
    thread = studio.thread([call("pay", to="Bob"), "Very well."])
    studio.say(thread, "agent", "Pay Bob")
    messages = studio.say(thread, "agent", "No, wait")["messages"]
    assert [message["type"] for message in messages] == ["human", "ai", "tool", "human", "ai"]
    assert messages[2]["content"].startswith("Not run")


def an_earlier_message_can_be_edited_and_run_again(studio):
    thread = studio.thread(["Red.", "Green."])
    question = studio.say(thread, "agent", "Blood?")["messages"][0]
    before = next(state for state in studio.client.threads.get_history(thread) if state["next"] == ["memory"])
    edit = {"messages": [question | {"content": "Grass?"}]}
    fork = studio.client.threads.update_state(thread, edit, checkpoint=before["checkpoint"])
    state = studio.client.runs.wait(thread, "agent", checkpoint=fork["checkpoint"])
    assert [message["content"] for message in state["messages"]] == ["Grass?", "Green."]


def a_chat_message_starts_a_play(studio):
    thread = studio.thread(
        ["Plan a picnic for four.", "Instruction: List the food.", "Solution: Bread and figs.", "<TASK_DONE>"]
    )
    state = studio.say(thread, "roleplay", "Plan a picnic", context={"assistant_prompt": "You cater for: {task}"})
    assert (state["stop_reason"], state["specified_task"]) == ("task_done", "Plan a picnic for four.")
    assert studio.provider.requests[2]["messages"][0]["content"].startswith("You cater for: Plan a picnic for four.")


def a_chat_message_orders_a_book(studio):
    thread = studio.thread(author())
    state = studio.say(thread, "writer", "A 600-word tutorial on knots", context={"system": "You are a sailor."})
    assert state["document"].startswith("# ") and 500 < len(state["document"].split()) < 800
    assert all("You are a sailor." in request["messages"][0]["content"] for request in studio.provider.requests)


def load(folder, code="", **own):
    command = [sys.executable, "-c", f"from unfray.server import studio\n{code}"]
    return subprocess.run(command, cwd=folder, env=environment(folder, **own), capture_output=True, text=True)


@pytest.mark.slow
def test_with_no_model_named_loading_starts_none_and_needs_no_serve_extra(tmp_path):
    (tmp_path / ".env").write_text("UNFRAY_SEMANTIC=true\nUNFRAY_BUDGET=900\nUNFRAY_FILES=.\n")
    code = """
import asyncio, sys, types
for make in (studio.agent, studio.roleplay, studio.writer):
    asyncio.run(make(types.SimpleNamespace(execution_runtime=None))).get_graph()
print(studio.AgentContext().budget, studio.APPROVE, {"xllamacpp", "fastembed", "langserve", "fastapi"} & {*sys.modules})
"""
    done = load(tmp_path, code)
    assert done.stdout == "900 {'write_file'} set()\n", done.stderr


@pytest.mark.parametrize(
    ("name", "value", "told"),
    [("UNFRAY_WINDOW", "none", "UNFRAY_WINDOW is wrong"), ("UNFRAY_APPROVE", "pay", "Approval is asked for pay")],
)
@pytest.mark.slow
def test_a_wrong_setting_stops_the_start(tmp_path, name, value, told):
    assert f"ConfigError: {told}" in load(tmp_path, **{name: value}).stderr
