"""Do real conversations import, survive export, and go on? Run: python benchmarks/imports.py DATA_FOLDER

The folder holds tau-bench/airline.jsonl, glaive/en.json and glaive/zh.json; docs/benchmarks.md says where from.
"""

import json
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from unfray import ThreadStore, UnfrayError, create_agent
from unfray.messages.marks import calls_of, text_of
from unfray.messages.repair import EMPTY
from unfray.testing import FakeProvider, rules
from unfray.transcripts import dumps, loads, loads_all

FILES = ("tau-bench/airline.jsonl", "glaive/en.json", "glaive/zh.json")
ROLES = {"user": "human", "assistant": "ai", "gpt": "ai", "observation": "tool"}

Event = tuple[Any, ...]


def events(messages: list[BaseMessage]) -> list[Event]:
    """Who said what, each call, and each result with the tool that its id leads to."""
    found: list[Event] = []
    tools = {}
    for message in messages:
        if isinstance(message, ToolMessage):
            found.append(("tool", text_of(message), tools.get(message.tool_call_id)))
        elif text_of(message):
            found.append((message.type, text_of(message)))
        for call in calls_of(message):
            tools[call["id"]] = call["name"]
            found.append(("call", call["name"], call["args"]))
    return found


def original_events(file: Path) -> list[list[Event]]:
    """The same, read from the file without the importer. In these files a result follows its call at once."""
    text = file.read_text(encoding="utf-8")
    conversations = []
    for record in map(json.loads, text.splitlines()) if file.suffix == ".jsonl" else json.loads(text):
        found: list[Event] = []
        for turn in record.get("messages") or record["conversations"]:
            role, said = turn.get("role") or turn["from"], turn.get("content", turn.get("value"))
            role = ROLES.get(role, role)
            if role == "function_call":
                found.append(("call", *json.loads(said).values()))
            elif role == "tool":
                found.append((role, said, found[-1][1]))
            elif said:
                found.append((role, said))
            for call in turn.get("tool_calls") or []:
                found.append(("call", call["function"]["name"], json.loads(call["function"]["arguments"])))
        conversations.append(found)
    return conversations


def survives_openai(messages: list[BaseMessage]) -> bool:
    line = dumps(messages, "openai")
    request = json.loads(line)["messages"]
    request += [{"role": "user", "content": "And then?"}] * (request[-1]["role"] == "assistant")
    mended = [(e[0], e[1].rstrip() or EMPTY, e[2]) if e[0] == "tool" else e for e in events(messages)]
    return events(loads(line)) == mended and rules.violation({"messages": request}) is None


def goes_on(messages: list[BaseMessage], provider: FakeProvider) -> bool:
    store, refused = ThreadStore(":memory:"), len(provider.refused)
    store.append("imported", messages)
    agent = create_agent(provider.model(), checkpointer=store)
    state = agent.invoke({"messages": [("user", "And then?")]}, {"configurable": {"thread_id": "imported"}})
    kept = store.messages("imported")
    whole = events(kept) == [*events(messages), ("human", "And then?"), ("ai", "ok")]
    return state["messages"][-1].text == "ok" and len(provider.refused) == refused and whole


def main(folder: Path) -> int:
    failures = 0
    with FakeProvider(lambda body: "ok") as provider:
        checks: dict[str, Callable[[list[BaseMessage]], bool]] = {
            "json": lambda messages: loads(dumps(messages).encode()) == messages,
            "csv": lambda messages: loads(dumps(messages, "csv").encode()) == messages,
            "openai": survives_openai,
            "sharegpt": lambda messages: events(loads(dumps(messages, "sharegpt").encode())) == events(messages),
            "continued": lambda messages: goes_on(messages, provider),
        }
        for name in FILES:
            data, began = (folder / name).read_bytes(), time.perf_counter()
            conversations = loads_all(data)
            took, passed = time.perf_counter() - began, Counter[str]()
            for at, (messages, said) in enumerate(zip(conversations, original_events(folder / name), strict=True), 1):
                for check, holds in {"imported": lambda found, said=said: events(found) == said, **checks}.items():
                    try:
                        fault = "" if holds(messages) else "differs or was refused"
                    except UnfrayError as error:
                        fault = str(error)
                    passed[check] += not fault
                    if fault:
                        failures += 1
                        print(f"{name}, conversation {at}, {check}: {fault}")
            print(f"{name}: {len(conversations)} conversations, {sum(map(len, conversations))} messages, {took:.2f} s")
            print("  " + ", ".join(f"{check} {count}" for check, count in passed.items()))
        print(f"Requests accepted: {len(provider.requests)}, refused: {len(provider.refused)}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
