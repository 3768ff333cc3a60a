"""200 Chinese turns, 200 characters in and 400 out, through a window of 8,000 tokens.

Run: python benchmarks/long_chat.py DATA
The words come from DATA/glaive/zh.json. The provider is scripted, and counts a token for each character.
"""

import json
import re
import sys
from collections.abc import Callable
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from unfray import ThreadStore, create_agent
from unfray.testing import FakeProvider

FACT, QUESTION = "我外婆的生日是三月十七日，她最喜欢栀子花。", "我外婆的生日是哪天？"


def writer(folder: Path) -> Callable[[int], str]:
    """Gives the next so many characters of Chinese prose."""
    talks = json.loads((folder / "glaive/zh.json").read_bytes())
    prose = "".join(
        turn["value"] for talk in talks for turn in talk["conversations"] if turn["from"] in ("human", "gpt")
    )
    source = iter("".join(re.findall("[\u4e00-\u9fff，。？！]", prose)) * 10)
    return lambda size: "".join(islice(source, size))


def turns(take: Callable[[int], str]) -> list[str]:
    return [*(FACT + take(200 - len(FACT)) if turn == 2 else take(200) for turn in range(200)), QUESTION]


def main(folder: Path) -> None:
    take = writer(folder)
    answers: list[list[dict[str, Any]]] = []

    def reply(request: dict[str, Any]) -> str:
        if size := re.search(r"不超过(\d+)字。保留", request["messages"][-1]["content"]):
            return take(int(size[1]))
        answers.append(request["messages"])
        return take(400)

    with FakeProvider(reply, context_window=8000) as provider, ThreadStore(":memory:") as store:
        graph = create_agent(provider.model(), checkpointer=store)
        for text in turns(take):
            graph.invoke(text, {"configurable": {"thread_id": "t"}})
    cached = sum(after[: len(before) - 1] == before[:-1] for before, after in pairwise(answers))
    print(f"Refused requests: {len(provider.refused)}")
    print(f"Summary calls: {len(provider.requests) - len(answers)}")
    print(f"The fact of turn 3 is in the request of turn 201: {FACT in answers[-1][-1]['content']}")
    print(f"Requests that begin with the one before, up to its last user message: {cached / (len(answers) - 1):.0%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
