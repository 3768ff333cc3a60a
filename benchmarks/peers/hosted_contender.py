"""One agent on one of LangGraph's own checkpointers. hosted.py sends it turns, then the seed, then more turns."""

import json
import sys
import uuid
from typing import Any

import contender
from contender import NAME, THREAD, WINDOW
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import BaseMessage, trim_messages
from langchain_core.messages.utils import count_tokens_approximately
from langgraph.checkpoint.memory import InMemorySaver


@wrap_model_call
def trim(request: Any, send: Any) -> Any:
    latest = request.messages[-200:]  # more than can fit, so that the whole thread is not counted
    kept = trim_messages(latest, max_tokens=WINDOW, token_counter=count_tokens_approximately, start_on="human")
    return send(request.override(messages=kept))


def trimming_agent(model: Any, **options: Any) -> Any:
    return create_agent(model, middleware=[trim], **options)


def copy_of(turn: list[BaseMessage], texts: list[str]) -> list[BaseMessage]:
    """The turn's four messages, with all that their agent noted on them, and with other words."""
    (question, query, result, answer), call_id = texts, uuid.uuid4().hex
    call = {"name": "lookup", "args": {"query": query}, "id": call_id, "type": "tool_call"}
    changes = [
        {"content": question},
        {"tool_calls": [call]},
        {"content": result, "tool_call_id": call_id},
        {"content": answer},
    ]
    return [old.model_copy(update=new | {"id": str(uuid.uuid4())}) for old, new in zip(turn, changes, strict=True)]


def seed(graph: Any, turns: list[list[str]]) -> None:
    """Put earlier turns before those of the latest checkpoint."""
    saved = graph.checkpointer.get_tuple(THREAD)
    values, versions = saved.checkpoint["channel_values"], saved.checkpoint["channel_versions"]
    if "fold" in values and not values["fold"]["to"]:
        sys.exit("unfray has made no summary yet, so the earlier turns would not count as summarised.")
    latest = values["messages"][-4:]
    values["messages"][:0] = [message for texts in turns for message in copy_of(latest, texts)]
    graph.checkpointer.put(saved.parent_config, saved.checkpoint, saved.metadata, {"messages": versions["messages"]})


if __name__ == "__main__":
    agent, kind = NAME.split("-")
    saver = contender.sqlite_saver() if kind == "sqlite" else InMemorySaver()
    peers = {"whole": create_agent, "trimming": trimming_agent, "summarising": contender.summarising_agent}
    graph = contender.peer_graph(peers[agent], saver) if agent in peers else contender.unfray_graph(saver)
    contender.take_turns(take := contender.turn_of(graph), [sys.stdin.readline()])
    earlier = json.loads(sys.stdin.readline())
    if agent != "summarising":
        seed(graph, earlier)
    print(len(graph.get_state(THREAD).values["messages"]), flush=True)
    contender.take_turns(take, sys.stdin)
