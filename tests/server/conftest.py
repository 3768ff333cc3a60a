import itertools
import socket
import threading

import pytest
import uvicorn
from openai import OpenAI
from openai.lib.streaming.chat import ChatCompletionStreamState

from unfray import Memory, create_agent, create_roleplay, create_writer
from unfray.server import create_app


@pytest.fixture
def host():
    """Serves an app on loopback, and gives its URL."""
    started = []

    def start(app):
        listener = socket.create_server(("127.0.0.1", 0))
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none", timeout_graceful_shutdown=5))
        (thread := threading.Thread(target=server.run, args=[[listener]], daemon=True)).start()
        started.append((server, thread))
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    yield start
    for server, thread in started:
        server.should_exit = True
        thread.join()


def pay(to: str) -> str:
    """Pay someone."""
    return f"Paid {to}"


@pytest.fixture
def site(host, serve, store):
    """Serves the three graphs on a script. Gives the URL, and has the FakeProvider as `site.provider`."""

    def start(script, memory=None, **options):
        start.provider = serve(script, api_key="the-providers-key")
        shared = {"model": start.provider.model(), "checkpointer": store}
        graphs = {
            "agent": create_agent(**shared, tools=[pay], approve=["pay"], memory=memory or Memory()),
            "roleplay": create_roleplay(**shared, max_rounds=3),
            "writer": create_writer(**shared, max_length=5000),
        }
        return host(create_app(graphs, store, **options))

    return start


class Chat:
    """A chat client with no ids, which sends its last `window` messages."""

    def __init__(self, client, window=None, system=None, stream=False, **options):
        self.client, self.window, self.system, self.stream, self.options = client, window, system, stream, options
        self.messages, self.thread_id = [], None

    def say(self, text, **options):
        self.messages.append({"role": "user", "content": text})
        return self.send(**options)

    def regenerate(self, **options):
        self.messages.pop()
        return self.send(**options)

    def edit(self, at, text):
        del self.messages[at:]
        return self.say(text)

    def send(self, messages=None, **options):
        system = [{"role": "system", "content": self.system}] if self.system else []
        sent = [*system, *(messages or self.messages[-(self.window or 0) :])]
        create = self.client.chat.completions.with_raw_response.create
        raw = create(model="agent", messages=sent, stream=self.stream, **self.options | options)
        self.thread_id = raw.headers.get("x-thread-id")
        if self.stream:
            state = ChatCompletionStreamState()
            for chunk in raw.parse():
                state.handle_chunk(chunk)
        self.completion = state.current_completion_snapshot if self.stream else raw.parse()
        answer = self.completion.choices[0].message
        calls = [
            {"id": c.id, "type": "function", "function": {"name": c.function.name, "arguments": c.function.arguments}}
            for c in answer.tool_calls or ()
        ]
        self.messages.append(
            {"role": "assistant", "content": answer.content} | ({"tool_calls": calls} if calls else {})
        )
        return answer.content

    def give_results(self, *results):
        calls = self.messages[-1]["tool_calls"]
        pairs = zip(calls, results, strict=False)
        self.messages += [{"role": "tool", "tool_call_id": call["id"], "content": text} for call, text in pairs]
        return self.send()

    @property
    def texts(self):
        return [message["content"] for message in self.messages]


@pytest.fixture
def chat():
    """Makes a `Chat` with the stock client."""
    clients = []

    def start(url, key="none", headers=None, **options):
        clients.append(OpenAI(base_url=f"{url}/v1", api_key=key, default_headers=headers))
        return Chat(clients[-1], **options)

    yield start
    for client in clients:
        client.close()


@pytest.fixture
def agent_site(host, serve, store):
    """Serves one agent on a script. Gives the URL, and has the FakeProvider as `agent_site.provider`."""

    def start(script, tools=(), model_options=None, app=None, **options):
        start.provider = serve(script, may_refuse=options.pop("may_refuse", False))
        agent = create_agent(start.provider.model(**model_options or {}), tools, checkpointer=store, **options)
        return host(create_app({"agent": agent}, store, **app or {}))

    return start


@pytest.fixture
def numbered():
    """A script whose answers all differ."""
    count = itertools.count(1)
    return lambda _: f"This is answer number {next(count)}."
