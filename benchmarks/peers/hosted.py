"""CPU for a late turn on one of LangGraph's own checkpointers: our agent beside LangChain's.

Run: python benchmarks/peers/hosted.py DATA [--turns 2000] [--samples 5] [--savers sqlite memory]
The turn is that of compare.py. `SqliteSaver` writes the whole state at each step. `InMemorySaver` writes only the
fields that changed, as `PostgresSaver` does, and Studio's checkpointer is built on it.

The thread is seeded, since its real turns would take an hour. Each agent takes 30 real turns. Then copies of its
last turn, with new words and ids, are put before them, and the measured turns are real again. LangChain's agent with
summarisation has deleted its first turns by then and would delete these too, so nothing is added to its state.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from statistics import mean

from compare import Contender, start_provider, words

REAL_TURNS = 30  # enough for a first summary
AGENTS = {
    "unfray": "unfray",
    "whole": "LangChain, no middleware: it sends the whole thread",
    "trimming": "LangChain, with `trim_messages` for each request",
    "summarising": "LangChain, with summarisation: it deletes old messages",
}
SAVERS = {"sqlite": "SqliteSaver", "memory": "InMemorySaver"}


def seed(contender: Contender, turns: int) -> int:
    """Gives the number of messages that its state then holds."""
    texts = [[words(200), words(40), words(1000), words(400)] for _ in range(turns)]
    print(json.dumps(texts), file=contender.process.stdin, flush=True)
    return int(contender.process.stdout.readline())


def race(folder: Path, saver: str, agents: list[str], turns: int, samples: int) -> None:
    field = [Contender(f"{name}-{saver}", sys.executable, folder / name, "hosted_contender.py") for name in agents]
    held = [seed(each.take(REAL_TURNS), turns - REAL_TURNS) for each in field]
    for _ in range(1 + samples):
        for each in field:
            each.take(1)
    print(f"| On {SAVERS[saver]} | Messages in the state | ms at turn {turns:,} | unfray ÷ it |\n|---|---|---|---|")
    late = [1000 * mean(each.end().times[-samples:]) for each in field]
    for name, count, cpu in zip(agents, held, late, strict=True):
        print(f"| {AGENTS[name]} | {count:,} | {cpu:.0f} | {late[0] / cpu:.2f} |")
    first = 1000 * field[0].times[REAL_TURNS]
    print(f"Not in the mean: the first turn after seeding, in which unfray indexes the thread, took {first:.0f} ms\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--turns", type=int, default=2000)
    parser.add_argument("--samples", type=int, default=5, help="How many turns are measured.")
    parser.add_argument("--savers", nargs="+", default=list(SAVERS), choices=SAVERS)
    parser.add_argument("--peers", nargs="*", default=list(AGENTS)[1:], choices=list(AGENTS)[1:])
    given = parser.parse_args()
    start_provider(given.data)
    for saver in given.savers:
        with tempfile.TemporaryDirectory() as scratch:
            race(Path(scratch), saver, ["unfray", *given.peers], given.turns, given.samples)
