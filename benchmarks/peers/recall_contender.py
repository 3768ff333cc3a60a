"""One runtime, which recall.py gives a history and then asks questions. No question sees another.

Each function stores a history, and gives the means to ask. `keep` is how many of its messages fit the budget.
"""

import asyncio
import json
import sys
from collections.abc import Callable
from itertools import chain
from typing import Any

from contender import DB, NAME, THREAD, agno_agent, openai_agent, peer_graph, unfray_graph

Said = list[dict[str, Any]]
Ask = Callable[[Said, int], object]


def bare(said: Said) -> Said:
    return [{"role": each["role"], "content": each["content"]} for each in said]


def unfray(sessions: list[Said], budget: int) -> Ask:
    from unfray import ThreadStore
    from unfray.messages import assistant, user

    def messages(said: Said) -> list[Any]:
        build = {"user": user, "assistant": assistant}
        return [build[each["role"]](each["content"], name=each["name"], metadata=each["metadata"]) for each in said]

    graph = unfray_graph(ThreadStore(":memory:"), budget)
    state = graph.invoke(messages(list(chain(*sessions))), THREAD)
    while len(state["messages"]) > 1000:  # or else each question would summarise them
        state = graph.invoke(user("Thanks.", metadata=sessions[-1][-1]["metadata"]), THREAD)
    start = graph.get_state(THREAD).config
    return lambda asked, _: graph.invoke(messages(asked), start)


def openai_agents(sessions: list[Said], budget: int) -> Ask:
    import agents

    agent, session = openai_agent(), agents.SQLiteSession("t")
    LOOP.run(session.add_items(bare(list(chain(*sessions)))))

    async def ask(asked: Said, keep: int) -> None:
        config = agents.RunConfig(session_settings=agents.SessionSettings(limit=keep))
        await agents.Runner.run(agent, bare(asked), session=session, run_config=config)
        for _ in range(len(asked) + 1):
            await session.pop_item()

    return lambda asked, keep: LOOP.run(ask(asked, keep))


def agno(sessions: list[Said], budget: int) -> Ask:
    from agno.db.sqlite import SqliteDb
    from agno.models.message import Message
    from agno.run.agent import RunOutput
    from agno.run.base import RunStatus
    from agno.session import AgentSession

    db = SqliteDb(db_file=DB)
    db.delete_session("t")
    db.upsert_session(AgentSession(session_id="t", agent_id="a", session_data={}, created_at=1))
    for at, said in enumerate(sessions):
        messages = [Message(**each) for each in bare(said)]
        run = RunOutput(run_id=f"run-{at}", agent_id="a", session_id="t", messages=messages, status=RunStatus.completed)
        db.upsert_run(run, "t", run_index=at)

    def ask(asked: Said, keep: int) -> None:
        run = agno_agent(db, id="a", num_history_messages=keep).run([Message(**each) for each in bare(asked)])
        db.delete_run(run.run_id)

    return ask


def on_langgraph(build: Callable[..., Any], summarisation: Callable[..., Any], sessions: list[Said]) -> Ask:
    from langgraph.checkpoint.memory import InMemorySaver

    def graph(keep: int) -> Any:
        def with_summaries(model: Any, **options: Any) -> Any:
            middleware = summarisation(model, trigger=("messages", keep + 1), keep=("messages", keep))
            return build(model, middleware=[middleware], **options)

        return peer_graph(with_summaries, saver, window=1_000_000)  # so that `keep` is the only limit

    saver = InMemorySaver()
    start = graph(1).update_state(THREAD, {"messages": bare(list(chain(*sessions)))}, as_node="__start__")
    return lambda asked, keep: graph(keep + len(asked)).invoke({"messages": bare(asked)}, start, durability="exit")


def langchain(sessions: list[Said], budget: int) -> Ask:
    from langchain.agents import create_agent
    from langchain.agents.middleware import SummarizationMiddleware

    return on_langgraph(create_agent, SummarizationMiddleware, sessions)


def deepagents(sessions: list[Said], budget: int) -> Ask:
    from deepagents import create_deep_agent
    from deepagents.backends import StateBackend
    from deepagents.middleware.summarization import SummarizationMiddleware

    def summarisation(model: Any, **limits: Any) -> Any:  # it takes the place of the default one, which keeps less
        return SummarizationMiddleware(model, backend=StateBackend(), **limits)

    return on_langgraph(create_deep_agent, summarisation, sessions)


if __name__ == "__main__":
    with asyncio.Runner() as LOOP:
        for order in map(json.loads, sys.stdin):
            if "sessions" in order:
                ask = globals()[NAME.replace("-", "_")](order["sessions"], order["budget"])
            else:
                ask(order["asked"], order["keep"])
            print("done", flush=True)
