"""What a round of a play costs at round 1,000, against an early one: CPU time and new disk on a ThreadStore.

Run: python benchmarks/constant_cost.py [--rounds N] [--budget TOKENS] [--way stream|invoke|step]
An old play and a young one take their rounds in turn, so that both meet the same machine. The model is scripted.
"""

import argparse
import random
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count, islice
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage

from unfray import Memory, RolePlaying, ThreadStore, create_roleplay
from unfray.testing import ScriptedModel

EARLY, MEASURED = 10, 100
TASK = "Build a trading bot"
THREAD: Any = {"configurable": {"thread_id": "t"}, "recursion_limit": 10**9}
WORDS = ["".join(random.Random(seed).choices("abcdefghijklmnop", k=6)) for seed in range(3000)]
WEIGHTS = [1 / rank for rank in range(1, len(WORDS) + 1)]  # as in real text, a few words are common

Rounds = Iterator[object]


def prose(chance: random.Random, words: int) -> str:
    return " ".join(chance.choices(WORDS, WEIGHTS, k=words))


def scripted() -> ScriptedModel:
    chance = random.Random(0)

    def reply(sent: list[BaseMessage]) -> str:
        model.requests.clear()
        if "You direct" in sent[0].text:
            return f"Instruction: Write {prose(chance, 10)}."
        return f"It has {prose(chance, 100 if 'running summary' in sent[0].text else 60)}."

    model = ScriptedModel(reply, context_window=128_000)
    return model


def streamed(store: ThreadStore, options: dict[str, Any]) -> Rounds:
    """One long run, which shows its state after each step."""
    graph = create_roleplay(scripted(), checkpointer=store, max_rounds=10**9, **options)
    done = 0
    for state in graph.stream(TASK, THREAD, stream_mode="values"):
        if state.get("rounds", 0) > done:
            yield (done := state["rounds"])


def invoked(store: ThreadStore, options: dict[str, Any]) -> Rounds:
    """A run for each round, with a person's instruction."""
    graph, chance = create_roleplay(scripted(), checkpointer=store, max_rounds=1, **options), random.Random(1)
    yield graph.invoke(TASK, THREAD)
    for _ in count():
        yield graph.invoke(f"Write {prose(chance, 10)}.", THREAD)


def stepped(store: ThreadStore, options: dict[str, Any]) -> Rounds:
    play = RolePlaying("programmer", "trader", TASK, model=scripted(), checkpointer=store, max_rounds=10**9, **options)
    heard = play.init_chat()
    for _ in count():
        yield (heard := play.step(heard)[0].msg)


WAYS: dict[str, Callable[[ThreadStore, dict[str, Any]], Rounds]] = {
    "stream": streamed,
    "invoke": invoked,
    "step": stepped,
}


def bytes_in_use(path: Path) -> int:
    with closing(sqlite3.connect(path)) as db:
        pages, free, size = (
            db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
        )
    return int((pages - free) * size)


def measure(way: str, budget: int | None, late: int, folder: Path) -> str:
    options = {"with_task_specify": False, "memory": Memory(max_tokens=budget)}
    paths = [folder / "early.db", folder / "late.db"]
    with ThreadStore(paths[0]) as young, ThreadStore(paths[1]) as old:
        plays = [WAYS[way](store, options) for store in (young, old)]
        for play, start in zip(plays, (EARLY, late), strict=True):
            for _ in islice(play, start):
                pass
        before, seconds = list(map(bytes_in_use, paths)), [0.0, 0.0]
        for _ in range(MEASURED):
            for which, play in enumerate(plays):
                began = time.process_time()
                next(play)
                seconds[which] += time.process_time() - began
        disk = [(bytes_in_use(path) - size) / MEASURED for path, size in zip(paths, before, strict=True)]
        del plays, play  # which ends a run that is still going
    cpu = [each / MEASURED * 1000 for each in seconds]
    return (
        f"CPU {cpu[0]:.1f} ms, then {cpu[1]:.1f} ({cpu[1] / cpu[0]:.2f} times); "
        f"disk {disk[0]:,.0f} bytes, then {disk[1]:,.0f} ({disk[1] / disk[0]:.2f} times)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--budget", type=int, help="Each side's max_tokens. By default the window of 128,000.")
    parser.add_argument("--way", choices=WAYS)
    given = parser.parse_args()
    print(f"A round, as the mean of {MEASURED}: from round {EARLY} on, then from round {given.rounds:,} on")
    for way in [given.way] if given.way else WAYS:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{way:<7}{measure(way, given.budget, given.rounds, Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
