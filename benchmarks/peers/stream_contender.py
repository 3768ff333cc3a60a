"""One runtime that streams its answers as its docs advise, or our server. It does what stream.py says."""

import asyncio
import json
import socket
import sqlite3
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

from contender import DB, NAME, PROMPT, THREAD, URL, WINDOW

Turn = Callable[[str], list[str]]  # from a question to the tokens of its answer


def lookup(query: str) -> str:
    """Look something up."""
    return query * 25


def in_one_loop(tokens: Callable[[str], AsyncIterator[str]]) -> Turn:
    async def turn(text: str) -> list[str]:
        return [token async for token in tokens(text)]

    runner = asyncio.Runner()
    return lambda text: runner.run(turn(text))


def streamed(graph: Any) -> Turn:
    def turn(text: str) -> list[str]:
        chunks = graph.stream({"messages": [text]}, THREAD, stream_mode="messages")
        return [chunk.content for chunk, metadata in chunks if metadata["langgraph_node"] == "model"]

    return turn


def our_agent() -> Any:
    from unfray import Memory, ThreadStore, chat_model, create_agent

    model, store = chat_model("fake", base_url=URL, api_key="none"), ThreadStore(DB)
    return create_agent(model, [lookup], system_prompt=PROMPT, memory=Memory(max_tokens=WINDOW), checkpointer=store)


def unfray() -> Turn:
    return streamed(our_agent())


def unfray_async() -> Turn:
    graph = our_agent()

    async def tokens(text: str) -> AsyncIterator[str]:
        async for chunk, metadata in graph.astream({"messages": [text]}, THREAD, stream_mode="messages"):
            if metadata["langgraph_node"] == "model":
                yield chunk.content

    return in_one_loop(tokens)


def server() -> Callable[[str], str]:
    """Its turns come over HTTP. All that it says here is its address."""
    import uvicorn

    from unfray.server import create_app

    graph, listener = our_agent(), socket.create_server(("127.0.0.1", 0))
    config = uvicorn.Config(create_app({"agent": graph}, graph.checkpointer), log_level="warning", ws="none")
    threading.Thread(target=uvicorn.Server(config).run, args=[[listener]], daemon=True).start()
    return lambda _: f"http://127.0.0.1:{listener.getsockname()[1]}"


def openai_agents() -> Turn:
    import agents
    from openai import AsyncOpenAI

    model = agents.OpenAIChatCompletionsModel("fake", AsyncOpenAI(base_url=URL, api_key="none"))
    agent = agents.Agent("assistant", instructions=PROMPT, model=model, tools=[agents.function_tool(lookup)])
    session = agents.SQLiteSession("t", DB, session_settings=agents.SessionSettings(limit=32))

    async def tokens(text: str) -> AsyncIterator[str]:
        async for event in agents.Runner.run_streamed(agent, text, session=session).stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                yield event.data.delta

    return in_one_loop(tokens)


def agno() -> Turn:
    from agno.agent import Agent
    from agno.db.sqlite import SqliteDb
    from agno.models.openai import OpenAIChat

    history = {"add_history_to_context": True, "num_history_runs": 8, "session_id": "t", "db": SqliteDb(db_file=DB)}
    model = OpenAIChat("fake", base_url=URL, api_key="none")
    agent = Agent(model=model, tools=[lookup], instructions=PROMPT, telemetry=False, **history)
    return lambda text: [event.content or "" for event in agent.run(text, stream=True) if event.event == "RunContent"]


def langchain() -> Turn:
    from langchain.agents import create_agent
    from langchain.agents.middleware import SummarizationMiddleware
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.sqlite import SqliteSaver

    model = ChatOpenAI(model="fake", base_url=URL, api_key="none")
    saver = SqliteSaver(sqlite3.connect(DB, check_same_thread=False))
    middleware = [SummarizationMiddleware(model, trigger=("tokens", WINDOW))]
    return streamed(create_agent(model, [lookup], system_prompt=PROMPT, middleware=middleware, checkpointer=saver))


if __name__ == "__main__":
    take = globals()[NAME.replace("-", "_")]()
    for line in sys.stdin:
        text = json.loads(line)
        print(json.dumps(time.process_time() if text is None else take(text)), flush=True)
