"""One runtime on one persistent thread, set up as its docs advise. It takes turns when compare.py says so.

A name that ends in `-async` stands for the runtime's async form, with its async client and its async storage.
"""

import asyncio
import json
import os
import resource
import sqlite3
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from typing import Any

os.environ |= {"AGNO_TELEMETRY": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}

NAME, URL, DB = sys.argv[1:4]
PROMPT, THREAD, WINDOW = "You are a helpful assistant.", {"configurable": {"thread_id": "t"}}, 8000
RESULT = ""
IS_ASYNC, CLOSING = NAME.endswith("-async"), AsyncExitStack()

Turn = Callable[[str], Any]


def lookup(query: str) -> str:
    """Look something up."""
    return RESULT


def unfray_graph(saver: Any, window: int = WINDOW) -> Any:
    from unfray import Memory, chat_model, create_agent

    model = chat_model("fake", base_url=URL, api_key="none")
    return create_agent(model, [lookup], system_prompt=PROMPT, memory=Memory(max_tokens=window), checkpointer=saver)


def unfray() -> Turn:
    from unfray import ThreadStore

    return turn_of(unfray_graph(ThreadStore(DB)))


def bare_http() -> Turn:
    """The two calls alone, with their bodies posted as they are. Nothing is stored."""
    import openai

    client, said = (openai.AsyncOpenAI if IS_ASYNC else openai.OpenAI)(base_url=URL, api_key="none"), list[Any]()

    def post() -> Any:
        return client.post("/chat/completions", body={"model": "fake", "messages": said}, cast_to=object)

    def hear(reply: Any) -> None:
        said.append(message := reply["choices"][0]["message"])
        for call in message.get("tool_calls", []):
            said.append({"role": "tool", "tool_call_id": call["id"], "content": RESULT})

    def turn(text: str) -> None:
        said[:] = [*said[-64:], {"role": "user", "content": text}]
        hear(post())
        hear(post())

    async def async_turn(text: str) -> None:
        said[:] = [*said[-64:], {"role": "user", "content": text}]
        hear(await post())
        hear(await post())

    return async_turn if IS_ASYNC else turn


def openai_agent() -> Any:
    import agents
    from openai import AsyncOpenAI

    model = agents.OpenAIChatCompletionsModel("fake", AsyncOpenAI(base_url=URL, api_key="none"))
    return agents.Agent("assistant", instructions=PROMPT, model=model, tools=[agents.function_tool(lookup)])


def openai_agents() -> Turn:
    import agents

    agent, run = openai_agent(), agents.Runner.run if IS_ASYNC else agents.Runner.run_sync
    session = agents.SQLiteSession("t", DB, session_settings=agents.SessionSettings(limit=68))
    return lambda text: run(agent, text, session=session)


def agno_agent(db: Any, **history: Any) -> Any:
    from agno.agent import Agent
    from agno.models.openai import OpenAIChat

    history |= {"add_history_to_context": True, "session_id": "t", "db": db}
    model = OpenAIChat("fake", base_url=URL, api_key="none")
    return Agent(model=model, tools=[lookup], instructions=PROMPT, telemetry=False, **history)


def agno() -> Turn:
    from agno.db.sqlite import AsyncSqliteDb, SqliteDb

    if not IS_ASYNC:
        return agno_agent(SqliteDb(db_file=DB), num_history_runs=16).run
    CLOSING.push_async_callback((db := AsyncSqliteDb(db_file=DB)).close)
    return agno_agent(db, num_history_runs=16).arun


def sqlite_saver() -> Any:
    if not IS_ASYNC:
        from langgraph.checkpoint.sqlite import SqliteSaver

        return SqliteSaver(sqlite3.connect(DB, check_same_thread=False))
    import aiosqlite
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    CLOSING.push_async_callback((connection := aiosqlite.connect(DB)).close)
    return AsyncSqliteSaver(connection)


def peer_graph(build: Callable[..., Any], saver: Any, window: int = WINDOW) -> Any:
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="fake", base_url=URL, api_key="none", profile={"max_input_tokens": window})
    return build(model, tools=[lookup], system_prompt=PROMPT, checkpointer=saver)


def turn_of(graph: Any) -> Turn:
    run = graph.ainvoke if IS_ASYNC else graph.invoke
    return lambda text: run({"messages": [text]}, THREAD)


def on_langgraph(build: Callable[..., Any]) -> Turn:
    return turn_of(peer_graph(build, sqlite_saver()))


def summarising_agent(model: Any, **options: Any) -> Any:
    from langchain.agents import create_agent
    from langchain.agents.middleware import SummarizationMiddleware

    summarise = SummarizationMiddleware(model, trigger=("tokens", model.profile["max_input_tokens"]))
    return create_agent(model, middleware=[summarise], **options)


def langchain() -> Turn:
    return on_langgraph(summarising_agent)


def deepagents() -> Turn:
    from deepagents import create_deep_agent

    return on_langgraph(create_deep_agent)


def report(times: list[float]) -> None:
    print(json.dumps([times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]), flush=True)


def take_turns(take: Turn, lines: Iterable[str]) -> None:
    global RESULT
    for line in lines:
        times = []
        for text, RESULT in json.loads(line):  # noqa: B007 (lookup reads it)
            began = time.process_time()
            take(text)
            times.append(time.process_time() - began)
        report(times)


async def take_async_turns(build: Callable[[], Turn], lines: Iterable[str]) -> None:
    global RESULT
    async with CLOSING:
        take = build()  # an async checkpointer needs a running loop
        for line in lines:
            times = []
            for text, RESULT in json.loads(line):  # noqa: B007 (lookup reads it)
                began = time.process_time()
                await take(text)
                times.append(time.process_time() - began)
            report(times)


if __name__ == "__main__":
    build = globals()[NAME.removesuffix("-async").replace("-", "_")]
    if IS_ASYNC:
        asyncio.run(take_async_turns(build, sys.stdin))
    else:
        take_turns(build(), sys.stdin)
