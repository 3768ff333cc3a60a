"""Disk use against the text that was said, in one long thread on SQLite.

Run: python benchmarks/disk.py DATA [TURNS]
A turn is a 200-character message, a tool call with a 1 kB result, and a 400-character answer, from a scripted
model. The words are real ones, from DATA/locomo and DATA/glaive, since repeated text would compress too well.
"""

import json
import random
import sqlite3
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from langchain.agents import create_agent as langchains_agent
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from unfray import Memory, ThreadStore, create_agent
from unfray.graphs import compile_graph
from unfray.nodes import AgentState, agent_node
from unfray.testing import ScriptedModel, call


def writers(folder: Path) -> dict[str, Callable[[int], str]]:
    """For each language, a maker of new text of a given length, from short stretches of real text."""
    talks = [sample["conversation"] for sample in json.loads((folder / "locomo/conversations.json").read_bytes())]
    english = " ".join(t["text"] for talk in talks for turns in talk.values() if isinstance(turns, list) for t in turns)
    talks = json.loads((folder / "glaive/zh.json").read_bytes())
    chinese = "".join(t["value"] for talk in talks for t in talk["conversations"] if t["from"] in ("human", "gpt"))
    chance = random.Random(0)

    def writer(text: str) -> Callable[[int], str]:
        return lambda size: "".join(text[(at := chance.randrange(len(text) - 40)) : at + 40] for _ in range(size // 40))

    return {"English": writer(english), "Chinese": writer(chinese)}


def measure(name: str, build: Callable[..., Any], saver: Callable[[Path], Any], write: Any, marks: list[int]) -> None:
    said = 0

    def say(size: int) -> str:
        nonlocal said
        said += len((text := write(size)).encode())
        return text

    def lookup(query: str) -> str:
        """Look something up."""
        return say(1000)

    def reply(sent: list[Any]) -> Any:
        model.requests.clear()
        if "<conversation>" in sent[-1].text:
            return write(1000)
        return say(400) if sent[-1].type == "tool" else call("lookup", query=say(40))

    model = ScriptedModel(reply)
    with tempfile.TemporaryDirectory() as folder:
        graph = build(model, [lookup], checkpointer=saver(file := Path(folder, "threads.db")))
        for turn in range(1, max(marks) + 1):
            graph.invoke({"messages": [say(200)]}, {"configurable": {"thread_id": "t"}})
            if turn in marks:
                with closing(sqlite3.connect(file)) as connection:
                    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                size = file.stat().st_size
                print(f"{name}, {turn:,} turns: {size / 1e6:,.1f} MB, {size / said:.1f} times the text", flush=True)


def ours(*args: Any, **options: Any) -> Any:
    return create_agent(*args, memory=Memory(max_tokens=8000), **options)


def nested(*args: Any, checkpointer: Any) -> Any:
    return StateGraph(MessagesState).add_node("agent", ours(*args)).add_edge(START, "agent").compile(checkpointer)


def flat(*args: Any, checkpointer: Any) -> Any:
    builder = StateGraph(AgentState).add_node("agent", agent_node(ours(*args))).add_edge(START, "agent")
    return compile_graph(builder, checkpointer)


def wrapped(*args: Any, checkpointer: Any) -> Any:
    return compile_graph(nested(*args, checkpointer=checkpointer))


def stock(file: Path) -> SqliteSaver:
    return SqliteSaver(sqlite3.connect(file, check_same_thread=False))


if __name__ == "__main__":
    write, turns = writers(Path(sys.argv[1])), int(sys.argv[2]) if sys.argv[2:] else 10_000
    measure("LangChain's agent on SqliteSaver", langchains_agent, stock, write["English"], [100])
    measure("LangChain's agent on ThreadStore", langchains_agent, ThreadStore, write["English"], [100])
    measure("unfray as a node of a stock graph", nested, ThreadStore, write["English"], [200, 400])
    measure("unfray as a node, with compile_graph", wrapped, ThreadStore, write["English"], [200, 400])
    measure("unfray under agent_node", flat, ThreadStore, write["English"], [200, 400])
    measure("unfray, Chinese", ours, ThreadStore, write["Chinese"], [turns // 10])
    measure("unfray, encrypted", ours, lambda file: ThreadStore(file, "key"), write["English"], [turns // 10])
    measure("unfray", ours, ThreadStore, write["English"], [200, 400, turns // 10, turns])
