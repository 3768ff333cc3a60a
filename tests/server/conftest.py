import itertools
import shutil
import socket
import threading

import pytest
import pytest_asyncio
import uvicorn
from openai import OpenAI
from openai.lib.streaming.chat import ChatCompletionStreamState
from playwright.async_api import async_playwright, expect

from unfray import Memory, create_agent, create_roleplay, create_writer
from unfray.server import create_app
from unfray.testing import Raw

expect.set_options(timeout=30_000)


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


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    async with async_playwright() as playwright:
        yield (launched := await playwright.chromium.launch(executable_path=path))
        await launched.close()


class Tab:
    """Playwright's page, with what a user of ours does most."""

    def __init__(self, page):
        self.page = page

    def __getattr__(self, name):
        return getattr(self.page, name)

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    async def say(self, text, *, wait=True):
        await self.locator("#text").fill(text)
        await self.locator("#text").press("Enter")
        if wait:
            await self.idle()

    async def idle(self):
        await expect(self.locator("#log")).to_have_attribute("aria-busy", "false")


@pytest_asyncio.fixture(loop_scope="module")
async def visit(browser, host):
    """Opens a `Tab`, in a browser of its own or `beside` another.

    The test fails if a script raises, the content policy is broken, or another host is asked.
    """
    contexts, faults = [], []

    async def open_tab(url, place="", beside=None, **options):
        if not beside:
            contexts.append(await browser.new_context(**{"locale": "en-US"} | options))
        page = await (beside.context if beside else contexts[-1]).new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith((url, "data:", "blob:")) or faults.append(sent.url))
        await page.goto(f"{url}/{place}")
        await expect(page.locator("#title")).not_to_be_empty()
        return Tab(page)

    yield open_tab
    for context in contexts:
        await context.close()
    assert faults == []


class Held:
    """A step of a script. It streams its first words, and the rest once it is released. It may also break off."""

    def __init__(self, first="", rest="", broken=False):
        self.texts, self.broken, self.released = (first, rest), broken, threading.Event()
        self.release = self.released.set

    def __call__(self, body):
        if not body.get("stream"):
            self.released.wait(100)
            return "".join(self.texts)
        return Raw(events=self.events(), broken=self.broken)

    def events(self):
        def event(text, finish=None):
            choice = {"index": 0, "delta": {"role": "assistant", "content": text}, "finish_reason": finish}
            return {"id": f"held-{id(self)}", "model": "fake", "choices": [choice]}

        yield event(self.texts[0])
        self.released.wait(100)
        yield event(self.texts[1], None if self.broken else "stop")


@pytest.fixture
def held(host):
    """Makes `Held` steps, and releases them before the servers stop."""
    made = []

    def make(*args, **options):
        made.append(Held(*args, **options))
        return made[-1]

    yield make
    for step in made:
        step.release()
