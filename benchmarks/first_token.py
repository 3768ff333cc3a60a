"""The time to the first token of a streamed answer, in turns where a summary is made and in those where none is.

Run: python benchmarks/first_token.py [--turns 120] [--seconds 2]
The scripted provider serves one request at a time. Messages differ in length, and each follows the last turn at once.
"""

import argparse
import random
import tempfile
import threading
import time
from pathlib import Path
from statistics import mean, median
from typing import Any

from unfray import Memory, ThreadStore, create_agent
from unfray.testing import FakeProvider

chance, one_at_a_time, summaries = random.Random(0), threading.Lock(), list[float]()


def words(least: int, most: int) -> str:
    return " ".join("".join(chance.choices("etaoinsr", k=5)) for _ in range(chance.randint(least, most))) + "."


SUMMARY = words(80, 80)


def measure(turns: int, seconds: float, folder: Path) -> None:
    def answer(body: Any) -> str:
        with one_at_a_time:
            if "running summary" not in body["messages"][0]["content"]:
                return words(40, 160)
            time.sleep(seconds)
            summaries.append(time.perf_counter())
            return SUMMARY

    provider, thread = FakeProvider(answer), {"configurable": {"thread_id": "t"}}
    graph = create_agent(provider.model(), memory=Memory(max_tokens=3000), checkpointer=ThreadStore(folder / "t.db"))
    due, others, waited, was_due = list[float](), list[float](), 0, False
    for _ in range(turns):
        before, began = len(summaries), time.perf_counter()
        first = [time.perf_counter() for _ in graph.stream(words(5, 60), thread, stream_mode="messages")][0]  # noqa: RUF015
        waited += any(ended < first for ended in summaries[before:])
        is_due = len(summaries) > before
        (due if is_due or was_due else others).append(1000 * (first - began))
        was_due = is_due
    provider.close()
    print(f"{len(summaries)} summaries in {turns} turns. {waited} answers waited for one.")
    for name, times in (("A summary is made, or was just made", due), ("Other turns", others[1:])):
        print(f"{name}: median {median(times):.0f} ms, mean {mean(times):.0f} ms, at most {max(times):.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=120)
    parser.add_argument("--seconds", type=float, default=2)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(given.turns, given.seconds, Path(scratch))
