"""The turns of long_chat.py in LangChain's agent and in deepagents, with their summarisation and with our memory.

Run: python benchmarks/long_chat_middleware.py DATA
Each agent has a plain ChatOpenAI that states its window, and a ThreadStore. A scripted summary holds no evidence.
"""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import openai
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.exceptions import ContextOverflowError
from langchain_openai import ChatOpenAI
from long_chat import FACT, turns, writer

from unfray import ThreadStore
from unfray.middleware import MemoryMiddleware
from unfray.testing import FakeProvider

WINDOW, SUMMARY_SIZE = 8000, 500

Middleware = Callable[[ChatOpenAI], list[Any]]


def summarising(**options: Any) -> Middleware:
    return lambda model: [SummarizationMiddleware(model, trigger=("fraction", 0.8), **options)]


CONTENDERS: dict[str, tuple[Callable[..., Any], Middleware]] = {
    "`create_agent`, `SummarizationMiddleware`": (create_agent, summarising()),
    "The same, keeping 6 messages": (create_agent, summarising(keep=("messages", 6))),
    "The same, keeping 30% of the window": (create_agent, summarising(keep=("fraction", 0.3))),
    "`create_agent`, `MemoryMiddleware`": (create_agent, lambda _: [MemoryMiddleware()]),
    "deepagents as it comes": (create_deep_agent, lambda _: []),
    "deepagents, `MemoryMiddleware`": (create_deep_agent, lambda _: [MemoryMiddleware()]),
}


def measure(folder: Path, create: Callable[..., Any], middleware: Middleware) -> list[object]:
    take, answers, summaries = writer(folder), list[str](), list[str]()

    def reply(request: dict[str, Any]) -> str:
        last = str(request["messages"][-1]["content"])
        if (size := re.search(r"不超过(\d+)字。保留", last)) or "<messages>" in last:
            summaries.append(last)
            return take(int(size[1]) if size else SUMMARY_SIZE)
        answers.append(str(request["messages"]))
        return take(400)

    with FakeProvider(reply, context_window=WINDOW) as provider, ThreadStore(":memory:") as store:
        model = ChatOpenAI(
            model="fake", base_url=provider.base_url, api_key="none", profile={"max_input_tokens": WINDOW}
        )
        agent, said = create(model, middleware=middleware(model), checkpointer=store), turns(take)
        for text in said:
            with suppress(openai.BadRequestError, ContextOverflowError):
                agent.invoke({"messages": [{"role": "user", "content": text}]}, {"configurable": {"thread_id": "t"}})
        kept = {message.text for message in store.messages("t")}
    has_fact = said[-1] in answers[-1] and FACT in answers[-1]
    counts = [len(answers), len(provider.refused), len(summaries), sum(text in kept for text in said)]
    return [*counts, "Yes" if has_fact else "No"]


if __name__ == "__main__":
    print("| Agent | Turns answered | Refused requests | Summary calls | Questions in the record | Fact quoted |")
    print("|---|---|---|---|---|---|")
    for name, contender in CONTENDERS.items():
        print("|", " | ".join(map(str, [name, *measure(Path(sys.argv[1]), *contender)])), "|", flush=True)
