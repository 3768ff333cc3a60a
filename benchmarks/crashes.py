"""SIGKILL at random moments: every turn that had returned is there, every thread goes on, and no tool runs twice.

Run: python benchmarks/crashes.py [--kills 200] [--db URL]
"""

import argparse
import itertools
import multiprocessing
import random
import tempfile
import time
from collections import Counter
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from unfray import Memory, ThreadStore, create_agent
from unfray.messages import to_openai
from unfray.testing import ScriptedModel, call
from unfray.testing.rules import violation

THREADS = ("a", "b", "c")


def note(file: Path, line: str) -> None:
    with file.open("a") as log:
        log.write(line + "\n")


def agent(store: ThreadStore, folder: Path) -> Any:
    def work(job: str) -> str:
        """Do a job."""
        note(folder / "ran", job)
        time.sleep(random.random() / 100)
        return f"Did {job}"

    def reply(sent: list[Any]) -> Any:
        assert not violation({"messages": list(map(to_openai, sent))})
        if "<conversation>" in sent[-1].text or sent[-1].type == "tool":
            return "Done."
        job = sent[-1].text.split()[-1]
        return call("work", job=f"{job}/1") + call("work", job=f"{job}/2")

    return create_agent(ScriptedModel(reply), [work], memory=Memory(max_messages=12), checkpointer=store)


def live(db: str, folder: Path, life: int) -> None:
    """Turn after turn until killed. Half of the lives begin by resuming, and half with a new message."""
    graph = agent(ThreadStore(db), folder)
    for turn in itertools.count():
        config = {"configurable": {"thread_id": THREADS[turn % len(THREADS)]}}
        if life % 2 and graph.get_state(config).tasks:
            graph.invoke(None, config)
        graph.invoke(f"Job {life}-{turn}", config)
        note(folder / "returned", f"Job {life}-{turn}")


def await_a_tool(victim: BaseProcess, folder: Path) -> None:
    """On a busy machine, kills by the clock alone would all come before the first turn ends."""
    size = (folder / "ran").stat().st_size
    while victim.is_alive() and (folder / "ran").stat().st_size == size:
        time.sleep(0.01)


def trial(db: str, folder: Path, kills: int) -> dict[str, int]:
    agent(ThreadStore(":memory:"), folder).invoke("Warm up", {"configurable": {"thread_id": "w"}})
    failed = 0
    for life in range(kills):
        (victim := multiprocessing.get_context("fork").Process(target=live, args=(db, folder, life))).start()
        if life % 3:  # the others may die as they open the store, or mend a thread
            await_a_tool(victim, folder)
        victim.join(random.uniform(0, 0.6))
        failed += not victim.is_alive()
        victim.kill()
        victim.join()
    with ThreadStore(db) as store:
        graph = agent(store, folder)
        ended = [graph.invoke(f"Job last-{name}", {"configurable": {"thread_id": name}}) for name in THREADS]
        texts = [message.text for name in THREADS for message in store.messages(name)]
    whole = {text for at, text in enumerate(texts) if texts[at + 4 : at + 5] == ["Done."]}
    (folder / "returned").touch()
    returned = (folder / "returned").read_text().splitlines()
    return {
        "turns that returned": len(returned),
        "calls closed as unknown": sum(text.startswith("Outcome unknown") for text in texts),
        "turns lost": len(set(returned) - whole),
        "processes that failed": failed,
        "threads that did not go on": sum(state["stop_reason"] != "done" for state in ended),
        "tools run twice": sum(times > 1 for times in Counter((folder / "ran").read_text().splitlines()).values()),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--db", help="an empty PostgreSQL database; by default a temporary SQLite file")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name, number in trial(given.db or f"{scratch}/threads.db", Path(scratch), given.kills).items():
            print(f"{name}: {number}")
